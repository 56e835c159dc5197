package queue

import (
	"math"
	"time"
)

const (
	// sampleMemory is the weight that earlier samples keep when a new one arrives.
	sampleMemory = 0.9
	// An estimate that nothing has confirmed for staleAfter doubles in each doubleEvery, so that it cannot hold back
	// a faster engine for long, and is dropped at forgetAfter. Any sooner, and a pause between streams would let a
	// flood of plain calls into the engine.
	staleAfter  = time.Minute
	doubleEvery = time.Minute
	forgetAfter = 5 * time.Minute
)

// speedometer measures how many prompt tokens a second the engine reads while it has any to read.
type speedometer struct {
	tokensPerSecond float64 // 0 when unknown

	// marks are the latest dispatches, as a ring; those from unconfirmed on have not been seen to be read.
	marks              [64]mark
	count, unconfirmed int64
	lastRead           time.Duration

	run, average span // the run of work being measured, and the weighted sum of earlier ones
	sampled      time.Duration
}

type mark struct {
	at     time.Duration
	tokens float64
}

type span struct{ tokens, seconds float64 }

// add makes s a weighted sum that favours the latest samples.
func (s *span) add(sample span) {
	s.tokens, s.seconds = s.tokens*sampleMemory+sample.tokens, s.seconds*sampleMemory+sample.seconds
}

// pace is in seconds a token.
func (s *span) pace() float64 { return s.seconds / s.tokens }

func (s *speedometer) sent(t *Ticket) {
	t.serial = s.count
	s.marks[s.count%int64(len(s.marks))] = mark{t.dispatched, t.prompt()}
	s.count++
}

// read takes the moment at which t's prompt had been read. Whatever was sent from any earlier dispatch up to t was
// read since that dispatch; the fastest such span is the one in which the engine never ran out of work.
func (s *speedometer) read(t *Ticket, now time.Duration, batch float64) {
	var fastest span
	var tokens float64
	var continues bool
	for i := t.serial; i >= max(s.unconfirmed, s.count-int64(len(s.marks))); i-- {
		m := s.marks[i%int64(len(s.marks))]
		tokens += m.tokens
		seconds := float64(now-max(m.at, s.lastRead)) / float64(time.Second)
		if tokens*fastest.seconds >= fastest.tokens*seconds {
			fastest, continues = span{tokens, seconds}, m.at <= s.lastRead
		}
	}
	s.unconfirmed, s.lastRead = max(s.unconfirmed, t.serial+1), now

	// A small prompt on its own shows the engine's overhead, not its speed.
	if !continues {
		s.run = span{}
	}
	s.run = span{s.run.tokens + fastest.tokens, s.run.seconds + fastest.seconds}
	if s.run.tokens < batch/2 {
		return
	}
	s.sample(s.run, now)
	s.run = span{}
}

// finished takes a plain call that ended before the estimate had the engine reach the end of its prompt.
func (s *speedometer) finished(t *Ticket, now time.Duration) {
	if whole := (span{t.prompt(), (now - t.dispatched).Seconds()}); whole.tokens > s.tokensPerSecond*whole.seconds {
		s.sample(whole, now)
	}
}

func (s *speedometer) sample(work span, now time.Duration) {
	s.average.add(work)
	s.sampled = now
	s.age(now)
}

// discard drops the dispatches so far from the measurement, since one of them was not read.
func (s *speedometer) discard() { s.unconfirmed, s.run = s.count, span{} }

// age brings tokensPerSecond up to date.
func (s *speedometer) age(now time.Duration) {
	if now-s.sampled >= forgetAfter {
		s.average = span{}
	}
	s.tokensPerSecond = s.average.tokens / max(s.average.seconds, 1e-6)
	if stale := now - s.sampled - staleAfter; stale > 0 && s.tokensPerSecond > 0 {
		s.tokensPerSecond *= math.Exp2(float64(stale) / float64(doubleEvery))
	}
}
