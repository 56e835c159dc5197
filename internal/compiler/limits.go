package compiler

import (
	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/meter"
	"github.com/tokenweir/tokenweir/internal/policy"
)

// limitsOf merges limits field by field; later ones win. It returns nil if there are none.
func limitsOf(layers ...*v1alpha1.Limits) policy.Limits {
	var limits policy.Limits
	for _, layer := range layers {
		if layer == nil {
			continue
		}
		setLimit(&limits, policy.RequestsPerMinute, meter.Requests, layer.RequestsPerMinute)
		setLimit(&limits, policy.TokensPerMinute, meter.Tokens, layer.TokensPerMinute)
		setLimit(&limits, policy.InputTokensPerMinute, meter.InputTokens, layer.InputTokensPerMinute)
		setLimit(&limits, policy.OutputTokensPerMinute, meter.OutputTokens, layer.OutputTokensPerMinute)
		setLimit(&limits, policy.RequestBurst, meter.Requests, layer.RequestBurst)
		setLimit(&limits, policy.TokenBurst, meter.Tokens, layer.TokenBurst)
		setLimit(&limits, policy.Concurrency, meter.Requests, layer.Concurrency)
		setLimit(&limits, policy.RequestsPerDay, meter.Requests, layer.RequestsPerDay)
		setLimit(&limits, policy.TokensPerDay, meter.Tokens, layer.TokensPerDay)
		setLimit(&limits, policy.USDPerDay, meter.NanoUSD, layer.USDPerDay)
		setLimit(&limits, policy.USDPerMonth, meter.NanoUSD, layer.USDPerMonth)
		setLimit(&limits, policy.GPUSecondsPerDay, meter.GPUMicros, layer.GPUSecondsPerDay)
	}
	return limits
}

// sessionOf merges session limits as limitsOf does.
func sessionOf(layers ...*v1alpha1.PerSession) *policy.Session {
	var session *policy.Session
	for _, layer := range layers {
		if layer == nil {
			continue
		}
		if session == nil {
			session = &policy.Session{IdleTimeout: defaultIdleTimeout}
		}
		setLimit(&session.Limits, policy.MaxRequests, meter.Requests, layer.MaxRequests)
		setLimit(&session.Limits, policy.MaxTokens, meter.Tokens, layer.MaxTokens)
		setLimit(&session.Limits, policy.MaxUSD, meter.NanoUSD, layer.MaxUSD)
		setLimit(&session.Limits, policy.Concurrency, meter.Requests, layer.Concurrency)
		session.Required = valueOr(session.Required, layer.Required)
		if layer.IdleTimeout != nil {
			session.IdleTimeout = layer.IdleTimeout.Duration
		}
	}
	return session
}

func setLimit[T v1alpha1.Count | v1alpha1.USD](limits *policy.Limits, kind policy.Kind, unit meter.Unit, figure *T) {
	if figure == nil {
		return
	}
	if *limits == nil {
		*limits = policy.Limits{}
	}
	(*limits)[kind] = policy.Amount(unit, float64(*figure))
}

func pricingOf(prices *v1alpha1.Pricing) policy.Pricing {
	if prices == nil {
		return policy.Pricing{}
	}
	nano := func(figures ...*v1alpha1.USD) int64 {
		return policy.Amount(meter.NanoUSD, float64(valueOr(0, figures...)))
	}
	return policy.Pricing{
		Input:       nano(prices.InputPerMillion),
		CachedInput: nano(prices.CachedInputPerMillion, prices.InputPerMillion),
		Output:      nano(prices.OutputPerMillion),
		GPUHour:     nano(prices.PerGPUHour),
	}
}

func limitsDollars(sets ...policy.Limits) bool {
	for _, limits := range sets {
		for _, info := range policy.Kinds {
			if info.Unit == meter.NanoUSD && has(limits, info.Kind) {
				return true
			}
		}
	}
	return false
}

// burstWithoutRate finds a burst that limits nothing, because its bucket has no rate.
func burstWithoutRate(limits policy.Limits) (policy.KindInfo, bool) {
	for _, info := range policy.Kinds {
		if info.Burst != "" && has(limits, info.Burst) && !has(limits, info.Kind) {
			return info, true
		}
	}
	return policy.KindInfo{}, false
}

func has(limits policy.Limits, kind policy.Kind) bool {
	_, set := limits[kind]
	return set
}
