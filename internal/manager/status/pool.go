package status

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/compiler"
	"github.com/tokenweir/tokenweir/internal/fleet"
	"github.com/tokenweir/tokenweir/internal/manager/usage"
	"github.com/tokenweir/tokenweir/internal/policy"
)

// Fleet is what is known of a pool's pods.
type Fleet struct {
	// Injected pods have a limiter. Ready and Outdated count some of them.
	Injected, Ready, Outdated int
	Unprotected               int
	Reports                   []fleet.Report
	Rule                      fleet.Rule
	Advice                    string
	// StoreError is why the reports could not be read; PublishError is why the policy is not in its Secret.
	StoreError, PublishError string
	Deleting                 bool
}

// Load sums the pods' queues.
func (f *Fleet) Load() v1alpha1.LoadStatus {
	var load v1alpha1.LoadStatus
	for _, report := range f.Reports {
		load.BusySlots += int32(report.Load.Busy)
		load.Queued += int32(report.Load.Waiting)
	}
	return load
}

// Pool builds a pool's status. A nil sample keeps the previous use.
func Pool(progress Progress, p *policy.Policy, f *Fleet, sample *usage.Sample, previous *v1alpha1.ModelPoolStatus, now time.Time) v1alpha1.ModelPoolStatus {
	if report, found := f.first(func(r fleet.Report) bool { return r.PolicyError != "" }); found {
		progress.Problems = append(slices.Clip(progress.Problems), compiler.Problem{
			Field: "pod " + report.Pod, Reason: v1alpha1.ReasonPolicyUnreadable,
			Message: "it cannot read the mounted policy, and keeps the last good one: " + report.PolicyError,
		})
	}
	next := v1alpha1.ModelPoolStatus{
		Rollout:         progress.rollout(previous.Rollout, operating(p.Pool.Stop, p.Pool.Observe), f.obstacle(), f.degradation(), now),
		Metering:        metering(usage.OfPool(&p.Pool), sample, previous.Metering, now),
		PolicyVersion:   p.Version,
		ReadyPods:       int32(f.Ready),
		UnprotectedPods: int32(f.Unprotected),
		OutdatedPods:    int32(f.Outdated),
		Load:            f.Load(),
		Advice:          f.Advice,
		Capacity: v1alpha1.CapacityStatus{
			Concurrency:    int32(f.Rule.Concurrency),
			LatencySeconds: fourDigits(f.Rule.LatencySeconds),
			FillRate:       fourDigits(f.Rule.FillRate),
			Burst:          f.Rule.Burst,
			Samples:        f.Rule.Samples,
		},
	}
	if f.StoreError != "" {
		// The limiters keep the last rule too.
		next.Capacity = previous.Capacity
	}
	if f.PublishError != "" {
		next.PolicyVersion = previous.PolicyVersion
	}
	for i := range p.Tenants {
		if p.Tenants[i].Denied == "" {
			next.Tenants++
		}
	}
	return next
}

func (f *Fleet) obstacle() state {
	switch {
	case f.PublishError != "":
		return state{v1alpha1.ReasonPublishFailed, "The policy cannot be published: " + f.PublishError}
	case f.Deleting:
		return state{v1alpha1.ReasonDeleting, fmt.Sprintf("Still enforcing for %s; the pool goes when they do", pods(f.Injected))}
	default:
		return state{}
	}
}

func (f *Fleet) degradation() state {
	if report, found := f.first(func(r fleet.Report) bool { return r.EngineExposed }); found {
		return state{v1alpha1.ReasonEngineExposed,
			fmt.Sprintf("The engine in pod %s also answers on the pod's address, around its limiter; bind it to 127.0.0.1", report.Pod)}
	}
	if f.StoreError != "" {
		return state{v1alpha1.ReasonStoreUnavailable, "The manager cannot use Redis, so pods cannot confirm changes and use is not refreshed; see its log"}
	}
	if report, found := f.first(func(r fleet.Report) bool { return r.StoreDegraded }); found {
		return state{v1alpha1.ReasonStoreUnavailable, fmt.Sprintf("Pod %s cannot use Redis, and follows onStoreOutage", report.Pod)}
	}
	if f.Unprotected > 0 {
		return state{v1alpha1.ReasonUnprotectedPods,
			fmt.Sprintf("No limiter, and so no quotas, in %s with the pool's label; restart the workload", pods(f.Unprotected))}
	}
	return state{}
}

// first returns the matching report with the least pod name, so that messages do not change with the reports' order.
func (f *Fleet) first(matches func(fleet.Report) bool) (first fleet.Report, found bool) {
	for _, report := range f.Reports {
		if matches(report) && (!found || report.Pod < first.Pod) {
			first, found = report, true
		}
	}
	return first, found
}

// fourDigits keeps a measurement short in kubectl's columns.
func fourDigits(x float64) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'g', 4, 64), 64)
	return rounded
}
