package identity

import (
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"strings"

	"github.com/tokenweir/tokenweir/internal/policy"
)

// maxIDBytes is the length past which a user or session id is replaced by its hash.
const maxIDBytes = 128

// Caller is who a request is charged to.
type Caller struct {
	Credential *Credential
	// Tenant is the credential's owner, or the tenant that it acts for.
	Tenant *policy.Tenant
	// User and Session are set only where the tenant has limits for them.
	User, Session string
}

// KeyName is the credential's name in the tenant's ledger. A front end's key carries its owner's name too.
func (c Caller) KeyName() string {
	if c.Tenant == c.Credential.Owner {
		return c.Credential.Name
	}
	return nameOf(c.Credential.Owner.ID) + "/" + c.Credential.Name
}

// Resolve completes a credential with what the request says of itself.
func (d *Directory) Resolve(credential *Credential, h http.Header, bodyUser string) Caller {
	caller := Caller{Credential: credential, Tenant: credential.Owner}
	if credential.ActsForOthers() {
		caller.Tenant = d.actedFor(credential, first(h, "X-Tokenweir-Tenant"), userOf(h, bodyUser))
	}
	if len(caller.Tenant.UserLimits) > 0 {
		caller.User = shorten(userOf(h, bodyUser))
	}
	if caller.Tenant.Session != nil {
		caller.Session = shorten(first(h,
			"X-Session-Id", "X-Claude-Code-Session-Id", "Session-Id", "X-Session-Affinity", "X-Openwebui-Chat-Id"))
	}
	return caller
}

func (d *Directory) actedFor(credential *Credential, named, user string) *policy.Tenant {
	if tenant := credential.actsFor[nameOf(named)]; tenant != nil && (named == tenant.ID || named == nameOf(tenant.ID)) {
		return tenant
	}
	for _, tenant := range d.users[user] {
		if credential.actsFor[nameOf(tenant.ID)] == tenant {
			return tenant
		}
	}
	return credential.Owner
}

func userOf(h http.Header, bodyUser string) string {
	if user := first(h, "X-User-Id", "X-Openwebui-User-Email"); user != "" {
		return normalUser(user)
	}
	return normalUser(bodyUser)
}

func normalUser(user string) string { return strings.ToLower(strings.TrimSpace(user)) }

func shorten(id string) string {
	if len(id) <= maxIDBytes {
		return id
	}
	sum := sha256.Sum256([]byte(id))
	return hex.EncodeToString(sum[:16])
}
