package capacity_test

import (
	"math"
	"testing"
	"time"

	"github.com/tokenweir/tokenweir/internal/capacity"
	"github.com/tokenweir/tokenweir/internal/fleet"
	"github.com/tokenweir/tokenweir/internal/policy"
)

var (
	start    = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	defaults = policy.Capacity{SafetyPercent: 75, BurstPercent: 125}
)

func near(got, want float64) bool { return math.Abs(got-want) <= 0.02*want }

func report(slots, samples int, latency time.Duration) fleet.Report {
	window := capacity.NewWindow()
	for range samples {
		window.Add(start, latency)
	}
	return fleet.Report{Ready: true, Load: fleet.Load{Slots: slots}, Latency: window.Encode(start)}
}

func TestRuleMergesReadyPods(t *testing.T) {
	unready, damaged := report(64, 1000, time.Hour), report(16, 0, 0)
	unready.Ready, damaged.Latency = false, []byte("not a sketch")
	var governor capacity.Governor
	rule, _ := governor.Step(start, defaults, []fleet.Report{report(64, 90, time.Second), report(16, 10, 8*time.Second), unready, damaged})
	if rule.Pods != 3 || rule.Concurrency != 96 || rule.Samples != 100 || !near(rule.LatencySeconds, 8) || !near(rule.FillRate, 9) || rule.Burst != 120 {
		t.Fatalf("%+v", rule)
	}
	if rate, burst := capacity.Share(rule, 64); !near(rate, 6) || !near(burst, 80) {
		t.Errorf("the large pod's share is %v and %v", rate, burst)
	}
	if rate, burst := capacity.Share(fleet.Rule{}, 64); rate != 0 || burst != 0 {
		t.Errorf("with no rule the share is %v and %v", rate, burst)
	}
}

func TestFewSamplesKeepTheLastLatency(t *testing.T) {
	var governor capacity.Governor
	few := report(8, capacity.MinSamples-1, time.Minute)
	if rule, _ := governor.Step(start, defaults, []fleet.Report{few}); rule.FillRate != 0 || rule.Burst != 0 || rule.Concurrency != 8 {
		t.Errorf("at a cold start: %+v", rule)
	}
	governor.Seed(2)
	if rule, _ := governor.Step(start.Add(time.Hour), defaults, []fleet.Report{few}); rule.FillRate != 3 {
		t.Errorf("when seeded: %+v", rule)
	}
}

func TestScalingIsImmediateAndLatencyIsSmoothed(t *testing.T) {
	var governor capacity.Governor
	governor.Seed(1)
	governor.Step(start, defaults, nil)
	pods := []fleet.Report{report(8, 100, 4*time.Second), report(8, 0, 0)}
	var rule fleet.Rule
	for range 50 {
		rule, _ = governor.Step(start, defaults, pods)
	}
	if !near(rule.FillRate, 12) {
		t.Errorf("before any time has passed: %+v", rule)
	}
	if rule, _ = governor.Step(start.Add(capacity.Interval), defaults, pods); rule.LatencySeconds < 1.2 || rule.LatencySeconds > 2 {
		t.Errorf("after one interval: %+v", rule)
	}
}

func TestWindowReachesBackOnlyWhenSamplesAreFew(t *testing.T) {
	for gap, want := range map[time.Duration][2]int64{time.Second / 10: {250, 400}, 2 * time.Second: {60, 65}, time.Minute: {5, 6}} {
		window, now := capacity.NewWindow(), start
		for range 1000 {
			now = now.Add(gap)
			window.Add(now, time.Second)
		}
		rule, _ := new(capacity.Governor).Step(now, defaults, []fleet.Report{{Ready: true, Latency: window.Encode(now)}})
		if rule.Samples < want[0] || rule.Samples > want[1] || window.Encode(now.Add(time.Hour)) != nil {
			t.Errorf("with a request every %v: %d samples, want %v", gap, rule.Samples, want)
		}
	}
}

func TestAdvice(t *testing.T) {
	var governor capacity.Governor
	now, pod := start, fleet.Report{Pod: "a", Ready: true, Load: fleet.Load{Slots: 100, RefusedTotal: 7, RefusedIdleTotal: 7}}
	expect := func(after time.Duration, busySlots float64, want string) {
		t.Helper()
		var advice capacity.Advice
		for end := now.Add(after); now.Before(end); now = now.Add(capacity.Interval) {
			pod.Load.DispatchedTotal += 10
			pod.Load.BusySlotSeconds += busySlots * capacity.Interval.Seconds()
			_, advice = governor.Step(now, defaults, []fleet.Report{pod})
		}
		if advice.Reason != want {
			t.Fatalf("after %v: %+v, want %q", now.Sub(start), advice, want)
		}
	}
	expect(time.Minute, 50, "") // refusals from before we looked do not count
	expect(2*time.Hour, 50, "")
	expect(50*time.Minute, 5, "")
	expect(20*time.Minute, 5, capacity.ReasonUnderused)
	pod.Load.RefusedTotal++
	pod.Load.RefusedIdleTotal++
	expect(time.Minute, 5, capacity.ReasonRefusingWhenIdle)
	expect(10*time.Minute, 5, "")
}
