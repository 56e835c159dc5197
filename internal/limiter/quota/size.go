package quota

import (
	"github.com/tokenweir/tokenweir/internal/meter"
	"github.com/tokenweir/tokenweir/internal/policy"
)

const (
	// usualOutput is held against rates for a request with no bound, and is the least bound written while affordable.
	usualOutput = 4096
	// An engine that does not give its context length is taken to have assumedContext, and to accept modestBound.
	assumedContext = 128 << 10
	modestBound    = 16 << 10
	// lastResortBound is written when the prompt seems to fill the context, which may be a wrong guess about media.
	lastResortBound = 256
	// A prompt whose bound is over 1/exactShare of the tightest limit is counted exactly.
	exactShare = 20
)

// Ask is what a request may use.
type Ask struct {
	// Prompt is an upper bound on all prompts together, and Longest on the longest. Exact says that they are counts.
	Prompt, Longest int64
	Exact           bool
	// Estimate is the best guess at Prompt, for an engine that cannot count.
	Estimate int64
	// Prompts is how many there are, and Sequences how many outputs they make: 0 if nothing is generated.
	Prompts, Sequences int64
	// MaxOutput is the client's bound on each sequence, or 0.
	MaxOutput int64
	// ContextLength is the engine's, or 0.
	ContextLength int64

	// rateDiscount is the part of Prompt that buckets need not hold.
	rateDiscount int64
}

// room is the tightest of each limit that a request's size must respect; meter.Max where there is none.
type room struct {
	tokenBucket, inputBucket, outputBucket int64
	unspentTokens, unspentUSD              int64
}

// roomOf is the room while nothing is known to be spent.
func roomOf(groups [][]*meter.Account) room {
	r := room{meter.Max, meter.Max, meter.Max, meter.Max, meter.Max}
	for _, accounts := range groups {
		for _, account := range accounts {
			for i := range account.Meters {
				r.tighten(&account.Meters[i], 0)
			}
		}
	}
	return r
}

func (r *room) tighten(m *meter.Meter, spent int64) {
	if m.Limit == meter.Unlimited {
		return
	}
	switch budget := m.Shape.IsBudget(); {
	case budget && m.Unit == meter.Tokens:
		r.unspentTokens = min(r.unspentTokens, max(m.Limit-spent, 0))
	case budget && m.Unit == meter.NanoUSD:
		r.unspentUSD = min(r.unspentUSD, max(m.Limit-spent, 0))
	case m.Unit == meter.Tokens:
		r.tokenBucket = min(r.tokenBucket, m.Limit)
	case m.Unit == meter.InputTokens:
		r.inputBucket = min(r.inputBucket, m.Limit)
	case m.Unit == meter.OutputTokens:
		r.outputBucket = min(r.outputBucket, m.Limit)
	}
}

// size is what is held for a request.
type size struct {
	prompt int64
	// rateOutput is held against buckets and budgetOutput against budgets, for all sequences together.
	rateOutput, budgetOutput int64
	// bound is to be written into the request, unless it is 0.
	bound int64
	// wantsCount says that the prompt is large enough for its exact count to matter.
	wantsCount bool
	// rateDiscount is the part of prompt that is not held against buckets.
	rateDiscount int64
}

// sizeOf decides what to hold. MaxOutput is the administrator's bound, or 0.
func sizeOf(ask *Ask, r room, pricing policy.Pricing, maxOutput int64) size {
	s := size{prompt: ask.Prompt, rateDiscount: ask.rateDiscount}
	s.wantsCount = ask.Prompt > min(r.tokenBucket, r.inputBucket, r.unspentTokens)/exactShare ||
		pricing.MostCost(ask.Prompt, 0) > r.unspentUSD/exactShare
	switch {
	case ask.Sequences == 0:
	case ask.MaxOutput > 0:
		s.sizeBounded(ask, maxOutput)
	default:
		s.sizeUnbounded(ask, r, pricing, maxOutput)
	}
	return s
}

func (s *size) sizeBounded(ask *Ask, maxOutput int64) {
	each := ask.MaxOutput
	if maxOutput > 0 && maxOutput < each {
		each, s.bound = maxOutput, maxOutput
	}
	if ask.ContextLength > 0 {
		each = min(each, ask.ContextLength)
	}
	s.rateOutput = times(each, ask.Sequences)
	s.budgetOutput = s.rateOutput
}

// sizeUnbounded leaves the request free to run to the end of the context, unless that could take
// more than a quarter of what is unspent.
func (s *size) sizeUnbounded(ask *Ask, r room, pricing policy.Pricing, maxOutput int64) {
	each := ask.ContextLength
	if each == 0 {
		each = assumedContext
	}
	if maxOutput > 0 && maxOutput < each {
		each, s.bound = maxOutput, maxOutput
	}

	affordable := min(r.unspentTokens-ask.Prompt, pricing.OutputFor(r.unspentUSD-pricing.MostCost(ask.Prompt, 0))) / ask.Sequences
	fair := min(r.unspentTokens/4, pricing.OutputFor(r.unspentUSD/4)) / ask.Sequences
	if affordable >= usualOutput {
		fair = max(fair, usualOutput)
	}
	if fair = max(min(fair, affordable), 1); fair < each {
		if ask.ContextLength == 0 {
			fair = min(fair, modestBound)
		}
		each, s.bound = fair, fair
	}

	// The engine rejects a bound that does not fit beside the prompt.
	if fits := ask.ContextLength - ask.Longest; s.bound > 0 && ask.ContextLength > 0 && fits < s.bound {
		if fits < 1 {
			fits = min(s.bound, lastResortBound)
		}
		each, s.bound, s.wantsCount = fits, fits, true
	}

	s.budgetOutput = times(each, ask.Sequences)
	s.rateOutput = max(1, min(s.budgetOutput, times(usualOutput, ask.Sequences),
		r.tokenBucket/4, r.outputBucket/4, r.tokenBucket-ask.Prompt))
}

// times multiplies two positive numbers, stopping at meter.Max.
func times(a, b int64) int64 {
	if a > meter.Max/b {
		return meter.Max
	}
	return a * b
}

func amounts(prompt, output int64, pricing policy.Pricing) meter.Amounts {
	return meter.Amounts{
		meter.Requests:     1,
		meter.Tokens:       min(prompt+output, meter.Max),
		meter.InputTokens:  min(prompt, meter.Max),
		meter.OutputTokens: output,
		meter.NanoUSD:      pricing.MostCost(prompt, output),
	}
}

func (s size) fill(h *meter.Hold, pricing policy.Pricing) {
	h.Rate = amounts(s.prompt-s.rateDiscount, s.rateOutput, pricing)
	h.Budget = amounts(s.prompt, s.budgetOutput, pricing)
}
