package simengine

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"strings"
)

const (
	maxSequences = 16384
	engineDied   = "EngineCore encountered an issue. See stack trace (above) for the root cause."
)

// newJob makes a sequence for each choice of each prompt. A bound of 0 is the rest of the context.
func (c *call) newJob(prompts []prompt, choices, bound int) *job {
	config := c.engine.config
	least, _ := c.integer("min_tokens")
	endless := c.boolean(c.fields, "ignore_eos", false)
	j := &job{streams: c.boolean(c.fields, "stream", false)}
	if choices < 1 || choices > maxSequences/max(len(prompts), 1) {
		c.reject("n must be at least 1, and give at most %d sequences, got %d.", maxSequences, choices)
		return j
	}
	for _, p := range prompts {
		length, reason := config.MaxModelLen-p.length(), "length"
		if bound > 0 {
			length = min(length, bound)
		}
		if least > length {
			c.reject("min_tokens must be less than or equal to max_tokens=%d, got %d.", length, least)
		}
		if natural := max(config.OutputTokens, least); !endless && natural < length {
			length, reason = natural, "stop"
		}
		for choice := range choices {
			j.sequences = append(j.sequences, &sequence{job: j, prompt: p, choice: choice, length: length, reason: reason})
		}
	}
	return j
}

// bound reads the first of the named bounds that is present, or returns 0.
func (c *call) bound(names ...string) int {
	for _, name := range names {
		value, present := c.integer(name)
		if !present || value == 0 && name == "max_completion_tokens" {
			continue
		}
		if value < 1 {
			c.reject("max_tokens must be at least 1, got %d.", value)
		}
		return max(value, 1)
	}
	return 0
}

// usage is a finished job's totals.
type usage struct{ prompt, cached, output int }

func (j *job) usage() (u usage) {
	for _, seq := range j.sequences {
		u.output += seq.length
		if seq.choice == 0 {
			u.prompt += seq.prompt.length()
			u.cached += seq.cached
		}
	}
	return u
}

// dialect writes one route's replies.
type dialect struct {
	// whole writes the reply to a call that does not stream.
	whole func(usage)
	// The rest write a stream's events. begin may be nil.
	begin  func()
	tokens func(index int, seq *sequence, from, to int)
	end    func(usage)
	fail   func(message string)
}

// execute runs a job unless the request was rejected, and answers in the dialect.
func (c *call) execute(j *job, d dialect) {
	e := c.engine
	if c.rejected() {
		return
	}
	fault := e.nextFault()
	if fault.strike(c) {
		return
	}
	cutAt := cmp.Or(fault.FailAfter, fault.CutAfter)
	cut := false
	for _, seq := range j.sequences {
		if cutAt > 0 && (seq.length >= cutAt || seq.length == 0) {
			seq.length, seq.reason, cut = min(seq.length, cutAt), "", true
		}
	}
	if j.streams {
		c.w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
		if d.begin != nil {
			d.begin()
		}
		c.flush()
	}
	problem := outOfVocabulary(j)
	if problem == "" && (!c.follow(j, d) || cut) {
		problem = engineDied
	}
	switch {
	case c.r.Context().Err() != nil || cut && fault.CutAfter > 0:
		panic(http.ErrAbortHandler)
	case problem != "" && j.streams:
		d.fail(problem)
	case problem == engineDied:
		writeError(c.w, http.StatusInternalServerError, problem)
	case problem != "":
		writeError(c.w, http.StatusBadRequest, problem)
	case j.streams:
		d.end(j.usage())
	default:
		d.whole(j.usage())
	}
}

// outOfVocabulary is checked by vLLM only once a stream has begun.
func outOfVocabulary(j *job) string {
	for _, seq := range j.sequences {
		for _, id := range seq.prompt.tokens {
			if id >= vocabulary {
				return fmt.Sprintf("Token id %d is out of vocabulary", id)
			}
		}
	}
	return ""
}

// follow submits a job, streams its tokens, and tells whether it finished. The scheduler never waits for it,
// so a stalled reader does not slow generation.
func (c *call) follow(j *job, d dialect) bool {
	e := c.engine
	j.unfinished, j.changed = len(j.sequences), make(chan struct{}, 1)
	e.submit(j)
	defer e.abort(j)
	sent, generated := make([]int, len(j.sequences)), make([]int, len(j.sequences))
	for {
		select {
		case <-j.changed:
		case <-c.r.Context().Done():
			return false
		case <-e.life.Done():
			return false
		}
		e.mu.Lock()
		finished := j.unfinished == 0
		for i, seq := range j.sequences {
			generated[i] = seq.generated
		}
		e.mu.Unlock()
		for i, seq := range j.sequences {
			for j.streams && sent[i] < generated[i] && c.r.Context().Err() == nil {
				to := min(sent[i]+e.config.StreamInterval, generated[i])
				d.tokens(i, seq, sent[i], to)
				c.flush()
				sent[i] = to
			}
		}
		if finished {
			return true
		}
	}
}

// event writes a stream's event, with a name unless that is empty. A failed write shows as a cancelled context.
func (c *call) event(name, format string, args ...any) {
	if name != "" {
		_, _ = io.WriteString(c.w, "event: "+name+"\n")
	}
	_, _ = fmt.Fprintf(c.w, "data: "+format+"\n\n", args...)
}

func (c *call) flush() { _ = http.NewResponseController(c.w).Flush() }

// joined returns n JSON values with commas between them.
func joined(n int, value func(i int) string) string {
	values := make([]string, n)
	for i := range values {
		values[i] = value(i)
	}
	return strings.Join(values, ",")
}
