package capacity

import (
	"math"
	"time"

	"github.com/tokenweir/tokenweir/internal/fleet"
	"github.com/tokenweir/tokenweir/internal/policy"
)

const (
	// Interval is how often a pool's rule is derived.
	Interval = 10 * time.Second
	// MinSamples is how many requests it takes to move the latency.
	MinSamples = 20
	// smoothing is the time in which the latency covers about two thirds of a change. The fill rate feeds back
	// into latency, so following it faster makes the two swing.
	smoothing = 30 * time.Second
)

// Governor derives one pool's rule. Its zero value is ready to use; it is not safe for concurrent use.
type Governor struct {
	latency  float64 // seconds; 0 before the first estimate
	lastStep time.Time
	advisor  advisor
}

// Seed gives a new governor the latency that its predecessor last published. It does nothing to one that has a latency.
func (g *Governor) Seed(latencySeconds float64) {
	if g.latency == 0 && latencySeconds > 0 {
		g.latency = latencySeconds
	}
}

// Step returns the rule and the advice that follow from the pool's reports. Call it every Interval, and
// sooner when the ready pods change: smoothing goes by the time passed, not by the number of calls.
func (g *Governor) Step(now time.Time, settings policy.Capacity, reports []fleet.Report) (fleet.Rule, Advice) {
	elapsed := Interval
	if !g.lastStep.IsZero() {
		elapsed = min(max(now.Sub(g.lastStep), 0), Interval)
	}
	g.lastStep = now

	var rule fleet.Rule
	var windows [][]byte
	for _, r := range reports {
		if r.Ready {
			rule.Pods++
			rule.Concurrency += r.Load.Slots
			windows = append(windows, r.Latency)
		}
	}
	var p95 float64
	if p95, rule.Samples = percentile95(windows); rule.Samples >= MinSamples && p95 > 0 {
		g.follow(p95, elapsed)
	}
	if g.latency > 0 {
		rule.LatencySeconds = g.latency
		rule.FillRate = float64(settings.SafetyPercent) / 100 * float64(rule.Concurrency) / g.latency
		rule.Burst = float64(settings.BurstPercent) / 100 * float64(rule.Concurrency)
	}
	return rule, g.advisor.step(now, reports)
}

// follow moves the latency towards p95 by ratio, so that a halving settles as fast as a doubling.
func (g *Governor) follow(p95 float64, elapsed time.Duration) {
	if g.latency == 0 {
		g.latency = p95
		return
	}
	g.latency *= math.Pow(p95/g.latency, 1-math.Exp(-elapsed.Seconds()/smoothing.Seconds()))
}

// Share returns the part of a pool's rule that a pod with the given concurrency enforces: zeros if there is no rule.
// A pod that the rule does not count yet gets the same rate for each slot as the others.
func Share(rule fleet.Rule, podConcurrency int) (fillRate, burst float64) {
	if rule.Concurrency <= 0 {
		return 0, 0
	}
	part := float64(podConcurrency) / float64(rule.Concurrency)
	return rule.FillRate * part, rule.Burst * part
}
