package rig

import (
	"strings"
	"time"

	"github.com/tokenweir/tokenweir/internal/policy"
)

// Dollar is one US dollar in the policy's unit.
const Dollar int64 = 1e9

// TokenPrice is what Policy charges for a token of any kind: $1 buys 100,000.
const TokenPrice = Dollar / 100_000

// Policy returns a pool with the default settings and the given tenants.
func Policy(tenants ...policy.Tenant) *policy.Policy {
	const perMillion = TokenPrice * 1e6
	return &policy.Policy{
		Pool: policy.Pool{
			ID:                 "test/pool",
			Capacity:           policy.Capacity{SafetyPercent: 75, BurstPercent: 125, BorrowBelowPercent: 25, BorrowUpToPercent: 75},
			MaxWait:            10 * time.Second,
			MaxQueueLength:     1024,
			Pricing:            policy.Pricing{Input: perMillion, CachedInput: perMillion, Output: perMillion},
			CachedInputPercent: 100,
			TokensPerMediaItem: 2048,
			MaxBodyBytes:       32 << 20,
		},
		Tenants: tenants,
	}
}

// Tenant returns a tenant that never waits, with one key, named main, whose value is Key(name).
func Tenant(name string, limits policy.Limits) policy.Tenant {
	return policy.Tenant{
		ID: TenantID(name), Limits: limits, Weight: 1,
		Keys: []policy.Key{{Name: "main", Hash: policy.HashKey(Key(name))}},
	}
}

// Patient is Tenant with a maxWait so long that a busy test machine causes no refusal.
func Patient(name string, limits policy.Limits) policy.Tenant {
	tenant := Tenant(name, limits)
	tenant.MaxWait = 2 * time.Minute
	return tenant
}

// TenantID is the id of the tenant of that name.
func TenantID(name string) string { return "test/" + name }

// Key is the API key of the tenant of that name.
func Key(name string) string { return "secret-" + strings.ToUpper(name) }
