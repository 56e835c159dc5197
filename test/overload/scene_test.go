// Package overload tests what a flood does to the other tenants, through the real limiter. The simulated engine's
// cases run in virtual time, so their figures do not depend on the machine.
package overload

import (
	"context"
	"sync"
	"time"

	"github.com/tokenweir/tokenweir/internal/cli/calibrate/load"
	"github.com/tokenweir/tokenweir/internal/policy"
)

// caller is one tenant and its traffic.
type caller struct {
	name     string
	weight   int
	priority policy.Priority
	maxWait  time.Duration
	sizes    []load.Size
	plain    bool
	// Requests arrive at random at a rate, or else each of so many clients sends its next when its last has ended.
	rate    float64
	clients int
}

// period is the part of a run that is measured, and when the run began.
type period struct{ start, from, to time.Time }

func (p period) holds(t time.Time) bool { return !t.Before(p.from) && t.Before(p.to) }

// outcome is what one caller saw.
type outcome struct {
	period
	results []load.Result
}

// play runs the callers for the warm-up and the measured time, then until every request has ended.
func play(target load.Client, warmUp, measured time.Duration, callers ...caller) []outcome {
	start := time.Now()
	p := period{start, start.Add(warmUp), start.Add(warmUp + measured)}
	outcomes := make([]outcome, len(callers))
	var group sync.WaitGroup
	var mu sync.Mutex
	for i, c := range callers {
		outcomes[i].period = p
		client := target
		client.Key, client.Plain = c.name, c.plain
		send := func(size load.Size) {
			result := client.Do(context.Background(), size)
			mu.Lock()
			defer mu.Unlock()
			outcomes[i].results = append(outcomes[i].results, result)
		}
		group.Go(func() {
			load.NewSource(uint64(i), c.sizes).Arrive(context.Background(), c.rate, warmUp+measured, func(size load.Size) { //nolint:gosec // an index
				group.Go(func() { send(size) })
			})
		})
		for n := range c.clients {
			group.Go(func() {
				for source := load.NewSource(uint64(1000*i+n), c.sizes); time.Now().Before(p.to); { //nolint:gosec // an index
					send(source.Next())
				}
			})
		}
	}
	group.Wait()
	return outcomes
}

// firstToken is a percentile of the time to first token, over the requests sent in the period. One that was refused
// counts with the time it waited.
func (o outcome) firstToken(percent float64) time.Duration {
	var times []time.Duration
	for _, r := range o.results {
		if o.holds(r.Sent) {
			times = append(times, r.FirstToken)
		}
	}
	return load.Percentile(times, percent)
}

// failed counts the requests that got no complete answer, in the warm-up too.
func (o outcome) failed() (n int) {
	for _, r := range o.results {
		if r.Err != nil {
			n++
		}
	}
	return n
}

// served is the input and output tokens a second of the requests that ended well in the period.
func (o outcome) served() (input, output float64) {
	for _, r := range o.results {
		if r.Err == nil && o.holds(r.Ended()) {
			input += float64(r.Prompt)
			output += float64(r.Output)
		}
	}
	seconds := o.to.Sub(o.from).Seconds()
	return input / seconds, output / seconds
}

// throughput is the tokens a second of all the callers.
func throughput(outcomes []outcome) (tokens float64) {
	for _, o := range outcomes {
		input, output := o.served()
		tokens += input + output
	}
	return tokens
}
