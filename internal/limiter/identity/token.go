package identity

import (
	"encoding/json"
	"strings"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/tokenweir/tokenweir/internal/policy"
)

const (
	maxRememberedTokens = 10_000
	// clockSkew is how far the API server's clock may be ahead of ours.
	clockSkew = time.Minute
)

// The algorithms that the API server signs with.
var algorithms = []jose.SignatureAlgorithm{jose.RS256, jose.ES256, jose.ES384, jose.ES512}

type tokenClaims struct {
	subject   string
	expiresAt time.Time
}

// tokenChecker checks projected ServiceAccount tokens offline, each signature once.
// It cannot know that a token's pod was deleted: a token is good until it expires.
type tokenChecker struct {
	issuer string
	keys   jose.JSONWebKeySet

	mu    sync.Mutex
	known map[policy.KeyHash]tokenClaims
}

func newTokenChecker(issuer *policy.TokenIssuer) *tokenChecker {
	checker := &tokenChecker{known: map[policy.KeyHash]tokenClaims{}}
	// Unreadable signing keys refuse every token, and must not keep a revocation from taking effect.
	if issuer != nil && json.Unmarshal(issuer.Keys, &checker.keys) == nil {
		checker.issuer = issuer.Issuer
	}
	return checker
}

// check returns the zero claims unless the cluster issued the token for us. It may have expired.
func (c *tokenChecker) check(token string, hash policy.KeyHash, now time.Time) tokenClaims {
	if c.issuer == "" || !strings.HasPrefix(token, "eyJ") {
		return tokenClaims{}
	}
	c.mu.Lock()
	claims, known := c.known[hash]
	c.mu.Unlock()
	if known {
		return claims
	}
	if claims = c.verify(token, now); claims.subject != "" {
		c.mu.Lock()
		if len(c.known) >= maxRememberedTokens {
			clear(c.known)
		}
		c.known[hash] = claims
		c.mu.Unlock()
	}
	return claims
}

func (c *tokenChecker) verify(token string, now time.Time) tokenClaims {
	parsed, err := jwt.ParseSigned(token, algorithms)
	if err != nil {
		return tokenClaims{}
	}
	var claims jwt.Claims
	if parsed.Claims(c.keys, &claims) != nil || claims.Issuer != c.issuer || !claims.Audience.Contains(policy.TokenAudience) ||
		claims.Expiry == nil || claims.NotBefore.Time().After(now.Add(clockSkew)) {
		return tokenClaims{}
	}
	return tokenClaims{subject: claims.Subject, expiresAt: claims.Expiry.Time()}
}
