package v1alpha1

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// MaxListedPods is the most pods that a status names.
const MaxListedPods = 50

// Rollout says whether an object is in force. Every kind's status has it.
type Rollout struct {
	// observedGeneration is the generation that this status describes; -1 before the first.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// observedBrake is the value of the tokenweir.io/brake annotation that this status describes.
	// +optional
	ObservedBrake string `json:"observedBrake,omitempty"`

	// inForce is true once every ready pod has confirmed the observed generation and brake,
	// even when a problem keeps the object from being Ready.
	// +optional
	InForce bool `json:"inForce,omitempty"`

	// unconfirmedPods names, as namespace/name, up to 50 ready pods that have yet to confirm.
	// +listType=atomic
	// +optional
	UnconfirmedPods []string `json:"unconfirmedPods,omitempty"`

	// conditions always holds Ready, and Reconciling, Stalled or Degraded while they are true.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Metering is an object's limits and its use of them.
type Metering struct {
	// headroom is the tightest limit and what is left of it, such as "12% usdPerDay".
	// +optional
	Headroom string `json:"headroom,omitempty"`

	// limits are the effective limits, and the use against each.
	// +listType=atomic
	// +optional
	Limits []LimitStatus `json:"limits,omitempty"`

	// sampledAt is when the use shown last changed.
	// +optional
	SampledAt *metav1.Time `json:"sampledAt,omitempty"`

	// checkpoints copy the spend of the current day and month, so that the manager
	// can put it back if Redis loses its data.
	// +listType=atomic
	// +optional
	Checkpoints []Checkpoint `json:"checkpoints,omitempty"`
}

// LimitStatus is one effective limit. Amounts are requests, tokens, dollars or GPU-seconds.
type LimitStatus struct {
	// scope is whose limit this is: key, user, session, tenant, tenantPool, pool or cluster.
	Scope string `json:"scope"`

	// subject is the key's name, or for tenantPool the pool's namespace/name.
	// +optional
	Subject string `json:"subject,omitempty"`

	// name is the limit's field, such as tokensPerMinute.
	Name string `json:"name"`

	// limit is the most allowed. For a rate it is the size of the bucket.
	Limit float64 `json:"limit"`

	// refillPerMinute is a rate's refill, where a burst makes that differ from limit.
	// +optional
	RefillPerMinute float64 `json:"refillPerMinute,omitempty"`

	// used is what a budget has spent, a bucket lacks, or the requests that are open.
	// +optional
	Used float64 `json:"used,omitempty"`

	// held is what open requests have reserved of a budget, on top of used.
	// +optional
	Held float64 `json:"held,omitempty"`

	// since is when a budget's period began. It is absent while nothing is used.
	// +optional
	Since *metav1.Time `json:"since,omitempty"`

	// resetAt is when a budget resets, or a bucket will be full. It is absent while nothing is used.
	// +optional
	ResetAt *metav1.Time `json:"resetAt,omitempty"`
}

// Remaining is what is neither used nor held.
func (l *LimitStatus) Remaining() float64 { return max(0, l.Limit-l.Used-l.Held) }

// HeadroomRatio is the share of the limit that remains, from 0 to 1.
func (l *LimitStatus) HeadroomRatio() float64 {
	if l.Limit <= 0 {
		return 0
	}
	return l.Remaining() / l.Limit
}

// ExhaustedIn is how long a budget lasts at the average pace of its period so far.
// It reports false for other limits, and when the budget resets first.
func (l *LimitStatus) ExhaustedIn(now time.Time) (time.Duration, bool) {
	if l.Since == nil || l.ResetAt == nil || l.Used <= 0 {
		return 0, false
	}
	seconds := max(0, l.Limit-l.Used) / l.Used * max(0, now.Sub(l.Since.Time).Seconds())
	if seconds >= l.ResetAt.Sub(now).Seconds() {
		return 0, false
	}
	return time.Duration(seconds * float64(time.Second)), true
}

// Checkpoint is the spend of one account in Redis.
type Checkpoint struct {
	// account is the account's name, such as tenant or key:ci.
	Account string `json:"account"`

	// epoch identifies the state in Redis that was read. It is a number, kept as text so that no tool rounds it.
	Epoch string `json:"epoch"`

	// budgets has an entry for each budget with spend.
	// +listType=atomic
	Budgets []BudgetCheckpoint `json:"budgets"`
}

// BudgetCheckpoint is the spend of one budget.
type BudgetCheckpoint struct {
	// name is the budget's field, such as usdPerDay. A tenant's spend is counted even where it has no limit.
	Name string `json:"name"`

	// spent is in requests, tokens, nano-dollars or GPU microseconds.
	Spent int64 `json:"spent"`

	// resetAt is when the period ends.
	ResetAt metav1.Time `json:"resetAt"`
}

// TenantQuotaStatus is a tenant's effective limits and use.
type TenantQuotaStatus struct {
	Rollout  `json:",inline"`
	Metering `json:",inline"`

	// clientLimits are the effective limits on each user and each session. Their use is not
	// shown here: a caller sees its own at GET /v1/quota.
	// +listType=atomic
	// +optional
	ClientLimits []LimitStatus `json:"clientLimits,omitempty"`

	// pools names, as namespace/name, the pools that serve the tenant.
	// +listType=atomic
	// +optional
	Pools []string `json:"pools,omitempty"`

	// today is the tenant's use in its current day. It is absent while there is none.
	// +optional
	Today *DayUsage `json:"today,omitempty"`

	// keys lists the credentials that have been used.
	// +listType=atomic
	// +optional
	Keys []KeyStatus `json:"keys,omitempty"`
}

// DayUsage is one day of use.
type DayUsage struct {
	// date is the day, in the tenant's time zone, as 2027-01-31.
	Date string `json:"date"`

	// requests were served.
	// +optional
	Requests int64 `json:"requests,omitempty"`

	// inputTokens includes cachedTokens.
	// +optional
	InputTokens int64 `json:"inputTokens,omitempty"`

	// cachedTokens were found in the engine's prefix cache.
	// +optional
	CachedTokens int64 `json:"cachedTokens,omitempty"`

	// outputTokens were generated.
	// +optional
	OutputTokens int64 `json:"outputTokens,omitempty"`

	// usd is the cost in dollars.
	// +optional
	USD float64 `json:"usd,omitempty"`

	// gpuSeconds is the share of GPU time.
	// +optional
	GPUSeconds float64 `json:"gpuSeconds,omitempty"`

	// refusals is the number of requests refused.
	// +optional
	Refusals int64 `json:"refusals,omitempty"`

	// refusedBy splits refusals by cause, such as tenant/tokensPerMinute.
	// +optional
	RefusedBy map[string]int64 `json:"refusedBy,omitempty"`

	// wouldRefuse counts, by cause, the requests that only Observe mode let through.
	// +optional
	WouldRefuse map[string]int64 `json:"wouldRefuse,omitempty"`
}

// KeyStatus is the use of one credential.
type KeyStatus struct {
	// name is a key's name, serviceaccount:NAME, or (default) for callers charged by defaultTenant.
	Name string `json:"name"`

	// lastUsed is the time of its latest request, served or refused.
	// +optional
	LastUsed *metav1.Time `json:"lastUsed,omitempty"`

	// today is its use in the tenant's current day. It is absent while there is none.
	// +optional
	Today *DayUsage `json:"today,omitempty"`
}

// ModelPoolStatus is a pool's pods, capacity and use.
type ModelPoolStatus struct {
	Rollout  `json:",inline"`
	Metering `json:",inline"`

	// policyVersion identifies the published policy, as limiters log and report it.
	// +optional
	PolicyVersion string `json:"policyVersion,omitempty"`

	// tenants is the number of tenants that the pool serves.
	// +optional
	Tenants int32 `json:"tenants"`

	// readyPods is the number of ready pods that have a limiter.
	// +optional
	ReadyPods int32 `json:"readyPods"`

	// unprotectedPods is the number of pods that have the pool's label but no limiter, usually
	// because they predate it. They serve without quotas until they are re-created.
	// +optional
	UnprotectedPods int32 `json:"unprotectedPods"`

	// outdatedPods is the number of pods whose limiter is not the one that the manager
	// injects now. They go on enforcing.
	// +optional
	OutdatedPods int32 `json:"outdatedPods"`

	// capacity is the fill rate and what it was derived from.
	// +optional
	Capacity CapacityStatus `json:"capacity,omitzero"`

	// load is what the pods are doing.
	// +optional
	Load LoadStatus `json:"load"`

	// advice names a setting to change, when capacity is being wasted or the rule
	// turns requests away while slots stand idle.
	// +optional
	Advice string `json:"advice,omitempty"`
}

// CapacityStatus is the state of the rule.
type CapacityStatus struct {
	// concurrency is C, the slots of all ready pods.
	// +optional
	Concurrency int32 `json:"concurrency,omitempty"`

	// latencySeconds is T, the smoothed p95 time from dispatch to last byte.
	// It is absent until there have been enough samples.
	// +optional
	LatencySeconds float64 `json:"latencySeconds,omitempty"`

	// fillRate is the requests a second that the pool admits.
	// +optional
	FillRate float64 `json:"fillRate,omitempty"`

	// burst is the size of the pool's bucket, in requests.
	// +optional
	Burst float64 `json:"burst,omitempty"`

	// samples is the number of recent requests that latency was measured on.
	// +optional
	Samples int64 `json:"samples,omitempty"`
}

// LoadStatus sums the pods' queues.
type LoadStatus struct {
	// busySlots are running a request.
	// +optional
	BusySlots int32 `json:"busySlots"`

	// queued is the number of requests that wait for capacity.
	// +optional
	Queued int32 `json:"queued"`
}

// QuotaTierStatus says whether a tier is in force for all of its tenants.
type QuotaTierStatus struct {
	Rollout `json:",inline"`

	// tenants is the number of tenants that name the tier.
	// +optional
	Tenants int32 `json:"tenants"`
}

// ClusterQuotaStatus is the use of the cluster's limits.
type ClusterQuotaStatus struct {
	Rollout  `json:",inline"`
	Metering `json:",inline"`
}
