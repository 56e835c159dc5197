package fleet

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

// Memory is a Board for limiters in one process.
type Memory struct {
	mu      sync.Mutex
	reports map[poolPod]posted
	rules   map[string]Rule
}

type poolPod struct{ pool, pod string }

type posted struct {
	report Report
	at     time.Time
}

// NewMemory returns an empty board.
func NewMemory() *Memory {
	return &Memory{reports: map[poolPod]posted{}, rules: map[string]Rule{}}
}

// Report implements Board.
func (m *Memory) Report(_ context.Context, pool string, r Report) (Rule, error) {
	r.Latency, r.Active = slices.Clone(r.Latency), slices.Clone(r.Active)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.reports[poolPod{pool, r.Pod}] = posted{report: r, at: time.Now()}
	return m.rules[pool], nil
}

// Withdraw implements Board.
func (m *Memory) Withdraw(_ context.Context, pool, pod string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.reports, poolPod{pool, pod})
	return nil
}

// Reports implements Board.
func (m *Memory) Reports(_ context.Context, pool string) ([]Report, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.reports, func(_ poolPod, p posted) bool { return time.Since(p.at) >= ReportLifetime })
	var reports []Report
	for from, p := range m.reports {
		if from.pool == pool {
			reports = append(reports, p.report)
		}
	}
	return sortedByPod(reports), nil
}

// SetRule implements Board.
func (m *Memory) SetRule(_ context.Context, pool string, r Rule) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.rules[pool] = r
	return nil
}

func sortedByPod(reports []Report) []Report {
	slices.SortFunc(reports, func(a, b Report) int { return cmp.Compare(a.Pod, b.Pod) })
	return reports
}
