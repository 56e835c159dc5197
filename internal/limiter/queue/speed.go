package queue

import "time"

const (
	// sampleMemory is the weight that earlier samples keep when a new one arrives.
	sampleMemory = 0.9
	// An estimate that nothing confirms doubles every staleAfter, so that it cannot hold back a faster engine for long.
	staleAfter = 10 * time.Second
	// forgetAfter is when it is dropped altogether.
	forgetAfter = 2 * time.Minute
)

// speedometer measures how many prompt tokens a second the engine reads while it has any to read.
type speedometer struct {
	tokensPerSecond float64 // 0 when unknown

	// marks are the latest dispatches, as a ring; those from unconfirmed on have not been seen to be read.
	marks              [64]mark
	count, unconfirmed int64
	lastRead           time.Duration

	run, average      span // the run of work being measured, and the weighted sum of earlier ones
	sampled, loosened time.Duration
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
	s.average.add(s.run)
	s.run, s.sampled, s.loosened = span{}, now, now
	s.tokensPerSecond = s.average.tokens / max(s.average.seconds, 1e-6)
}

// discard drops the dispatches so far from the measurement, since one of them was not read.
func (s *speedometer) discard() { s.unconfirmed, s.run = s.count, span{} }

func (s *speedometer) age(now time.Duration) {
	if now-s.sampled >= forgetAfter {
		s.tokensPerSecond, s.average = 0, span{}
	} else if now-s.loosened >= staleAfter {
		s.tokensPerSecond *= 2
		s.loosened = now
	}
}
