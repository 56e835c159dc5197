package policy

import (
	"math"

	"github.com/tokenweir/tokenweir/internal/meter"
)

// Kind is a kind of limit, named as its field in the API.
type Kind string

// The kinds of limit.
const (
	RequestsPerMinute     Kind = "requestsPerMinute"
	TokensPerMinute       Kind = "tokensPerMinute"
	InputTokensPerMinute  Kind = "inputTokensPerMinute"
	OutputTokensPerMinute Kind = "outputTokensPerMinute"
	RequestBurst          Kind = "requestBurst"
	TokenBurst            Kind = "tokenBurst"
	Concurrency           Kind = "concurrency"
	RequestsPerDay        Kind = "requestsPerDay"
	TokensPerDay          Kind = "tokensPerDay"
	USDPerDay             Kind = "usdPerDay"
	USDPerMonth           Kind = "usdPerMonth"
	GPUSecondsPerDay      Kind = "gpuSecondsPerDay"
	MaxRequests           Kind = "maxRequests"
	MaxTokens             Kind = "maxTokens"
	MaxUSD                Kind = "maxUSD"
)

// Limits holds amounts in the meters' units: counts, nano-dollars and GPU microseconds.
// An absent kind is unlimited, and 0 allows nothing.
type Limits map[Kind]int64

// KindInfo says how a kind is metered.
type KindInfo struct {
	Kind  Kind
	Shape meter.Shape
	Unit  meter.Unit
	// Burst, for a bucket, is the kind that overrides its size.
	Burst Kind
	// AlwaysCounted kinds are metered for every tenant, so that a limit set at noon knows the morning's spend.
	AlwaysCounted bool
}

// Kinds is the table of every kind that has a meter. The bursts have none of their own.
var Kinds = []KindInfo{
	{Kind: RequestsPerMinute, Shape: meter.Bucket, Unit: meter.Requests, Burst: RequestBurst},
	{Kind: TokensPerMinute, Shape: meter.Bucket, Unit: meter.Tokens, Burst: TokenBurst},
	{Kind: InputTokensPerMinute, Shape: meter.Bucket, Unit: meter.InputTokens},
	{Kind: OutputTokensPerMinute, Shape: meter.Bucket, Unit: meter.OutputTokens},
	{Kind: Concurrency, Shape: meter.Slots, Unit: meter.Requests},
	{Kind: RequestsPerDay, Shape: meter.Day, Unit: meter.Requests, AlwaysCounted: true},
	{Kind: TokensPerDay, Shape: meter.Day, Unit: meter.Tokens, AlwaysCounted: true},
	{Kind: USDPerDay, Shape: meter.Day, Unit: meter.NanoUSD, AlwaysCounted: true},
	{Kind: USDPerMonth, Shape: meter.Month, Unit: meter.NanoUSD, AlwaysCounted: true},
	{Kind: GPUSecondsPerDay, Shape: meter.Day, Unit: meter.GPUMicros, AlwaysCounted: true},
	{Kind: MaxRequests, Shape: meter.Lifetime, Unit: meter.Requests},
	{Kind: MaxTokens, Shape: meter.Lifetime, Unit: meter.Tokens},
	{Kind: MaxUSD, Shape: meter.Lifetime, Unit: meter.NanoUSD},
}

// KindOf names the kind of a meter that this package made.
func KindOf(m meter.Meter) Kind {
	for i := range Kinds {
		if Kinds[i].Shape == m.Shape && Kinds[i].Unit == m.Unit {
			return Kinds[i].Kind
		}
	}
	return ""
}

// meters lists the meters for the limits, in the table's order.
func (l Limits) meters(countSpend bool) []meter.Meter {
	var meters []meter.Meter
	for _, info := range Kinds {
		limit, limited := l[info.Kind]
		if !limited {
			if countSpend && info.AlwaysCounted {
				meters = append(meters, meter.Meter{Shape: info.Shape, Unit: info.Unit, Limit: meter.Unlimited})
			}
			continue
		}
		m := meter.Meter{Shape: info.Shape, Unit: info.Unit, Limit: min(limit, meter.Max)}
		if info.Shape == meter.Bucket {
			m.PerMinute = m.Limit
			// A rate of 0 allows nothing, whatever the burst.
			if burst, set := l[info.Burst]; set && limit > 0 {
				m.Limit = min(burst, meter.Max)
			}
		}
		meters = append(meters, m)
	}
	return meters
}

func scale(unit meter.Unit) float64 {
	switch unit {
	case meter.NanoUSD:
		return 1e9
	case meter.GPUMicros:
		return 1e6
	default:
		return 1
	}
}

// Amount converts dollars, GPU-seconds or a count to the unit's integer, rounding to the nearest.
func Amount(unit meter.Unit, figure float64) int64 {
	return int64(math.Round(min(figure*scale(unit), float64(meter.Max))))
}

// Figure is the reverse of Amount.
func Figure(unit meter.Unit, amount int64) float64 {
	return float64(amount) / scale(unit)
}
