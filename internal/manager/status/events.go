package status

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/manager/usage"
)

const (
	nearlySpentRatio = 0.8
	// spentRatio is short of 1 because a request that does not fit whole is refused, which leaves a remainder.
	spentRatio = 0.99
)

// Event is a warning for an object's owner.
type Event struct{ Reason, Message string }

// Summary is what the kinds' statuses have in common.
type Summary struct {
	Rollout     v1alpha1.Rollout
	Limits      []v1alpha1.LimitStatus
	Checkpoints []v1alpha1.Checkpoint
	// Today is a tenant's use, if there is any.
	Today *v1alpha1.DayUsage
}

// Events lists what is new in a status. It goes by the stored status alone,
// so a restarted manager repeats nothing.
func Events(before, after Summary) []Event {
	var events []Event
	for _, conditionType := range []string{v1alpha1.ConditionStalled, v1alpha1.ConditionDegraded} {
		was, is := meta.FindStatusCondition(before.Rollout.Conditions, conditionType), meta.FindStatusCondition(after.Rollout.Conditions, conditionType)
		if is != nil && (was == nil || was.Reason != is.Reason) {
			events = append(events, Event{is.Reason, is.Message})
		}
	}
	var removed []string
	for i := range before.Limits {
		if limit := &before.Limits[i]; findLimit(after.Limits, limit) == nil {
			removed = append(removed, limitName(limit))
		}
	}
	if len(removed) > 0 {
		events = append(events, Event{v1alpha1.ReasonLimitRemoved, "Limits that no longer apply: " + strings.Join(removed, ", ")})
	}
	return append(events, budgetEvents(before, after)...)
}

// BudgetAlarm reports whether writing the sample to status would give an Event about a budget.
func BudgetAlarm(shown Summary, subject usage.Subject, sample *usage.Sample) bool {
	return len(budgetEvents(shown, Summary{Limits: Limits(subject.Accounts, sample), Today: sumRows(sample.Rows)})) > 0
}

// budgetEvents gives one Event for each stage, as Kubernetes would fold several with one reason into the first.
func budgetEvents(before, after Summary) []Event {
	reached := map[string][]string{}
	for i := range after.Limits {
		limit := &after.Limits[i]
		stage, earlier := after.budgetStage(limit), ""
		if old := findLimit(before.Limits, limit); old != nil && old.ResetAt.Equal(limit.ResetAt) {
			earlier = before.budgetStage(old)
		}
		if stage != "" && stage != earlier && earlier != v1alpha1.ReasonBudgetSpent {
			reached[stage] = append(reached[stage], fmt.Sprintf("%s: %s of %s used; it resets at %s",
				limitName(limit), plain(limit.Used), plain(limit.Limit), limit.ResetAt.UTC().Format(time.RFC3339)))
		}
	}
	var events []Event
	for _, stage := range slices.Sorted(maps.Keys(reached)) {
		events = append(events, Event{stage, strings.Join(reached[stage], ". ")})
	}
	return events
}

// budgetStage is the reason of the Event that a limit's use calls for, if any.
func (s Summary) budgetStage(limit *v1alpha1.LimitStatus) string {
	isBudget := limit.Since != nil && limit.ResetAt != nil && limit.Limit > 0
	switch {
	case !isBudget || limit.Used < nearlySpentRatio*limit.Limit:
		return ""
	case limit.Used >= spentRatio*limit.Limit || (s.Today != nil && s.Today.RefusedBy[limit.Scope+"/"+limit.Name] > 0):
		return v1alpha1.ReasonBudgetSpent
	default:
		return v1alpha1.ReasonBudgetNearlySpent
	}
}

func plain(x float64) string { return strconv.FormatFloat(x, 'f', -1, 64) }
