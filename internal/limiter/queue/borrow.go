package queue

const (
	// An answer shorter than leastAnswer tokens says little about the engine's best pace.
	leastAnswer = 8
	// Loads that differ by less than this factor count as the same.
	loadSpread = 1.5
	// bestMemory is the weight that the best pace keeps against a slower answer at the same load, so that a freak fades.
	bestMemory = 0.98
)

// lender works out how many sequences the engine can run before a token takes twice as long as with none.
//
// A step costs a fixed time and a time for each sequence, which two paces at different loads tell apart. Below that number
// the fixed part is the larger, so holding requests back would cost much throughput and win little latency.
type lender struct {
	sequences float64 // 0 until two loads have been seen

	// light has the least load and the best pace seen, and heavy the recent answers when their load was greatest.
	light, heavy loadedPace
	recent       span
	slotSeconds  float64 // of all requests while the recent ones ran, weighted as recent is
}

// loadedPace is the seconds that a token took, with so many slots busy.
type loadedPace struct{ busy, pace float64 }

// finished takes an answer's tokens and time at the engine, and the slot time of all requests meanwhile.
func (l *lender) finished(answer span, slotSeconds float64) {
	if answer.tokens >= leastAnswer {
		l.noteLight(loadedPace{slotSeconds / answer.seconds, answer.pace()})
	}
	l.recent.add(answer)
	l.slotSeconds = l.slotSeconds*sampleMemory + slotSeconds
	loaded := loadedPace{l.slotSeconds / l.recent.seconds, l.recent.pace()}
	if loaded.busy >= l.heavy.busy {
		l.heavy = loaded
	}
	if loaded.busy < loadSpread*l.light.busy {
		loaded = l.heavy
	}
	if l.sequences = 0; l.light.pace > 0 && loaded.busy >= loadSpread*l.light.busy {
		each := max(loaded.pace-l.light.pace, 0) / (loaded.busy - l.light.busy)
		l.sequences = l.light.pace/each - l.light.busy // +Inf for an engine that load does not slow
	}
}

func (l *lender) noteLight(answer loadedPace) {
	if l.light.pace == 0 {
		l.light = answer
	}
	if answer.busy < loadSpread*l.light.busy {
		l.light.pace = l.light.pace*bestMemory + answer.pace*(1-bestMemory)
	}
	l.light = loadedPace{min(l.light.busy, answer.busy), min(l.light.pace, answer.pace)}
}

// borrowing tells whether a request may pass an empty bucket.
func (q *Queue) borrowing() bool {
	below := func(percent int) bool { return 100*q.busy < percent*q.config.Slots }
	return below(q.config.BorrowBelowPercent) || below(q.config.BorrowUpToPercent) && float64(q.busy) < q.lender.sequences
}
