package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/tokenweir/tokenweir/internal/capacity"
	"github.com/tokenweir/tokenweir/internal/fleet"
	"github.com/tokenweir/tokenweir/internal/simengine"
	"github.com/tokenweir/tokenweir/internal/testkit/kubetest"
	"github.com/tokenweir/tokenweir/internal/testkit/redistest"
)

// served is a running `tokenweir serve`.
type served struct {
	Listen, Admin string

	mu  sync.Mutex
	log strings.Builder
}

func (s *served) Write(line []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.Write(line)
}

// awaitLog returns the first line that holds the text.
func (s *served) awaitLog(t *testing.T, text string) (found string) {
	t.Helper()
	kubetest.Eventually(t, func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		for found = range strings.Lines(s.log.String()) {
			if strings.Contains(found, text) {
				return nil
			}
		}
		return fmt.Errorf("no %q in the log:\n%s", text, &s.log)
	})
	return found
}

func startServe(t *testing.T, args ...string) *served {
	t.Helper()
	s, root, result := &served{}, NewRootCommand("tokenweir"), make(chan error)
	root.SetArgs(append([]string{"serve", "--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0"}, args...))
	root.SetErr(s)
	go func() { result <- root.ExecuteContext(t.Context()) }()
	t.Cleanup(func() { kubetest.Must(t, <-result) })
	kubetest.Must(t, json.Unmarshal([]byte(s.awaitLog(t, `"msg":"serving"`)), s))
	return s
}

func startEngine(t *testing.T, config simengine.Config) string {
	engine := simengine.New(config)
	server := httptest.NewServer(engine)
	t.Cleanup(server.Close)
	t.Cleanup(engine.Close)
	return server.URL
}

func (s *served) expect(t *testing.T, key string, status int) http.Header {
	t.Helper()
	const chat = `{"model":"tiny","max_tokens":5,"messages":[{"role":"user","content":"Hello"}]}`
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+s.Listen+"/v1/chat/completions", strings.NewReader(chat))
	kubetest.Must(t, err)
	request.Header = http.Header{"Authorization": {"Bearer " + key}, "Content-Type": {"application/json"}}
	response, err := http.DefaultClient.Do(request)
	kubetest.Must(t, err)
	defer response.Body.Close()
	if body, _ := io.ReadAll(response.Body); response.StatusCode != status {
		t.Fatalf("key %s: got %d %s, want %d", key, response.StatusCode, body, status)
	}
	return response.Header
}

func TestServeReloadsAndKeepsTheLastGoodPolicy(t *testing.T) {
	t.Setenv(upstreamKeyVariable, "engine-key")
	pool := object("ModelPool", "chat", "")
	tenant := func(spec string) string {
		return object("TenantQuota", "a", "keys: [{name: web, secretRef: {name: s, key: web}}], "+spec)
	}
	secret := func(key string) string {
		return "---\napiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData: {web: " + key + "}\n"
	}
	path := manifestFile(t, pool, tenant("limits: {requestsPerMinute: 600}"), secret("first-key"))
	s := startServe(t, "-f", path, "--redis", "memory", "--upstream", startEngine(t, simengine.Config{Instant: true, APIKey: "engine-key"}))
	s.expect(t, "first-key", http.StatusOK)
	s.expect(t, "engine-key", http.StatusUnauthorized)

	saveManifests(t, path, pool, tenant("limits: {requestPerMinute: 1}"), secret("second-key"))
	expectText(t, s.awaitLog(t, "did you mean requestsPerMinute?"), "keeping the last good policy")
	if limit := s.expect(t, "first-key", http.StatusOK).Get("X-Ratelimit-Limit-Requests"); limit != "600" {
		t.Errorf("the limit is %q", limit)
	}

	// Another tenant's problem, and another pool, must not hold up a revocation.
	saveManifests(t, path, pool, tenant("limits: {requestsPerDay: 0}"), secret("second-key"),
		object("TenantQuota", "b", "tierName: absent"), object("ModelPool", "other", ""))
	s.awaitLog(t, "spec.tierName")
	s.awaitLog(t, "reloaded the manifests")
	s.expect(t, "first-key", http.StatusUnauthorized)
	id := s.expect(t, "second-key", http.StatusTooManyRequests).Get("X-Request-Id")
	expectText(t, s.awaitLog(t, id), "default/a", "tenant/requestsPerDay")
}

func TestServeDerivesTheFillRateFromAllWhoShareItsRedis(t *testing.T) {
	redis := redistest.Start(t)
	path := manifestFile(t, object("ModelPool", "chat", "capacity: {concurrencyPerReplica: 8}"), object("TenantQuota", "a", "keys: ["+keyEntry("web", "key")+"]"))
	args := []string{"-f", path, "--redis", redis.URL(), "--upstream", startEngine(t, simengine.Config{OutputTokens: 1})}
	limiters := []*served{startServe(t, args...), startServe(t, args...)}
	for i := range capacity.MinSamples * 2 {
		limiters[i%2].expect(t, "key", http.StatusOK)
	}
	board := fleet.NewRedis(redistest.Open(t, redis.Config()))
	kubetest.Eventually(t, func() error {
		rule, err := board.Report(t.Context(), "default/chat", fleet.Report{Pod: "onlooker"})
		if err != nil || rule.Concurrency != 16 || rule.FillRate <= 0 {
			return fmt.Errorf("the rule is %+v: %w", rule, err)
		}
		return nil
	})
}

func TestServeRefusesToStartOnBadInput(t *testing.T) {
	t.Setenv(redisURLVariable, "")
	upstream := startEngine(t, simengine.Config{Instant: true})
	for line, want := range map[string]string{
		"--pool chat":                                 "say where to count use",
		"--redis memory":                              "choose a pool with --pool: default/chat, default/embeddings",
		"--redis memory --pool chta":                  `no ModelPool "chta"`,
		"--redis memory --pool chat --gpus 0":         "--gpus",
		"--redis memory --pool chat --listen nowhere": "--listen",
		"--redis memory --pool chat --admin nowhere":  "--admin",
		"--redis memory --pool chat --upstream vllm":  "upstream",
		"--redis mem --pool chat":                     "must start with redis://",
		"--redis memory -f absent.yaml":               "absent.yaml",
	} {
		expectFailure(t, want, strings.Fields("serve --listen 127.0.0.1:0 -f "+samplesFolder+" --upstream "+upstream+" "+line)...)
	}
}
