package accounting

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tokenweir/tokenweir/internal/policy"
	"github.com/tokenweir/tokenweir/internal/simengine"
	"github.com/tokenweir/tokenweir/internal/testkit/rig"
)

// wrapping puts a handler in front of one of the engine's routes.
func wrapping(path string, config rig.Config, handle func(w http.ResponseWriter, r *http.Request, engine http.Handler)) rig.Config {
	config.Wrap = func(engine http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == path {
				handle(w, r, engine)
			} else {
				engine.ServeHTTP(w, r)
			}
		})
	}
	return config
}

func TestEngineFailuresDoNotLockATenantOut(t *testing.T) {
	limits := policy.Limits{policy.Concurrency: 1, policy.TokensPerDay: 10_000}
	for name, fault := range map[string]simengine.Fault{
		"502": {Status: http.StatusBadGateway}, "hang": {Hang: true}, "reset": {Reset: true}, "error": {FailAfter: 5}, "cut": {CutAfter: 5},
	} {
		for _, path := range generatingPaths {
			for _, mode := range []string{"", streamed} {
				virtual(t, rig.Policy(rig.Tenant("a", limits)), rig.Config{}, func(t *testing.T, r *rig.Rig) {
					fault.Times = 1
					r.Engine.Inject(fault)
					ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
					defer cancel()
					answer := r.Until(ctx, generate(path, 100, 9000, mode), nil)
					if answer.Status == http.StatusOK && answer.Err == nil && !strings.Contains(answer.Body, "error") {
						t.Errorf("%s %s%s: a failure passed for a whole reply: %.300s", name, path, mode, answer.Body)
					}
					served(t, r.Do(generate(path, 100, 9000, `,"ignore_eos":false`)))
				})
			}
		}
	}
}

// nginx speaks HTTP/1.0 to its upstream unless told otherwise.
func TestAnHTTP10ClientCanTellAWholeStreamFromACutOne(t *testing.T) {
	r := rig.Start(t, unlimited(), rig.Config{Engine: brisk})
	stream := func() (string, error) {
		conn, err := net.Dial("tcp", strings.TrimPrefix(r.URL(0), "http://"))
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		call := chat(5, 50, streamed)
		_, _ = fmt.Fprintf(conn, "POST %s HTTP/1.0\r\nAuthorization: Bearer %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s",
			call.Path, call.Key, len(call.Body), call.Body)
		reply, err := io.ReadAll(conn)
		_, body, _ := strings.Cut(string(reply), "\r\n\r\n")
		return body, err
	}
	if body, err := stream(); err != nil || strings.Contains(body, "\r") || !strings.HasSuffix(body, "[DONE]\n\n") {
		t.Errorf("%v, after %q", err, body)
	}
	r.Engine.Inject(simengine.Fault{CutAfter: 5})
	if body, err := stream(); err == nil {
		t.Errorf("no error, after %q", body)
	}
}

func TestARequestThatReachedTheEngineIsNotRepeated(t *testing.T) {
	var seen atomic.Int32
	config := wrapping(chatPath, instant, func(w http.ResponseWriter, r *http.Request, engine http.Handler) {
		seen.Add(1)
		engine.ServeHTTP(w, r)
	})
	virtual(t, unlimited(), config, func(t *testing.T, r *rig.Rig) {
		r.Engine.Inject(simengine.Fault{Reset: true})
		if answer := r.Do(chat(5, 5)); answer.Status != http.StatusServiceUnavailable || retryAfter(t, answer) == 0 || seen.Load() != 1 {
			t.Errorf("%+v, after %d attempts", answer, seen.Load())
		}
	})
}

type silentWriter struct{ http.ResponseWriter }

func (silentWriter) Write(p []byte) (int, error) { return len(p), nil }
func (silentWriter) WriteHeader(int)             {}

// vLLM parses a forced tool call after generating it, and answers 400 if the bound has cut it short.
func TestA400AfterGeneratingIsNotFree(t *testing.T) {
	config := wrapping(chatPath, rig.Config{}, func(w http.ResponseWriter, r *http.Request, engine http.Handler) {
		engine.ServeHTTP(silentWriter{w}, r)
		http.Error(w, `{"error":{"message":"Invalid JSON: EOF while parsing a string"}}`, http.StatusBadRequest)
	})
	virtual(t, rig.Policy(rig.Tenant("a", policy.Limits{policy.TokensPerDay: 10_000})), config, func(t *testing.T, r *rig.Rig) {
		for range 20 {
			r.Do(chat(10, 4000))
		}
		if generated := r.Engine.Counters().GeneratedTokens; generated > 20_000 {
			t.Errorf("%d tokens were generated on a budget of 10,000", generated)
		}
	})
}

// A tool-call parser withholds chunks, so the last count can be far behind.
func TestAStreamWhoseCountLagsIsChargedByTime(t *testing.T) {
	config := wrapping(chatPath, rig.Config{}, func(w http.ResponseWriter, r *http.Request, engine http.Handler) {
		engine.ServeHTTP(&withholding{ResponseWriter: w, from: time.Now().Add(2 * time.Second)}, r)
	})
	virtual(t, unlimited(), config, func(t *testing.T, r *rig.Rig) {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		defer cancel()
		r.Until(ctx, chat(10, 4096, streamed), nil)
		if bill, engine := r.Bill("a"), r.Engine.Counters(); distance(bill.OutputTokens, engine.GeneratedTokens) > engine.GeneratedTokens/20 {
			t.Errorf("charged %+v for %+v", bill, engine)
		}
	})
}

type withholding struct {
	http.ResponseWriter
	from time.Time
}

func (w *withholding) Write(p []byte) (int, error) {
	if time.Now().After(w.from) {
		return len(p), nil
	}
	return w.ResponseWriter.Write(p)
}

func (w *withholding) Flush() { _ = http.NewResponseController(w.ResponseWriter).Flush() }

func TestARequestBelongsToTheDayOfItsAdmission(t *testing.T) {
	virtual(t, rig.Policy(rig.Tenant("a", policy.Limits{policy.TokensPerDay: 5000})), rig.Config{}, func(t *testing.T, r *rig.Rig) {
		r.Restart(24*time.Hour - time.Second)
		served(t, r.Do(chat(10, 4000, `,"ignore_eos":false`, streamed)))
		if limit := limitOf(t, r.Quota(chat(1, 1)), policy.ScopeTenant, policy.TokensPerDay); limit.Remaining != 5000 {
			t.Errorf("the new day has %+v", limit)
		}
		if rows := r.Rows("a"); len(rows) != 1 || rows[0].Day != "2000-01-01" || rows[0].OutputTokens != 256 {
			t.Errorf("%+v", rows)
		}
	})
}

func TestWaitingRequestsThatLeaveCostNothing(t *testing.T) {
	limits := policy.Limits{policy.TokensPerMinute: 1000, policy.RequestsPerDay: 2, policy.Concurrency: 5}
	virtual(t, rig.Policy(rig.Patient("a", limits)), instant, func(t *testing.T, r *rig.Rig) {
		served(t, r.Do(exact(500, 500)))
		for range 10 {
			ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
			r.Until(ctx, exact(500, 500), nil)
			cancel()
		}
		start := time.Now()
		if served(t, r.Do(exact(250, 250))); time.Since(start) > time.Second {
			t.Errorf("half a minute's refill was not there: waited %s", time.Since(start))
		}
		billMatchesEngine(t, r)
	})
}

func TestBatchRequestsKeepToSharedBudgets(t *testing.T) {
	p := rig.Policy(rig.Patient("a", nil))
	p.Tenants[0].Priority, p.Pool.Capacity.ConcurrencyPerReplica = policy.Batch, 4
	p.Pool.Limits, p.Cluster.Limits = policy.Limits{policy.TokensPerDay: 5000, policy.Concurrency: 3}, policy.Limits{policy.USDPerDay: rig.Dollar}
	virtual(t, p, rig.Config{Limiters: 2}, func(t *testing.T, r *rig.Rig) {
		together(40, func(i int) {
			r.Do(chat(100, []int{0, 100}[i%2], []string{"", "", streamed}[i%3], `,"ignore_eos":false`).On(i / 2))
		})
		engine := r.Engine.Counters()
		if used := engine.PromptTokens + engine.GeneratedTokens; used > 5000 || used < 4700 || engine.MostOpen > 3 {
			t.Errorf("%+v", engine)
		}
		billMatchesEngine(t, r)
	})
}
