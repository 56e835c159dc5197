package queue

import "time"

// bucket is a token bucket of requests. With no rate it allows everything.
type bucket struct {
	rate, size, level float64
}

// set changes the rate and size. A bucket that had no rate starts full.
func (b *bucket) set(rate, size float64) {
	size = max(size, 1)
	if b.rate <= 0 {
		b.level = size
	}
	b.rate, b.size, b.level = rate, size, min(b.level, size)
}

func (b *bucket) refill(seconds float64) { b.level = min(b.level+b.rate*seconds, b.size) }

func (b *bucket) has(level float64) bool { return b.rate <= 0 || b.level >= level }

func (b *bucket) take() { b.level-- }

func (b *bucket) giveBack() { b.level = min(b.level+1, b.size) }

// timeUntil is how long it takes to gather the given number of tokens.
func (b *bucket) timeUntil(level float64) time.Duration {
	if b.has(level) {
		return 0
	}
	return duration((level - b.level) / b.rate)
}

// duration rounds up, and stops at a day so that a tiny rate cannot overflow it.
func duration(seconds float64) time.Duration {
	return time.Duration(min(seconds, 86400)*float64(time.Second)) + 1
}
