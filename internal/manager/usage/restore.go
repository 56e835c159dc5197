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
		intact := slices.ContainsFunc(fresh.Checkpoints, func(c v1alpha1.Checkpoint) bool {
			return c.Account == checkpoint.Account && c.Epoch == checkpoint.Epoch
		})
		if intact {
			continue
		}
		i := slices.IndexFunc(subject.Accounts, func(a *meter.Account) bool { return a.Name == checkpoint.Account })
		epoch, err := strconv.ParseInt(checkpoint.Epoch, 10, 64)
		if i < 0 || err != nil {
			continue
		}
		spend := runningSpend(now, subject.Accounts[i], checkpoint.Budgets)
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
