package overload

import (
	"fmt"
	"testing"
	"time"

	"github.com/tokenweir/tokenweir/internal/cli/calibrate/load"
	"github.com/tokenweir/tokenweir/internal/simengine"
)

// flood is a polite tenant at 10% of an engine's capacity, and a noisy one at 140%.
type flood struct {
	setup    setup
	sizes    []load.Size
	capacity float64 // requests a second
	// serve starts the setup for the tenants, and runs scene against it.
	serve            func(s setup, tenants []caller, scene func(load.Client))
	warmUp, measured time.Duration
}

// trial is one way to meet a flood.
type trial struct {
	name string
	// change adapts the setup, and the noisy tenant.
	change func(*setup, *caller)
	// slowdown is the most that the polite tenant's p95 time to first token may be, against its time alone, and
	// throughput the least part of the engine's peak. 0 is no bound.
	slowdown, throughput float64
}

var (
	unlimited = trial{name: "No limiter", change: func(s *setup, _ *caller) { s.front = noLimiter }}
	capped    = trial{name: "FIFO cap", change: func(s *setup, _ *caller) { s.front = fifoCap }}
	trials    = []trial{
		{"tokenweir", func(*setup, *caller) {}, 3, 0.65},
		{"flood not streamed", func(_ *setup, c *caller) { c.plain = true }, 3, 0.65},
		{"slots 4× too high", func(s *setup, _ *caller) { s.slots = 4 * s.concurrency() }, 3, 0.65},
		{"both", func(s *setup, c *caller) { s.slots, c.plain = 4*s.concurrency(), true }, 3, 0.65},
		{"on a pod just started", func(s *setup, _ *caller) { s.cold = true }, 3, 0.65},
		{"borrowBelowPercent: 25", func(s *setup, _ *caller) { s.borrowBelowPercent = 25 }, 0, 0},
		{"borrowBelowPercent: 100", func(s *setup, _ *caller) { s.borrowBelowPercent = 100 }, 0, 0.95},
	}
)

// play has the first caller use the limiter alone for a while, as on any day before a flood, and then all of them.
func (f flood) play(s setup, callers ...caller) (outcomes []outcome) {
	f.serve(s, callers, func(client load.Client) {
		if s.front == tokenweir && !s.cold {
			play(client, 0, f.warmUp/2, callers[0])
		}
		outcomes = play(client, f.warmUp, f.measured, callers...)
	})
	return outcomes
}

// run logs a table, checks each trial against its bounds, and returns what the polite tenant saw in each.
func (f flood) run(t *testing.T) map[string]outcome {
	polite := caller{name: "polite", sizes: f.sizes, rate: 0.1 * f.capacity}
	direct := f.setup
	direct.front = noLimiter
	seen := map[string]outcome{"Alone": f.play(direct, polite)[0]}
	alone := seen["Alone"].firstToken(95)
	table := fmt.Sprintf("capacity %.1f requests a second; alone, the polite tenant's p95 time to first token is %.3f s\n", f.capacity, alone.Seconds())
	table += fmt.Sprintf("%-24s %9s %9s %12s %10s\n", "", "p95", "× alone", "refused", "of peak")
	var peak float64
	for _, trial := range append([]trial{unlimited, capped}, trials...) {
		s, noisy := f.setup, caller{name: "noisy", sizes: f.sizes, rate: 1.4 * f.capacity}
		trial.change(&s, &noisy)
		outcomes := f.play(s, polite, noisy)
		if seen[trial.name] = outcomes[0]; s.front == noLimiter {
			peak = throughput(outcomes)
		}
		p95, refused, part := outcomes[0].firstToken(95), outcomes[0].failed(), throughput(outcomes)/peak
		slowdown := p95.Seconds() / alone.Seconds()
		table += fmt.Sprintf("%-24s %7.3f s %9.2f %5d of %3d %9.0f%%\n", trial.name, p95.Seconds(), slowdown, refused, len(outcomes[0].results), 100*part)
		tooSlow := trial.slowdown > 0 && (slowdown > trial.slowdown || 10*p95 > seen[capped.name].firstToken(95))
		if s.front == tokenweir && (tooSlow || refused > 0 || part < trial.throughput) {
			t.Errorf("%q is out of bounds", trial.name)
			for _, r := range outcomes[0].results {
				if r.Err != nil {
					t.Logf("%v into the run, after %v: %v", r.Sent.Sub(outcomes[0].start), r.Latency, r.Err)
				}
			}
		}
	}
	t.Log(table)
	return seen
}

func simulatedFlood(t *testing.T, s setup, sizes []load.Size, measured time.Duration) map[string]outcome {
	return flood{s, sizes, peak(s.engine, sizes), func(s setup, tenants []caller, scene func(load.Client)) {
		simulate(t, s, tenants, func(_ *testing.T, p pool) { scene(p.client) })
	}, time.Minute, measured}.run(t)
}

func TestPoliteTenantInAFlood(t *testing.T) {
	simulatedFlood(t, setup{engine: engine}, chat, 6*time.Minute)
}

// Here throughput is in proportion to the slots in use, and the long tail has the rule alone use few.
func TestFloodOnAnEngineThatLoadDoesNotSlow(t *testing.T) {
	steady := simengine.Config{MaxNumSeqs: 32, StepTime: 30 * time.Millisecond, DecodeTime: time.Microsecond, PrefillTime: 5 * time.Microsecond}
	simulatedFlood(t, setup{engine: steady}, spread(300, 40), 2*time.Minute)
}
