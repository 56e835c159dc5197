package meter

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// sweepInterval is how often tabs are closed and takes counted. busyTakes in one interval turn tabs on for the next.
	sweepInterval = 125 * time.Millisecond
	busyTakes     = 125
	// maxRegulars bounds memory, since clients can name accounts.
	maxRegulars = 8192
)

// Tabs spares a Store most of its work while there are a thousand takes a second or more. A caller who is far from
// all limits then runs a tab: one hold for many requests, settled as one within a second. Whatever a request may use
// is held in the store beforehand, so no cap is exceeded. Every other take goes straight through.
//
// The readings of a request on a tab are as old as the tab, and valid until the request is settled.
type Tabs struct {
	Store

	mu sync.Mutex
	// open may list tabs that have closed since the last sweep.
	open []*tab
	// byTag has the regulars, and count their number.
	byTag          map[string]map[callerKey]*regular
	count, takes   int
	busy, sweeping bool
}

// callerKey is a hold's accounts. One with more than these runs no tab.
type callerKey [5]*Account

// regular is a caller who has lately been far from all limits.
type regular struct {
	// readings are the store's latest, from the time seen, or nil if they allow no tab.
	readings []Reading
	seen     time.Time
	// wanted is how many requests the next tab should be for.
	wanted  int64
	opening bool
	idle    []*tab
}

// WithTabs wraps a store.
func WithTabs(store Store) *Tabs {
	return &Tabs{Store: store, byTag: map[string]map[callerKey]*regular{}}
}

// Take implements Store.
func (s *Tabs) Take(h *Hold) (Verdict, error) {
	var key callerKey
	if len(h.Accounts) == 0 || copy(key[:], h.Accounts) < len(h.Accounts) {
		return s.Store.Take(h)
	}
	if verdict := s.takeOnTab(key, h); verdict.Admitted {
		return verdict, nil
	}
	verdict, err := s.Store.Take(h)
	switch {
	case err != nil:
	case verdict.Admitted && verdict.Wait == 0:
		s.learn(key, h, verdict)
	case s.clearTag(h.Accounts[0].Tag) && !verdict.Admitted && !h.Force:
		// It may have been those tabs that were in the way.
		return s.Store.Take(h)
	}
	return verdict, err
}

func (s *Tabs) takeOnTab(key callerKey, h *Hold) Verdict {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.takes++; !s.sweeping {
		s.sweeping = true
		time.AfterFunc(sweepInterval, s.sweep)
	}
	r := s.byTag[key[0].Tag][key]
	if r == nil || !s.busy {
		return Verdict{}
	}
	if last := len(r.idle) - 1; last >= 0 {
		t := r.idle[last]
		if r.idle[last], r.idle = nil, r.idle[:last]; t.admits(h) {
			return t.admit(h)
		}
		s.close(t)
	}
	return s.openTab(r, h)
}

// openTab tries a new tab for h. It lets go of the mutex while the store answers.
func (s *Tabs) openTab(r *regular, h *Hold) Verdict {
	room := tabRoom(h, r.readings, time.Now())
	if room == 0 || r.opening {
		return Verdict{}
	}
	t := newTab(r, h, min(room, r.wanted))
	r.opening = true
	s.mu.Unlock()
	opening, err := s.Store.Take(&t.hold)
	s.mu.Lock()
	if r.opening, r.readings, r.seen = false, nil, time.Now(); err != nil || !opening.Admitted {
		return Verdict{}
	}
	t.opening, s.open = opening.Readings, append(s.open, t)
	verdict := t.admit(h)
	if verdict.Degraded = opening.Degraded; opening.Degraded || tabRoom(h, opening.Readings, r.seen) == 0 {
		s.renew(h, Usage{})
	} else {
		r.readings, t.ends = opening.Readings, r.seen.Add(tabLife)
	}
	return verdict
}

// learn takes in what an admission showed of a caller.
func (s *Tabs) learn(key callerKey, h *Hold, verdict Verdict) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.busy || verdict.Degraded {
		return
	}
	tag, now := key[0].Tag, time.Now()
	r := s.byTag[tag][key]
	if r == nil {
		if s.count == maxRegulars || tabRoom(h, verdict.Readings, now) == 0 {
			return
		}
		if s.byTag[tag] == nil {
			s.byTag[tag] = map[callerKey]*regular{}
		}
		r = &regular{wanted: 8 * leastOnTab}
		s.byTag[tag][key] = r
		s.count++
	}
	r.readings, r.seen = verdict.Readings, now
}

// clearTag ends a tag's tabs, and reports whether there were any.
func (s *Tabs) clearTag(tag string) (ended bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byTag[tag] == nil {
		return false
	}
	s.count -= len(s.byTag[tag])
	delete(s.byTag, tag)
	return s.endTabs(func(t *tab) bool { return t.hold.Accounts[0].Tag == tag })
}

func (s *Tabs) close(t *tab) {
	if !t.closed {
		t.closed, t.ends = true, time.Time{}
		t.regular.wanted = max(2*t.served, t.regular.wanted/2, leastOnTab)
		s.Store.Settle(&t.hold, t.used)
	}
}

// Renew implements Store. A request that lasts long enough to be renewed is the last on its tab.
func (s *Tabs) Renew(h *Hold, progress Usage) {
	if h.tab == nil {
		s.Store.Renew(h, progress)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.renew(h, progress)
}

func (s *Tabs) renew(h *Hold, progress Usage) {
	h.tab.rate, h.tab.budget, h.tab.progress = h.Rate, h.Budget, progress
	s.trim(h.tab)
}

// trim stores what a tab in use has counted, and gives back what its request does not hold.
func (s *Tabs) trim(t *tab) {
	t.trim()
	s.Store.Renew(&t.hold, t.used.plus(t.progress))
}

// Settle implements Store.
func (s *Tabs) Settle(h *Hold, used Usage) {
	t := h.tab
	if t == nil {
		s.Store.Settle(h, used)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	h.tab, t.inUse, t.used, t.served = nil, false, t.used.plus(used), t.served+1
	if t.ends.IsZero() {
		s.close(t)
	} else {
		t.regular.idle = append(t.regular.idle, t)
	}
}

// Flush implements Store.
func (s *Tabs) Flush(ctx context.Context) error {
	s.mu.Lock()
	s.endTabs(func(*tab) bool { return true })
	s.mu.Unlock()
	return s.Store.Flush(ctx)
}

// endTabs closes the chosen tabs, or trims those that are in use, and reports whether there were any.
func (s *Tabs) endTabs(chosen func(*tab) bool) (ended bool) {
	s.open = slices.DeleteFunc(s.open, func(t *tab) bool {
		switch {
		case t.ends.IsZero(): // closed or trimmed already
			return true
		case !chosen(t):
			return false
		case t.inUse:
			s.trim(t)
		default:
			s.close(t)
		}
		ended = true
		return true
	})
	return ended
}

// sweep runs for as long as there are takes, tabs or regulars.
func (s *Tabs) sweep() {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	// A caller who comes back closes an ended tab in the same call that opens the next, so leave time for that.
	s.endTabs(func(t *tab) bool { return now.Sub(t.ends) >= sweepInterval/2 })
	maps.DeleteFunc(s.byTag, func(_ string, regulars map[callerKey]*regular) bool {
		s.count -= len(regulars)
		maps.DeleteFunc(regulars, func(_ callerKey, r *regular) bool { return now.Sub(r.seen) > 2*tabLife })
		s.count += len(regulars)
		return len(regulars) == 0
	})
	if s.sweeping = s.takes+s.count+len(s.open) > 0; s.sweeping {
		time.AfterFunc(sweepInterval, s.sweep)
	}
	s.busy, s.takes = s.takes >= busyTakes, 0
}
