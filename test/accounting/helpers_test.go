package accounting

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tokenweir/tokenweir/internal/limiter/quota"
	"github.com/tokenweir/tokenweir/internal/policy"
	"github.com/tokenweir/tokenweir/internal/simengine"
	"github.com/tokenweir/tokenweir/internal/testkit/rig"
)

const (
	chatPath        = "/v1/chat/completions"
	completionsPath = "/v1/completions"
	responsesPath   = "/v1/responses"
	messagesPath    = "/v1/messages"
	streamed        = `,"stream":true`
)

var instant = rig.Config{Engine: simengine.Config{Instant: true}}

// virtual runs a test in virtual time, which starts at midnight UTC.
func virtual(t *testing.T, p *policy.Policy, config rig.Config, test func(*testing.T, *rig.Rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		config.Virtual = true
		test(t, rig.Start(t, p, config))
	})
}

// generate is tenant a's call to a route that generates. An output of 0 names no bound.
func generate(path string, prompt, output int, more ...string) rig.Call {
	text, bound := strconv.Quote(simengine.Text(prompt)), "max_tokens"
	body := `"messages":[{"role":"user","content":` + text + `}]`
	switch path {
	case completionsPath:
		body = `"prompt":` + text
	case responsesPath:
		body, bound = `"input":`+text, "max_output_tokens"
	}
	if output > 0 {
		body += fmt.Sprintf(`,%q:%d`, bound, output)
	}
	return rig.Call{Path: path, Body: `{"model":"tiny","ignore_eos":true,` + body + strings.Join(more, "") + `}`}.As("a")
}

func chat(prompt, output int, more ...string) rig.Call {
	return generate(chatPath, prompt, output, more...)
}

// natural is a chat that names no bound and ends where the engine ends it.
func natural(prompt int, more ...string) rig.Call {
	return chat(prompt, 0, append(more, `,"ignore_eos":false`)...)
}

// exact is a completion on token ids, so that it holds and costs just prompt + output.
func exact(prompt, output int, more ...string) rig.Call {
	return post(completionsPath, fmt.Sprintf(`{"prompt":[7%s],"max_tokens":%d,"ignore_eos":true%s}`,
		strings.Repeat(",7", prompt-1), output, strings.Join(more, "")))
}

func post(path, body string) rig.Call { return rig.Call{Path: path, Body: body}.As("a") }

func served(t *testing.T, answer rig.Answer) rig.Answer {
	t.Helper()
	if answer.Status != http.StatusOK || answer.Err != nil {
		t.Fatalf("not served: %d %.400s %v", answer.Status, answer.Body, answer.Err)
	}
	return answer
}

func refused(t *testing.T, answer rig.Answer, limit string) rig.Answer {
	t.Helper()
	if answer.Status != http.StatusTooManyRequests || answer.Limit() != limit || !strings.Contains(answer.Problem().Message, limit) {
		t.Fatalf("want a 429 for %s, got %d %q %.400s %v", limit, answer.Status, answer.Limit(), answer.Body, answer.Err)
	}
	return answer
}

func rejected(t *testing.T, answer rig.Answer, status int, words string) {
	t.Helper()
	if answer.Status != status || !strings.Contains(answer.Body, words) {
		t.Fatalf("want %d with %q, got %d %.400s %v", status, words, answer.Status, answer.Body, answer.Err)
	}
}

func retryAfter(t *testing.T, answer rig.Answer) time.Duration {
	t.Helper()
	if ms, err := strconv.Atoi(answer.Header.Get("Retry-After-Ms")); err == nil {
		return time.Duration(ms) * time.Millisecond
	}
	seconds, err := strconv.Atoi(answer.Header.Get("Retry-After"))
	if err != nil {
		t.Fatalf("no time to retry in %v", answer.Header)
	}
	return time.Duration(seconds) * time.Second
}

func limitOf(t *testing.T, state quota.State, scope policy.Scope, kind policy.Kind) quota.LimitState {
	t.Helper()
	for _, limit := range state.Limits {
		if limit.Scope == scope && limit.Name == kind {
			return limit
		}
	}
	t.Fatalf("no %s/%s in %+v", scope, kind, state)
	return quota.LimitState{}
}

// background starts a call and returns a function that waits for its answer.
func background(r *rig.Rig, call rig.Call) func() rig.Answer {
	answer := make(chan rig.Answer, 1)
	go func() { answer <- r.Do(call) }()
	return sync.OnceValue(func() rig.Answer { return <-answer })
}

func together(n int, work func(i int)) {
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { work(i) })
	}
	all.Wait()
}

// billMatchesEngine checks tenant a's ledger against the engine's own count.
func billMatchesEngine(t *testing.T, r *rig.Rig) {
	t.Helper()
	bill, engine := r.Bill("a"), r.Engine.Counters()
	if bill.InputTokens != engine.PromptTokens || bill.OutputTokens != engine.GeneratedTokens ||
		bill.NanoUSD != (engine.PromptTokens+engine.GeneratedTokens)*rig.TokenPrice {
		t.Errorf("charged %d in, %d out and %d nano-dollars; the engine counts %d in and %d out",
			bill.InputTokens, bill.OutputTokens, bill.NanoUSD, engine.PromptTokens, engine.GeneratedTokens)
	}
}

// recorder keeps the last request that reached the engine, /tokenize aside.
type recorder struct {
	mu     sync.Mutex
	header http.Header
	body   string
}

func (rec *recorder) config() rig.Config {
	return rig.Config{Engine: simengine.Config{Instant: true, OnRequest: func(r *http.Request, body []byte) {
		if r.URL.Path != "/tokenize" {
			rec.mu.Lock()
			defer rec.mu.Unlock()
			rec.header, rec.body = r.Header.Clone(), string(body)
		}
	}}}
}

func (rec *recorder) last() (http.Header, string) {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	return rec.header, rec.body
}
