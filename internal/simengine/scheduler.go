package simengine

import (
	"slices"
	"time"
)

// job is one request's work. The engine's mutex guards what changes.
type job struct {
	sequences  []*sequence
	unfinished int
	streams    bool
	changed    chan struct{}
}

// sequence is one choice of one prompt.
type sequence struct {
	job    *job
	prompt prompt
	choice int
	// length is how many tokens it will generate, which is 0 on a pooling route; reason is why it will stop there.
	length int
	reason string

	cached, generated int
	computed          int // tokens in the KV cache
	started, done     bool
}

// size is how many tokens the engine must have computed before the sequence yields its next one.
func (s *sequence) size() int { return s.prompt.length() + s.generated }

// scheduler follows vLLM's: running sequences go first, prompts are read in chunks that fill each step's token
// budget, waiting sequences start in the order they came, and the newest is preempted when the KV cache is full.
type scheduler struct {
	running, waiting []*sequence
	stepping         bool
	cache            prefixCache
	// promptTokens counts a prompt once for each choice, as vLLM's metric does.
	promptTokens int64
}

func (s *scheduler) kvUsed() (tokens int) {
	for _, seq := range s.running {
		tokens += seq.size()
	}
	return tokens
}

func (e *Engine) submit(j *job) {
	e.mu.Lock()
	defer e.mu.Unlock()
	c, s := &e.counters, &e.scheduler
	c.Requests++
	if c.Open++; c.Open == 1 {
		e.busySince = time.Now()
	}
	c.MostOpen = max(c.MostOpen, c.Open)
	if e.config.Instant && e.faults.resumed == nil {
		c.MostRunning = max(c.MostRunning, len(j.sequences))
		for _, seq := range j.sequences {
			e.lookUp(seq)
			e.yield(seq, seq.length)
		}
		return
	}
	s.waiting = append(s.waiting, j.sequences...)
	if !s.stepping && e.life.Err() == nil {
		s.stepping = true
		e.loop.Go(e.run)
	}
}

// abort drops what is left of a job.
func (e *Engine) abort(j *job) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if j.unfinished == 0 {
		return
	}
	e.counters.Aborted++
	for _, seq := range j.sequences {
		if !seq.done {
			e.finish(seq)
		}
	}
	e.scheduler.running = slices.DeleteFunc(e.scheduler.running, isDone)
	e.scheduler.waiting = slices.DeleteFunc(e.scheduler.waiting, isDone)
}

func isDone(s *sequence) bool { return s.done }

// run takes steps while there is work.
func (e *Engine) run() {
	s := &e.scheduler
	var batch []*sequence
	e.mu.Lock()
	defer e.mu.Unlock()
	for len(s.running)+len(s.waiting) > 0 && e.life.Err() == nil {
		var stepEnd <-chan time.Time
		resumed := e.faults.resumed
		if batch = batch[:0]; resumed == nil {
			var length time.Duration
			batch, length = e.plan(batch)
			stepEnd = time.After(length)
		}
		e.mu.Unlock()
		select {
		case <-stepEnd:
		case <-resumed:
		case <-e.life.Done():
		}
		e.mu.Lock()
		for _, seq := range batch {
			switch {
			case seq.done || seq.computed < seq.size():
			case e.config.Instant:
				e.yield(seq, seq.length)
			default:
				e.yield(seq, min(seq.length, 1))
			}
		}
		s.running = slices.DeleteFunc(s.running, isDone)
	}
	s.stepping = false
}

// plan chooses the next step's work, and says how long it takes.
func (e *Engine) plan(batch []*sequence) ([]*sequence, time.Duration) {
	s := &e.scheduler
	kv := s.kvUsed()
	for kv > e.config.KVTokens && len(s.running) > 1 {
		newest := s.running[len(s.running)-1]
		s.running, s.waiting = s.running[:len(s.running)-1], slices.Insert(s.waiting, 0, newest)
		newest.computed = 0
		kv -= newest.size()
		e.counters.Preemptions++
	}
	budget, length := e.config.MaxNumBatchedTokens, e.config.StepTime
	for i := 0; budget > 0; i++ {
		if i == len(s.running) {
			if len(s.waiting) == 0 || i >= e.config.MaxNumSeqs || i > 0 && kv+s.waiting[0].size() > e.config.KVTokens {
				break
			}
			s.running, s.waiting = append(s.running, s.waiting[0]), s.waiting[1:]
			kv += s.running[i].size()
			e.lookUp(s.running[i])
		}
		seq := s.running[i]
		tokens := min(seq.size()-seq.computed, budget)
		if seq.started && tokens == 1 {
			length += e.config.DecodeTime
		} else {
			length += time.Duration(tokens) * e.config.PrefillTime
		}
		seq.computed += tokens
		budget -= tokens
		batch = append(batch, seq)
	}
	e.counters.MostRunning = max(e.counters.MostRunning, len(s.running))
	e.counters.MostWaiting = max(e.counters.MostWaiting, len(s.waiting))
	if e.config.Instant {
		return batch, 0
	}
	return batch, time.Duration(float64(length) * e.faults.slowdown)
}

// lookUp skips the part of a new sequence's prompt that is cached.
func (e *Engine) lookUp(seq *sequence) {
	if e.config.PrefixCache && !seq.started && seq.length > 0 {
		seq.cached = e.scheduler.cache.use(seq.prompt.tokens, e.config.KVTokens)
		seq.computed = seq.cached
	}
}

// yield records that a sequence's prompt has been read, and that it has generated so many more tokens.
func (e *Engine) yield(seq *sequence, tokens int) {
	if !seq.started {
		seq.started = true
		e.scheduler.promptTokens += int64(seq.prompt.length())
		if seq.choice == 0 {
			e.counters.PromptTokens += int64(seq.prompt.length())
			e.counters.CachedTokens += int64(seq.cached)
		}
	}
	seq.generated += tokens
	e.counters.GeneratedTokens += int64(tokens)
	if seq.generated == seq.length {
		e.finish(seq)
	}
	if seq.done || seq.job.streams && (seq.generated-1)%e.config.StreamInterval == 0 {
		select {
		case seq.job.changed <- struct{}{}:
		default:
		}
	}
}

func (e *Engine) finish(seq *sequence) {
	seq.done = true
	if seq.job.unfinished--; seq.job.unfinished > 0 {
		return
	}
	if e.counters.Open--; e.counters.Open == 0 {
		e.counters.BusyTime += time.Since(e.busySince)
	}
}
