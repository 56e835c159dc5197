package policy

import (
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // the image has no zone files

	"github.com/tokenweir/tokenweir/internal/meter"
)

// Scope is whose limit something is.
type Scope string

// The scopes.
const (
	ScopeKey        Scope = "key"
	ScopeUser       Scope = "user"
	ScopeSession    Scope = "session"
	ScopeTenant     Scope = "tenant"
	ScopeTenantPool Scope = "tenantPool"
	ScopePool       Scope = "pool"
	ScopeCluster    Scope = "cluster"
)

// MaxIDs is how many users, and how many sessions, a tenant can have meters for. Further ids share one.
const MaxIDs = 10_000

// The tags and names below are stored in Redis, so they are part of the storage format.
// Each method but Tenant.Account returns nil where there are no limits.

// Account meters the tenant as a whole, and counts its spend even without limits.
func (t *Tenant) Account() *meter.Account {
	return &meter.Account{Tag: t.ID, Name: string(ScopeTenant), Meters: t.Limits.meters(true), Zone: t.Zone()}
}

// PoolAccount meters the tenant's use of one pool.
func (t *Tenant) PoolAccount(pool string) *meter.Account {
	return t.narrower(ScopeTenantPool, pool, t.PoolLimits)
}

// KeyAccount meters one of the tenant's keys.
func (t *Tenant) KeyAccount(key *Key) *meter.Account {
	return t.narrower(ScopeKey, key.Name, key.Limits)
}

// UserAccount meters one of the tenant's users.
func (t *Tenant) UserAccount(user string) *meter.Account {
	account := t.narrower(ScopeUser, user, t.UserLimits)
	if account != nil {
		account.Group, account.GroupSize = string(ScopeUser), MaxIDs
	}
	return account
}

// SessionAccount meters one of the tenant's sessions.
func (t *Tenant) SessionAccount(session string) *meter.Account {
	if t.Session == nil {
		return nil
	}
	account := t.narrower(ScopeSession, session, t.Session.Limits)
	if account != nil {
		account.Group, account.GroupSize, account.IdleTimeout = string(ScopeSession), MaxIDs, t.Session.IdleTimeout
	}
	return account
}

func (t *Tenant) narrower(scope Scope, name string, limits Limits) *meter.Account {
	return newAccount(t.ID, string(scope)+":"+name, limits, t.Zone())
}

// Account meters all tenants of the pool together. Its days are UTC's.
func (p *Pool) Account() *meter.Account {
	return newAccount("pool:"+p.ID, string(ScopePool), p.Limits, time.UTC)
}

// Account meters all pools together. Its days are UTC's.
func (c *Cluster) Account() *meter.Account {
	return newAccount(string(ScopeCluster), string(ScopeCluster), c.Limits, time.UTC)
}

func newAccount(tag, name string, limits Limits, zone *time.Location) *meter.Account {
	meters := limits.meters(false)
	if len(meters) == 0 {
		return nil
	}
	return &meter.Account{Tag: tag, Name: name, Meters: meters, Zone: zone}
}

// ScopeOf names the scope of an account that this package made.
func ScopeOf(account *meter.Account) Scope {
	scope, _, _ := strings.Cut(account.Name, ":")
	return Scope(scope)
}

var zones sync.Map // name → *time.Location; loading one parses its whole history

// LoadZone is time.LoadLocation, remembered.
func LoadZone(name string) (*time.Location, error) {
	if zone, ok := zones.Load(name); ok {
		return zone.(*time.Location), nil
	}
	zone, err := time.LoadLocation(name)
	if err == nil {
		zones.Store(name, zone)
	}
	return zone, err
}

// Zone is where the tenant's days begin. The compiler rejects unknown zones; one that is
// newer than this program counts as UTC, since that must not make a whole policy unreadable.
func (t *Tenant) Zone() *time.Location {
	zone, err := LoadZone(t.TimeZone)
	if err != nil {
		return time.UTC
	}
	return zone
}
