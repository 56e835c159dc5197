package accounting

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tokenweir/tokenweir/internal/limiter"
	"github.com/tokenweir/tokenweir/internal/policy"
	"github.com/tokenweir/tokenweir/internal/simengine"
	"github.com/tokenweir/tokenweir/internal/testkit/rig"
)

var generatingPaths = []string{chatPath, completionsPath, responsesPath, messagesPath}

func unlimited() *policy.Policy { return rig.Policy(rig.Tenant("a", nil)) }

func TestEveryRouteIsChargedTheEnginesCount(t *testing.T) {
	const pair = `{"query":"a question","documents":["one text","another text"],"text_1":"a question","text_2":["one","two"]}`
	calls := map[string]rig.Call{
		"choices":    chat(30, 20, `,"n":3`, streamed),
		"prompts":    post(completionsPath, `{"prompt":["one text","another longer text"],"n":2,"stream":true}`),
		"embeddings": post("/v1/embeddings", `{"input":["one text","another"]}`),
		"pooling":    post("/pooling", `{"input":"one text"}`),
		"classify":   post("/classify", `{"input":"one text"}`),
		"score":      post("/v1/score", pair[:strings.Index(pair, `"query"`)]+pair[strings.Index(pair, `"text_1"`):]),
		"rerank":     post("/v2/rerank", pair[:strings.Index(pair, `,"text_1"`)]+"}"),
	}
	for _, path := range generatingPaths {
		calls[path], calls[path+" streamed"] = generate(path, 100, 50), generate(path, 100, 50, streamed)
	}
	for name, call := range calls {
		t.Run(name, func(t *testing.T) {
			virtual(t, rig.Policy(rig.Tenant("a", policy.Limits{policy.RequestsPerDay: 1})), rig.Config{}, func(t *testing.T, r *rig.Rig) {
				served(t, r.Do(call))
				refused(t, r.Do(call), "tenant/requestsPerDay")
				if billMatchesEngine(t, r); r.Engine.Counters().PromptTokens == 0 {
					t.Error("the engine did no work")
				}
			})
		})
	}
}

func TestAudioIsChargedByItsLength(t *testing.T) {
	form := "--b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a.wav\"\r\n\r\n" + strings.Repeat("x", 1<<16) + "\r\n--b--\r\n"
	for _, path := range []string{"/v1/audio/transcriptions", "/v1/audio/translations"} {
		virtual(t, unlimited(), instant, func(t *testing.T, r *rig.Rig) {
			answer := served(t, r.Do(post(path, form).With("Content-Type", "multipart/form-data; boundary=b")))
			if bill := r.Bill("a"); bill.InputTokens == 0 || bill.InputTokens > 2048+4 {
				t.Errorf("%s answered %s, and was charged %+v", path, answer.Body, bill)
			}
		})
	}
}

func TestRoutesThatAreNotMeteredAreClosed(t *testing.T) {
	virtual(t, unlimited(), instant, func(t *testing.T, r *rig.Rig) {
		for _, path := range []string{
			"/invocations", "/v1/chat/completions/batch", "/inference/v1/generate", "/generative_scoring", "/cohere/v2/chat",
			"/v2/embed", "/v1/realtime", "/v1/chat/completions%0A", "/v1/chat/completions/", "/health/../invocations", "/sleep",
		} {
			rejected(t, r.Do(post(path, chat(5, 5).Body)), http.StatusForbidden, "passthroughPaths")
		}
		if n := r.Engine.Counters().Requests; n != 0 {
			t.Errorf("%d requests reached the engine", n)
		}
		for _, spelling := range []string{"/v1/chat/%63ompletions", "/v1%2Fchat/completions", "/v1/chat/completions?max_tokens=9"} {
			served(t, r.Do(post(spelling, chat(5, 5).Body)))
		}
		billMatchesEngine(t, r)
	})
}

func TestTheHoldCoversWhatCanBeGenerated(t *testing.T) {
	p := rig.Policy(rig.Tenant("a", policy.Limits{policy.TokensPerDay: 1000}))
	for _, fields := range []string{
		`,"max_tokens":1,"max_completion_tokens":5000`, `,"max_tokens":"5000"`, `,"max_tokens":5e3`, `,"max_tokens":" 5_000 "`,
		`,"max_tokens":1,"max\u005ftokens":5000`, `,"max_tokens":100,"n":50`, `,"max_tokens":100,"n":"50"`, `,"max_tokens":null`,
		`,"max_completion_tokens":0`, `,"max_tokens":5000,"max_completion_tokens":0`, `,"max_tokens":5000,"MAX_TOKENS":1`,
		`,"n":50`, `,"min_tokens":5000`,
	} {
		for _, path := range []string{chatPath, completionsPath} {
			virtual(t, p, instant, func(t *testing.T, r *rig.Rig) {
				answer := r.Do(generate(path, 10, 0, fields))
				if engine := r.Engine.Counters(); engine.PromptTokens+engine.GeneratedTokens > 1000 || answer.Status >= 500 {
					t.Errorf("%s %s: status %d, and the engine counts %+v", path, fields, answer.Status, engine)
				}
				billMatchesEngine(t, r)
			})
		}
	}
}

func TestAHangUpIsChargedWhatWasGenerated(t *testing.T) {
	p := rig.Policy(rig.Tenant("a", policy.Limits{policy.TokensPerDay: 100_000}))
	for _, path := range generatingPaths {
		t.Run(path, func(t *testing.T) {
			virtual(t, p, rig.Config{}, func(t *testing.T, r *rig.Rig) {
				served(t, r.Until(t.Context(), generate(path, 100, 4096, streamed), rig.AfterEvents(40)))
				time.Sleep(time.Second)
				if limit := limitOf(t, r.Quota(chat(1, 1)), policy.ScopeTenant, policy.TokensPerDay); limit.Held != 0 {
					t.Errorf("still held: %+v", limit)
				}
				bill, engine := r.Bill("a"), r.Engine.Counters()
				if engine.Aborted != 1 || engine.GeneratedTokens > 45 {
					t.Errorf("the engine was not stopped: %+v", engine)
				}
				// A response's prompt is counted as joined text, with a margin.
				inputSlack := map[string]int64{responsesPath: 24}[path]
				if distance(bill.OutputTokens, engine.GeneratedTokens) > 3 || distance(bill.InputTokens, engine.PromptTokens) > inputSlack {
					t.Errorf("charged %+v for %+v", bill, engine)
				}
			})
		})
	}
}

func distance(a, b int64) int64 { return max(a-b, b-a) }

func TestAnAbandonedPlainCallIsChargedByTime(t *testing.T) {
	virtual(t, unlimited(), rig.Config{}, func(t *testing.T, r *rig.Rig) {
		served(t, r.Do(chat(100, 500)))
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		r.Until(ctx, chat(100, 4096), nil)
		bill, engine := r.Bill("a"), r.Engine.Counters()
		if engine.Aborted != 1 || distance(bill.OutputTokens, engine.GeneratedTokens) > engine.GeneratedTokens/20 {
			t.Errorf("charged %+v for %+v", bill, engine)
		}
	})
}

// Such a reply has shown no usage, and dense text is several times its estimate.
func TestAnAbandonedCallsPromptIsCounted(t *testing.T) {
	dense := strings.Repeat("😀;", 600)
	call := post(chatPath, `{"max_tokens":4096,"ignore_eos":true,"messages":[{"role":"user","content":"`+dense+`"}]}`)
	for _, tokenizeHangs := range []bool{false, true} {
		config := wrapping("/tokenize", rig.Config{}, func(w http.ResponseWriter, r *http.Request, engine http.Handler) {
			if tokenizeHangs {
				time.Sleep(5 * time.Second)
			}
			engine.ServeHTTP(w, r)
		})
		virtual(t, rig.Policy(rig.Tenant("a", policy.Limits{policy.TokensPerDay: 1e9})), config, func(t *testing.T, r *rig.Rig) {
			ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
			defer cancel()
			r.Until(ctx, call, nil)
			time.Sleep(2 * time.Second)
			if limit := limitOf(t, r.Quota(chat(1, 1)), policy.ScopeTenant, policy.TokensPerDay); limit.Held != 0 {
				t.Errorf("still held: %+v", limit)
			}
			want, slack := r.Engine.Counters().PromptTokens, int64(0)
			if tokenizeHangs {
				want, slack = int64(len(dense)/4), 50
			}
			if bill := r.Bill("a"); distance(bill.InputTokens, want) > slack {
				t.Errorf("/tokenize hangs: %t; charged %+v, want %d input tokens", tokenizeHangs, bill, want)
			}
			time.Sleep(5 * time.Second)
		})
	}
}

func TestAStreamShowsOnlyTheUsageAskedFor(t *testing.T) {
	virtual(t, unlimited(), rig.Config{}, func(t *testing.T, r *rig.Rig) {
		for _, path := range []string{chatPath, completionsPath} {
			for options, want := range map[string]int{``: 0, `,"stream_options":{"include_usage":true}`: 1} {
				body := served(t, r.Do(generate(path, 10, 20, streamed, options))).Body
				if strings.Count(body, "total_tokens") != want || strings.Count(body, `"choices":[]`) != want || !strings.HasSuffix(body, "data: [DONE]\n\n") {
					t.Errorf("%s %s: %s", path, options, body)
				}
			}
		}
		billMatchesEngine(t, r)
	})
}

func TestAHostedAPIIsChargedToo(t *testing.T) {
	p := rig.Policy(rig.Tenant("a", policy.Limits{policy.USDPerDay: rig.Dollar}))
	virtual(t, p, rig.Config{Engine: simengine.Config{Hosted: true}}, func(t *testing.T, r *rig.Rig) {
		served(t, r.Do(natural(100)))
		if body := served(t, r.Do(chat(100, 20, streamed))).Body; strings.Contains(body, "usage") {
			t.Errorf("the client did not ask for usage: %s", body)
		}
		billMatchesEngine(t, r)
	})
}

func TestAnthropicUsageHasNoTotal(t *testing.T) {
	for _, mode := range []string{"", streamed} {
		config := rig.Config{Engine: simengine.Config{Instant: true, OutputTokens: 3000}}
		virtual(t, rig.Policy(rig.Tenant("a", policy.Limits{policy.TokensPerDay: 50_000})), config, func(t *testing.T, r *rig.Rig) {
			served(t, r.Do(generate(messagesPath, 7000, 3000, mode)))
			engine := r.Engine.Counters()
			limit := limitOf(t, r.Quota(chat(1, 1)), policy.ScopeTenant, policy.TokensPerDay)
			if want := engine.PromptTokens + 3000; want < 10_000 || limit.Remaining != float64(50_000-want) {
				t.Errorf("%+v after %+v", limit, engine)
			}
		})
	}
}

func TestCachedTokensFollowTheirPriceAndWeight(t *testing.T) {
	for _, path := range generatingPaths {
		for _, mode := range []string{"", streamed} {
			p := rig.Policy(rig.Tenant("a", policy.Limits{policy.TokensPerDay: 100_000}))
			p.Pool.Pricing.CachedInput /= 10
			p.Pool.CachedInputPercent = 25
			virtual(t, p, rig.Config{Engine: simengine.Config{PrefixCache: true}}, func(t *testing.T, r *rig.Rig) {
				served(t, r.Do(generate(path, 2000, 10, mode)))
				served(t, r.Do(generate(path, 2000, 10, mode)))
				engine := r.Engine.Counters()
				fresh := engine.PromptTokens - engine.CachedTokens + engine.GeneratedTokens
				limit := limitOf(t, r.Quota(chat(1, 1)), policy.ScopeTenant, policy.TokensPerDay)
				bill := r.Bill("a")
				if engine.CachedTokens < 1900 || bill.CachedTokens != engine.CachedTokens || int64(100_000-limit.Remaining) != fresh+engine.CachedTokens/4 ||
					bill.NanoUSD != fresh*rig.TokenPrice+engine.CachedTokens*rig.TokenPrice/10 {
					t.Errorf("%s%s: %+v and %+v for %+v", path, mode, limit, bill, engine)
				}
			})
		}
	}
}

func TestGPUTimeSumsToBusyTimeAndIsPriced(t *testing.T) {
	p := rig.Policy(rig.Patient("a", nil), rig.Patient("b", nil))
	p.Pool.Pricing = policy.Pricing{GPUHour: 36 * rig.Dollar}
	virtual(t, p, rig.Config{Options: limiter.Options{GPUs: 2}}, func(t *testing.T, r *rig.Rig) {
		together(6, func(i int) {
			time.Sleep(time.Duration(i) * time.Second)
			r.Do(chat(200, 100*(i+1), streamed).As([]string{"a", "b"}[i%2]))
		})
		a, b, busy := r.Bill("a"), r.Bill("b"), 2*r.Engine.Counters().BusyTime.Microseconds()
		if distance(a.GPUMicros+b.GPUMicros, busy) > busy/50 || a.GPUMicros >= b.GPUMicros {
			t.Errorf("%d + %d GPU microseconds of %d", a.GPUMicros, b.GPUMicros, busy)
		}
		if want := a.GPUMicros * 10; distance(a.NanoUSD, want) > 100 {
			t.Errorf("%d nano-dollars, want %d", a.NanoUSD, want)
		}
	})
}

func TestARequestWithNoBoundIsTruncatedOnlyNearTheEndOfABudget(t *testing.T) {
	config := rig.Config{Engine: simengine.Config{Instant: true, OutputTokens: 20_000}}
	limits := policy.Limits{policy.USDPerDay: 2 * rig.Dollar, policy.TokensPerMinute: 40_000}
	virtual(t, rig.Policy(rig.Patient("a", limits)), config, func(t *testing.T, r *rig.Rig) {
		answer := served(t, r.Do(natural(100)))
		if bound := answer.Header.Get("X-Tokenweir-Max-Tokens"); bound != "" || r.Engine.Counters().GeneratedTokens != 20_000 {
			t.Fatalf("bound %q with an ample budget; %+v", bound, r.Engine.Counters())
		}
		var bounded int
		for ; answer.Status == http.StatusOK; answer = r.Do(natural(100)) {
			if strings.Contains(answer.Body, `"finish_reason":"length"`) {
				if bounded++; answer.Header.Get("X-Tokenweir-Max-Tokens") == "" {
					t.Fatal("truncated without a header that says so")
				}
			}
		}
		refused(t, answer, "tenant/usdPerDay")
		if spent := r.Bill("a").NanoUSD; bounded == 0 || spent > 2*rig.Dollar || spent < 2*rig.Dollar/100*99 {
			t.Errorf("spent %d, with %d answers bounded", spent, bounded)
		}
	})
}

func TestMaxOutputTokens(t *testing.T) {
	p := rig.Policy(rig.Tenant("a", nil), rig.Tenant("b", nil))
	p.Pool.MaxOutputTokens, p.Tenants[1].MaxOutputTokens = 100, 30
	virtual(t, p, rig.Config{Engine: simengine.Config{Instant: true, MaxModelLen: 1000}}, func(t *testing.T, r *rig.Rig) {
		for name, test := range map[string]struct {
			call        rig.Call
			least, most int64
			header      bool
		}{
			"absent":                 {chat(10, 0), 100, 100, true},
			"larger":                 {generate(responsesPath, 10, 500), 100, 100, true},
			"smaller":                {chat(10, 20), 20, 20, false},
			"the tenant's":           {generate(messagesPath, 10, 500).As("b"), 30, 30, true},
			"the route's default":    {generate(completionsPath, 10, 0), 16, 16, false},
			"beside a large prompt":  {chat(950, 0), 30, 50, true},
			"with min_tokens higher": {chat(10, 500, `,"min_tokens":400`), 100, 100, true},
		} {
			before := r.Engine.Counters().GeneratedTokens
			header := served(t, r.Do(test.call)).Header.Get("X-Tokenweir-Max-Tokens")
			if got := r.Engine.Counters().GeneratedTokens - before; got < test.least || got > test.most || (header != "") != test.header {
				t.Errorf("%s: %d tokens, header %q", name, got, header)
			}
		}
	})
}

func TestAPromptIsNeverRefusedOnAGuess(t *testing.T) {
	for _, path := range generatingPaths {
		virtual(t, rig.Policy(rig.Tenant("a", policy.Limits{policy.TokensPerMinute: 10_000})), instant, func(t *testing.T, r *rig.Rig) {
			answer := refused(t, r.Do(generate(path, 10_000, 100)), "tenant/tokensPerMinute")
			if answer.Header.Get("X-Should-Retry") != "false" || r.Engine.Counters().Requests != 0 {
				t.Errorf("%s: %+v", path, answer)
			}
			served(t, r.Do(generate(path, 9800, 100)))
		})
	}
}

// Text can be four times as dense as the estimate, so an estimate must not be what is held against a budget.
func TestABudgetHoldsWhenTokenizeFails(t *testing.T) {
	config := wrapping("/tokenize", instant, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		http.Error(w, "busy", http.StatusInternalServerError)
	})
	dense := strings.Repeat("😀;", 600)
	limit := int64(simengine.CountTokens(dense)) - 1
	if estimate := int64(len(dense) / 4); estimate+50 > limit {
		t.Fatalf("the text is not dense: %d tokens, estimated at %d", limit, estimate)
	}
	virtual(t, rig.Policy(rig.Tenant("a", policy.Limits{policy.TokensPerDay: limit})), config, func(t *testing.T, r *rig.Rig) {
		answer := r.Do(post(completionsPath, `{"max_tokens":1,"prompt":"`+dense+`"}`))
		if engine := r.Engine.Counters(); engine.PromptTokens > limit || answer.Header.Get("X-Should-Retry") == "false" {
			t.Errorf("%d tokens against a cap of %d; answer %d %.300s", engine.PromptTokens, limit, answer.Status, answer.Body)
		}
	})
}

func TestMediaIsHeldAtItsAllowanceAndChargedItsCount(t *testing.T) {
	image := `{"type":"image_url","image_url":{"url":"data:image/png;base64,` + strings.Repeat("A", 1<<20) + `"}}`
	call := func(images int) rig.Call {
		return post(chatPath, `{"max_tokens":5,"messages":[{"role":"user","content":[`+strings.Repeat(image+",", images)+`{"type":"text","text":"hi"}]}]}`)
	}
	virtual(t, rig.Policy(rig.Tenant("a", policy.Limits{policy.TokensPerMinute: 5000})), instant, func(t *testing.T, r *rig.Rig) {
		refused(t, r.Do(call(3)), "tenant/tokensPerMinute")
		served(t, r.Do(call(2)))
		billMatchesEngine(t, r)
	})
}

func TestBadBodiesCostNothing(t *testing.T) {
	p := rig.Policy(rig.Tenant("a", policy.Limits{policy.TokensPerDay: 100_000}))
	p.Pool.MaxBodyBytes = 100_000
	// On real sockets, since a refusal can be sent while the client is still writing.
	r := rig.Start(t, p, instant)
	rejected(t, r.Do(post(chatPath, `{"messages":[`)), http.StatusBadRequest, "not valid JSON at byte 13")
	rejected(t, r.Do(post(chatPath, `{"messages":`+strings.Repeat("[", 50_000))), http.StatusBadRequest, "nested")
	rejected(t, r.Do(post(chatPath, "{\x00}\x00")), http.StatusBadRequest, "UTF-8")
	rejected(t, r.Do(post(messagesPath, `{"max_tokens":-1}`)), http.StatusBadRequest, `"type":"error"`)
	rejected(t, r.Do(chat(5, 5, `,"pad":"`+strings.Repeat("x", 5<<20)+`"`)), http.StatusRequestEntityTooLarge, "maxBodyBytes")
	rejected(t, r.Do(chat(5, 5, `,"model":"other"`)), http.StatusNotFound, "other")
	rejected(t, r.Do(chat(5, 40_000, streamed)), http.StatusBadRequest, "context")
	if bill := r.Bill("a"); bill.InputTokens+bill.OutputTokens+bill.NanoUSD != 0 || r.Engine.Counters().Requests != 0 {
		t.Errorf("charged %+v", bill)
	}
	served(t, r.Do(post(chatPath, "\ufeff"+chat(5, 5).Body)))
}
