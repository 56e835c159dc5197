package quota

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/tokenweir/tokenweir/internal/meter"
	"github.com/tokenweir/tokenweir/internal/policy"
)

// A token costs 1,000 nano-dollars either way.
var flat = policy.Pricing{Input: 1e9, CachedInput: 1e9, Output: 1e9}

func TestSizeOf(t *testing.T) {
	ask := func(prompt, maxOutput, sequences int64) Ask {
		return Ask{Prompt: prompt, Longest: prompt, MaxOutput: maxOutput, Sequences: sequences, ContextLength: 32768}
	}
	with := func(change func(*room)) room {
		r := roomOf(nil)
		change(&r)
		return r
	}
	tokens := func(n int64) room { return with(func(r *room) { r.unspentUSD = n * 1000 }) }
	bucket := func(n int64) room { return with(func(r *room) { r.tokenBucket = n }) }
	for name, c := range map[string]struct {
		ask       Ask
		room      room
		maxOutput int64
		want      size
	}{
		"embeddings":                    {ask(10, 0, 0), roomOf(nil), 99, size{prompt: 10}},
		"bound times choices":           {ask(10, 100, 3), roomOf(nil), 0, size{10, 300, 300, 0, false, 0}},
		"bound above the cap":           {ask(10, 900, 1), roomOf(nil), 500, size{10, 500, 500, 500, false, 0}},
		"bound above the context":       {ask(10, 1e6, 1), roomOf(nil), 0, size{10, 32768, 32768, 0, false, 0}},
		"no bound, ample budget":        {ask(10, 0, 1), tokens(200_000), 0, size{10, 4096, 32768, 0, false, 0}},
		"no bound, small bucket":        {ask(10, 0, 1), bucket(4000), 0, size{10, 1000, 32768, 0, false, 0}},
		"no bound, prompt fills bucket": {ask(3900, 0, 1), bucket(4000), 0, size{3900, 100, 32768, 0, true, 0}},
		"no bound, a quarter":           {ask(10, 0, 1), tokens(40_000), 0, size{10, 4096, 10_000, 10_000, false, 0}},
		"no bound, the usual output":    {ask(10, 0, 1), tokens(8000), 0, size{10, 4096, 4096, 4096, false, 0}},
		"no bound, nearly spent":        {ask(10, 0, 1), tokens(2000), 0, size{10, 500, 500, 500, false, 0}},
		"no bound, spent":               {ask(10, 0, 1), tokens(0), 0, size{10, 1, 1, 1, true, 0}},
		"cap beside a long prompt":      {ask(30_000, 0, 1), roomOf(nil), 8192, size{30_000, 2768, 2768, 2768, true, 0}},
	} {
		if got := sizeOf(&c.ask, c.room, flat, c.maxOutput); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestHoldCoversWhatCanBeGenerated(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		upTo := func(name string, most int64) int64 { return rapid.Int64Range(0, most).Draw(t, name) }
		ask := Ask{Prompt: upTo("prompt", 1e5), MaxOutput: upTo("max", 1e9), Sequences: 1 + upTo("n", 16383), ContextLength: 1 + upTo("context", 1e6)}
		ask.Longest = ask.Prompt
		r := room{upTo("a", 1e7), upTo("b", 1e7), upTo("c", 1e7), upTo("tokens", meter.Max), upTo("usd", meter.Max)}
		maxOutput := upTo("cap", 1e5)
		s := sizeOf(&ask, r, flat, maxOutput)

		each := ask.ContextLength
		for _, bound := range []int64{ask.MaxOutput, s.bound} {
			if bound > 0 {
				each = min(each, bound)
			}
		}
		if s.budgetOutput < each*ask.Sequences || s.rateOutput > s.budgetOutput || (maxOutput > 0 && each > maxOutput) {
			t.Fatalf("%+v for %d sequences of %d", s, ask.Sequences, each)
		}
	})
}
