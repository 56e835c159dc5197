// Package top turns the status of pools and tenants into a view of their headroom.
package top

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/policy"
)

// Summary is all that top shows. Its JSON is the output of -o json.
type Summary struct {
	Time    time.Time `json:"time"`
	Cluster *Owner    `json:"cluster,omitempty"`
	Pools   []Pool    `json:"pools"`
	// Tenants are ordered tightest first.
	Tenants []Tenant `json:"tenants"`
}

// Owner is an object that has limits.
type Owner struct {
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	// State and Message are those of the Degraded condition, or else of Ready.
	State   string `json:"state"`
	Message string `json:"message,omitempty"`
	// Limits are ordered tightest first.
	Limits []Limit `json:"limits"`
}

// Pool is a pool's capacity and load.
type Pool struct {
	Owner
	ReadyPods int32                   `json:"readyPods"`
	Capacity  v1alpha1.CapacityStatus `json:"capacity"`
	Load      v1alpha1.LoadStatus     `json:"load"`
	Advice    string                  `json:"advice,omitempty"`
}

// Tenant is a tenant's limits, and who used them today.
type Tenant struct {
	Owner
	Today v1alpha1.DayUsage    `json:"today,omitzero"`
	Keys  []v1alpha1.KeyStatus `json:"keys,omitempty"`
}

// Limit is one limit and how long it will last.
type Limit struct {
	v1alpha1.LimitStatus
	Headroom float64 `json:"headroomRatio"`
	// ExhaustedInSeconds is absent unless a budget will run out before it resets.
	ExhaustedInSeconds *int64 `json:"exhaustedInSeconds,omitempty"`
}

// Summarize reads the objects' status. The cluster's quota may be nil.
func Summarize(now time.Time, quota *v1alpha1.ClusterQuota, pools []v1alpha1.ModelPool, tenants []v1alpha1.TenantQuota) Summary {
	s := Summary{Time: now, Pools: make([]Pool, len(pools)), Tenants: make([]Tenant, len(tenants))}
	if quota != nil {
		s.Cluster = new(newOwner(now, &quota.ObjectMeta, &quota.Status.Rollout, quota.Status.Limits))
	}
	for i := range pools {
		status := &pools[i].Status
		s.Pools[i] = Pool{
			Owner:     newOwner(now, &pools[i].ObjectMeta, &status.Rollout, status.Limits),
			ReadyPods: status.ReadyPods, Capacity: status.Capacity, Load: status.Load, Advice: status.Advice,
		}
	}
	for i := range tenants {
		status := &tenants[i].Status
		s.Tenants[i] = Tenant{Owner: newOwner(now, &tenants[i].ObjectMeta, &status.Rollout, status.Limits), Keys: status.Keys}
		if status.Today != nil {
			s.Tenants[i].Today = *status.Today
		}
	}
	slices.SortFunc(s.Pools, func(a, b Pool) int { return a.compareNames(&b.Owner) })
	slices.SortFunc(s.Tenants, func(a, b Tenant) int {
		return cmp.Or(cmp.Compare(a.headroom(), b.headroom()), cmp.Compare(b.Today.Refusals, a.Today.Refusals), a.compareNames(&b.Owner))
	})
	return s
}

func newOwner(now time.Time, object *metav1.ObjectMeta, rollout *v1alpha1.Rollout, limits []v1alpha1.LimitStatus) Owner {
	owner := Owner{Namespace: object.Namespace, Name: object.Name, State: "Pending", Limits: make([]Limit, len(limits))}
	degraded := meta.FindStatusCondition(rollout.Conditions, v1alpha1.ConditionDegraded)
	if condition := cmp.Or(degraded, meta.FindStatusCondition(rollout.Conditions, v1alpha1.ConditionReady)); condition != nil {
		owner.State, owner.Message = condition.Reason, condition.Message
	}
	for i, limit := range limits {
		owner.Limits[i] = Limit{LimitStatus: limit, Headroom: limit.HeadroomRatio()}
		if left, runsOut := limit.ExhaustedIn(now); runsOut {
			owner.Limits[i].ExhaustedInSeconds = new(int64(left.Seconds()))
		}
	}
	slices.SortStableFunc(owner.Limits, func(a, b Limit) int { return cmp.Compare(a.Headroom, b.Headroom) })
	return owner
}

func (o *Owner) compareNames(other *Owner) int {
	return cmp.Or(strings.Compare(o.Namespace, other.Namespace), strings.Compare(o.Name, other.Name))
}

// headroom is that of the tightest limit. No limit at all is looser than any unused one.
func (o *Owner) headroom() float64 {
	if len(o.Limits) == 0 {
		return 2
	}
	return o.Limits[0].Headroom
}

// needsAttention is true unless the object is in force and serving.
func (o *Owner) needsAttention() bool {
	return o.State != v1alpha1.ReasonEnforcing && o.State != v1alpha1.ReasonObserving
}

// An entry is one line about an owner: a limit, a cause of refusals that has no meter here, or its state.
type entry struct {
	owner *Owner
	// prefix tells pools from tenants.
	prefix string
	tenant *Tenant
	first  bool

	label                string
	limit                *Limit
	refused, wouldRefuse int64
	isState              bool
}

// entries lists the cluster's and the pools' limits, then the tenants'.
// Unless all is set, each shows only its tightest limit, beside the sum of its refusals.
func (s *Summary) entries(all bool) []entry {
	var entries []entry
	add := func(owner *Owner, prefix string, tenant *Tenant, lines []entry) {
		for i, line := range lines {
			line.owner, line.prefix, line.tenant, line.first = owner, prefix, tenant, i == 0
			entries = append(entries, line)
		}
	}
	if s.Cluster != nil {
		add(s.Cluster, "quota/", nil, append(s.Cluster.limitEntries(all), s.Cluster.stateEntry()...))
	}
	for i := range s.Pools {
		add(&s.Pools[i].Owner, "pool/", nil, s.Pools[i].limitEntries(all))
	}
	for i := range s.Tenants {
		tenant := &s.Tenants[i]
		add(&tenant.Owner, "", tenant, tenant.entries(all))
	}
	return entries
}

func (o *Owner) limitEntries(all bool) []entry {
	var entries []entry
	for i := range o.Limits {
		limit := &o.Limits[i]
		label := limit.Name
		if limit.Subject != "" {
			label = limit.Scope + ":" + limit.Subject + "/" + limit.Name
		}
		if entries = append(entries, entry{label: label, limit: limit}); !all {
			break
		}
	}
	return entries
}

func (o *Owner) stateEntry() []entry {
	if !o.needsAttention() {
		return nil
	}
	return []entry{{label: o.State, isState: true}}
}

func (t *Tenant) entries(all bool) []entry {
	entries := t.limitEntries(all)
	if len(entries) == 0 && !t.needsAttention() {
		entries = []entry{{label: "unlimited"}}
	}
	if entries = append(entries, t.stateEntry()...); all {
		return t.splitRefusals(entries)
	}
	entries[0].refused = t.Today.Refusals
	for _, count := range t.Today.WouldRefuse {
		entries[0].wouldRefuse += count
	}
	return entries
}

// splitRefusals puts each refusal beside the limit that caused it, and adds an entry for each other cause.
func (t *Tenant) splitRefusals(entries []entry) []entry {
	rest := map[string][2]int64{}
	for i, counts := range []map[string]int64{t.Today.RefusedBy, t.Today.WouldRefuse} {
		for cause, count := range counts {
			pair := rest[cause]
			pair[i] = count
			rest[cause] = pair
		}
	}
	for i := range entries {
		if len(rest) == 0 || entries[i].limit == nil {
			continue
		}
		line, limit := &entries[i], entries[i].limit
		cause := limit.Scope + "/" + limit.Name
		line.refused, line.wouldRefuse = rest[cause][0], rest[cause][1]
		if limit.Scope == string(policy.ScopeKey) {
			today := t.keyUsage(limit.Subject)
			line.refused, line.wouldRefuse = today.RefusedBy[cause], today.WouldRefuse[cause]
		}
		rest[cause] = [2]int64{rest[cause][0] - line.refused, rest[cause][1] - line.wouldRefuse}
	}
	for _, cause := range slices.Sorted(maps.Keys(rest)) {
		if counts := rest[cause]; counts[0] > 0 || counts[1] > 0 {
			entries = append(entries, entry{label: cause, refused: counts[0], wouldRefuse: counts[1]})
		}
	}
	return entries
}

func (t *Tenant) keyUsage(name string) v1alpha1.DayUsage {
	for _, key := range t.Keys {
		if key.Name == name && key.Today != nil {
			return *key.Today
		}
	}
	return v1alpha1.DayUsage{}
}
