package queue

import (
	"math"
	"time"
)

const (
	// An answer shorter than leastAnswer tokens says little about the engine's best pace.
	leastAnswer = 8
	// The best pace is forgotten at this rate, so that one freak answer does not count for ever.
	bestHalfLife = time.Hour
)

// lender works out how many sequences the engine can run before a token takes twice as long as at its best.
//
// A step costs a fixed time and a time for each sequence. Below that number the fixed part is the larger, so holding
// requests back would cost much throughput and win little latency.
type lender struct {
	sequences float64 // 0 until an answer has been seen

	best        float64 // seconds a token
	sampled     time.Duration
	recent      span
	slotSeconds float64 // of all requests while the recent ones ran, weighted as recent is
}

// finished takes an answer's tokens and time at the engine, and the slot time of all requests meanwhile.
func (l *lender) finished(answer span, slotSeconds float64, now time.Duration) {
	l.best *= math.Exp2(float64(now-l.sampled) / float64(bestHalfLife))
	l.sampled = now
	if answer.tokens >= leastAnswer && (l.best == 0 || answer.pace() < l.best) {
		l.best = answer.pace()
	}
	l.recent.add(answer)
	l.slotSeconds = l.slotSeconds*sampleMemory + slotSeconds
	if l.best > 0 {
		busy, added := l.slotSeconds/l.recent.seconds, max(l.recent.pace()-l.best, 0)
		l.sequences = busy * l.best / added // +Inf for an engine that load does not slow
	}
}

// borrowing tells whether a request may pass an empty bucket.
func (q *Queue) borrowing() bool {
	below := func(percent int) bool { return 100*q.busy < percent*q.config.Slots }
	return below(q.config.BorrowBelowPercent) || below(q.config.BorrowUpToPercent) && float64(q.busy) < q.lender.sequences
}
