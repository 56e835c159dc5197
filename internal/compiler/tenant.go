package compiler

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/policy"
)

// Tenant is a tenant's effective settings, its tier merged in.
type Tenant struct {
	// Tenant is what all pools see alike. PoolLimits and MaxWait depend on the pool, and are not set.
	policy.Tenant
	// Grants lists the pools that serve the tenant.
	Grants []Grant
}

// Grant is a tenant's access to one pool.
type Grant struct {
	Pool   string
	Limits policy.Limits
}

// draft is a tenant with what it takes to place it in pools.
type draft struct {
	Tenant
	ref     Ref
	object  *v1alpha1.TenantQuota
	pools   []v1alpha1.PoolGrant
	maxWait *metav1.Duration
}

var priorities = map[v1alpha1.Priority]policy.Priority{
	v1alpha1.PriorityCritical: policy.Critical,
	v1alpha1.PriorityStandard: policy.Standard,
	v1alpha1.PriorityBatch:    policy.Batch,
}

// tenants resolves every tenant, oldest first.
func (c *compilation) tenants() []*draft {
	tiers := make(map[string]*v1alpha1.Plan, len(c.in.Tiers))
	for i := range c.in.Tiers {
		tier := &c.in.Tiers[i]
		tiers[ID(tier.Namespace, tier.Name)] = &tier.Spec
		ref := Ref{v1alpha1.KindQuotaTier, tier.Namespace, tier.Name}
		c.checkZone(ref, tier.Spec.TimeZone)
		if _, pulled := tier.Annotations[v1alpha1.BrakeAnnotation]; pulled {
			c.report(ref, "metadata.annotations", v1alpha1.ReasonInvalidBrake, "a tier has no brake, so nothing is stopped; brake its tenants or the pool")
		}
	}
	drafts := make([]*draft, 0, len(c.in.Tenants))
	byNamespace := map[string][]*draft{}
	for _, object := range sortedByAge(c.in.Tenants) {
		// Another controller's finalizer must not keep a deleted tenant's keys working.
		if object.DeletionTimestamp != nil {
			continue
		}
		d := c.draft(object, tiers[ID(object.Namespace, string(object.Spec.TierName))])
		drafts = append(drafts, d)
		byNamespace[object.Namespace] = append(byNamespace[object.Namespace], d)
	}
	for _, neighbours := range byNamespace {
		c.identify(neighbours)
	}
	return drafts
}

func (c *compilation) draft(object *v1alpha1.TenantQuota, tier *v1alpha1.Plan) *draft {
	spec := &object.Spec
	d := &draft{ref: Ref{v1alpha1.KindTenantQuota, object.Namespace, object.Name}, object: object}
	tierMissing := tier == nil && spec.TierName != ""
	if tier == nil {
		tier = &v1alpha1.Plan{}
	}
	d.Tenant.Tenant = policy.Tenant{
		ID:              d.ref.ID(),
		Users:           spec.Users,
		Limits:          limitsOf(tier.Limits, spec.Limits),
		UserLimits:      limitsOf(userLimits(tier), userLimits(&spec.Plan)),
		Session:         sessionOf(tier.PerSession, spec.PerSession),
		MaxOutputTokens: int64(valueOr(0, spec.MaxOutputTokens, tier.MaxOutputTokens)),
		Weight:          int(valueOr(defaultWeight, spec.Weight, tier.Weight)),
		Priority:        priorities[cmp.Or(spec.Priority, tier.Priority, v1alpha1.PriorityStandard)],
		TimeZone:        cmp.Or(spec.TimeZone, tier.TimeZone),
		Observe:         cmp.Or(spec.Mode, tier.Mode) == v1alpha1.ModeObserve,
	}
	d.maxWait = cmp.Or(spec.MaxWait, tier.MaxWait)
	if d.pools = spec.Pools; len(d.pools) == 0 {
		d.pools = tier.Pools
	}

	if tierMissing {
		d.Denied = "its QuotaTier does not exist"
		c.report(d.ref, "spec.tierName", v1alpha1.ReasonTierNotFound,
			"the QuotaTier %s does not exist, so the tenant is refused; create it, or change tierName", spec.TierName)
	}
	if !c.checkZone(d.ref, d.TimeZone) {
		d.Denied = "its time zone is unknown"
	}
	c.checkBurst(d, "spec.limits", d.Limits)
	c.checkBurst(d, "spec.perUser.limits", d.UserLimits)
	return d
}

func userLimits(plan *v1alpha1.Plan) *v1alpha1.Limits {
	if plan.PerUser == nil {
		return nil
	}
	return &plan.PerUser.Limits
}

func (c *compilation) checkZone(object Ref, zone string) bool {
	// "Local" would be whatever zone each limiter happens to run in.
	if _, err := policy.LoadZone(zone); err == nil && zone != "Local" {
		return true
	}
	c.report(object, "spec.timeZone", v1alpha1.ReasonInvalidSpec,
		"the time zone %q is unknown, so requests are refused; use an IANA name such as Europe/Paris", zone)
	return false
}

// checkBurst covers the limits for which the schema cannot, since the rate may come from a tier.
func (c *compilation) checkBurst(d *draft, field string, limits policy.Limits) {
	if info, found := burstWithoutRate(limits); found {
		d.Denied = "it has a burst without a rate"
		c.report(d.ref, field, v1alpha1.ReasonInvalidSpec,
			"%s limits nothing without %s, so the tenant is refused; set both or neither", info.Burst, info.Kind)
	}
}

// sortedByAge lists the oldest object first. Ties go by namespace and name.
func sortedByAge[T any, P interface {
	*T
	metav1.Object
}](objects []T) []P {
	sorted := make([]P, len(objects))
	for i := range objects {
		sorted[i] = &objects[i]
	}
	slices.SortFunc(sorted, func(a, b P) int {
		return cmp.Or(
			a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time),
			cmp.Compare(a.GetNamespace(), b.GetNamespace()),
			cmp.Compare(a.GetName(), b.GetName()),
		)
	})
	return sorted
}
