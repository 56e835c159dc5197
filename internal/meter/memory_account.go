package meter

import (
	"maps"
	"slices"
	"time"
)

const (
	// leaseSpan is the longest that a hold outlives its last renewal.
	leaseSpan = int64((Lease + time.Second) / time.Millisecond)
	// expiryMargin spares a busy account a new expiry on every change.
	expiryMargin = minute
)

// memoryAccount is an account's state in the memory store.
type memoryAccount struct {
	epoch, expires int64
	periods
	// cells has every meter that the account was ever used with. What is held is in leases.
	cells  []memoryCell
	leases map[*lease]struct{}
}

type memoryCell struct {
	Meter // only its shape and unit matter
	cell
}

// lease is one hold's part in one account.
type lease struct {
	account *Account
	hold    *memoryHold
	periods // of the admission
	ends    int64
}

func leaseEnd(now int64) int64 { return now - now%1000 + leaseSpan }

func (s *memoryAccount) index(m Meter) int {
	return slices.IndexFunc(s.cells, func(c memoryCell) bool { return c.id() == m.id() })
}

// cell finds a meter's state, and makes it if it is new.
func (s *memoryAccount) cell(m Meter) *cell {
	i := s.index(m)
	if i < 0 {
		i, s.cells = len(s.cells), append(s.cells, memoryCell{Meter: m})
	}
	return &s.cells[i].cell
}

// periodsAt moves on the periods that have ended.
func (s *memoryAccount) periodsAt(a *Account, now int64) periods {
	p := s.periods
	if p.over(Day, now) {
		p.dayEnd = a.calendar(now).periods().dayEnd
	}
	if p.over(Month, now) {
		p.monthEnd = a.calendar(now).periods().monthEnd
	}
	return p
}

// view shows the state as it is now, and changes nothing.
func (s *memoryAccount) view(a *Account, now int64) view {
	v := view{account: a, epoch: s.epoch, periods: s.periodsAt(a, now), cells: make([]cell, len(a.Meters))}
	for i, m := range a.Meters {
		if at := s.index(m); at >= 0 && !s.over(m.Shape, now) {
			v.cells[i] = s.cells[at].cell
		}
	}
	for l := range s.leases {
		for i, m := range a.Meters {
			v.cells[i].held += float64(l.holds(m, now))
		}
	}
	v.refill(now)
	return v
}

func (l *lease) holds(m Meter, now int64) int64 {
	if l.ends <= now || l.over(m.Shape, now) || l.account.derive().meters&(1<<m.id()) == 0 {
		return 0
	}
	return l.hold.booked.holds(m)
}

// advance resets the budgets whose periods have ended, before a change.
func (s *memoryAccount) advance(a *Account, now int64) {
	for i, c := range s.cells {
		if s.over(c.Shape, now) {
			s.cells[i].used = 0
		}
	}
	s.periods = s.periodsAt(a, now)
	for _, m := range a.Meters {
		s.cell(m)
	}
}

// keep sets how long the account lives after a change. Its buckets are full again at refilledAt.
func (s *memoryAccount) keep(a *Account, refilledAt, now int64) {
	if idle := a.IdleTimeout.Milliseconds(); idle > 0 {
		s.expires = now + idle
		if s.holdsAnything(now) {
			s.expires += leaseSpan
		}
		return
	}
	needed := max(refilledAt, now+leaseSpan)
	for _, m := range a.Meters {
		if m.Shape >= Day {
			needed = max(needed, s.dayEnd)
		}
		if m.Shape >= Month {
			needed = max(needed, s.monthEnd)
		}
		if m.Shape == Lifetime {
			needed = max(needed, now+longest)
		}
	}
	if needed > s.expires {
		s.expires = needed + expiryMargin
	}
}

func (s *memoryAccount) holdsAnything(now int64) bool {
	for l := range s.leases {
		if slices.ContainsFunc(l.account.Meters, func(m Meter) bool { return l.holds(m, now) > 0 }) {
			return true
		}
	}
	return false
}

func (s *memoryAccount) dropEndedLeases(now int64) {
	maps.DeleteFunc(s.leases, func(l *lease, _ struct{}) bool { return l.ends <= now })
}

// memoryGroup is the live accounts of one group.
type memoryGroup struct {
	members map[string]*memoryAccount
	// noneExpireBefore spares a full group a count on every request.
	noneExpireBefore int64
}

func (g *memoryGroup) add(key string, s *memoryAccount) {
	g.members[key] = s
	g.noneExpireBefore = min(g.noneExpireBefore, s.expires)
}

func (g *memoryGroup) size(now int64) int {
	if g == nil {
		return 0
	}
	if now >= g.noneExpireBefore {
		g.noneExpireBefore = now + longest
		for key, s := range g.members {
			if s.expires <= now {
				delete(g.members, key)
			} else {
				g.noneExpireBefore = min(g.noneExpireBefore, s.expires)
			}
		}
	}
	return len(g.members)
}
