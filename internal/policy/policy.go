// Package policy defines the document that a limiter runs on: one pool, and everyone who may call it.
// Every default is already filled in, and every reference resolved.
package policy

import (
	"encoding/json"
	"time"

	"github.com/tokenweir/tokenweir/internal/redisconn"
)

// Policy is everything that one pool's limiters enforce.
type Policy struct {
	// Version identifies the content. Decode and Encode set it.
	Version string `json:"-"`

	Pool    Pool     `json:"pool"`
	Cluster Cluster  `json:"cluster,omitzero"`
	Tenants []Tenant `json:"tenants,omitempty"`
	// Redis is nil when the limiter is handed its store directly.
	Redis *redisconn.Config `json:"redis,omitempty"`
	// Tokens is nil when ServiceAccount tokens cannot be checked.
	Tokens *TokenIssuer `json:"tokens,omitempty"`
}

// Stop says whether something is suspended or braked.
type Stop string

// The ways to be stopped.
const (
	Running Stop = ""
	// Suspended and Braked refuse new requests.
	Suspended Stop = "suspended"
	Braked    Stop = "braked"
	// Aborted is the brake that also cuts running requests.
	Aborted Stop = "aborted"
)

// Cluster holds the limits over all pools.
type Cluster struct {
	Limits Limits `json:"limits,omitempty"`
	Stop   Stop   `json:"stop,omitempty"`
}

// Pool describes the model's replicas.
type Pool struct {
	ID       string   `json:"id"` // namespace/name
	Capacity Capacity `json:"capacity"`
	// MaxWait applies to callers without a tenant; each tenant carries its own.
	MaxWait        time.Duration `json:"maxWait"`
	MaxQueueLength int           `json:"maxQueueLength"`
	Pricing        Pricing       `json:"pricing,omitzero"`
	Limits         Limits        `json:"limits,omitempty"`
	// MaxOutputTokens is 0 for no bound.
	MaxOutputTokens    int64 `json:"maxOutputTokens,omitempty"`
	CachedInputPercent int64 `json:"cachedInputPercent"`
	TokensPerMediaItem int64 `json:"tokensPerMediaItem"`
	// DefaultTenant is the id of the tenant that pays for callers with no key of ours.
	// If Tenants lacks it, they are refused.
	DefaultTenant    string   `json:"defaultTenant,omitempty"`
	PassthroughPaths []string `json:"passthroughPaths,omitempty"`
	AllowedFields    []string `json:"allowedFields,omitempty"`
	MaxBodyBytes     int64    `json:"maxBodyBytes"`
	RefuseOnOutage   bool     `json:"refuseOnOutage,omitempty"`
	Observe          bool     `json:"observe,omitempty"`
	Stop             Stop     `json:"stop,omitempty"`
}

// Capacity holds the settings of the fill-rate rule.
type Capacity struct {
	// ConcurrencyPerReplica is 0 to leave it to each pod.
	ConcurrencyPerReplica int `json:"concurrencyPerReplica,omitempty"`
	SafetyPercent         int `json:"safetyPercent"`
	BurstPercent          int `json:"burstPercent"`
	BorrowBelowPercent    int `json:"borrowBelowPercent"`
	// BorrowUpToPercent is how far borrowing goes on an engine that stays fast.
	BorrowUpToPercent int `json:"borrowUpToPercent,omitempty"`
	// MaxRequestsPerSecondPerReplica is 0 for no ceiling.
	MaxRequestsPerSecondPerReplica float64 `json:"maxRequestsPerSecondPerReplica,omitempty"`
}

// Priority orders waiting requests; higher goes first.
type Priority int

// The priorities.
const (
	Batch Priority = iota - 1
	Standard
	Critical
)

// Tenant is one tenant as this pool sees it.
type Tenant struct {
	ID string `json:"id"` // namespace/name
	// Denied, if set, is why the tenant may not use this pool: a sentence for its callers, who get a 403.
	// Such a tenant needs only its identities.
	Denied string `json:"denied,omitempty"`
	Stop   Stop   `json:"stop,omitempty"`

	Keys []Key `json:"keys,omitempty"`
	// ServiceAccounts are names in the tenant's namespace.
	ServiceAccounts []string `json:"serviceAccounts,omitempty"`
	// Users are the people whom a front end's key charges to this tenant. Case is ignored.
	Users []string `json:"users,omitempty"`

	Limits Limits `json:"limits,omitempty"`
	// PoolLimits apply to the tenant's use of this pool alone.
	PoolLimits Limits   `json:"poolLimits,omitempty"`
	UserLimits Limits   `json:"userLimits,omitempty"`
	Session    *Session `json:"session,omitempty"`

	// MaxOutputTokens is the tenant's own bound, or 0.
	MaxOutputTokens int64         `json:"maxOutputTokens,omitempty"`
	Weight          int           `json:"weight"`
	Priority        Priority      `json:"priority,omitempty"`
	MaxWait         time.Duration `json:"maxWait"`
	// TimeZone is an IANA name; empty is UTC.
	TimeZone string `json:"timeZone,omitempty"`
	Observe  bool   `json:"observe,omitempty"`
}

// Key is one of a tenant's credentials.
type Key struct {
	Name      string    `json:"name"`
	Hash      KeyHash   `json:"hash"`
	Limits    Limits    `json:"limits,omitempty"`
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
	Stop      Stop      `json:"stop,omitempty"`
	// ActsFor lists the ids of the tenants that this key may charge instead of its own.
	ActsFor []string `json:"actsFor,omitempty"`
}

// Session holds the limits on each of a tenant's sessions.
type Session struct {
	// Limits takes the kinds MaxRequests, MaxTokens, MaxUSD and Concurrency.
	Limits      Limits        `json:"limits,omitempty"`
	IdleTimeout time.Duration `json:"idleTimeout"`
	Required    bool          `json:"required,omitempty"`
}

// TokenAudience is the audience that a projected ServiceAccount token must have.
const TokenAudience = "tokenweir"

// TokenIssuer is what it takes to check the cluster's ServiceAccount tokens.
type TokenIssuer struct {
	Issuer string `json:"issuer"`
	// Keys is the JSON Web Key Set that the API server publishes.
	Keys json.RawMessage `json:"keys"`
}

// The names under which use is recorded when the caller has no key.
const (
	// DefaultKeyName stands for callers charged to the pool's default tenant.
	DefaultKeyName = "(default)"
	// ServiceAccountKeyPrefix is followed by the ServiceAccount's name.
	ServiceAccountKeyPrefix = "serviceaccount:"
)
