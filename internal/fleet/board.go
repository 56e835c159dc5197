// Package fleet carries limiters' reports up to whoever steers a pool, and the fill rate down to them.
package fleet

import (
	"context"
	"time"
)

const (
	// ReportInterval is how often a limiter reports. It also reports at once when its policy or readiness changes.
	ReportInterval = time.Second
	// ReportLifetime is how long a report counts.
	ReportLifetime = 10 * time.Second
	// ActivePeriod is how long a tenant stays in Report.Active after its last request ended.
	ActivePeriod = 30 * time.Second
)

// Load is the state of a pod's queue. Its totals count from the pod's start.
type Load struct {
	Slots   int `json:"slots"`
	Busy    int `json:"busy"`
	Waiting int `json:"waiting"`

	DispatchedTotal int64 `json:"dispatchedTotal"`
	WaitedTotal     int64 `json:"waitedTotal"`
	RefusedTotal    int64 `json:"refusedTotal"`
	// RefusedIdleTotal counts requests that the fill rate turned away while slots were free.
	RefusedIdleTotal int64   `json:"refusedIdleTotal"`
	BusySlotSeconds  float64 `json:"busySlotSeconds"`
}

// Report is what one limiter says of itself.
type Report struct {
	Pod string `json:"pod"`
	// Started tells one run of a limiter from the next.
	Started time.Time `json:"started"`
	// PolicyVersion is the policy in force. PolicyError says why a newer one is not.
	PolicyVersion string `json:"policyVersion"`
	PolicyError   string `json:"policyError,omitempty"`
	// Ready means that the limiter is ready, its engine is healthy, and it is not draining.
	Ready bool `json:"ready"`
	// EngineExposed means that the engine also answers on the pod's address.
	EngineExposed bool `json:"engineExposed,omitempty"`
	StoreDegraded bool `json:"storeDegraded,omitempty"`
	Load          Load `json:"load"`
	// Latency is an encoded capacity.Window.
	Latency []byte `json:"latency,omitempty"`
	// Active lists the tenants that were served or refused lately.
	Active []string `json:"active,omitempty"`
}

// Rule is a pool's fill rate and what it was derived from.
type Rule struct {
	// Pods and Concurrency count the ready replicas and their slots.
	Pods        int `json:"pods"`
	Concurrency int `json:"concurrency"`
	// LatencySeconds, FillRate and Burst are 0 until there have been enough samples.
	LatencySeconds float64 `json:"latencySeconds"`
	FillRate       float64 `json:"fillRate"`
	Burst          float64 `json:"burst"`
	Samples        int64   `json:"samples"`
}

// Board is where reports and rules are posted. Pools are named namespace/name.
type Board interface {
	// Report posts a limiter's report, and returns the pool's rule: the zero Rule if there is none.
	Report(ctx context.Context, pool string, r Report) (Rule, error)
	// Withdraw removes the report of a limiter that is stopping.
	Withdraw(ctx context.Context, pool, pod string) error
	// Reports returns the reports younger than ReportLifetime.
	Reports(ctx context.Context, pool string) ([]Report, error)
	// SetRule posts the pool's rule.
	SetRule(ctx context.Context, pool string, r Rule) error
}
