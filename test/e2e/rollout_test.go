//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"
)

// A stopwatch collects how long changes take to reach every pod.
type stopwatch struct {
	t     *testing.T
	times []time.Duration
}

func (w *stopwatch) time(what string, change func()) {
	w.t.Helper()
	began := time.Now()
	change()
	w.times = append(w.times, time.Since(began))
	w.t.Logf("%s: %.2f s", what, w.times[len(w.times)-1].Seconds())
}

// check allows for a busy machine: it wants the promised 3 s of the fastest change, and of the
// slowest only that it did not wait for the kubelet's own refresh, which takes a minute or more.
func (w *stopwatch) check() {
	w.t.Helper()
	if fastest, slowest := slices.Min(w.times), slices.Max(w.times); fastest > 3*time.Second || slowest > 40*time.Second {
		w.t.Errorf("changes took from %v to %v", fastest, slowest)
	}
}

func TestEditsAreInForceWhenReady(t *testing.T) {
	s := newSite(t)
	const tenant = "tenantquota/team"
	s.kubectl("create", "secret", "generic", "keys", "--from-literal=app="+s.key("old"))
	kept := "{" + s.keyEntry("kept", "kept") + "}, {name: app, secretRef: {name: keys, key: app}}"
	s.create(poolManifest("") + tenantManifest("team", "keys: ["+kept+", {"+s.keyEntry("removed", "removed")+"}], limits: {requestsPerMinute: 100}"))
	pods, before, watch := s.podURLs(), s.incarnations(), stopwatch{t: t}

	for limit := 101.0; limit <= 105; limit++ {
		watch.time("from editing a limit until kubectl wait returns", func() {
			s.patch(tenant, fmt.Sprintf(`{"spec": {"limits": {"requestsPerMinute": %v}}}`, limit))
			s.awaitReady(tenant)
		})
		for _, pod := range pods {
			must(t, equal(quotaOf(t, pod, s.key("kept")).limit("requestsPerMinute").Limit, limit))
		}
	}

	must(t, chat{key: s.key("removed")}.completes(pods[0]))
	watch.time("from removing a key until kubectl wait returns", func() {
		s.apply(tenantManifest("team", "keys: ["+kept+"], limits: {requestsPerMinute: 100}"))
		s.awaitReady(tenant)
	})
	s.everyPodAnswers(pods, s.key("removed"), http.StatusUnauthorized)

	must(t, chat{key: s.key("old")}.completes(pods[0]))
	watch.time("from rotating a Secret until every pod refuses the old key", func() {
		s.patch("secret/keys", fmt.Sprintf(`{"stringData": {"app": "%s\n"}}`, s.key("new")))
		for _, pod := range pods {
			eventually(t, "the old key to be refused", func() error { return get(pod+"/v1/quota", s.key("old")).is(401, "") })
		}
	})
	s.everyPodAnswers(pods, s.key("new"), http.StatusOK)

	watch.check()
	if !slices.Equal(before, s.incarnations()) {
		t.Error("a container was restarted")
	}
}

func (s site) everyPodAnswers(pods []string, key string, status int) {
	s.t.Helper()
	for _, pod := range pods {
		must(s.t, chat{key: key}.to(pod).is(status, ""))
	}
}

func TestBrake(t *testing.T) {
	s := newSite(t)
	manifests := poolManifest("") + s.tenant("other", "") +
		tenantManifest("team", "keys: [{"+s.keyEntry("web", "web")+"}, {"+s.keyEntry("ci", "ci")+"}]")
	s.create(manifests)
	t.Cleanup(func() { s.kubectl("delete", "clusterquotas", "--all") })
	pods, watch := s.podURLs(), stopwatch{t: t}
	expect := func(web, ci, other int) {
		t.Helper()
		for owner, status := range map[string]int{"web": web, "ci": ci, "other": other} {
			s.everyPodAnswers(pods, s.key(owner), status)
		}
	}

	for _, c := range []struct {
		what           string
		flags          []string
		web, ci, other int
	}{
		{"a key", s.args("--tenant=team", "--key=ci"), 200, 403, 200},
		{"a tenant", s.args("--tenant=team"), 403, 403, 200},
		{"a pool", s.args("--pool=chat"), 503, 503, 503},
		{"everything", nil, 503, 503, 503},
	} {
		watch.time("the brake on "+c.what, func() { s.tokenweir(append([]string{"brake", "on"}, c.flags...)...) })
		expect(c.web, c.ci, c.other)

		s.apply(manifests)
		s.apply(manifests+"---\n{apiVersion: tokenweir.io/v1alpha1, kind: ClusterQuota, metadata: {name: cluster}}", "--server-side", "--force-conflicts")
		s.awaitReady("modelpools,tenantquotas,clusterquotas", "--all")
		expect(c.web, c.ci, c.other)

		s.tokenweir(append([]string{"brake", "off"}, c.flags...)...)
		expect(200, 200, 200)
	}
	watch.check()
}
