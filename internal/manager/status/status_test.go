package status

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/compiler"
	"github.com/tokenweir/tokenweir/internal/fleet"
	"github.com/tokenweir/tokenweir/internal/ledger"
	"github.com/tokenweir/tokenweir/internal/manager/usage"
	"github.com/tokenweir/tokenweir/internal/meter"
	"github.com/tokenweir/tokenweir/internal/policy"
)

func TestPoolStatesAsKstatusJudgesThem(t *testing.T) {
	done := Progress{Generation: 2, InForce: true}
	problem := []compiler.Problem{{Reason: v1alpha1.ReasonDefaultTenantNotFound}}
	var previous v1alpha1.ModelPoolStatus
	// Each state follows the one before, so a condition that lingers is caught.
	for _, c := range []struct {
		progress         Progress
		pool             policy.Pool
		fleet            Fleet
		want             kstatus.Status
		reason, degraded string
	}{
		{progress: Progress{Generation: 2}, want: kstatus.InProgressStatus, reason: "AwaitingPods"},
		{progress: done, want: kstatus.CurrentStatus, reason: "Enforcing"},
		{progress: Progress{Generation: 1, InForce: true}, want: kstatus.InProgressStatus, reason: "Enforcing"},
		{progress: Progress{Generation: 2, Unconfirmed: []string{"a/b"}}, want: kstatus.InProgressStatus, reason: "AwaitingPods"},
		{progress: Progress{Generation: 2, Problems: problem}, want: kstatus.FailedStatus, reason: "DefaultTenantNotFound"},
		{progress: done, fleet: Fleet{PublishError: "no"}, want: kstatus.InProgressStatus, reason: "PublishFailed"},
		{progress: done, fleet: Fleet{Reports: []fleet.Report{{PolicyError: "bad"}}}, want: kstatus.FailedStatus, reason: "PolicyUnreadable"},
		{progress: done, fleet: Fleet{Unprotected: 1}, pool: policy.Pool{Observe: true}, want: kstatus.CurrentStatus, reason: "Observing", degraded: "UnprotectedPods"},
		{progress: done, fleet: Fleet{Reports: []fleet.Report{{EngineExposed: true}}}, want: kstatus.CurrentStatus, reason: "Enforcing", degraded: "EngineExposed"},
		{progress: done, fleet: Fleet{StoreError: "down"}, want: kstatus.CurrentStatus, reason: "Enforcing", degraded: "StoreUnavailable"},
		{progress: done, pool: policy.Pool{Stop: policy.Aborted}, want: kstatus.CurrentStatus, reason: "Braked"},
		{progress: done, pool: policy.Pool{Stop: policy.Suspended}, want: kstatus.CurrentStatus, reason: "Suspended"},
		{progress: done, fleet: Fleet{Deleting: true}, want: kstatus.InProgressStatus, reason: "Deleting"},
	} {
		previous = Pool(c.progress, &policy.Policy{Pool: c.pool}, &c.fleet, nil, &previous, time.Now())
		content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&v1alpha1.ModelPool{ObjectMeta: metav1.ObjectMeta{Generation: 2}, Status: previous})
		if err != nil {
			t.Fatal(err)
		}
		judged, err := kstatus.Compute(&unstructured.Unstructured{Object: content})
		degraded := ""
		if condition := meta.FindStatusCondition(previous.Conditions, v1alpha1.ConditionDegraded); condition != nil {
			degraded = condition.Reason
		}
		if err != nil || judged.Status != c.want || previous.Conditions[0].Reason != c.reason || degraded != c.degraded {
			t.Errorf("%+v is judged %+v, %v; want %s, %s, %q", previous.Conditions, judged, err, c.want, c.reason, c.degraded)
		}
	}
}

// shop is a tenant in Tokyo, with a store whose clock the test moves.
type shop struct {
	t      *testing.T
	now    time.Time
	store  *meter.Memory
	tenant *compiler.Tenant
	status v1alpha1.TenantQuotaStatus
}

func newShop(t *testing.T) *shop {
	s := &shop{t: t, now: time.Date(2027, 3, 10, 3, 0, 0, 0, time.UTC), tenant: &compiler.Tenant{
		Tenant: policy.Tenant{
			ID: "a/shop", TimeZone: "Asia/Tokyo",
			Limits:     policy.Limits{policy.USDPerDay: 1e9, policy.TokensPerMinute: 1000, policy.TokenBurst: 2000},
			UserLimits: policy.Limits{policy.Concurrency: 1},
			Keys:       []policy.Key{{Name: "web", Limits: policy.Limits{policy.RequestsPerDay: 100}}, {Name: "unused"}},
		},
		Grants: []compiler.Grant{{Pool: "a/chat"}},
	}}
	s.store = meter.NewMemory(func() time.Time { return s.now })
	return s
}

func (s *shop) row() ledger.Key {
	return ledger.Key{Day: s.now.In(s.tenant.Zone()).Format(time.DateOnly), Tenant: s.tenant.ID, Key: "web", Pool: "a/chat"}
}

func (s *shop) spend(cents int64) {
	amounts := meter.Amounts{meter.Requests: 1, meter.Tokens: 500, meter.NanoUSD: cents * 1e7}
	hold := &meter.Hold{Accounts: usage.OfTenant(s.tenant).Accounts, Rate: amounts, Budget: amounts, Row: s.row(), Force: true}
	if _, err := s.store.Take(hold); err != nil {
		s.t.Fatal(err)
	}
	s.store.Settle(hold, meter.Usage{Amounts: amounts, InputTokens: 400, OutputTokens: 100})
}

// refresh rebuilds the status from what the API server would hand back, and returns the reasons of the Events.
func (s *shop) refresh() (changed bool, reasons []string) {
	samples, err := usage.Reader{Store: s.store, Ledger: s.store}.Read(s.t.Context(), s.now, usage.OfTenant(s.tenant))
	if err != nil {
		s.t.Fatal(err)
	}
	var before v1alpha1.TenantQuotaStatus
	if stored, err := json.Marshal(s.status); err != nil || json.Unmarshal(stored, &before) != nil {
		s.t.Fatal("the status does not survive JSON: ", err)
	}
	s.status = Tenant(Progress{Generation: 1, InForce: true}, s.tenant, samples[0], &before, s.now)
	for _, event := range Events(Summary{Limits: before.Limits, Today: before.Today}, Summary{Limits: s.status.Limits, Today: s.status.Today}) {
		reasons = append(reasons, event.Reason)
	}
	return !equality.Semantic.DeepEqual(before, s.status), reasons
}

func TestTenantShowsUseAgainstEachLimit(t *testing.T) {
	s := newShop(t)
	s.spend(40)
	s.store.Refused(s.row(), "tenant/tokensPerMinute", 3, false)
	s.refresh()

	var limits []string
	for _, l := range slices.Concat(s.status.Limits, s.status.ClientLimits) {
		limits = append(limits, fmt.Sprintf("%s %s %s %v/%v", l.Scope, l.Subject, l.Name, l.Used, l.Limit))
	}
	want := []string{"tenant  tokensPerMinute 500/2000", "tenant  usdPerDay 0.4/1", "key web requestsPerDay 1/100", "user  concurrency 0/1"}
	if !slices.Equal(limits, want) || s.status.Headroom != "60% usdPerDay" || s.status.Limits[0].RefillPerMinute != 1000 {
		t.Errorf("limits %q, headroom %q", limits, s.status.Headroom)
	}
	if budget, midnight := s.status.Limits[1], time.Date(2027, 3, 10, 15, 0, 0, 0, time.UTC); !budget.ResetAt.Time.Equal(midnight) || midnight.Sub(budget.Since.Time) != 24*time.Hour {
		t.Errorf("the day runs from %v to %v", budget.Since, budget.ResetAt)
	}
	today := &v1alpha1.DayUsage{
		Date: "2027-03-10", Requests: 1, InputTokens: 400, OutputTokens: 100, USD: 0.4, Refusals: 3, RefusedBy: map[string]int64{"tenant/tokensPerMinute": 3},
	}
	wantKeys := []v1alpha1.KeyStatus{{Name: "web", LastUsed: timestamp(s.now), Today: today}}
	if !equality.Semantic.DeepEqual(s.status.Today, today) || !equality.Semantic.DeepEqual(s.status.Keys, wantKeys) {
		t.Errorf("today %+v, keys %+v", s.status.Today, s.status.Keys)
	}

	s.tenant.Limits[policy.USDPerDay] = 2e9
	if blind := Tenant(Progress{}, s.tenant, nil, &s.status, s.now); blind.Headroom != "75% tokensPerMinute" || blind.Limits[1].Used != 0.4 || len(blind.Checkpoints) != 2 {
		t.Errorf("without a sample: %+v", blind.Metering)
	}

	s.now = s.now.Add(24 * time.Hour)
	s.refresh()
	if wantKeys[0].Today = nil; s.status.Today != nil || !equality.Semantic.DeepEqual(s.status.Keys, wantKeys) {
		t.Errorf("the next day: today %+v, keys %+v", s.status.Today, s.status.Keys)
	}
}

func TestStatusRestsWhenNothingHappens(t *testing.T) {
	s := newShop(t)
	s.refresh()
	s.now = s.now.Add(48 * time.Hour)
	if changed, _ := s.refresh(); changed {
		t.Error("midnight changed an unused tenant")
	}
	s.spend(1)
	s.now = s.now.Add(time.Minute)
	s.refresh()
	s.now = s.now.Add(time.Hour + time.Millisecond)
	if changed, _ := s.refresh(); changed {
		t.Error("an idle hour changed the status")
	}
}

func TestEachEventComesOnceInAPeriod(t *testing.T) {
	s := newShop(t)
	for i, step := range []struct {
		act  func()
		want []string
	}{
		{func() { s.spend(79) }, nil},
		{func() { s.spend(1) }, []string{"BudgetNearlySpent"}},
		{func() { s.spend(10) }, nil},
		{func() { s.store.Refused(s.row(), "tenant/usdPerDay", 1, false) }, []string{"BudgetSpent"}},
		{func() { s.spend(10) }, nil},
		{func() { s.now = s.now.Add(24 * time.Hour); s.spend(100) }, []string{"BudgetSpent"}},
		{func() { delete(s.tenant.Limits, policy.USDPerDay) }, []string{"LimitRemoved"}},
	} {
		step.act()
		if _, got := s.refresh(); !slices.Equal(got, step.want) {
			t.Errorf("step %d: events %v; want %v", i, got, step.want)
		}
	}
}
