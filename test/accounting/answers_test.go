package accounting

import (
	"encoding/json"
	"errors"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/tokenweir/tokenweir/internal/policy"
	"github.com/tokenweir/tokenweir/internal/testkit/rig"
)

type countingTransport struct {
	http.RoundTripper
	requests int
}

func (c *countingTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	c.requests++
	return c.RoundTripper.RoundTrip(r)
}

// sdks make one call with an official client's default retries, and return its status.
var sdks = map[string]func(t *testing.T, url string, client *http.Client) int{
	"openai": func(t *testing.T, url string, client *http.Client) int {
		sdk := openai.NewClient(option.WithBaseURL(url+"/v1"), option.WithAPIKey(rig.Key("a")), option.WithHTTPClient(client))
		_, err := sdk.Chat.Completions.New(t.Context(), openai.ChatCompletionNewParams{
			Model: "tiny", MaxTokens: openai.Int(5), Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("hello")},
		})
		if refusal, ok := errors.AsType[*openai.Error](err); ok && refusal.Code == "insufficient_quota" {
			return refusal.StatusCode
		} else if err != nil {
			t.Fatal(err)
		}
		return http.StatusOK
	},
	"anthropic": func(t *testing.T, url string, client *http.Client) int {
		sdk := anthropic.NewClient(anthropicoption.WithBaseURL(url), anthropicoption.WithAPIKey(rig.Key("a")), anthropicoption.WithHTTPClient(client))
		_, err := sdk.Messages.New(t.Context(), anthropic.MessageNewParams{
			Model: "tiny", MaxTokens: 5, Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock("hello"))},
		})
		if refusal, ok := errors.AsType[*anthropic.Error](err); ok && strings.Contains(refusal.RawJSON(), "rate_limit_error") {
			return refusal.StatusCode
		} else if err != nil {
			t.Fatal(err)
		}
		return http.StatusOK
	},
}

func TestOfficialClientsObeyRefusals(t *testing.T) {
	for name, call := range sdks {
		t.Run(name, func(t *testing.T) {
			limits := policy.Limits{policy.RequestsPerMinute: 3, policy.RequestBurst: 1, policy.RequestsPerDay: 2}
			virtual(t, rig.Policy(rig.Tenant("a", limits)), instant, func(t *testing.T, r *rig.Rig) {
				for i, want := range []struct {
					status, requests int
					took             time.Duration
				}{{http.StatusOK, 1, 0}, {http.StatusOK, 2, 20 * time.Second}, {http.StatusTooManyRequests, 1, 0}} {
					transport, start := &countingTransport{RoundTripper: r.Client.Transport}, time.Now()
					status := call(t, r.URL(0), &http.Client{Transport: transport})
					if took := time.Since(start).Round(time.Second); status != want.status || transport.requests != want.requests || took != want.took {
						t.Errorf("call %d: status %d after %d requests and %s", i, status, transport.requests, took)
					}
				}
			})
		})
	}
}

func TestRetryAfterIsTrueForTheRequestRefused(t *testing.T) {
	virtual(t, rig.Policy(rig.Tenant("a", policy.Limits{policy.TokensPerMinute: 6007})), instant, func(t *testing.T, r *rig.Rig) {
		served(t, r.Do(exact(3000, 3000)))
		for _, call := range []rig.Call{exact(100, 1), chat(3000, 500), natural(200), generate(messagesPath, 50, 900), chat(20, 20)} {
			answer := r.Do(call)
			for answer.Status == http.StatusOK {
				answer = r.Do(call)
			}
			time.Sleep(retryAfter(t, refused(t, answer, "tenant/tokensPerMinute")))
			served(t, r.Do(call))
		}
	})
}

func TestRateHeaders(t *testing.T) {
	limits := policy.Limits{policy.RequestsPerMinute: 2, policy.TokensPerMinute: 6000}
	virtual(t, rig.Policy(rig.Tenant("a", limits)), instant, func(t *testing.T, r *rig.Rig) {
		for _, test := range []struct {
			call rig.Call
			want map[string]string
		}{
			{exact(70, 30, streamed), map[string]string{
				"x-ratelimit-limit-requests": "2", "x-ratelimit-remaining-requests": "1", "x-ratelimit-reset-requests": "30s",
				"x-ratelimit-limit-tokens": "6000", "x-ratelimit-remaining-tokens": "5900", "x-ratelimit-reset-tokens": "1s",
			}},
			{generate(messagesPath, 5, 5), map[string]string{
				"anthropic-ratelimit-requests-remaining": "0", "anthropic-ratelimit-requests-reset": "2000-01-01T00:01:00Z",
				"anthropic-ratelimit-tokens-limit": "6000", "x-ratelimit-limit-tokens": "",
			}},
			{exact(70, 30), map[string]string{"x-ratelimit-remaining-requests": "0", "retry-after": "30", "retry-after-ms": "30000"}},
		} {
			header := r.Do(test.call).Header
			for name, want := range test.want {
				if got := header.Get(name); got != want {
					t.Errorf("%s: %s is %q, want %q", test.call.Path, name, got, want)
				}
			}
		}
	})
}

func TestQuotaShowsTheCallersOwnState(t *testing.T) {
	p := rig.Policy(rig.Tenant("a", policy.Limits{policy.USDPerDay: rig.Dollar}), rig.Tenant("b", nil))
	virtual(t, p, instant, func(t *testing.T, r *rig.Rig) {
		served(t, r.Do(exact(700, 300)))
		served(t, r.Do(exact(5, 5).As("b")))
		r.Engine.Pause()
		running := background(r, exact(1000, 1000))
		time.Sleep(time.Millisecond)
		var got, want map[string]any
		body := served(t, r.Do(rig.Call{Path: "/v1/quota"}.As("a"))).Body
		err := errors.Join(json.Unmarshal([]byte(body), &got), json.Unmarshal([]byte(`{"tenant":"test/a",
			"limits":[{"scope":"tenant","name":"usdPerDay","limit":1,"remaining":0.97,"held":0.02,"resetAt":"2000-01-02T00:00:00Z"}],
			"today":{"requests":1,"inputTokens":700,"outputTokens":300,"usd":0.01,"gpuSeconds":0}}`), &want))
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %v", body, err)
		}
		r.Engine.Resume()
		served(t, running())
		rejected(t, r.Do(rig.Call{Path: "/v1/quota"}), http.StatusUnauthorized, "invalid_api_key")
	})
}

func TestRefusalsAreLoggedWithoutSecrets(t *testing.T) {
	config := instant
	virtual(t, rig.Policy(rig.Tenant("a", policy.Limits{policy.TokensPerMinute: 150})), config, func(t *testing.T, r *rig.Rig) {
		served(t, r.Do(exact(70, 30)))
		id := refused(t, r.Do(exact(70, 30)), "tenant/tokensPerMinute").Header.Get("X-Request-Id")
		var entry map[string]any
		for line := range strings.Lines(r.Log()) {
			if id != "" && strings.Contains(line, id) {
				if err := json.Unmarshal([]byte(line), &entry); err != nil {
					t.Fatal(err)
				}
			}
		}
		for name, want := range map[string]any{
			"tenant": "test/a", "key": "main", "limit": "tenant/tokensPerMinute", "asked": 100.0, "remaining": 50.0, "held": 0.0,
		} {
			if entry[name] != want {
				t.Errorf("%s is %v, want %v, in %v", name, entry[name], want, entry)
			}
		}
		r.Do(withKey(chat(5, 5), "secret-typo"))
		r.Do(post(chatPath, `{"secret-prompt":`))
		for range 500 {
			r.Do(post(completionsPath, `{"prompt":"secret-prompt","max_tokens":140}`))
		}
		if log := r.Log(); strings.Contains(log, "secret-") || strings.Count(log, "\n") > 100 {
			t.Errorf("the log holds a secret, or a storm floods it:\n%.3000s", log)
		}
	})
}

func TestTraceHeadersPassThrough(t *testing.T) {
	var engine recorder
	virtual(t, unlimited(), engine.config(), func(t *testing.T, r *rig.Rig) {
		call := chat(5, 5)
		call.Header = map[string]string{
			"traceparent": "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01", "tracestate": "a=b", "baggage": "c=d", "X-Request-Id": "mine",
		}
		answer := served(t, r.Do(call.With("Accept-Encoding", "gzip")))
		header, _ := engine.last()
		for name, want := range call.Header {
			if header.Get(name) != want {
				t.Errorf("the engine saw %s as %q", name, header.Get(name))
			}
		}
		if answer.Header.Get("X-Request-Id") != "mine" || strings.Contains(header.Get("Accept-Encoding"), "gzip") {
			t.Errorf("answered with %v; the engine saw %v", answer.Header, header)
		}
	})
}
