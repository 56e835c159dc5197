package compiler

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/policy"
)

// policy compiles one pool. It lists every tenant of the namespaces that the pool admits, even those
// without a grant, so that their keys get a 403 and are never passed to the engine as a stranger's.
func (c *compilation) policy(pool *v1alpha1.ModelPool, cluster policy.Cluster, tenants []*draft) *policy.Policy {
	ref := Ref{v1alpha1.KindModelPool, pool.Namespace, pool.Name}
	p := &policy.Policy{Pool: poolOf(pool), Cluster: cluster, Redis: c.in.Redis, Tokens: c.in.Tokens}
	p.Pool.Stop = stopOf(pool.Spec.Suspend, c.brake(ref, pool.Annotations, nil).All)

	priced := pool.Spec.Pricing != nil
	closed := !priced && limitsDollars(cluster.Limits, p.Pool.Limits)
	if closed {
		const message = "the pool %s has no pricing but is under a shared dollar limit, so it refuses every tenant; give it pricing, even of 0"
		c.report(ref, "spec.pricing", v1alpha1.ReasonPricingMissing, message, ref.ID())
		if limitsDollars(cluster.Limits) {
			c.report(ClusterRef, "spec.limits", v1alpha1.ReasonPricingMissing, message, ref.ID())
		}
	}

	admits := c.admission(ref, pool.Spec.TenantNamespaceSelector)
	owners := keyOwners{}
	for _, d := range tenants {
		grants := d.grantsOn(ref)
		if !admits(d.ref.Namespace) {
			if len(grants) > 0 {
				c.report(d.ref, "spec.pools", v1alpha1.ReasonNamespaceNotAdmitted,
					"the pool %s does not admit the namespace %s; its tenantNamespaceSelector must match it", ref.ID(), d.ref.Namespace)
			}
			continue
		}
		keys := c.claim(owners, d)
		if len(grants) == 0 {
			p.Tenants = append(p.Tenants, policy.Tenant{
				ID: d.ID, Denied: "it has not been granted this pool", Stop: d.Stop,
				Keys: keys, ServiceAccounts: d.ServiceAccounts, Users: d.Users, Weight: d.Weight, TimeZone: d.TimeZone,
			})
			continue
		}
		entry := c.entry(d, &p.Pool, grants)
		entry.Keys = keys
		if !priced {
			c.stopDollarLimits(d, &entry, ref)
		}
		if closed {
			entry.Denied = "this pool is under a dollar limit, but has no pricing"
		}
		if entry.Denied == "" {
			d.Grants = append(d.Grants, Grant{Pool: p.Pool.ID, Limits: entry.PoolLimits})
		}
		p.Tenants = append(p.Tenants, entry)
	}
	c.checkDefaultTenant(ref, p)
	return p
}

func poolOf(pool *v1alpha1.ModelPool) policy.Pool {
	spec := &pool.Spec
	capacity := valueOr(v1alpha1.Capacity{}, spec.Capacity)
	queue := valueOr(v1alpha1.Queue{}, spec.Queue)
	compiled := policy.Pool{
		ID: ID(pool.Namespace, pool.Name),
		Capacity: policy.Capacity{
			ConcurrencyPerReplica:          int(valueOr(0, capacity.ConcurrencyPerReplica)),
			SafetyPercent:                  int(valueOr(defaultSafetyPercent, capacity.SafetyPercent)),
			BurstPercent:                   int(valueOr(defaultBurstPercent, capacity.BurstPercent)),
			BorrowBelowPercent:             int(valueOr(defaultBorrowBelowPercent, capacity.BorrowBelowPercent)),
			MaxRequestsPerSecondPerReplica: valueOr(0, capacity.MaxRequestsPerSecondPerReplica),
		},
		MaxWait:            valueOr(metav1.Duration{Duration: defaultMaxWait}, queue.MaxWait).Duration,
		MaxQueueLength:     int(valueOr(defaultMaxQueueLength, queue.MaxLength)),
		Pricing:            pricingOf(spec.Pricing),
		Limits:             limitsOf(spec.Limits),
		MaxOutputTokens:    int64(valueOr(0, spec.MaxOutputTokens)),
		CachedInputPercent: int64(valueOr(defaultCachedInputPercent, spec.CachedInputPercent)),
		TokensPerMediaItem: int64(valueOr(defaultTokensPerMediaItem, spec.TokensPerMediaItem)),
		PassthroughPaths:   spec.PassthroughPaths,
		AllowedFields:      spec.AllowedFields,
		MaxBodyBytes:       int64(valueOr(defaultMaxBodyBytes, spec.MaxBodyBytes)),
		RefuseOnOutage:     spec.OnStoreOutage == v1alpha1.OutageRefuse,
		Observe:            spec.Mode == v1alpha1.ModeObserve,
	}
	if spec.DefaultTenant != "" {
		compiled.DefaultTenant = ID(pool.Namespace, string(spec.DefaultTenant))
	}
	if capacity.BorrowBelowPercent == nil {
		compiled.Capacity.BorrowUpToPercent = compiled.Capacity.SafetyPercent
	}
	return compiled
}

// admission returns the test of whether the pool admits a namespace's tenants.
func (c *compilation) admission(pool Ref, spec *metav1.LabelSelector) func(namespace string) bool {
	selector, err := metav1.LabelSelectorAsSelector(spec)
	if err != nil {
		c.report(pool, "spec.tenantNamespaceSelector", v1alpha1.ReasonInvalidSpec,
			"no other namespace is admitted until the selector is corrected: %v", err)
		selector = labels.Nothing()
	}
	admitted := map[string]bool{pool.Namespace: true}
	return func(namespace string) bool {
		if _, known := admitted[namespace]; !known {
			admitted[namespace] = selector.Matches(labels.Merge(c.in.Namespaces[namespace], labels.Set{corev1.LabelMetadataName: namespace}))
		}
		return admitted[namespace]
	}
}

func (d *draft) poolRef(grant v1alpha1.PoolGrant) Ref {
	return Ref{v1alpha1.KindModelPool, cmp.Or(string(grant.Namespace), d.ref.Namespace), string(grant.Name)}
}

// grantsOn returns the tenant's entries for a pool. More than one is a mistake.
func (d *draft) grantsOn(pool Ref) []v1alpha1.PoolGrant {
	if len(d.pools) == 0 && d.ref.Namespace == pool.Namespace {
		return make([]v1alpha1.PoolGrant, 1)
	}
	var grants []v1alpha1.PoolGrant
	for _, grant := range d.pools {
		if d.poolRef(grant) == pool {
			grants = append(grants, grant)
		}
	}
	return grants
}

// entry is the tenant as a pool that it was granted sees it.
func (c *compilation) entry(d *draft, pool *policy.Pool, grants []v1alpha1.PoolGrant) policy.Tenant {
	entry := d.Tenant.Tenant
	entry.PoolLimits = limitsOf(grants[0].Limits)
	entry.MaxWait = valueOr(metav1.Duration{Duration: pool.MaxWait}, d.maxWait).Duration
	if len(grants) > 1 {
		entry.Denied = "it lists this pool twice"
		c.report(d.ref, "spec.pools", v1alpha1.ReasonInvalidSpec,
			"the pool %s is listed twice, so the tenant is refused there; keep one entry", pool.ID)
	}
	return entry
}

// stopDollarLimits fails closed on a pool without pricing, where a dollar limit would never be reached.
func (c *compilation) stopDollarLimits(d *draft, entry *policy.Tenant, pool Ref) {
	const remedy = "give the pool pricing, even of 0, or leave it out of the tenant's pools"
	if limitsDollars(entry.Limits, entry.PoolLimits, entry.UserLimits, valueOr(policy.Session{}, entry.Session).Limits) {
		entry.Denied = cmp.Or(entry.Denied, "it has a dollar limit, and this pool has no pricing")
		c.report(d.ref, "spec.limits", v1alpha1.ReasonPricingMissing,
			"the tenant has a dollar limit but the pool %s has no pricing, so it is refused there; %s", pool.ID(), remedy)
	}
	for i := range entry.Keys {
		if key := &entry.Keys[i]; limitsDollars(key.Limits) {
			key.Stop = cmp.Or(key.Stop, policy.Suspended)
			c.report(d.ref, d.keyField(key.Name)+".limits", v1alpha1.ReasonPricingMissing,
				"the key %s has a dollar limit but the pool %s has no pricing, so it is refused there; %s", key.Name, pool.ID(), remedy)
		}
	}
}

func (c *compilation) checkDefaultTenant(pool Ref, p *policy.Policy) {
	id := p.Pool.DefaultTenant
	if id == "" {
		return
	}
	why := "it does not exist"
	if i := slices.IndexFunc(p.Tenants, func(t policy.Tenant) bool { return t.ID == id }); i >= 0 {
		why = p.Tenants[i].Denied
	}
	if why != "" {
		c.report(pool, "spec.defaultTenant", v1alpha1.ReasonDefaultTenantNotFound,
			"callers with no key are refused, because the tenant %s cannot pay for them: %s", id, why)
	}
}

func (c *compilation) checkGrants(d *draft, policies map[string]*policy.Policy) {
	for _, grant := range d.pools {
		if id := d.poolRef(grant).ID(); policies[id] == nil {
			c.report(d.ref, "spec.pools", v1alpha1.ReasonPoolNotFound, "the pool %s does not exist; create it, or leave it out of pools", id)
		}
	}
}
