// Package load sends completions of given lengths to an OpenAI-compatible server, and times them.
package load

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

// Source draws a run's arrivals and sizes. The same seed gives the same run. It is not safe for concurrent use.
type Source struct {
	random *rand.Rand
	sizes  []Size
}

// NewSource returns a source that samples from sizes.
func NewSource(seed uint64, sizes []Size) *Source {
	return &Source{rand.New(rand.NewPCG(seed, 0)), sizes} //nolint:gosec // repeatable on purpose
}

// Next draws a size.
func (s *Source) Next() Size { return s.sizes[s.random.IntN(len(s.sizes))] }

// Arrive calls send rate × duration times, at random moments, and returns when the duration or the context ends.
// The loop is open as long as send does not block: a slow server does not slow the arrivals.
func (s *Source) Arrive(ctx context.Context, rate float64, duration time.Duration, send func(Size)) {
	moments := make([]time.Duration, int(math.Round(rate*duration.Seconds())))
	for i := range moments {
		moments[i] = time.Duration(s.random.Int64N(int64(duration)))
	}
	slices.Sort(moments)
	start := time.Now()
	for _, moment := range moments {
		if !sleepUntil(ctx, start.Add(moment)) {
			return
		}
		send(s.Next())
	}
	sleepUntil(ctx, start.Add(duration))
}

func sleepUntil(ctx context.Context, t time.Time) bool {
	select {
	case <-time.After(time.Until(t)):
		return true
	case <-ctx.Done():
		return false
	}
}

// Percentile returns the value of nearest rank, or 0 if there are none. It sorts values.
func Percentile(values []time.Duration, percent float64) time.Duration {
	if len(values) == 0 {
		return 0
	}
	slices.Sort(values)
	return values[max(int(math.Ceil(percent/100*float64(len(values))))-1, 0)]
}
