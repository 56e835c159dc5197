package meter

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/tokenweir/tokenweir/internal/ledger"
)

// Memory is a Store, and a ledger.Reader, for one process. It keeps a plain record of every hold,
// and is the model that the Redis store is tested against.
type Memory struct {
	now    func() time.Time
	ledger ledger.Memory

	mu        sync.Mutex
	accounts  map[string]*memoryAccount
	groups    map[string]*memoryGroup
	restored  map[restoration]bool
	lastEpoch int64
	sweptAt   int64
}

type memoryHold struct {
	leases []lease
	booked booking
	debits bool
}

type restoration struct {
	key   string
	epoch int64
}

// NewMemory returns an empty store on the given clock; nil is the system's.
func NewMemory(now func() time.Time) *Memory {
	if now == nil {
		now = time.Now
	}
	return &Memory{
		now: now, accounts: map[string]*memoryAccount{}, groups: map[string]*memoryGroup{}, restored: map[restoration]bool{},
	}
}

// Take implements Store.
func (m *Memory) Take(h *Hold) (Verdict, error) { return m.take(h, h.Accounts), nil }

// take holds on the given accounts, which may stand in for the hold's own.
func (m *Memory) take(h *Hold, accounts []*Account) Verdict {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.now().UnixMilli()
	m.sweep(now)

	views := make([]view, len(accounts))
	for i, a := range accounts {
		views[i] = m.view(a, now)
	}
	request := requestOf(h)
	verdict := decide(views, &request, now)
	if !verdict.Admitted && !h.Force {
		return verdict
	}

	h.local = &memoryHold{leases: make([]lease, len(views)), booked: request.booking, debits: verdict.Admitted}
	for i, v := range views {
		h.local.leases[i] = lease{account: v.account, hold: h.local, periods: v.periods, ends: leaseEnd(now)}
		m.change(v.account, now, func(s *memoryAccount) (refilledAt int64) {
			s.leases[&h.local.leases[i]] = struct{}{}
			for j, meter := range v.account.Meters {
				if meter.Shape == Bucket && verdict.Admitted {
					*s.cell(meter) = v.cells[j]
					refilledAt = max(refilledAt, now+timeToRefill(v.cells[j].used, v.account.refill(meter)))
				}
			}
			return refilledAt
		})
	}
	return verdict
}

// live is the account's state, or nil if it has none.
func (m *Memory) live(a *Account, now int64) *memoryAccount {
	if s := m.accounts[a.derive().key]; s != nil && now < s.expires {
		return s
	}
	return nil
}

// view shows an account, or its group's overflow account if it is new and the group is full.
func (m *Memory) view(a *Account, now int64) view {
	s := m.live(a, now)
	if s == nil && a.Group != "" && m.groups[a.derive().groupKey].size(now) >= a.GroupSize {
		return m.view(a.overflow(), now)
	}
	if s == nil {
		s = new(memoryAccount)
	}
	return s.view(a, now)
}

// change applies edit to an account, which it creates if need be. edit says when the buckets it touched will be full.
func (m *Memory) change(a *Account, now int64, edit func(*memoryAccount) (refilledAt int64)) {
	d := a.derive()
	s := m.live(a, now)
	if s == nil {
		m.lastEpoch = max(m.lastEpoch+1, now*1000)
		s = &memoryAccount{epoch: m.lastEpoch, leases: map[*lease]struct{}{}}
		m.accounts[d.key] = s
	}
	s.advance(a, now)
	s.keep(a, edit(s), now)
	if a.Group != "" {
		if m.groups[d.groupKey] == nil {
			m.groups[d.groupKey] = &memoryGroup{members: map[string]*memoryAccount{}}
		}
		m.groups[d.groupKey].add(d.key, s)
	}
}

// sweep frees, once a minute, what has expired.
func (m *Memory) sweep(now int64) {
	if now-m.sweptAt < minute {
		return
	}
	m.sweptAt = now
	maps.DeleteFunc(m.accounts, func(_ string, s *memoryAccount) bool {
		s.dropEndedLeases(now)
		return s.expires <= now
	})
	maps.DeleteFunc(m.groups, func(_ string, g *memoryGroup) bool { return g.size(now) == 0 })
}

// Renew implements Store.
func (m *Memory) Renew(h *Hold, progress Usage) { m.record(h, m.rebook(h, progress, true)) }

// Settle implements Store.
func (m *Memory) Settle(h *Hold, used Usage) { m.record(h, m.rebook(h, used, false)) }

func (m *Memory) record(h *Hold, change ledger.Counts) {
	if change != (ledger.Counts{}) {
		m.ledger.Add(ledger.Entry{Key: h.Row, Kind: ledger.Used}, change, m.now())
	}
}

// rebook brings the meters in line with a hold's usage, and returns the change that is due to the ledger.
func (m *Memory) rebook(h *Hold, u Usage, open bool) ledger.Counts {
	hold := h.local
	if hold == nil {
		return ledger.Counts{}
	}
	if !open {
		h.local = nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.now().UnixMilli()
	before := hold.booked
	hold.booked = book(h, u, open)
	for i := range hold.leases {
		l := &hold.leases[i]
		m.change(l.account, now, func(s *memoryAccount) int64 { return l.rebook(s, &before, now) })
	}
	return hold.booked.countsSince(&before)
}

func (l *lease) rebook(s *memoryAccount, before *booking, now int64) (refilledAt int64) {
	l.ends = leaseEnd(now)
	if l.hold.booked.open {
		s.leases[l] = struct{}{}
	} else {
		delete(s.leases, l)
	}
	for _, meter := range l.account.Meters {
		more := float64(l.hold.booked.uses(meter, l.hold.debits) - before.uses(meter, l.hold.debits))
		if more == 0 || l.over(meter.Shape, now) {
			continue
		}
		c := s.cell(meter)
		if meter.Shape != Bucket {
			c.used = max(0, c.used+more)
			continue
		}
		perMinute := l.account.refill(meter)
		*c = c.refilled(perMinute, now)
		c.used = max(0, c.used+more)
		refilledAt = max(refilledAt, now+timeToRefill(c.used, perMinute))
	}
	return refilledAt
}

// Refused implements Store.
func (m *Memory) Refused(row ledger.Key, cause string, n int64, observed bool) {
	if row.Tenant != "" && n > 0 {
		m.ledger.Add(ledger.Refusals(row, cause, observed), ledger.Counts{ledger.Requests: n}, m.now())
	}
}

// Read implements Store.
func (m *Memory) Read(_ context.Context, accounts ...*Account) ([]Snapshot, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.now().UnixMilli()
	snapshots := make([]Snapshot, len(accounts))
	for i, a := range accounts {
		snapshots[i] = m.view(a, now).snapshot(now)
	}
	return snapshots, nil
}

// Restore implements Store.
func (m *Memory) Restore(_ context.Context, account *Account, lost int64, spend []Spend) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.now().UnixMilli()
	done := restoration{key: account.derive().key, epoch: lost}
	spend = restorable(account, spend)
	if s := m.live(account, now); len(spend) == 0 || m.restored[done] || (s != nil && s.epoch == lost) {
		return nil
	}
	m.restored[done] = true
	m.change(account, now, func(s *memoryAccount) int64 {
		for _, lost := range spend {
			if !lost.periods().over(lost.Shape, now) {
				s.cell(lost.meter()).used += float64(bounded(lost.Spent))
			}
		}
		return 0
	})
	return nil
}

// Flush implements Store. Nothing ever waits to be stored.
func (m *Memory) Flush(context.Context) error { return nil }

// Days implements ledger.Reader.
func (m *Memory) Days(ctx context.Context, days ...ledger.TenantDay) ([]ledger.Row, error) {
	return m.ledger.Days(ctx, days...)
}

// Month implements ledger.Reader.
func (m *Memory) Month(ctx context.Context, month string, visit func(ledger.Row)) error {
	return m.ledger.Month(ctx, month, visit)
}
