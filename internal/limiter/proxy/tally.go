package proxy

import (
	"math"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/tokenweir/tokenweir/internal/limiter/llmapi"
	"github.com/tokenweir/tokenweir/internal/limiter/quota"
)

const (
	// A stream's count is taken to lag once it is this old, as under a tool-call parser that withholds chunks.
	countLag = time.Second
	// lateRejection is longer than an engine takes to check a request that fits its context.
	lateRejection = 2 * time.Second
	// assumedSpeed, in tokens a second for each sequence, stands in until the pod has finished a request.
	assumedSpeed = 50
)

// outcome is how a request ended.
type outcome uint8

const (
	// abandoned is a request that the client or the limiter gave up on, or that is still running.
	abandoned outcome = iota
	// finished is one whose reply the engine completed, be it an error.
	finished
	// broken is one whose connection to the engine failed.
	broken
)

// tally is what is known of a request's use.
type tally struct {
	dispatched time.Time
	// metered is false on routes that count only requests.
	metered, reached, stream bool
	fitsContext              bool
	// prompt is the best figure short of the engine's. No estimate of the output passes mostOutput, unless that is 0.
	prompt, mostOutput, sequences int64

	status                             int // 0 until the reply's head
	usage                              llmapi.Usage
	events                             int64
	inputKnown, counted, final, failed bool
	firstToken, lastCount              time.Time
}

// use is the charge for the request if it ends now. Speed is the pod's, in tokens a second for each sequence.
func (t *tally) use(how outcome, speed float64, now time.Time) quota.Use {
	// Under a default tenant, a caller whom the engine turns away must not use up even its requests.
	use := quota.Use{Reached: t.reached && t.status != http.StatusUnauthorized}
	if !use.Reached || !t.metered {
		return use
	}
	use.Input, use.Cached, use.Output, use.InputCounted = t.usage.Input, t.usage.Cached, t.usage.Output, t.inputKnown
	switch {
	case t.final:
		return use
	case t.status == http.StatusBadRequest && !t.stream && t.fitsContext && t.sequences > 0 && now.Sub(t.dispatched) >= lateRejection:
		// vLLM parses a forced tool call after generating it, and answers 400 if the bound cut it short.
		use.Input, use.Output = t.prompt, t.within(t.estimateOutput(how, speed, now))
		return use
	case t.status >= http.StatusMultipleChoices, (t.failed || how == broken) && t.firstToken.IsZero() && use.Input == 0:
		return quota.Use{Reached: true, Rejected: true}
	}
	if !t.inputKnown {
		use.Input = max(use.Input, t.prompt)
	}
	if !t.counted {
		use.Output = max(use.Output, t.within(t.events))
	}
	if t.sequences > 0 && !t.failed && how != broken {
		use.Output = max(use.Output, t.within(t.estimateOutput(how, speed, now)))
	}
	return use
}

func (t *tally) estimateOutput(how outcome, speed float64, now time.Time) int64 {
	rate := speed * float64(t.sequences)
	switch {
	case !t.stream:
		return int64(rate * now.Sub(t.dispatched).Seconds())
	case t.firstToken.IsZero(), how == finished:
		return 0
	case !t.counted:
		return int64(rate * now.Sub(t.firstToken).Seconds())
	}
	lag := now.Sub(t.lastCount)
	if lag < countLag {
		return 0
	}
	if watched := t.lastCount.Sub(t.firstToken); watched >= countLag {
		rate = float64(t.usage.Output) / watched.Seconds()
	}
	return t.usage.Output + int64(rate*lag.Seconds())
}

func (t *tally) within(output int64) int64 {
	if t.mostOutput > 0 {
		return min(output, t.mostOutput)
	}
	return output
}

func (t *tally) succeeded(how outcome) bool {
	return how == finished && t.status < http.StatusMultipleChoices && !t.failed
}

// speed is how fast the pod's sequences have been generating lately. Long requests weigh more.
type speed struct {
	bits atomic.Uint64
}

func (s *speed) get() float64 {
	if bits := s.bits.Load(); bits != 0 {
		return math.Float64frombits(bits)
	}
	return assumedSpeed
}

func (s *speed) observe(tokens float64, took time.Duration) {
	const fullWeightTokens, leastTokens = 1000, 4
	if tokens < leastTokens || took <= 0 {
		return
	}
	next := tokens / took.Seconds()
	if old := s.bits.Load(); old != 0 {
		// Averaging the time for a token keeps one burst of tokens from dominating.
		weight := min(tokens/fullWeightTokens, 0.5)
		next = 1 / (weight/next + (1-weight)/math.Float64frombits(old))
	}
	s.bits.Store(math.Float64bits(next))
}
