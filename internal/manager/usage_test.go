package manager

import (
	"crypto/tls"
	"fmt"
	"io"
	"math"
	"net/http"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/capacity"
	"github.com/tokenweir/tokenweir/internal/compiler"
	"github.com/tokenweir/tokenweir/internal/fleet"
	"github.com/tokenweir/tokenweir/internal/ledger"
	"github.com/tokenweir/tokenweir/internal/meter"
	"github.com/tokenweir/tokenweir/internal/policy"
)

// awayFromMidnight waits, if need be, so that a day's budget cannot reset in the middle of a test.
func awayFromMidnight() {
	const margin = 2 * time.Minute
	if left := time.Until(time.Now().Truncate(24 * time.Hour).Add(24 * time.Hour)); left < margin {
		time.Sleep(left + time.Second)
	}
}

// spend charges the tenant ada as the pod's limiter would.
func (s *space) spend(p *pod, cents int64) {
	awayFromMidnight()
	published := s.policy("chat")
	ada, store := &published.Tenants[0], meter.NewRedis(s.conn)
	store.SetTimeout(time.Minute)
	amounts := meter.Amounts{meter.Requests: 1, meter.Tokens: 100, meter.NanoUSD: cents * 1e7}
	hold := &meter.Hold{
		Accounts: []*meter.Account{ada.Account()}, Budget: amounts,
		Row: ledger.Key{Day: time.Now().UTC().Format(time.DateOnly), Tenant: ada.ID, Key: "web", Pool: published.Pool.ID},
	}
	eventually(s.t, func() error {
		attempt := *hold
		verdict, err := store.Take(&attempt)
		if err == nil && verdict.Admitted {
			store.Settle(&attempt, meter.Usage{Amounts: amounts, InputTokens: 70, OutputTokens: 30})
		}
		return expect(err == nil && verdict.Admitted, []any{verdict, err})
	})
	must(s.t, store.Flush(s.t.Context()))
	p.change(func() { p.report.Active = []string{ada.ID} })
}

func (s *space) awaitUsed(usd float64) *v1alpha1.TenantQuota {
	s.t.Helper()
	return awaitObject(s, "ada", func(ada *v1alpha1.TenantQuota) bool { return ada.Status.Limits[0].Used == usd })
}

func testUsage(s *space) {
	p := s.serving(`{usdPerDay: 1}`)
	s.spend(p, 85)
	ada := awaitObject(s, "ada", func(ada *v1alpha1.TenantQuota) bool {
		return ada.Status.Headroom == "15% usdPerDay" && ada.Status.Today != nil && ada.Status.Today.USD == 0.85
	})
	if keys := ada.Status.Keys; len(keys) != 1 || keys[0].LastUsed == nil || keys[0].Today.InputTokens != 70 {
		s.t.Errorf("keys: %+v", keys)
	}
	s.awaitEvent(v1alpha1.ReasonBudgetNearlySpent, "usdPerDay: 0.85 of 1")
	s.spend(p, 15)
	s.awaitEvent(v1alpha1.ReasonBudgetSpent, "usdPerDay: 1 of 1")

	s.MustApply(s.t, s.name, fmt.Sprintf(`
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %[1]s}, rules: [{nonResourceURLs: [/metrics], verbs: [get]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %[1]s}, roleRef: {kind: ClusterRole, name: %[1]s},
 subjects: [{kind: ServiceAccount, namespace: %[1]s, name: prometheus}]}`, s.name))
	for token, want := range map[string]int{"": http.StatusUnauthorized, s.token("app"): http.StatusForbidden} {
		eventually(s.t, func() error {
			code, _ := s.scrape(token)
			return expect(code == want, code)
		})
	}
	token, tenant, pool := s.token("prometheus"), compiler.ID(s.name, "ada"), compiler.ID(s.name, "chat")
	for _, series := range []string{
		`tokenweir_headroom_ratio{key="",limit="usdPerDay",pool="",scope="tenant",tenant="` + tenant + `"} 0`,
		`tokenweir_headroom_ratio{key="",limit="capacity",pool="` + pool + `",scope="pool",tenant=""} 1`,
		`tokenweir_tenant_cost_usd_total{pool="` + pool + `",tenant="` + tenant + `"} 1`,
		`tokenweir_tenant_tokens_total{pool="` + pool + `",tenant="` + tenant + `",type="output"} 60`,
		`tokenweir_pool_pods{pool="` + pool + `",state="ready"} 1`,
		`tokenweir_manager_store_up 1`,
	} {
		eventually(s.t, func() error {
			code, body := s.scrape(token)
			return expect(strings.Contains(body, series+"\n"), fmt.Sprint(code, " without ", series))
		})
	}
}

func (s *space) token(serviceAccount string) string {
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: s.name, Name: serviceAccount}}
	request := &authenticationv1.TokenRequest{}
	must(s.t, s.Create(s.t.Context(), account))
	must(s.t, s.SubResource("token").Create(s.t.Context(), account, request))
	return request.Status.Token
}

func (s *space) scrape(token string) (code int, body string) {
	request, err := http.NewRequestWithContext(s.t.Context(), http.MethodGet, "https://"+s.metricsAddress+"/metrics", nil)
	must(s.t, err)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	// The endpoint signs its own certificate.
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return 0, ""
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(s.t, err)
	return response.StatusCode, string(text)
}

func testRule(s *space) {
	p := s.serving(`{concurrency: 1}`)
	window, now := capacity.NewWindow(), time.Now()
	for range 100 {
		window.Add(now, 2*time.Second)
	}
	p.change(func() { p.report.Latency, p.report.Load.Busy, p.report.Load.Waiting = window.Encode(now), 8, 3 })
	s.runPod("b", "chat")

	// 0.75 × 16 slots ÷ 2 s, within the sketch's accuracy.
	near := func(fillRate float64) bool { return math.Abs(fillRate-6) < 0.2 }
	awaitObject(s, "chat", func(pool *v1alpha1.ModelPool) bool {
		got := pool.Status
		return near(got.Capacity.FillRate) && got.Capacity.Burst == 20 && got.Load == v1alpha1.LoadStatus{BusySlots: 8, Queued: 3}
	})
	eventually(s.t, func() error {
		rule, err := fleet.NewRedis(s.conn).Report(s.t.Context(), compiler.ID(s.name, "chat"), fleet.Report{Pod: "unknown"})
		return expect(err == nil && near(rule.FillRate) && rule.Pods == 2, rule)
	})
}

func testRestore(s *space) {
	p := s.serving(`{usdPerDay: 1}`)
	s.spend(p, 60)
	s.awaitUsed(0.6)
	ada := &s.policy("chat").Tenants[0]
	awaitSpent := func(want int64) {
		s.t.Helper()
		eventually(s.t, func() error {
			account := ada.Account()
			snapshots, err := meter.NewRedis(s.conn).Read(s.t.Context(), account)
			if err != nil {
				return err
			}
			for i, m := range account.Meters {
				if kind := policy.KindOf(m); (kind == policy.USDPerDay || kind == policy.USDPerMonth) && snapshots[0].Readings[i].Spent != want {
					return fmt.Errorf("%s has spent %d", kind, snapshots[0].Readings[i].Spent)
				}
			}
			return nil
		})
	}

	// While the manager runs, for a tenant that is not active.
	p.change(func() { p.report.Active = nil })
	s.redis.Do("FLUSHALL")
	awaitSpent(60e7)
	s.awaitEvent(v1alpha1.ReasonSpendRestored, "")
	s.spend(p, 10)
	s.awaitUsed(0.7)

	// From status alone, on top of what was spent since the loss.
	s.stopManager()
	s.redis.Do("FLUSHALL")
	s.spend(p, 5)
	s.startManager(s.t)
	s.awaitUsed(0.75)
	awaitSpent(75e7)
}
