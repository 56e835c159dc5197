package quota

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tokenweir/tokenweir/internal/ledger"
	"github.com/tokenweir/tokenweir/internal/limiter/identity"
	"github.com/tokenweir/tokenweir/internal/meter"
	"github.com/tokenweir/tokenweir/internal/policy"
)

// maxCachedTerms bounds the cache, whose keys include ids that clients choose.
const maxCachedTerms = 4096

// Rules are a keeper's view of one policy.
type Rules struct {
	keeper  *Keeper
	pool    *policy.Pool
	shared  []*meter.Account
	storms  storms
	retired atomic.Bool

	mu    sync.Mutex
	terms map[termsKey]*Terms
}

type termsKey struct {
	caller       identity.Caller
	requestsOnly bool
}

// Rules starts applying a pool's and the cluster's limits. Refusals remembered under earlier rules do not carry over.
func (k *Keeper) Rules(pool *policy.Pool, cluster *policy.Cluster) *Rules {
	return &Rules{keeper: k, pool: pool, shared: present(pool.Account(), cluster.Account()), terms: map[termsKey]*Terms{}}
}

// Retire marks rules as replaced, and drops their cache so that long requests do not keep it in memory.
func (r *Rules) Retire() {
	r.retired.Store(true)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.terms = map[termsKey]*Terms{}
}

// Terms are all the limits on one caller.
type Terms struct {
	identity.Caller
	// KeyName is the credential's name in the ledger.
	KeyName string
	// Observe means that nothing is delayed, bounded or refused.
	Observe bool

	rules        *Rules
	zone         *time.Location
	requestsOnly bool
	// groups has the accounts by tag: the tenant's first, and the pool's and cluster's from firstShared on.
	groups      [][]*meter.Account
	firstShared int
	room        room
	// maxOutput is the pool's or the tenant's bound, whichever is less, or 0.
	maxOutput int64
}

// Terms finds the limits on a caller. RequestsOnly is for routes that use no GPU.
func (r *Rules) Terms(caller identity.Caller, requestsOnly bool) *Terms {
	key := termsKey{caller, requestsOnly}
	r.mu.Lock()
	defer r.mu.Unlock()
	terms := r.terms[key]
	if terms == nil {
		if len(r.terms) >= maxCachedTerms {
			clear(r.terms)
		}
		terms = r.newTerms(caller, requestsOnly)
		r.terms[key] = terms
	}
	return terms
}

func (r *Rules) newTerms(caller identity.Caller, requestsOnly bool) *Terms {
	tenant := caller.Tenant
	t := &Terms{
		Caller: caller, KeyName: caller.KeyName(), Observe: r.pool.Observe || tenant.Observe,
		rules: r, zone: tenant.Zone(), requestsOnly: requestsOnly, maxOutput: tenant.MaxOutputTokens,
	}
	if bound := r.pool.MaxOutputTokens; bound > 0 && (t.maxOutput == 0 || bound < t.maxOutput) {
		t.maxOutput = bound
	}

	own := []*meter.Account{tenant.Account(), tenant.PoolAccount(r.pool.ID)}
	if caller.User != "" {
		own = append(own, tenant.UserAccount(caller.User))
	}
	if caller.Session != "" {
		own = append(own, tenant.SessionAccount(caller.Session))
	}
	if key := caller.Credential.Key; key != nil {
		own = append(own, caller.Credential.Owner.KeyAccount(key))
	}
	t.addGroups(present(own...))
	t.firstShared = len(t.groups)
	t.addGroups(r.shared)
	t.room = roomOf(t.groups)
	return t
}

func (t *Terms) addGroups(accounts []*meter.Account) {
	for _, account := range accounts {
		if t.requestsOnly {
			if account = requestMeters(account); account == nil {
				continue
			}
		}
		if last := len(t.groups) - 1; last >= 0 && t.groups[last][0].Tag == account.Tag {
			t.groups[last] = append(t.groups[last], account)
		} else {
			t.groups = append(t.groups, []*meter.Account{account})
		}
	}
}

// requestMeters is the account with only the meters that count requests, or nil if it has none.
func requestMeters(a *meter.Account) *meter.Account {
	meters := slices.DeleteFunc(slices.Clone(a.Meters), func(m meter.Meter) bool { return !countsRequests(m) })
	if len(meters) == 0 {
		return nil
	}
	return &meter.Account{
		Tag: a.Tag, Name: a.Name, Meters: meters, Zone: a.Zone, IdleTimeout: a.IdleTimeout, Group: a.Group, GroupSize: a.GroupSize,
	}
}

func countsRequests(m meter.Meter) bool { return m.Unit == meter.Requests && m.Shape != meter.Slots }

func present(accounts ...*meter.Account) []*meter.Account {
	return slices.DeleteFunc(accounts, func(a *meter.Account) bool { return a == nil })
}

func (t *Terms) row(now time.Time) ledger.Key {
	return ledger.Key{Day: now.In(t.zone).Format(time.DateOnly), Tenant: t.Tenant.ID, Key: t.KeyName, Pool: t.rules.pool.ID}
}

// eachReading pairs a group's meters with their readings.
func eachReading(accounts []*meter.Account, readings []meter.Reading, visit func(*meter.Account, *meter.Meter, *meter.Reading)) {
	next := 0
	for _, account := range accounts {
		for i := range account.Meters {
			visit(account, &account.Meters[i], &readings[next])
			next++
		}
	}
}
