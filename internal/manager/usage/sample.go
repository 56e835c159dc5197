package usage

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/ledger"
	"github.com/tokenweir/tokenweir/internal/meter"
	"github.com/tokenweir/tokenweir/internal/policy"
)

// Sample is a subject's use at one moment. It holds only what is not zero,
// so the samples of an idle subject are all equal.
type Sample struct {
	Meters map[MeterID]Use
	// Rows are the tenant's ledger rows of its current day.
	Rows        []ledger.Row
	Checkpoints []v1alpha1.Checkpoint
}

// MeterID names a meter within a subject.
type MeterID struct {
	Account string
	Kind    policy.Kind
}

// Use is in the meter's unit.
type Use struct {
	Used, Held int64
	// ResetAt is in whole seconds, as status keeps it; zero for slots.
	ResetAt time.Time
}

// Idle reports whether nothing is used or was recorded today.
func (s *Sample) Idle() bool { return len(s.Meters) == 0 && len(s.Rows) == 0 }

// Reader samples subjects.
type Reader struct {
	Store  meter.Store
	Ledger ledger.Reader
}

// Read returns a sample for each subject, in order.
func (r Reader) Read(ctx context.Context, now time.Time, subjects ...Subject) ([]*Sample, error) {
	var accounts []*meter.Account
	var days []ledger.TenantDay
	for _, subject := range subjects {
		accounts = append(accounts, subject.Accounts...)
		if subject.Tenant != "" {
			days = append(days, ledger.TenantDay{Tenant: subject.Tenant, Day: now.In(subject.Zone).Format(time.DateOnly)})
		}
	}
	snapshots, err := r.Store.Read(ctx, accounts...)
	if err != nil {
		return nil, fmt.Errorf("reading meters: %w", err)
	}
	rows, err := r.Ledger.Days(ctx, days...)
	if err != nil {
		return nil, fmt.Errorf("reading the ledger: %w", err)
	}
	slices.SortFunc(rows, func(a, b ledger.Row) int {
		return cmp.Or(cmp.Compare(a.Key.Key, b.Key.Key), cmp.Compare(a.Pool, b.Pool))
	})
	rowsOf := map[string][]ledger.Row{}
	for _, row := range rows {
		rowsOf[row.Tenant] = append(rowsOf[row.Tenant], row)
	}

	samples := make([]*Sample, len(subjects))
	for i, subject := range subjects {
		samples[i] = &Sample{Rows: rowsOf[subject.Tenant]}
		for _, account := range subject.Accounts {
			samples[i].add(account, snapshots[0])
			snapshots = snapshots[1:]
		}
	}
	return samples, nil
}

func (s *Sample) add(account *meter.Account, snapshot meter.Snapshot) {
	var budgets []v1alpha1.BudgetCheckpoint
	for i, m := range account.Meters {
		use := useOf(m, snapshot.Readings[i])
		if use.Used == 0 && use.Held == 0 {
			continue
		}
		if s.Meters == nil {
			s.Meters = map[MeterID]Use{}
		}
		kind := policy.KindOf(m)
		s.Meters[MeterID{account.Name, kind}] = use
		if m.Shape.IsBudget() && use.Used > 0 {
			budgets = append(budgets, v1alpha1.BudgetCheckpoint{Name: string(kind), Spent: use.Used, ResetAt: metav1.NewTime(use.ResetAt)})
		}
	}
	if len(budgets) > 0 {
		s.Checkpoints = append(s.Checkpoints, v1alpha1.Checkpoint{
			Account: account.Name, Epoch: strconv.FormatInt(snapshot.Epoch, 10), Budgets: budgets,
		})
	}
}

func useOf(m meter.Meter, reading meter.Reading) Use {
	resetAt := time.Unix((reading.ResetAt+999)/1000, 0)
	switch m.Shape {
	case meter.Slots:
		return Use{Used: reading.Held}
	case meter.Bucket:
		return Use{Used: max(0, m.Limit-reading.Remaining), ResetAt: resetAt}
	default:
		return Use{Used: reading.Spent, Held: reading.Held, ResetAt: resetAt}
	}
}
