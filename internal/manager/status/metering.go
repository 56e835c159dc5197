package status

import (
	"fmt"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/manager/usage"
	"github.com/tokenweir/tokenweir/internal/meter"
	"github.com/tokenweir/tokenweir/internal/policy"
)

// Cluster builds the ClusterQuota's status. A nil sample keeps the previous use.
func Cluster(progress Progress, cluster *policy.Cluster, sample *usage.Sample, previous *v1alpha1.ClusterQuotaStatus, now time.Time) v1alpha1.ClusterQuotaStatus {
	return v1alpha1.ClusterQuotaStatus{
		Rollout:  progress.rollout(previous.Rollout, operating(cluster.Stop, false), state{}, state{}, now),
		Metering: metering(usage.OfCluster(cluster), sample, previous.Metering, now),
	}
}

// metering keeps the previous use while there is no sample, as when Redis has not answered yet.
func metering(subject usage.Subject, sample *usage.Sample, previous v1alpha1.Metering, now time.Time) v1alpha1.Metering {
	next := previous
	if sample == nil {
		next.Limits = Limits(subject.Accounts, &usage.Sample{})
		for i := range next.Limits {
			if limit, old := &next.Limits[i], findLimit(previous.Limits, &next.Limits[i]); old != nil {
				limit.Used, limit.Held, limit.Since, limit.ResetAt = old.Used, old.Held, old.Since, old.ResetAt
			}
		}
	} else {
		next.Limits, next.Checkpoints = Limits(subject.Accounts, sample), sample.Checkpoints
		if sample.Idle() {
			next.SampledAt = nil
		} else if next.SampledAt == nil || !equality.Semantic.DeepEqual(next, previous) {
			next.SampledAt = timestamp(now)
		}
	}
	next.Headroom = headroom(next.Limits)
	return next
}

// Limits lists the accounts' limits with the use that the sample shows.
func Limits(accounts []*meter.Account, sample *usage.Sample) []v1alpha1.LimitStatus {
	var limits []v1alpha1.LimitStatus
	for _, account := range accounts {
		for _, m := range account.Meters {
			if m.Limit != meter.Unlimited {
				limits = append(limits, limitOf(account, m, sample.Meters[usage.MeterID{Account: account.Name, Kind: policy.KindOf(m)}]))
			}
		}
	}
	return limits
}

func limitOf(account *meter.Account, m meter.Meter, use usage.Use) v1alpha1.LimitStatus {
	limit := v1alpha1.LimitStatus{
		Scope:   string(policy.ScopeOf(account)),
		Subject: usage.Owner(account),
		Name:    string(policy.KindOf(m)),
		Limit:   policy.Figure(m.Unit, m.Limit),
		Used:    policy.Figure(m.Unit, use.Used),
		Held:    policy.Figure(m.Unit, use.Held),
		ResetAt: timestamp(use.ResetAt),
	}
	switch {
	case m.Shape == meter.Bucket && m.PerMinute != m.Limit:
		limit.RefillPerMinute = policy.Figure(m.Unit, m.PerMinute)
	case m.Shape == meter.Day && limit.ResetAt != nil:
		limit.Since = timestamp(use.ResetAt.In(account.Zone).AddDate(0, 0, -1))
	case m.Shape == meter.Month && limit.ResetAt != nil:
		limit.Since = timestamp(use.ResetAt.In(account.Zone).AddDate(0, -1, 0))
	}
	return limit
}

func findLimit(limits []v1alpha1.LimitStatus, like *v1alpha1.LimitStatus) *v1alpha1.LimitStatus {
	i := slices.IndexFunc(limits, func(l v1alpha1.LimitStatus) bool {
		return l.Name == like.Name && l.Subject == like.Subject && l.Scope == like.Scope
	})
	if i < 0 {
		return nil
	}
	return &limits[i]
}

func headroom(limits []v1alpha1.LimitStatus) string {
	var tightest *v1alpha1.LimitStatus
	for i := range limits {
		if tightest == nil || limits[i].HeadroomRatio() < tightest.HeadroomRatio() {
			tightest = &limits[i]
		}
	}
	if tightest == nil {
		return ""
	}
	// Rounded down, but not by the last bit of a float.
	return fmt.Sprintf("%.0f%% %s", math.Floor(100*tightest.HeadroomRatio()+1e-9), limitName(tightest))
}

// limitName names a limit within its object.
func limitName(limit *v1alpha1.LimitStatus) string {
	switch policy.Scope(limit.Scope) {
	case policy.ScopeKey:
		return limit.Name + " of key " + limit.Subject
	case policy.ScopeTenantPool:
		return limit.Name + " on " + limit.Subject
	case policy.ScopeUser, policy.ScopeSession:
		return limit.Name + " of each " + limit.Scope
	default:
		return limit.Name
	}
}
