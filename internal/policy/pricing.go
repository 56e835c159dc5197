package policy

import (
	"math/bits"

	"github.com/tokenweir/tokenweir/internal/meter"
)

// Pricing is in nano-dollars for a million tokens, or for an hour of one GPU. The parts add up.
type Pricing struct {
	Input       int64 `json:"input,omitempty"`
	CachedInput int64 `json:"cachedInput,omitempty"`
	Output      int64 `json:"output,omitempty"`
	GPUHour     int64 `json:"gpuHour,omitempty"`
}

const (
	million       = 1_000_000
	microsPerHour = 3600 * million
)

// Cost prices a request in nano-dollars. Input includes cached.
func (p Pricing) Cost(input, cached, output, gpuMicros int64) int64 {
	return min(meter.Max, mulDiv(input-cached, p.Input, million)+mulDiv(cached, p.CachedInput, million)+
		mulDiv(output, p.Output, million)+mulDiv(gpuMicros, p.GPUHour, microsPerHour))
}

// MostCost is the most that the tokens can cost, however many turn out to be cached.
func (p Pricing) MostCost(input, output int64) int64 {
	return min(meter.Max, mulDiv(input, max(p.Input, p.CachedInput), million)+mulDiv(output, p.Output, million))
}

// OutputFor is how many output tokens an amount buys; meter.Max if they are free.
func (p Pricing) OutputFor(nanoUSD int64) int64 {
	if p.Output == 0 {
		return meter.Max
	}
	return mulDiv(nanoUSD, million, p.Output)
}

// mulDiv is a × b ÷ c rounded down, within 0 and meter.Max. Rounding down keeps a sum of parts within MostCost.
func mulDiv(a, b, c int64) int64 {
	if a <= 0 || b <= 0 {
		return 0
	}
	hi, lo := bits.Mul64(uint64(a), uint64(b))
	if hi >= uint64(c) {
		return meter.Max
	}
	quotient, _ := bits.Div64(hi, lo, uint64(c))
	return int64(min(quotient, uint64(meter.Max)))
}
