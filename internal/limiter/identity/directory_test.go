package identity

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/tokenweir/tokenweir/internal/policy"
)

var now = time.Unix(1_800_000_000, 0)

func header(pairs ...string) http.Header {
	h := http.Header{}
	for i := 0; i < len(pairs); i += 2 {
		h.Set(pairs[i], pairs[i+1])
	}
	return h
}

func TestKeys(t *testing.T) {
	d := NewDirectory(&policy.Policy{Tenants: []policy.Tenant{{ID: "ns/a", Keys: []policy.Key{
		{Name: "good", Hash: policy.HashKey("k1")}, {Name: "old", Hash: policy.HashKey("k2"), ExpiresAt: now},
	}}}})
	for want, headers := range map[Standing][]http.Header{
		Valid: {
			header("Authorization", "Bearer k1"), header("Authorization", "bearer  k1"), header("Authorization", "k1"),
			header("x-api-key", "k1"), header("Authorization", "Bearer other", "x-api-key", "k1"),
		},
		Barred:  {header("Authorization", "Bearer k2")},
		Foreign: {header(), header("Authorization", "Bearer "), header("Authorization", "Bearer K1")},
	} {
		for _, h := range headers {
			if credential, got := d.Authenticate(h, now); got != want || (credential != nil) != (want == Valid) {
				t.Errorf("%v: standing %d, want %d", h, got, want)
			}
		}
	}
}

func TestFrontEnd(t *testing.T) {
	d := NewDirectory(&policy.Policy{Tenants: []policy.Tenant{
		{ID: "ns/web", Keys: []policy.Key{{Name: "ui", Hash: policy.HashKey("k"), ActsFor: []string{"ns/a", "ns/gone"}}}},
		{ID: "other/a", Users: []string{"ada@x"}},
		{ID: "ns/a", Users: []string{"Ada@x"}, UserLimits: policy.Limits{policy.Concurrency: 1}},
		{ID: "ns/b", Users: []string{"bob@x"}},
	}})
	credential, _ := d.Authenticate(header("x-api-key", "k"), now)
	for want, headers := range map[string][]http.Header{
		"ns/a":   {header("X-Tokenweir-Tenant", "a"), header("X-Tokenweir-Tenant", "ns/a"), header("X-OpenWebUI-User-Email", "ADA@x")},
		"ns/web": {header(), header("X-Tokenweir-Tenant", "b"), header("X-Tokenweir-Tenant", "other/a"), header("X-User-Id", "bob@x")},
	} {
		for _, h := range headers {
			if got := d.Resolve(credential, h, "").Tenant.ID; got != want {
				t.Errorf("%v: charged to %s, want %s", h, got, want)
			}
		}
	}
	caller := d.Resolve(credential, header("X-Tokenweir-Tenant", "a"), strings.Repeat("u", 5000))
	if caller.KeyName() != "web/ui" || caller.User == "" || len(caller.User) > maxIDBytes {
		t.Errorf("key %q, user %q", caller.KeyName(), caller.User)
	}
}

func TestServiceAccountTokens(t *testing.T) {
	ours, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	theirs, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	keys, _ := json.Marshal(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: ours.Public(), KeyID: "1"}}})
	d := NewDirectory(&policy.Policy{
		Tokens:  &policy.TokenIssuer{Issuer: "https://cluster", Keys: keys},
		Tenants: []policy.Tenant{{ID: "ns/a", ServiceAccounts: []string{"bot"}}},
	})
	token := func(key *ecdsa.PrivateKey, change func(*jwt.Claims)) http.Header {
		claims := jwt.Claims{
			Issuer: "https://cluster", Subject: "system:serviceaccount:ns:bot", Audience: jwt.Audience{"tokenweir"},
			Expiry: jwt.NewNumericDate(now.Add(time.Hour)),
		}
		change(&claims)
		signer, _ := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: jose.JSONWebKey{Key: key, KeyID: "1"}}, nil)
		signed, err := jwt.Signed(signer).Claims(claims).Serialize()
		if err != nil {
			t.Fatal(err)
		}
		return header("Authorization", "Bearer "+signed)
	}
	good := token(ours, func(*jwt.Claims) {})
	if credential, _ := d.Authenticate(good, now); credential == nil || credential.Name != "serviceaccount:bot" {
		t.Fatalf("a good token gave %+v", credential)
	}
	if _, standing := d.Authenticate(good, now.Add(time.Hour)); standing != Barred {
		t.Error("a remembered token outlived its expiry")
	}
	for name, h := range map[string]http.Header{
		"signature": token(theirs, func(*jwt.Claims) {}),
		"audience":  token(ours, func(c *jwt.Claims) { c.Audience = jwt.Audience{"api"} }),
		"issuer":    token(ours, func(c *jwt.Claims) { c.Issuer = "https://other" }),
		"namespace": token(ours, func(c *jwt.Claims) { c.Subject = "system:serviceaccount:other:bot" }),
		"expiry":    token(ours, func(c *jwt.Claims) { c.Expiry = nil }),
		"start":     token(ours, func(c *jwt.Claims) { c.NotBefore = jwt.NewNumericDate(now.Add(time.Hour)) }),
	} {
		if _, standing := d.Authenticate(h, now); standing != Foreign {
			t.Errorf("a token with the wrong %s has standing %d", name, standing)
		}
	}
}
