package quota

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/tokenweir/tokenweir/internal/limiter/identity"
	"github.com/tokenweir/tokenweir/internal/policy"
)

const (
	// A caller refused stormStrikes times, none more than stormGap after the last, is in a storm.
	// Anyone else always gets the store's own answer.
	stormStrikes = 5
	stormGap     = 2 * time.Second
	// A refusal is repeated for briefMemory if a refund could lift it, and otherwise for longMemory.
	briefMemory = 100 * time.Millisecond
	longMemory  = time.Second
	maxStorms   = 4096
)

// storms repeats recent refusals to callers who retry in a tight loop, without the store.
type storms struct {
	quietAfter atomic.Int64 // Unix nanoseconds from which nothing is remembered; lets the usual request skip the lock
	mu         sync.Mutex
	byCaller   map[identity.Caller]*storm
}

type storm struct {
	strikes    int
	lastStrike time.Time
	until      time.Time
	refusal    *Refusal
	ask        Ask
}

// wholeKey stands for all users and sessions of the caller's key, so that changing ids does not escape the memory.
func wholeKey(caller identity.Caller) identity.Caller {
	return identity.Caller{Credential: caller.Credential, Tenant: caller.Tenant}
}

// Remembered returns the refusal that any metered request of the caller would get just now, or nil.
// It saves reading the body.
func (t *Terms) Remembered(now time.Time) *Refusal {
	if t.Observe {
		return nil
	}
	return t.rules.storms.recall(t, nil, now)
}

func (s *storms) recall(t *Terms, ask *Ask, now time.Time) *Refusal {
	if now.UnixNano() >= s.quietAfter.Load() {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, caller := range [...]identity.Caller{wholeKey(t.Caller), t.Caller} {
		if known := s.byCaller[caller]; known != nil && now.Before(known.until) && known.covers(t, ask) {
			return known.refusal
		}
	}
	return nil
}

func (s *storm) covers(t *Terms, ask *Ask) bool {
	if t.requestsOnly && !countsRequests(s.refusal.Meter) {
		return false
	}
	return !s.refusal.sized || (ask != nil && *ask == s.ask)
}

func (s *storms) remember(t *Terms, ask *Ask, refusal *Refusal, now time.Time) {
	if refusal.Reason == Unavailable {
		return
	}
	caller := t.Caller
	if scope := policy.ScopeOf(refusal.account); scope != policy.ScopeUser && scope != policy.ScopeSession {
		caller = wholeKey(caller)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	known := s.byCaller[caller]
	if known == nil || now.Sub(known.lastStrike) > stormGap {
		if s.byCaller == nil || len(s.byCaller) >= maxStorms {
			s.byCaller = map[identity.Caller]*storm{}
		}
		known = &storm{}
		s.byCaller[caller] = known
	}
	known.strikes, known.lastStrike = known.strikes+1, now
	if known.strikes < stormStrikes {
		return
	}
	until := now.Add(longMemory)
	if refusal.Reason <= Rate {
		until = now.Add(briefMemory)
	}
	if !refusal.RetryAt.IsZero() && refusal.RetryAt.Before(until) {
		until = refusal.RetryAt
	}
	known.until, known.refusal, known.ask = until, refusal, *ask
	s.quietAfter.Store(max(s.quietAfter.Load(), until.UnixNano()))
}

// relieve forgets a caller's refusals when one of its requests has ended, since that frees something.
func (s *storms) relieve(t *Terms) {
	if quietAfter := s.quietAfter.Load(); quietAfter == 0 || time.Now().UnixNano() >= quietAfter {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, caller := range [...]identity.Caller{wholeKey(t.Caller), t.Caller} {
		if known := s.byCaller[caller]; known != nil {
			known.until = time.Time{}
		}
	}
}
