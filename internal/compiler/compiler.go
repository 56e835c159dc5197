// Package compiler turns API objects into one policy for each pool, and a list of
// problems. It does no I/O, and is the one place where defaults are applied.
//
// A problem fails closed, and stops only the key or the tenant–pool pair that it concerns.
package compiler

import (
	"cmp"
	"slices"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/policy"
	"github.com/tokenweir/tokenweir/internal/redisconn"
)

// Input is everything that was declared. Compile does not change it.
type Input struct {
	Pools   []v1alpha1.ModelPool
	Tenants []v1alpha1.TenantQuota
	Tiers   []v1alpha1.QuotaTier
	Cluster *v1alpha1.ClusterQuota
	// Namespaces has the labels of each namespace. One that is missing has only its name label.
	Namespaces map[string]map[string]string
	// Keys resolves secretRefs. If it is nil, no Secret exists.
	Keys KeyLookup
	// Redis and Tokens are copied into every policy.
	Redis  *redisconn.Config
	Tokens *policy.TokenIssuer
}

// Output is what follows from an Input. Its parts share memory, so treat them as read-only.
type Output struct {
	// Policies is keyed by pool id. Each lists its tenants oldest first.
	Policies map[string]*policy.Policy
	// Tenants is keyed by tenant id, and includes those that no pool serves.
	Tenants  map[string]*Tenant
	Cluster  policy.Cluster
	Problems []Problem
}

// ID is the name by which policies know a pool or a tenant.
func ID(namespace, name string) string { return namespace + "/" + name }

// Compile gives the same Output for the same objects, in whatever order they are listed.
func Compile(in Input) Output {
	if in.Keys == nil {
		in.Keys = KeysIn(nil)
	}
	c := &compilation{in: in, reported: map[Problem]bool{}}
	out := Output{
		Policies: make(map[string]*policy.Policy, len(in.Pools)),
		Tenants:  make(map[string]*Tenant, len(in.Tenants)),
		Cluster:  c.cluster(),
	}
	tenants := c.tenants()
	for _, pool := range sortedByAge(in.Pools) {
		out.Policies[ID(pool.Namespace, pool.Name)] = c.policy(pool, out.Cluster, tenants)
	}
	for _, tenant := range tenants {
		c.checkGrants(tenant, out.Policies)
		out.Tenants[tenant.ID] = &tenant.Tenant
	}
	slices.SortStableFunc(c.problems, func(a, b Problem) int { return a.Object.Compare(b.Object) })
	out.Problems = c.problems
	return out
}

type compilation struct {
	in       Input
	problems []Problem
	reported map[Problem]bool
}

func (c *compilation) cluster() policy.Cluster {
	quota := c.in.Cluster
	if quota == nil {
		return policy.Cluster{}
	}
	return policy.Cluster{
		Limits: limitsOf(quota.Spec.Limits),
		Stop:   stopOf(quota.Spec.Suspend, c.brake(ClusterRef, quota.Annotations, nil).All),
	}
}

// valueOr is the first value that is set, or else the default.
func valueOr[T any](fallback T, values ...*T) T {
	if value := cmp.Or(values...); value != nil {
		return *value
	}
	return fallback
}
