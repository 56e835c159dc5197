// Package usage reads what tenants, pools and the cluster have used, and puts spend
// back when the store has lost it.
package usage

import (
	"strings"
	"time"

	"github.com/tokenweir/tokenweir/internal/compiler"
	"github.com/tokenweir/tokenweir/internal/meter"
	"github.com/tokenweir/tokenweir/internal/policy"
)

// Subject is a tenant, a pool or the cluster, as far as metering goes.
type Subject struct {
	Accounts []*meter.Account
	// Tenant is the id under which the ledger has rows; empty for a pool or the cluster.
	Tenant string
	Zone   *time.Location
}

// OfTenant covers the tenant's own account, and those of its pools and keys.
// Users and sessions are left out: clients choose their names.
func OfTenant(tenant *compiler.Tenant) Subject {
	subject := Subject{Tenant: tenant.ID, Zone: tenant.Zone()}
	subject.add(tenant.Account())
	for _, grant := range tenant.Grants {
		onPool := tenant.Tenant
		onPool.PoolLimits = grant.Limits
		subject.add(onPool.PoolAccount(grant.Pool))
	}
	for i := range tenant.Keys {
		subject.add(tenant.KeyAccount(&tenant.Keys[i]))
	}
	return subject
}

// OfPool covers the limits on all of a pool's tenants together.
func OfPool(pool *policy.Pool) Subject {
	subject := Subject{Zone: time.UTC}
	subject.add(pool.Account())
	return subject
}

// OfCluster covers the limits on all pools together.
func OfCluster(cluster *policy.Cluster) Subject {
	subject := Subject{Zone: time.UTC}
	subject.add(cluster.Account())
	return subject
}

func (s *Subject) add(account *meter.Account) {
	if account != nil {
		s.Accounts = append(s.Accounts, account)
	}
}

// Owner returns the name of the key or pool that an account belongs to within its tenant, if any.
func Owner(account *meter.Account) string {
	_, owner, _ := strings.Cut(account.Name, ":")
	return owner
}
