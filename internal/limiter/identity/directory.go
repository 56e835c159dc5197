// Package identity turns a request's credential into a tenant, key, user and session.
package identity

import (
	"net/http"
	"strings"
	"time"

	"github.com/tokenweir/tokenweir/internal/policy"
)

// Credential is one way of calling as a tenant: a key, a ServiceAccount, or the pool's default.
type Credential struct {
	Owner *policy.Tenant
	// Key is nil unless the credential is a key.
	Key *policy.Key
	// Name is what the ledger and the logs call it.
	Name    string
	actsFor map[string]*policy.Tenant // by name
}

// ActsForOthers reports whether the credential is a front end's.
func (c *Credential) ActsForOthers() bool { return len(c.actsFor) > 0 }

// Standing is what is known of a request's credential.
type Standing uint8

// The standings.
const (
	// Foreign is a credential that is not ours, or none.
	Foreign Standing = iota
	// Barred is ours, but has expired or may not be used.
	Barred
	// Valid is ours.
	Valid
)

// Directory finds callers in one policy. Its entries do not point into the policy's list of tenants,
// so a long request keeps only its own tenant in memory after the policy is replaced.
type Directory struct {
	tenants  map[string]*policy.Tenant
	keys     map[policy.KeyHash]*Credential
	subjects map[string]*Credential
	users    map[string][]*policy.Tenant
	tokens   *tokenChecker
	// Default pays for foreign callers; it may be nil.
	Default *Credential
}

// NewDirectory indexes a policy.
func NewDirectory(p *policy.Policy) *Directory {
	d := &Directory{
		tenants:  make(map[string]*policy.Tenant, len(p.Tenants)),
		keys:     make(map[policy.KeyHash]*Credential, len(p.Tenants)),
		subjects: map[string]*Credential{},
		users:    map[string][]*policy.Tenant{},
		tokens:   newTokenChecker(p.Tokens),
	}
	for _, tenant := range p.Tenants {
		d.tenants[tenant.ID] = &tenant
	}
	for i := range p.Tenants {
		d.add(d.tenants[p.Tenants[i].ID])
	}
	if tenant := d.tenants[p.Pool.DefaultTenant]; tenant != nil {
		d.Default = &Credential{Owner: tenant, Name: policy.DefaultKeyName}
	}
	return d
}

func (d *Directory) add(tenant *policy.Tenant) {
	for i := range tenant.Keys {
		key := &tenant.Keys[i]
		credential := &Credential{Owner: tenant, Key: key, Name: key.Name}
		for _, id := range key.ActsFor {
			if other := d.tenants[id]; other != nil {
				if credential.actsFor == nil {
					credential.actsFor = map[string]*policy.Tenant{}
				}
				credential.actsFor[nameOf(id)] = other
			}
		}
		if d.keys[key.Hash] == nil {
			d.keys[key.Hash] = credential
		}
	}
	namespace, _, _ := strings.Cut(tenant.ID, "/")
	for _, account := range tenant.ServiceAccounts {
		if subject := "system:serviceaccount:" + namespace + ":" + account; d.subjects[subject] == nil {
			d.subjects[subject] = &Credential{Owner: tenant, Name: policy.ServiceAccountKeyPrefix + account}
		}
	}
	for _, user := range tenant.Users {
		user = normalUser(user)
		d.users[user] = append(d.users[user], tenant)
	}
}

func nameOf(id string) string { return id[strings.IndexByte(id, '/')+1:] }

// Authenticate finds the credential in a request's headers. It is nil unless Valid.
func (d *Directory) Authenticate(h http.Header, now time.Time) (*Credential, Standing) {
	standing := Foreign
	for _, secret := range [...]string{bearer(first(h, "Authorization")), first(h, "X-Api-Key")} {
		if secret == "" {
			continue
		}
		credential, expiresAt := d.find(secret, now)
		if credential == nil {
			continue
		}
		if expiresAt.IsZero() || now.Before(expiresAt) {
			return credential, Valid
		}
		standing = Barred
	}
	return nil, standing
}

func (d *Directory) find(secret string, now time.Time) (*Credential, time.Time) {
	hash := policy.HashKey(secret)
	if credential := d.keys[hash]; credential != nil {
		return credential, credential.Key.ExpiresAt
	}
	if len(d.subjects) == 0 {
		return nil, time.Time{}
	}
	claims := d.tokens.check(secret, hash, now)
	return d.subjects[claims.subject], claims.expiresAt
}

// bearer also takes a bare key, which would otherwise go to the engine as a foreign credential.
func bearer(authorization string) string {
	const scheme = "Bearer "
	if len(authorization) >= len(scheme) && strings.EqualFold(authorization[:len(scheme)], scheme) {
		return authorization[len(scheme):]
	}
	return authorization
}

// first is the first value among headers with canonical names.
func first(h http.Header, names ...string) string {
	for _, name := range names {
		if values := h[name]; len(values) > 0 && values[0] != "" {
			return values[0]
		}
	}
	return ""
}

// Current finds what a caller of an earlier policy has become. It is false if the credential or tenant is gone.
func (d *Directory) Current(old Caller) (Caller, bool) {
	current := old
	switch {
	case old.Credential.Key != nil:
		current.Credential = d.keys[old.Credential.Key.Hash]
	case d.tenants[old.Credential.Owner.ID] != nil:
		current.Credential = &Credential{Owner: d.tenants[old.Credential.Owner.ID], Name: old.Credential.Name}
	default:
		current.Credential = nil
	}
	current.Tenant = d.tenants[old.Tenant.ID]
	return current, current.Credential != nil && current.Tenant != nil
}
