package status

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/compiler"
	"github.com/tokenweir/tokenweir/internal/ledger"
	"github.com/tokenweir/tokenweir/internal/manager/usage"
	"github.com/tokenweir/tokenweir/internal/meter"
	"github.com/tokenweir/tokenweir/internal/policy"
)

// Tenant builds a tenant's status. A nil sample keeps the previous use.
func Tenant(progress Progress, tenant *compiler.Tenant, sample *usage.Sample, previous *v1alpha1.TenantQuotaStatus, now time.Time) v1alpha1.TenantQuotaStatus {
	next := v1alpha1.TenantQuotaStatus{
		Rollout:      progress.rollout(previous.Rollout, tenantState(tenant), state{}, state{}, now),
		Metering:     metering(usage.OfTenant(tenant), sample, previous.Metering, now),
		ClientLimits: clientLimits(tenant),
		Today:        previous.Today,
		Keys:         previous.Keys,
	}
	for _, grant := range tenant.Grants {
		next.Pools = append(next.Pools, grant.Pool)
	}
	slices.Sort(next.Pools)
	if sample != nil {
		next.Today, next.Keys = sumRows(sample.Rows), keys(tenant, sample.Rows, previous.Keys)
	}
	return next
}

func tenantState(tenant *compiler.Tenant) state {
	s := operating(tenant.Stop, tenant.Observe)
	if tenant.Stop != policy.Running {
		return s
	}
	if len(tenant.Grants) == 0 {
		s.message = "No pool serves this tenant yet"
	}
	var braked []string
	for _, key := range tenant.Keys {
		if key.Stop != policy.Running {
			braked = append(braked, key.Name)
		}
	}
	if len(braked) > 0 {
		s.message += "; the brake is on for " + strings.Join(braked, ", ")
	}
	return s
}

func clientLimits(tenant *compiler.Tenant) []v1alpha1.LimitStatus {
	accounts := slices.DeleteFunc([]*meter.Account{tenant.UserAccount(""), tenant.SessionAccount("")},
		func(account *meter.Account) bool { return account == nil })
	return Limits(accounts, &usage.Sample{})
}

// keys lists the credentials used today, and remembers the last use of the others for as long as they exist.
func keys(tenant *compiler.Tenant, rows []ledger.Row, previous []v1alpha1.KeyStatus) []v1alpha1.KeyStatus {
	rowsOf := map[string][]ledger.Row{}
	lastUsed := map[string]time.Time{}
	for _, key := range previous {
		if key.LastUsed != nil && hasCredential(tenant, key.Name) {
			lastUsed[key.Name] = key.LastUsed.Time
		}
	}
	for _, row := range rows {
		name := row.Key.Key
		rowsOf[name] = append(rowsOf[name], row)
		if last, known := lastUsed[name]; !known || row.LastUsed.After(last) {
			lastUsed[name] = row.LastUsed
		}
	}
	var statuses []v1alpha1.KeyStatus
	for _, name := range slices.Sorted(maps.Keys(lastUsed)) {
		statuses = append(statuses, v1alpha1.KeyStatus{Name: name, LastUsed: timestamp(lastUsed[name]), Today: sumRows(rowsOf[name])})
	}
	return statuses
}

func hasCredential(tenant *compiler.Tenant, name string) bool {
	if account, isAccount := strings.CutPrefix(name, policy.ServiceAccountKeyPrefix); isAccount {
		return slices.Contains(tenant.ServiceAccounts, account)
	}
	return name == policy.DefaultKeyName || slices.ContainsFunc(tenant.Keys, func(key policy.Key) bool { return key.Name == name })
}

func sumRows(rows []ledger.Row) *v1alpha1.DayUsage {
	if len(rows) == 0 {
		return nil
	}
	total := usage.Sum(rows)
	return &v1alpha1.DayUsage{
		Date:         total.Day,
		Requests:     total.Requests,
		InputTokens:  total.InputTokens,
		CachedTokens: total.CachedTokens,
		OutputTokens: total.OutputTokens,
		USD:          policy.Figure(meter.NanoUSD, total.NanoUSD),
		GPUSeconds:   policy.Figure(meter.GPUMicros, total.GPUMicros),
		Refusals:     total.Refusals,
		RefusedBy:    total.RefusedBy,
		WouldRefuse:  total.WouldRefuse,
	}
}
