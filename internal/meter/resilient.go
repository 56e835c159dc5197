package meter

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/tokenweir/tokenweir/internal/ledger"
)

var errShareUsed = fmt.Errorf("%w, and this pod has used its share of the budget", ErrUnavailable)

// Resilient is the Redis store, made to go on while Redis is out of reach. Each of N pods then admits from memory:
// 1/N of each refill rate, the slots divided by N and rounded up, and 1/N of 5% of each budget, or of what was last
// known to be left if that is less. Those shares are for the whole period, however often Redis comes and goes.
type Resilient struct {
	primary *Redis
	shares  *Memory
	refuse  atomic.Bool
	pods    atomic.Int64
}

// Health is how the store is faring.
type Health struct {
	// Degraded says that Redis, or one of its shards, is out of reach, and Cause why.
	Degraded bool
	Cause    error
	// Unreplayed counts the finished requests whose usage waits for Redis to come back.
	Unreplayed int
	// Dropped counts the finished requests whose usage was given up, in whole or for a user or session.
	Dropped int64
}

// NewResilient wraps primary. Until Configure, it degrades as the only pod.
func NewResilient(primary *Redis) *Resilient {
	r := &Resilient{primary: primary, shares: NewMemory(primary.fixedClock)}
	r.pods.Store(1)
	return r
}

// Configure says whether to refuse during an outage rather than degrade, and how many pods share the limits.
func (r *Resilient) Configure(refuse bool, pods int) {
	r.refuse.Store(refuse)
	r.pods.Store(int64(max(1, pods)))
}

// Take implements Store. A forced hold is taken during an outage too, even if others are refused.
func (r *Resilient) Take(h *Hold) (Verdict, error) {
	verdict, err := r.primary.Take(h)
	if err == nil || r.refuse.Load() && !h.Force {
		return verdict, err
	}
	shares := r.primary.shares(h.Accounts, r.pods.Load())
	verdict = r.shares.take(h, shares)
	verdict.Degraded = true
	if verdict.Admitted || h.Force {
		r.primary.adopt(h)
	} else if budgetIsShort(shares, verdict.Readings) {
		return verdict, errShareUsed
	}
	return verdict, nil
}

func (s *Redis) shares(accounts []*Account, pods int64) []*Account {
	now, _ := s.clock()
	shares := make([]*Account, len(accounts))
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, a := range accounts {
		shares[i] = s.known.share(a, pods, now)
	}
	return shares
}

func budgetIsShort(accounts []*Account, readings []Reading) bool {
	for _, a := range accounts {
		for i, m := range a.Meters {
			if readings[i].Short && m.Shape.IsBudget() {
				return true
			}
		}
		readings = readings[len(a.Meters):]
	}
	return false
}

// Renew implements Store.
func (r *Resilient) Renew(h *Hold, progress Usage) {
	r.shares.rebook(h, progress, true)
	r.primary.Renew(h, progress)
}

// Settle implements Store.
func (r *Resilient) Settle(h *Hold, used Usage) {
	r.shares.rebook(h, used, false)
	r.primary.Settle(h, used)
}

// Refused implements Store.
func (r *Resilient) Refused(row ledger.Key, cause string, n int64, observed bool) {
	r.primary.Refused(row, cause, n, observed)
}

// Read implements Store. It fails during an outage, since one pod's shares would mislead.
func (r *Resilient) Read(ctx context.Context, accounts ...*Account) ([]Snapshot, error) {
	r.primary.mu.Lock()
	timeout := r.primary.timeout
	r.primary.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, timeout*3/2)
	defer cancel()
	return r.primary.Read(ctx, accounts...)
}

// Restore implements Store.
func (r *Resilient) Restore(ctx context.Context, account *Account, lost int64, spend []Spend) error {
	return r.primary.Restore(ctx, account, lost, spend)
}

// Flush implements Store. During an outage it waits for Redis until ctx ends.
func (r *Resilient) Flush(ctx context.Context) error { return r.primary.Flush(ctx) }

// Close closes the Redis store.
func (r *Resilient) Close() { r.primary.Close() }

// Health describes the store now. An outage shows only once something was sent.
func (r *Resilient) Health() Health {
	s := r.primary
	s.mu.Lock()
	defer s.mu.Unlock()
	health := Health{Dropped: s.dropped}
	for _, l := range s.lanes {
		if l.down == nil {
			continue
		}
		health.Degraded, health.Cause = true, l.down
		for _, parcels := range [][]*parcel{l.batch, l.queue} {
			for _, p := range parcels {
				health.Unreplayed += p.settled
			}
		}
	}
	return health
}
