//go:build e2e

package e2e

import (
	"net/http"
	"strings"
	"testing"
)

func TestCallersWithoutTheirOwnKey(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.create(poolManifest("") +
		tenantManifest("webui", "keys: [{"+s.keyEntry("main", "webui")+", actsFor: {matchLabels: {via: webui}}}]") +
		s.tenant("red", "users: [ada@example.com], limits: {requestsPerDay: 1}") + s.tenant("green", "users: [bob@example.com]") + s.tenant("blue", "") +
		s.tenant("bot", "serviceAccounts: [{name: chatbot}]"))
	service := s.service()
	awaitRequests := func(t *testing.T, tenant string, want int64) {
		t.Helper()
		eventually(t, "the charge to "+tenant, func() error { return equal(quotaOf(t, service, s.key(tenant)).Today.Requests, want) })
	}

	t.Run("a front end's key charges three teams separately", func(t *testing.T) {
		s := s.in(t)
		s.kubectl("label", "tenantquotas", "red", "green", "blue", "via=webui")
		// A label changes no generation, so there is nothing for kubectl wait to go by.
		for _, pod := range s.podURLs() {
			eventually(t, "the front end to act for blue", func() error {
				r := read(send(http.MethodGet, pod+"/v1/quota", s.key("webui"), "", http.Header{"X-Tokenweir-Tenant": {"blue"}}))
				return equal(strings.Contains(r.body, s.name+"/blue"), true)
			})
		}
		callers := map[string]struct {
			header   http.Header
			requests int64
		}{
			"red":   {http.Header{"X-Openwebui-User-Email": {"ada@example.com"}}, 1},
			"green": {http.Header{"X-User-Id": {"bob@example.com"}}, 2},
			"blue":  {http.Header{"X-Tokenweir-Tenant": {"blue"}}, 3},
			"webui": {http.Header{"X-User-Id": {"guest@example.com"}}, 4},
		}
		for tenant, caller := range callers {
			for range caller.requests {
				must(t, chat{key: s.key("webui"), header: caller.header}.completes(service))
			}
			awaitRequests(t, tenant, caller.requests)
		}
		must(t, chat{key: s.key("webui"), header: callers["red"].header}.to(service).is(429, "tenant/requestsPerDay"))
		must(t, chat{key: s.key("webui"), header: callers["green"].header}.completes(service))
	})

	t.Run("a pod uses its projected token", func(t *testing.T) {
		s := s.in(t)
		s.kubectl("create", "serviceaccount", "chatbot")
		s.startClient("chatbot", "{serviceAccountToken: {audience: tokenweir, path: ours}}, {serviceAccountToken: {audience: vault, path: other}}")
		call := func(tokenFile string) error {
			_, err := s.inClient(`timeout 60 wget -qO- --header "Authorization: Bearer $(cat "$1")" --header "Content-Type: application/json" --post-data "$2" http://vllm/v1/chat/completions`,
				tokenFile, chat{}.body())
			return err
		}
		must(t, call("/mnt/ours"))
		awaitRequests(t, "bot", 1)
		for _, wrongAudience := range []string{"/mnt/other", "/var/run/secrets/kubernetes.io/serviceaccount/token"} {
			if err := call(wrongAudience); err == nil || !strings.Contains(err.Error(), "401 Unauthorized") {
				t.Errorf("%s: %v, want 401", wrongAudience, err)
			}
		}
		unlisted := strings.TrimSpace(s.kubectl("create", "token", "default", "--audience=tokenweir"))
		must(t, chat{key: unlisted}.to(service).is(401, ""))
	})
}
