// Package metrics exposes tenants' and pools' use to Prometheus. These series come from the manager
// alone, so their number does not grow with the pods.
package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/ledger"
	"github.com/tokenweir/tokenweir/internal/manager/status"
	"github.com/tokenweir/tokenweir/internal/manager/usage"
	"github.com/tokenweir/tokenweir/internal/meter"
	"github.com/tokenweir/tokenweir/internal/policy"
)

// View is the state of the system at one scrape.
type View struct {
	StoreUp bool
	Cluster []v1alpha1.LimitStatus
	Pools   []Pool
	Tenants []Tenant
}

// Pool is one pool's part of a View.
type Pool struct {
	ID          string
	Limits      []v1alpha1.LimitStatus
	Fleet       *status.Fleet
	Unconfirmed int
	PolicyBytes int
}

// Tenant is one tenant's part of a View.
type Tenant struct {
	ID     string
	Limits []v1alpha1.LimitStatus
	// Rows are today's.
	Rows []ledger.Row
}

// Collector is a prometheus.Collector that calls itself on each scrape.
// A nil View, as on a manager that is not the leader, gives no series.
type Collector func() *View

type family struct {
	desc      *prometheus.Desc
	valueType prometheus.ValueType
}

var families []family

func define(valueType prometheus.ValueType, name, help string, labels ...string) family {
	f := family{prometheus.NewDesc("tokenweir_"+name, help, labels, nil), valueType}
	families = append(families, f)
	return f
}

const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue

var (
	limitLabels = []string{"scope", "tenant", "pool", "key", "limit"}

	headroom  = define(gauge, "headroom_ratio", "Share of a limit, or of a pool's slots, that is left.", limitLabels...)
	limitSize = define(gauge, "limit", "A limit, in requests, tokens, dollars or GPU-seconds.", limitLabels...)
	limitUsed = define(gauge, "limit_used", "Use against a limit, in its unit.", limitLabels...)

	// These come from today's ledger rows, so they start again at the tenant's midnight.
	requests   = define(counter, "tenant_requests_total", "Requests served.", "tenant", "pool")
	tokens     = define(counter, "tenant_tokens_total", "Tokens charged. Input includes cached.", "tenant", "pool", "type")
	cost       = define(counter, "tenant_cost_usd_total", "Dollars charged.", "tenant", "pool")
	gpuSeconds = define(counter, "tenant_gpu_seconds_total", "GPU time charged.", "tenant", "pool")
	refusals   = define(counter, "tenant_refusals_total", "Requests refused, or let through only by Observe.", "tenant", "pool", "decision", "cause")

	fillRate    = define(gauge, "pool_fill_rate", "Requests a second that the rule admits.", "pool")
	burst       = define(gauge, "pool_burst", "Size of the rule's bucket, in requests.", "pool")
	latency     = define(gauge, "pool_latency_seconds", "Smoothed p95 time from dispatch to last byte.", "pool")
	samples     = define(gauge, "pool_latency_samples", "Recent requests that latency was measured on.", "pool")
	slots       = define(gauge, "pool_slots", "Slots of the ready pods.", "pool")
	busySlots   = define(gauge, "pool_slots_busy", "Slots that are running a request.", "pool")
	queueLength = define(gauge, "pool_queue_length", "Requests that wait for capacity.", "pool")
	policyBytes = define(gauge, "pool_policy_bytes", "Size of the compressed policy, which must fit in 1 MiB.", "pool")
	podCount    = define(gauge, "pool_pods", "Pods with the pool's label. A pod can be in several states.", "pool", "state")

	storeUp = define(gauge, "manager_store_up", "Whether the manager's last read of Redis succeeded.")
)

// Describe implements prometheus.Collector.
func (Collector) Describe(descs chan<- *prometheus.Desc) {
	for _, f := range families {
		descs <- f.desc
	}
}

// Collect implements prometheus.Collector.
func (c Collector) Collect(metrics chan<- prometheus.Metric) {
	view := c()
	if view == nil {
		return
	}
	out := sink(metrics)
	up := 0.0
	if view.StoreUp {
		up = 1
	}
	out.send(storeUp, up)
	out.limits(view.Cluster, "", "")
	for _, pool := range view.Pools {
		out.pool(pool)
	}
	for _, tenant := range view.Tenants {
		out.tenant(tenant)
	}
}

type sink chan<- prometheus.Metric

func (s sink) send(f family, value float64, labels ...string) {
	// The only error is a label that is not UTF-8, which is no reason to fail the scrape.
	if metric, err := prometheus.NewConstMetric(f.desc, f.valueType, value, labels...); err == nil {
		s <- metric
	}
}

func (s sink) limits(limits []v1alpha1.LimitStatus, tenant, pool string) {
	for _, limit := range limits {
		labels := []string{limit.Scope, tenant, pool, limit.Subject, limit.Name}
		if policy.Scope(limit.Scope) == policy.ScopeTenantPool {
			labels = []string{limit.Scope, tenant, limit.Subject, "", limit.Name}
		}
		s.send(headroom, limit.HeadroomRatio(), labels...)
		s.send(limitSize, limit.Limit, labels...)
		s.send(limitUsed, limit.Used, labels...)
	}
}

func (s sink) pool(pool Pool) {
	rule, load := pool.Fleet.Rule, pool.Fleet.Load()
	s.limits(pool.Limits, "", pool.ID)
	if rule.Concurrency > 0 {
		capacity := v1alpha1.LimitStatus{
			Scope: string(policy.ScopePool), Name: "capacity",
			Limit: float64(rule.Concurrency), Used: float64(load.BusySlots), Held: float64(load.Queued),
		}
		s.limits([]v1alpha1.LimitStatus{capacity}, "", pool.ID)
	}
	s.send(fillRate, rule.FillRate, pool.ID)
	s.send(burst, rule.Burst, pool.ID)
	s.send(latency, rule.LatencySeconds, pool.ID)
	s.send(samples, float64(rule.Samples), pool.ID)
	s.send(slots, float64(rule.Concurrency), pool.ID)
	s.send(busySlots, float64(load.BusySlots), pool.ID)
	s.send(queueLength, float64(load.Queued), pool.ID)
	s.send(policyBytes, float64(pool.PolicyBytes), pool.ID)
	s.send(podCount, float64(pool.Fleet.Ready), pool.ID, "ready")
	s.send(podCount, float64(pool.Unconfirmed), pool.ID, "unconfirmed")
	s.send(podCount, float64(pool.Fleet.Unprotected), pool.ID, "unprotected")
	s.send(podCount, float64(pool.Fleet.Outdated), pool.ID, "outdated")
}

func (s sink) tenant(tenant Tenant) {
	s.limits(tenant.Limits, tenant.ID, "")
	rowsOf := map[string][]ledger.Row{}
	for _, row := range tenant.Rows {
		rowsOf[row.Pool] = append(rowsOf[row.Pool], row)
	}
	for pool, rows := range rowsOf {
		total := usage.Sum(rows)
		s.send(requests, float64(total.Requests), tenant.ID, pool)
		s.send(tokens, float64(total.InputTokens), tenant.ID, pool, "input")
		s.send(tokens, float64(total.CachedTokens), tenant.ID, pool, "cached")
		s.send(tokens, float64(total.OutputTokens), tenant.ID, pool, "output")
		s.send(cost, policy.Figure(meter.NanoUSD, total.NanoUSD), tenant.ID, pool)
		s.send(gpuSeconds, policy.Figure(meter.GPUMicros, total.GPUMicros), tenant.ID, pool)
		for cause, count := range total.RefusedBy {
			s.send(refusals, float64(count), tenant.ID, pool, "refuse", cause)
		}
		for cause, count := range total.WouldRefuse {
			s.send(refusals, float64(count), tenant.ID, pool, "would_refuse", cause)
		}
	}
}
