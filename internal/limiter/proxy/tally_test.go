package proxy

import (
	"testing"
	"time"

	"github.com/tokenweir/tokenweir/internal/limiter/llmapi"
	"github.com/tokenweir/tokenweir/internal/limiter/quota"
)

func TestChargeByOutcome(t *testing.T) {
	start := time.Unix(1000, 0)
	at := func(seconds float64) time.Time { return start.Add(time.Duration(seconds * float64(time.Second))) }
	counted := func(t *tally) {
		t.stream, t.status, t.usage, t.inputKnown, t.counted = true, 200, llmapi.Usage{Input: 90, Output: 40}, true, true
		t.firstToken, t.lastCount = at(1), at(3)
	}
	used := func(input, output int64, counted bool) quota.Use {
		return quota.Use{Reached: true, Input: input, Output: output, InputCounted: counted}
	}
	rejected := quota.Use{Reached: true, Rejected: true}
	for name, c := range map[string]struct {
		change func(*tally)
		how    outcome
		now    float64
		want   quota.Use
	}{
		"never sent":                {func(t *tally) { t.reached = false }, broken, 1, quota.Use{}},
		"wrong engine key":          {func(t *tally) { t.status = 401 }, finished, 1, quota.Use{}},
		"rejected":                  {func(t *tally) { t.status = 400 }, finished, 1, rejected},
		"rejected after generating": {func(t *tally) { t.status, t.fitsContext = 400, true }, finished, 5, used(100, 50, false)},
		"error with status 200":     {func(t *tally) { t.status, t.failed = 200, true }, finished, 1, rejected},
		"reset before the reply":    {func(*tally) {}, broken, 5, rejected},
		"plain call cut":            {func(*tally) {}, abandoned, 3, used(100, 30, false)},
		"plain call cut late":       {func(*tally) {}, abandoned, 3000, used(100, 500, false)},
		"stream cut in prefill":     {func(t *tally) { t.stream, t.status = true, 200 }, abandoned, 9, used(100, 0, false)},
		"stream cut":                {counted, abandoned, 3.1, used(90, 40, true)},
		"stream cut, count lags":    {counted, abandoned, 8, used(90, 140, true)},
		"engine died in stream":     {counted, broken, 8, used(90, 40, true)},
		"stream without counts": {func(t *tally) {
			t.stream, t.status, t.events, t.firstToken = true, 200, 7, at(1)
		}, abandoned, 3, used(100, 20, false)},
		"final usage above the hold": {func(t *tally) {
			t.status, t.final, t.usage = 200, true, llmapi.Usage{Input: 900, Output: 900}
		}, finished, 1, used(900, 900, false)},
	} {
		state := tally{dispatched: start, metered: true, reached: true, prompt: 100, mostOutput: 500, sequences: 1}
		c.change(&state)
		if got := state.use(c.how, 10, at(c.now)); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
