package calibrate

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/tokenweir/tokenweir/internal/cli/calibrate/load"
)

const (
	// The time to first token is steep where it stays at steepFactor times its value at light load, and steepRise more.
	steepFactor = 5
	steepRise   = 2 * time.Second
	// leastSample is how many requests it takes to stand for light load.
	leastSample = 20
	// headroom is the part of the knee that is suggested as a ceiling.
	headroom = 0.9
	// ruleSafety is the default of spec.capacity.safetyPercent.
	ruleSafety = 0.75
)

// Report is a ramp's measurements and what they mean.
type Report struct {
	Plan    Plan
	Started time.Time
	Steps   []Step
	// Knee is in requests a second, and 0 if there was none. Verdict says that, or why, in a sentence or two.
	Knee    float64
	Verdict string
	// RuleRate is where the default fill rate would settle, or 0 if it is above every rate that the engine kept up with.
	RuleRate float64
}

func analyze(plan Plan, started time.Time, steps []Step) Report {
	r := Report{Plan: plan, Started: started, Steps: steps}
	// Only the steps before a quota or errors set in say anything about the engine.
	valid := steps
	var obstacle string
	if i := slices.IndexFunc(steps, func(s Step) bool { return s.Quota != "" || 10*s.Errors > s.Sent }); i >= 0 {
		valid = steps[:i]
		obstacle = fmt.Sprintf("No knee: at %s requests a second, %d of %d requests failed. The first: %v.", number(steps[i].Rate), steps[i].Errors, steps[i].Sent, steps[i].Problem)
		if steps[i].Quota != "" {
			obstacle = fmt.Sprintf("No knee: at %s requests a second the ramp hit a quota (%s), not the engine's capacity. "+
				"Use a key without limits, or the engine's own port.", number(steps[i].Rate), steps[i].Quota)
		}
	}
	r.RuleRate = ruleRate(valid, float64(plan.Replicas*plan.Concurrency))
	knee := findKnee(valid)
	switch {
	case obstacle != "" && (knee == 0 || steps[len(valid)].Quota != ""):
		r.Verdict = obstacle
	case knee > 0:
		r.Knee = knee
		r.Verdict = fmt.Sprintf("The knee is at %s requests a second, which is %.0f%% of the peak.", number(knee), 100*knee/plan.Peak)
		if slices.ContainsFunc(valid, func(s Step) bool { return s.Capacity }) {
			r.Verdict += " A limiter refused requests (pool/capacity), so this is the knee of the pool as it is set now; the engine's own may be higher."
		}
	case overloadedFromTheStart(valid):
		r.Verdict = fmt.Sprintf("No knee: the engine was behind already at %s requests a second. Lower --peak.", number(valid[0].Rate))
	default:
		r.Verdict = flatVerdict(valid[len(valid)-1])
	}
	if knee > 0 && r.RuleRate > knee {
		r.RuleRate = 0
	}
	return r
}

// flatVerdict is for a ramp whose first tokens never steepened.
func flatVerdict(last Step) string {
	if 2*last.Finished < last.Rate {
		return fmt.Sprintf("No knee: of %s requests a second the engine finished only %s, but first tokens do not show where it fell behind. "+
			"Lengthen --step-time, or lower --peak.", number(last.Rate), number(last.Finished))
	}
	return fmt.Sprintf("No knee: the time to first token did not steepen up to %s requests a second. Raise --peak to find it.", number(last.Rate))
}

// overloadedFromTheStart tells whether no step can stand for light load: the best one already waited for seconds on end.
func overloadedFromTheStart(steps []Step) bool { return lightLoad(steps) >= patience/steepFactor }

// lightLoad is the p95 time to first token of an engine that keeps up.
func lightLoad(steps []Step) time.Duration {
	best := patience
	// A few requests may all have been short, so small steps are taken together, at their worst.
	var sent int
	var worst time.Duration
	for i, s := range steps {
		sent, worst = sent+s.Sent, max(worst, s.FirstToken95)
		if sent >= leastSample || sent > 0 && i == len(steps)-1 {
			best, sent, worst = min(best, worst), 0, 0
		}
	}
	return best
}

// findKnee returns the rate from which the p95 time to first token stays steep, or 0.
func findKnee(steps []Step) float64 {
	light := lightLoad(steps)
	steep := max(steepFactor*light, light+steepRise)
	first := len(steps)
	for first > 0 && (steps[first-1].FirstToken95 >= steep || 20*steps[first-1].Failed > steps[first-1].Sent) {
		first--
	}
	if first == 0 || first == len(steps) || overloadedFromTheStart(steps) {
		return 0
	}
	before, after := steps[first-1], steps[first]
	knee := before.Rate
	if before.FirstToken95 > 0 && after.FirstToken95 >= steep {
		knee += (after.Rate - before.Rate) * math.Log(steep.Seconds()/before.FirstToken95.Seconds()) / math.Log(after.FirstToken95.Seconds()/before.FirstToken95.Seconds())
	}
	// An engine with many slots swallows too much load for a while before its first tokens show it. It cannot finish it.
	var most float64
	for _, s := range steps {
		most = max(most, s.Finished)
	}
	return min(knee, most)
}

// ruleRate returns the rate that equals the fill rate which its own latency gives, or 0 if none was reached.
func ruleRate(steps []Step, concurrency float64) float64 {
	var lastRate, lastUse float64
	for _, s := range steps {
		use := s.Rate * s.Latency95.Seconds() / (ruleSafety * concurrency)
		if use >= 1 {
			return lastRate + (s.Rate-lastRate)*(1-lastUse)/(use-lastUse)
		}
		lastRate, lastUse = s.Rate, use
	}
	return 0
}

// RuleNote says what the default rule would do with this traffic, or nothing if the ramp does not tell.
func (r Report) RuleNote() string {
	switch {
	case r.RuleRate > 0:
		return fmt.Sprintf("With %d slots a replica, the fill rate would settle at %s requests a second.", r.Plan.Concurrency, number(r.RuleRate))
	case r.Knee > 0:
		return fmt.Sprintf("With %d slots a replica, the fill rate alone would allow more than the knee.", r.Plan.Concurrency)
	}
	return ""
}

// Patch is a merge patch for the ModelPool, or empty if there was no knee.
func (r Report) Patch() string {
	if r.Knee == 0 {
		return ""
	}
	return "spec:\n  capacity:\n    maxRequestsPerSecondPerReplica: " + number(headroom*r.Knee/float64(r.Plan.Replicas)) + "\n"
}

// Traffic describes the requests.
func (r Report) Traffic() string {
	prompt, output := load.Mean(r.Plan.Sizes)
	return fmt.Sprintf("%.0f prompt and %.0f output tokens a request, on average", prompt, output)
}

// number keeps about three digits.
func number(value float64) string {
	decimals := min(max(2-int(math.Floor(math.Log10(max(value, 1e-3)))), 0), 3)
	return strconv.FormatFloat(value, 'f', decimals, 64)
}
