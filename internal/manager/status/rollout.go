// Package status turns problems, limiters' reports and usage into each kind's status,
// and a change of status into Events. It does no I/O.
//
// Every builder takes the previous status, and returns an equal one when nothing has
// happened, so that an idle system writes nothing.
package status

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/compiler"
	"github.com/tokenweir/tokenweir/internal/policy"
)

// maxListedProblems keeps a condition's message readable.
const maxListedProblems = 5

// Progress is how far one revision of an object has come.
type Progress struct {
	Generation int64
	Brake      string
	Problems   []compiler.Problem
	// InForce means that the revision is published and that every ready pod has confirmed it.
	InForce bool
	// Unconfirmed names the ready pods that have not.
	Unconfirmed []string
}

// state is a condition's reason and message. The zero state stands for no condition.
type state struct{ reason, message string }

// rollout derives the conditions. Ready takes the state inForce, unless there is a problem,
// an obstacle, or a pod to wait for.
func (p Progress) rollout(previous v1alpha1.Rollout, inForce, obstacle, degraded state, now time.Time) v1alpha1.Rollout {
	var stalled, reconciling state
	ready, isReady := inForce, metav1.ConditionFalse
	switch {
	case len(p.Problems) > 0:
		stalled = state{p.Problems[0].Reason, describe(p.Problems)}
		ready = stalled
	case obstacle != state{}:
		reconciling, ready = obstacle, obstacle
	case !p.InForce:
		reconciling = state{v1alpha1.ReasonAwaitingPods, "Waiting for the policy to be published"}
		if len(p.Unconfirmed) > 0 {
			reconciling.message = fmt.Sprintf("Waiting for %s to confirm the policy", pods(len(p.Unconfirmed)))
		}
		ready = reconciling
	default:
		isReady = metav1.ConditionTrue
	}

	conditions := slices.Clone(previous.Conditions)
	set := func(conditionType string, value metav1.ConditionStatus, s state) {
		if s == (state{}) {
			meta.RemoveStatusCondition(&conditions, conditionType)
			return
		}
		meta.SetStatusCondition(&conditions, metav1.Condition{
			Type: conditionType, Status: value, Reason: s.reason, Message: s.message,
			ObservedGeneration: p.Generation, LastTransitionTime: *timestamp(now),
		})
	}
	set(v1alpha1.ConditionReady, isReady, ready)
	set(v1alpha1.ConditionReconciling, metav1.ConditionTrue, reconciling)
	set(v1alpha1.ConditionStalled, metav1.ConditionTrue, stalled)
	set(v1alpha1.ConditionDegraded, metav1.ConditionTrue, degraded)
	return v1alpha1.Rollout{
		ObservedGeneration: p.Generation,
		ObservedBrake:      p.Brake,
		InForce:            p.InForce,
		UnconfirmedPods:    p.Unconfirmed[:min(len(p.Unconfirmed), v1alpha1.MaxListedPods)],
		Conditions:         conditions,
	}
}

func describe(problems []compiler.Problem) string {
	var lines []string
	for _, problem := range problems[:min(len(problems), maxListedProblems)] {
		lines = append(lines, fmt.Sprintf("%.200s: %.1000s", problem.Field, problem.Message))
	}
	if more := len(problems) - len(lines); more > 0 {
		lines = append(lines, fmt.Sprintf("And %d more", more))
	}
	return strings.Join(lines, ". ")
}

// operating says what an object that is in force is doing.
func operating(stop policy.Stop, observe bool) state {
	switch {
	case stop == policy.Suspended:
		return state{v1alpha1.ReasonSuspended, "Suspended: requests are refused"}
	case stop != policy.Running:
		return state{v1alpha1.ReasonBraked, "The brake is on: requests are refused"}
	case observe:
		return state{v1alpha1.ReasonObserving, "Observing: limits are counted, not enforced"}
	default:
		return state{v1alpha1.ReasonEnforcing, "Enforcing"}
	}
}

func pods(count int) string {
	if count == 1 {
		return "1 pod"
	}
	return fmt.Sprintf("%d pods", count)
}

// timestamp drops what the API server would, so that a stored status compares equal.
func timestamp(t time.Time) *metav1.Time {
	if t.IsZero() {
		return nil
	}
	return &metav1.Time{Time: t.Truncate(time.Second)}
}

// Tier builds a tier's status.
func Tier(progress Progress, tenants int, previous *v1alpha1.QuotaTierStatus, now time.Time) v1alpha1.QuotaTierStatus {
	return v1alpha1.QuotaTierStatus{
		Rollout: progress.rollout(previous.Rollout, state{v1alpha1.ReasonInForce, "In force"}, state{}, state{}, now),
		Tenants: int32(tenants),
	}
}
