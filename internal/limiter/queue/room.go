package queue

import (
	"math"
	"time"
)

const (
	// A first token is expected after the prompts ahead of it have been read, with this margin, and a few steps more.
	readingMargin = 1.1
	stepsAllowed  = 1
	// trialLength is the least time over which first tokens are judged together.
	trialLength = 2 * time.Second

	// A stall sets the limit to this part of what the engine held. It is back at the whole after probeAfter.
	roomKept   = 0.85
	probeAfter = 90 * time.Second
	// An engine is taken to have room for leastRoom sequences, and for provenPart of the most that it has run lately.
	leastRoom      = 8
	provenPart     = 0.8
	provenHalfLife = 10 * time.Minute
)

// room finds out that the engine holds fewer sequences than there are slots, because its KV cache is full or the
// slots are set too high. The rest would wait in the engine, where nothing is fair, so they are kept here instead.
//
// The sign is a stall: streams get their first tokens later than the prompts ahead of them explain, and only after
// other requests have left. The sequences running at those moments are what the engine holds. The limit that follows
// grows, ever faster, until the next stall, so a mistaken one is gone in minutes.
type room struct {
	held    float64 // 0 when there is no limit
	stalled time.Duration
	proven  float64

	// reading is the pace of first tokens that cannot have waited for room, and noise their mean squared error.
	reading span
	noise   float64
	step    span // the pace of later tokens
	trial   trial
	suspect bool // the last trial looked like a stall
}

// trial sums the first tokens since start.
type trial struct {
	start                     time.Duration
	count, doubtful, together float64
	lateness                  float64 // seconds
}

// fits tells whether so many slots may be busy.
func (r *room) fits(busy int, now time.Duration) bool {
	if r.held == 0 {
		return true
	}
	age := float64(now-r.stalled) / float64(probeAfter)
	return float64(busy) <= max(r.held*math.Pow(roomKept, 1-age*age), leastRoom)
}

// firstToken takes a stream's first token, and how many sequences were running together at that moment.
func (r *room) firstToken(t *Ticket, now time.Duration, together int) {
	r.proven = max(r.proven, float64(together))
	if r.step.tokens == 0 {
		return
	}
	// One step passes however short the prompt is.
	took := span{max(t.backlog, 1), (now - t.dispatched).Seconds() - r.step.pace()}
	doubtful := together < t.busyAtDispatch && float64(t.busyAtDispatch) > max(provenPart*r.proven, leastRoom)
	if r.reading.tokens > 0 && t.dispatched >= r.stalled {
		expected := took.tokens * max(r.reading.pace(), 0)
		if r.trial.count == 0 {
			r.trial.start = t.dispatched
		}
		r.trial.count++
		r.trial.together += float64(together)
		r.trial.lateness += took.seconds - readingMargin*expected - stepsAllowed*r.step.pace()
		if doubtful {
			r.trial.doubtful++
		} else {
			miss := min(math.Abs(took.seconds-expected), math.Abs(took.seconds)) // an early, wild expectation must not linger
			r.noise += (1 - sampleMemory) * (miss*miss - r.noise)
		}
		if r.trial.count >= 2 && now-r.trial.start >= trialLength {
			r.judge(now)
		}
	}
	if !doubtful {
		r.reading.add(took)
	}
}

// judge ends a trial. It takes two bad ones in a row to set a limit, but one to renew it.
func (r *room) judge(now time.Duration) {
	t := r.trial
	together := t.together / t.count
	stall := 2*t.doubtful >= t.count && together >= provenPart*r.proven && t.lateness > math.Sqrt(r.noise*t.count)/2
	if stall && (r.suspect || r.held > 0 && now-r.stalled < 2*probeAfter) {
		r.held, r.stalled = together, now
	}
	r.proven *= math.Exp2(-float64(now-t.start) / float64(provenHalfLife))
	r.trial, r.suspect = trial{}, stall
}
