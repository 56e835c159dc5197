// Package quota holds a request's worst case against every limit of its caller, and settles what it really used.
package quota

import (
	"context"
	"sync"
	"time"

	"github.com/tokenweir/tokenweir/internal/fleet"
	"github.com/tokenweir/tokenweir/internal/ledger"
	"github.com/tokenweir/tokenweir/internal/meter"
)

// maxSideCalls is how many token counts and quota reads one tenant may have under way in a pod.
// They come before any limit applies, so nothing else bounds them.
const maxSideCalls = 2

// Keeper is the part of a pod's quota state that outlasts a policy.
type Keeper struct {
	store  meter.Store
	ledger ledger.Reader
	lines  lines

	mu       sync.Mutex
	active   map[string]*activity
	refusals map[refusalKey]int64
}

type activity struct {
	lastSeen  time.Time
	sideCalls chan struct{}
}

type refusalKey struct {
	row      ledger.Key
	cause    string
	observed bool
}

// NewKeeper makes a keeper on a store and the ledger that the store writes.
func NewKeeper(store meter.Store, rows ledger.Reader) *Keeper {
	return &Keeper{store: store, ledger: rows, active: map[string]*activity{}, refusals: map[refusalKey]int64{}}
}

func (k *Keeper) touch(tenant string, now time.Time) *activity {
	k.mu.Lock()
	defer k.mu.Unlock()
	a := k.active[tenant]
	if a == nil {
		a = &activity{sideCalls: make(chan struct{}, maxSideCalls)}
		k.active[tenant] = a
	}
	a.lastSeen = now
	return a
}

// sideCall runs call once the tenant has a turn.
func (k *Keeper) sideCall(ctx context.Context, tenant string, call func() error) error {
	turns := k.touch(tenant, time.Now()).sideCalls
	select {
	case turns <- struct{}{}:
		defer func() { <-turns }()
		return call()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// CountRefusal notes a refusal of any cause for the ledger. Observed marks one that Observe mode let through.
func (t *Terms) CountRefusal(cause string, observed bool, now time.Time) {
	k, key := t.rules.keeper, refusalKey{t.row(now), cause, observed}
	k.touch(t.Tenant.ID, now)
	k.mu.Lock()
	k.refusals[key]++
	k.mu.Unlock()
}

// Tick stores the refusals counted since the last call, and forgets tenants that have gone quiet.
func (k *Keeper) Tick(now time.Time) {
	k.mu.Lock()
	refusals := k.refusals
	k.refusals = map[refusalKey]int64{}
	for tenant, a := range k.active {
		if now.Sub(a.lastSeen) > fleet.ActivePeriod {
			delete(k.active, tenant)
		}
	}
	k.mu.Unlock()
	for key, n := range refusals {
		k.store.Refused(key.row, key.cause, n, key.observed)
	}
}

// Active lists the tenants that were served or refused lately.
func (k *Keeper) Active() []string {
	k.mu.Lock()
	defer k.mu.Unlock()
	tenants := make([]string, 0, len(k.active))
	for tenant := range k.active {
		tenants = append(tenants, tenant)
	}
	return tenants
}
