package usage

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/meter"
	"github.com/tokenweir/tokenweir/internal/policy"
)

// Restore gives the store back the spend of earlier checkpoints that a fresh sample shows it has lost.
// It reports whether there was any, in which case the sample is out of date.
func (r Reader) Restore(ctx context.Context, now time.Time, subject Subject, earlier []v1alpha1.Checkpoint, fresh *Sample) (bool, error) {
	restored := false
	for _, checkpoint := range earlier {
		var current v1alpha1.Checkpoint
		if i := slices.IndexFunc(fresh.Checkpoints, func(c v1alpha1.Checkpoint) bool { return c.Account == checkpoint.Account }); i >= 0 {
			current = fresh.Checkpoints[i]
		}
		if current.Epoch == checkpoint.Epoch {
			continue
		}
		i := slices.IndexFunc(subject.Accounts, func(a *meter.Account) bool { return a.Name == checkpoint.Account })
		epoch, err := strconv.ParseInt(checkpoint.Epoch, 10, 64)
		if i < 0 || err != nil {
			continue
		}
		budgets := checkpoint.Budgets
		// Epochs are times. Older state has come back, as from a backup, and the checkpoint includes its spend already.
		if currentEpoch, err := strconv.ParseInt(current.Epoch, 10, 64); err == nil && currentEpoch > 0 && currentEpoch < epoch {
			budgets = beyond(budgets, current.Budgets)
		}
		spend := runningSpend(now, subject.Accounts[i], budgets)
		if len(spend) == 0 {
			continue
		}
		if err := r.Store.Restore(ctx, subject.Accounts[i], epoch, spend); err != nil {
			return restored, fmt.Errorf("restoring spend: %w", err)
		}
		restored = true
	}
	return restored, nil
}

// beyond is how far each budget is above the same budget in the store.
func beyond(budgets, stored []v1alpha1.BudgetCheckpoint) []v1alpha1.BudgetCheckpoint {
	var excess []v1alpha1.BudgetCheckpoint
	for _, budget := range budgets {
		if i := slices.IndexFunc(stored, func(b v1alpha1.BudgetCheckpoint) bool { return b.Name == budget.Name }); i >= 0 {
			budget.Spent -= stored[i].Spent
		}
		if budget.Spent > 0 {
			excess = append(excess, budget)
		}
	}
	return excess
}

// runningSpend keeps the budgets that the account still has, and whose periods have not ended.
func runningSpend(now time.Time, account *meter.Account, budgets []v1alpha1.BudgetCheckpoint) []meter.Spend {
	var spend []meter.Spend
	for _, m := range account.Meters {
		for _, budget := range budgets {
			if policy.Kind(budget.Name) == policy.KindOf(m) && budget.ResetAt.After(now) {
				spend = append(spend, meter.Spend{Shape: m.Shape, Unit: m.Unit, Spent: budget.Spent, ResetAt: budget.ResetAt.UnixMilli()})
			}
		}
	}
	return spend
}
