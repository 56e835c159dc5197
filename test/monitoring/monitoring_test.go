//go:build e2e

// Package monitoring runs the chart's monitors, alerts and dashboard in a real Prometheus, against a loaded system.
package monitoring

import (
	"crypto/tls"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/tokenweir/tokenweir/internal/testkit/kubetest"
)

func TestAlertRules(t *testing.T) {
	runTool(t, "", "promtool", "check", "rules", "--lint-fatal", "../../charts/tokenweir/files/alerts.yaml")
	runTool(t, "", "promtool", "test", "rules", "alerts_test.yaml")
}

func TestServiceMonitorFindsTheManager(t *testing.T) {
	const monitor, service = "ServiceMonitor/tokenweir-manager", "Service/tokenweir-metrics"
	c := renderChart(t)
	for label, want := range c.field(monitor, "spec.selector.matchLabels").(object) {
		if got := c[service].GetLabels()[label]; got != want {
			t.Errorf("the Service has %s=%s, but the monitor selects %s", label, got, want)
		}
	}
	if got, want := c.field(service, "spec.ports.name"), c.field(monitor, "spec.endpoints.port"); got != want {
		t.Errorf("the Service's port is %s, but the monitor scrapes %s", got, want)
	}
}

func TestLoadedSystem(t *testing.T) {
	s, c := startSystem(t), renderChart(t)
	token := scraperToken(t, s, c)
	p := startPrometheus(t, s, c, token)
	await := func(t *testing.T, query string) {
		t.Helper()
		kubetest.Eventually(t, func() error { return p.hasData(query) })
	}
	await(t, `sum(up) == 3`)
	await(t, `tokenweir_pool_fill_rate > 0`)

	t.Run("every dashboard query has data", func(t *testing.T) {
		queries := dashboardQueries(t, c)
		for _, choice := range [][2]string{{".*", ".*"}, {"default/chat", "(default/steady|default/watched)"}} {
			variables := strings.NewReplacer("$pool", choice[0], "$tenant", choice[1], "$__rate_interval", "1m", "$__range", "3h")
			for _, query := range queries {
				await(t, variables.Replace(query))
			}
		}
		t.Logf("%d queries", len(queries))
	})

	t.Run("metrics are well formed, documented and private", func(t *testing.T) {
		if status, _ := scrape(t, "https://"+s.managerMetrics, ""); status != http.StatusUnauthorized {
			t.Errorf("without a token the manager answers %d", status)
		}
		_, manager := scrape(t, "https://"+s.managerMetrics, token)
		_, limiter := scrape(t, "http://"+s.limiterAdmins["chat-0"], "")
		runTool(t, manager, "promtool", "check", "metrics")
		runTool(t, limiter, "promtool", "check", "metrics")
		if strings.Contains(limiter, "steady") || !strings.Contains(manager, "steady") || strings.Contains(manager+limiter, "key-of-") {
			t.Error("tenants must be named by the manager alone, and keys by nobody")
		}

		rules, err := json.Marshal(c.field("PrometheusRule/tokenweir", "spec"))
		must(t, err)
		page, err := os.ReadFile("../../docs/monitoring.md")
		must(t, err)
		for _, name := range regexp.MustCompile(`(?:# TYPE |"alert":")([tT]okenweir\w+)`).FindAllStringSubmatch(manager+limiter+string(rules), -1) {
			if !strings.Contains(string(page), "`"+name[1]+"`") {
				t.Errorf("%s is not in the docs", name[1])
			}
		}
		for _, name := range regexp.MustCompile(`tokenweir_\w+`).FindAllString(string(rules), -1) {
			await(t, name)
		}
	})

	t.Run("alerts follow real faults", func(t *testing.T) {
		await(t, `ALERTS{alertname="TokenweirBudgetSpent", tenant="default/capped"}`)
		await(t, `absent(ALERTS{alertname!="TokenweirBudgetSpent"})`)
		s.StartPod(t, namespace, "bare", "chat", "")
		await(t, `ALERTS{alertname="TokenweirUnprotectedPods", pool="default/chat"}`)
		// These limiters have no kubelet, so the edit never reaches them.
		s.MustApply(t, namespace, "kind: ClusterQuota\nmetadata: {name: cluster}\nspec: {limits: {usdPerMonth: 999}}")
		await(t, `ALERTS{alertname="TokenweirPolicyStale", pool="default/chat"}`)
		s.redis.Kill()
		await(t, `ALERTS{alertname="TokenweirStoreDegraded", pool="default/chat"}`)
		await(t, `ALERTS{alertname="TokenweirManagerCannotReadStore"}`)
		s.redis.Restart()
		await(t, `absent(ALERTS{alertname=~".*Store.*"})`)
	})
}

// dashboardQueries gives a variable's label_values(metric, label) as a query for that label.
func dashboardQueries(t *testing.T, c chart) []string {
	var dashboard struct {
		Templating struct {
			List []struct{ Type, Query string }
		}
		Panels []struct{ Targets []struct{ Expr string } }
	}
	text := c.field("ConfigMap/tokenweir-dashboard", "data").(object)["tokenweir.json"].(string)
	must(t, json.Unmarshal([]byte(text), &dashboard))
	var queries []string
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			queries = append(queries, regexp.MustCompile(`label_values\((\w+), (\w+)\)`).ReplaceAllString(variable.Query, `$1{$2!=""}`))
		}
	}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}
	if want := strings.Count(text, `"expr"`) + strings.Count(text, "label_values"); len(queries) != want || want == 0 {
		t.Fatalf("read %d of %d queries", len(queries), want)
	}
	return queries
}

func scrape(t *testing.T, server, token string) (status int, body string) {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, server+"/metrics", nil)
	must(t, err)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	selfSigned := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}
	response, err := selfSigned.RoundTrip(request)
	must(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(t, err)
	return response.StatusCode, string(text)
}
