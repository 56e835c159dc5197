package ledger

import (
	"context"
	"maps"
	"sync"
	"time"
)

// Memory is a ledger in this process. The zero value is empty.
type Memory struct {
	mu       sync.Mutex
	days     map[TenantDay]map[Entry]tally
	prunedAt time.Time
}

type tally struct {
	counts Counts
	at     time.Time
}

// Add changes an entry.
func (m *Memory) Add(entry Entry, change Counts, now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.prune(now)
	if m.days == nil {
		m.days = map[TenantDay]map[Entry]tally{}
	}
	day := TenantDay{Tenant: entry.Tenant, Day: entry.Day}
	if m.days[day] == nil {
		m.days[day] = map[Entry]tally{}
	}
	t := m.days[day][entry]
	for i, n := range change {
		t.counts[i] += n
	}
	t.at = time.UnixMilli(now.UnixMilli())
	m.days[day][entry] = t
}

func (m *Memory) prune(now time.Time) {
	const day = 24 * time.Hour
	if now.Sub(m.prunedAt) < day {
		return
	}
	m.prunedAt = now
	oldest := now.Add(-Retention - day).Format(time.DateOnly)
	maps.DeleteFunc(m.days, func(d TenantDay, _ map[Entry]tally) bool { return d.Day < oldest })
}

// Days implements Reader.
func (m *Memory) Days(_ context.Context, days ...TenantDay) ([]Row, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var rows []Row
	for _, day := range days {
		set := rowSet{}
		for entry, t := range m.days[day] {
			set.add(entry, t.counts, t.at)
		}
		rows = set.appendTo(rows)
	}
	return rows, nil
}

// Month implements Reader.
func (m *Memory) Month(ctx context.Context, month string, visit func(Row)) error {
	if err := checkMonth(month); err != nil {
		return err
	}
	var days []TenantDay
	m.mu.Lock()
	for day := range m.days {
		if monthOf(day.Day) == month {
			days = append(days, day)
		}
	}
	m.mu.Unlock()
	rows, err := m.Days(ctx, days...)
	for _, row := range rows {
		visit(row)
	}
	return err
}
