package accounting

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tokenweir/tokenweir/internal/policy"
	"github.com/tokenweir/tokenweir/internal/testkit/rig"
)

// A scope sets limits on a policy with tenants a and b. Its outsider is a caller to whom they do not apply.
var scopes = map[policy.Scope]struct {
	set      func(*policy.Policy, policy.Limits)
	outsider func(rig.Call) rig.Call
}{
	policy.ScopeKey: {
		func(p *policy.Policy, l policy.Limits) {
			p.Tenants[0].Keys[0].Limits = l
			p.Tenants[0].Keys = append(p.Tenants[0].Keys, policy.Key{Name: "other", Hash: policy.HashKey(rig.Key("other"))})
		},
		func(c rig.Call) rig.Call { return c.As("other") },
	},
	policy.ScopeUser: {
		func(p *policy.Policy, l policy.Limits) { p.Tenants[0].UserLimits = l },
		func(c rig.Call) rig.Call { return c.With("X-User-Id", "bob") },
	},
	policy.ScopeTenant:     {func(p *policy.Policy, l policy.Limits) { p.Tenants[0].Limits = l }, asB},
	policy.ScopeTenantPool: {func(p *policy.Policy, l policy.Limits) { p.Tenants[0].PoolLimits = l }, asB},
	policy.ScopePool:       {func(p *policy.Policy, l policy.Limits) { p.Pool.Limits = l }, nil},
	policy.ScopeCluster:    {func(p *policy.Policy, l policy.Limits) { p.Cluster.Limits = l }, nil},
}

func asB(c rig.Call) rig.Call { return c.As("b") }

// Each case admits two calls of 70 + 30 tokens, which take 0.3 s each, and not a third.
var kinds = []struct {
	limits  policy.Limits
	named   policy.Kind
	errType string
}{
	{policy.Limits{policy.RequestsPerMinute: 2}, policy.RequestsPerMinute, "requests"},
	{policy.Limits{policy.RequestsPerMinute: 6, policy.RequestBurst: 2}, policy.RequestsPerMinute, "requests"},
	{policy.Limits{policy.TokensPerMinute: 200}, policy.TokensPerMinute, "tokens"},
	{policy.Limits{policy.TokensPerMinute: 100, policy.TokenBurst: 200}, policy.TokensPerMinute, "tokens"},
	{policy.Limits{policy.InputTokensPerMinute: 140}, policy.InputTokensPerMinute, "tokens"},
	{policy.Limits{policy.OutputTokensPerMinute: 60}, policy.OutputTokensPerMinute, "tokens"},
	{policy.Limits{policy.RequestsPerDay: 2}, policy.RequestsPerDay, "insufficient_quota"},
	{policy.Limits{policy.TokensPerDay: 299}, policy.TokensPerDay, "insufficient_quota"},
	{policy.Limits{policy.USDPerDay: 200 * rig.TokenPrice}, policy.USDPerDay, "insufficient_quota"},
	{policy.Limits{policy.USDPerMonth: 200 * rig.TokenPrice}, policy.USDPerMonth, "insufficient_quota"},
	{policy.Limits{policy.GPUSecondsPerDay: 500_000}, policy.GPUSecondsPerDay, "insufficient_quota"},
}

func TestEveryLimitAtEveryScope(t *testing.T) {
	call := exact(70, 30).With("X-User-Id", "ada")
	for scope, how := range scopes {
		start := func(t *testing.T, limits policy.Limits, test func(*testing.T, *rig.Rig)) {
			p := rig.Policy(rig.Tenant("a", nil), rig.Tenant("b", nil))
			how.set(p, limits)
			virtual(t, p, rig.Config{Limiters: 3}, test)
		}
		others := func(t *testing.T, r *rig.Rig, name string) {
			t.Helper()
			if how.outsider == nil {
				refused(t, r.Do(asB(call)), name)
			} else {
				served(t, r.Do(how.outsider(call)))
			}
		}
		for _, kind := range kinds {
			name := string(scope) + "/" + string(kind.named)
			t.Run(name, func(t *testing.T) {
				start(t, kind.limits, func(t *testing.T, r *rig.Rig) {
					served(t, r.Do(call.On(0)))
					served(t, r.Do(call.On(1)))
					answer := refused(t, r.Do(call.On(2)), name)
					if answer.Problem().Type != kind.errType || (answer.Header.Get("X-Should-Retry") == "false") != (kind.errType == "insufficient_quota") {
						t.Errorf("%+v", answer)
					}
					wait := retryAfter(t, answer)
					limitOf(t, r.Quota(call), scope, kind.named)
					others(t, r, name)
					r.Restart(wait - 2*time.Second)
					refused(t, r.Do(call), name)
					time.Sleep(2 * time.Second)
					served(t, r.Do(call))
				})
			})
			t.Run(name+"=0", func(t *testing.T) {
				start(t, policy.Limits{kind.named: 0}, func(t *testing.T, r *rig.Rig) { refused(t, r.Do(call), name) })
			})
		}
		name := string(scope) + "/concurrency"
		t.Run(name, func(t *testing.T) {
			start(t, policy.Limits{policy.Concurrency: 2}, func(t *testing.T, r *rig.Rig) {
				long := exact(70, 500).With("X-User-Id", "ada")
				first, second := background(r, long.On(0)), background(r, long.On(1))
				synctest.Wait()
				if problem := refused(t, r.Do(call.On(2)), name).Problem(); problem.Type != "concurrency" {
					t.Errorf("%+v", problem)
				}
				others(t, r, name)
				served(t, first())
				served(t, r.Do(call.On(2)))
				served(t, second())
			})
		})
	}
}

func TestSessions(t *testing.T) {
	for kind, limit := range (policy.Limits{policy.MaxRequests: 40, policy.MaxTokens: 4000, policy.MaxUSD: 4000 * rig.TokenPrice}) {
		p := unlimited()
		p.Tenants[0].Session = &policy.Session{Limits: policy.Limits{kind: limit}, IdleTimeout: time.Hour}
		config := instant
		config.Limiters = 2
		virtual(t, p, config, func(t *testing.T, r *rig.Rig) {
			headers := []string{"X-Session-Id", "x-claude-code-session-id", "session-id", "x-session-affinity", "X-OpenWebUI-Chat-Id"}
			for i := range 40 {
				served(t, r.Do(exact(70, 30).On(i).With(headers[i%len(headers)], "run {1}")))
			}
			call := exact(70, 30).With("X-Session-Id", "run {1}")
			if answer := refused(t, r.Do(call), "session/"+string(kind)); answer.Header.Get("X-Should-Retry") != "false" {
				t.Errorf("%+v", answer)
			}
			served(t, r.Do(call.With("X-Session-Id", "run 2")))
			served(t, r.Do(exact(70, 30)))
			r.Restart(50 * time.Minute)
			refused(t, r.Do(call), "session/"+string(kind))
			r.Restart(61 * time.Minute)
			served(t, r.Do(call))
		})
	}
	p := unlimited()
	p.Tenants[0].Session = &policy.Session{Limits: policy.Limits{policy.Concurrency: 1}, IdleTimeout: time.Hour, Required: true}
	virtual(t, p, rig.Config{}, func(t *testing.T, r *rig.Rig) {
		rejected(t, r.Do(exact(5, 5)), http.StatusBadRequest, "X-Session-Id")
		call := exact(5, 500).With("X-Session-Id", "s")
		running := background(r, call)
		synctest.Wait()
		refused(t, r.Do(call), "session/concurrency")
		served(t, running())
	})
}

func TestAUserIsKnownByAnyOfItsNames(t *testing.T) {
	p := rig.Policy(rig.Tenant("a", policy.Limits{policy.RequestsPerDay: 5}))
	p.Tenants[0].UserLimits = policy.Limits{policy.RequestsPerDay: 3}
	virtual(t, p, instant, func(t *testing.T, r *rig.Rig) {
		served(t, r.Do(exact(5, 5).With("X-User-Id", "ada@example.com")))
		served(t, r.Do(exact(5, 5).With("X-OpenWebUI-User-Email", "Ada@Example.com")))
		served(t, r.Do(exact(5, 5, `,"user":"ada@example.com"`)))
		refused(t, r.Do(exact(5, 5, `,"user":"ada@example.com"`)), "user/requestsPerDay")
		served(t, r.Do(exact(5, 5, `,"user":"second"`)))
		served(t, r.Do(exact(5, 5, `,"user":"third"`)))
		refused(t, r.Do(exact(5, 5, `,"user":"fourth"`)), "tenant/requestsPerDay")
	})
}

func TestARefusalAtOneScopeCostsNothingAtAnother(t *testing.T) {
	for _, empty := range []policy.Scope{policy.ScopeTenant, policy.ScopePool, policy.ScopeCluster} {
		p := unlimited()
		limits := func(scope policy.Scope) policy.Limits {
			if scope == empty {
				return policy.Limits{policy.TokensPerMinute: 100}
			}
			return policy.Limits{policy.TokensPerMinute: 100_000, policy.RequestsPerDay: 10}
		}
		p.Tenants[0].Limits, p.Pool.Limits, p.Cluster.Limits = limits(policy.ScopeTenant), limits(policy.ScopePool), limits(policy.ScopeCluster)
		virtual(t, p, instant, func(t *testing.T, r *rig.Rig) {
			served(t, r.Do(exact(70, 30)))
			for range 20 {
				refused(t, r.Do(exact(70, 30)), string(empty)+"/tokensPerMinute")
			}
			for _, limit := range r.Quota(exact(1, 1)).Limits {
				if limit.Scope != empty && limit.Limit-limit.Remaining > map[bool]float64{true: 1, false: 100}[limit.Name == policy.RequestsPerDay] {
					t.Errorf("with %s empty: %+v", empty, limit)
				}
			}
		})
	}
}

func TestTenMinutesAtNineTenthsOfTheLimit(t *testing.T) {
	limits := policy.Limits{policy.RequestsPerMinute: 20, policy.TokensPerMinute: 40_000}
	virtual(t, rig.Policy(rig.Tenant("a", limits)), instant, func(t *testing.T, r *rig.Rig) {
		for range 180 {
			served(t, r.Do(chat(1900, 90)))
			time.Sleep(time.Minute / 18)
		}
	})
}

func TestAWaitWithinMaxWaitIsADelay(t *testing.T) {
	p := rig.Policy(rig.Tenant("a", policy.Limits{policy.RequestsPerMinute: 15, policy.RequestBurst: 1}))
	p.Tenants[0].MaxWait = 10 * time.Second
	virtual(t, p, instant, func(t *testing.T, r *rig.Rig) {
		start := time.Now()
		var answers []func() rig.Answer
		for range 3 {
			answers = append(answers, background(r, exact(5, 5)))
			synctest.Wait()
		}
		refused(t, r.Do(exact(5, 5)), "tenant/requestsPerMinute")
		if waited := time.Since(start); waited > 100*time.Millisecond {
			t.Errorf("a wait known to be too long was refused after %s", waited)
		}
		for i, answer := range answers {
			if served(t, answer()); time.Since(start).Round(time.Second) != time.Duration(i)*4*time.Second {
				t.Errorf("call %d ended after %s", i, time.Since(start))
			}
		}
	})
}

func TestOpenHoldsAreNotASpentBudget(t *testing.T) {
	virtual(t, rig.Policy(rig.Tenant("a", policy.Limits{policy.TokensPerDay: 5000})), rig.Config{}, func(t *testing.T, r *rig.Rig) {
		call := chat(10, 4000, `,"ignore_eos":false`)
		running := background(r, call)
		synctest.Wait()
		answer := refused(t, r.Do(call), "tenant/tokensPerDay")
		if answer.Problem().Code != "rate_limit_exceeded" || answer.Header.Get("X-Should-Retry") != "" || retryAfter(t, answer) > time.Minute {
			t.Errorf("%+v", answer)
		}
		served(t, running())
		served(t, r.Do(call))
	})
}

func TestBudgetsResetAtLocalMidnight(t *testing.T) {
	for _, test := range []struct {
		zone, day string
		length    time.Duration
	}{{"Asia/Tokyo", "2027-03-14", 24 * time.Hour}, {"America/New_York", "2027-03-14", 23 * time.Hour}, {"America/New_York", "2027-11-07", 25 * time.Hour}} {
		p := rig.Policy(rig.Tenant("a", policy.Limits{policy.USDPerDay: 100 * rig.TokenPrice}))
		p.Tenants[0].TimeZone = test.zone
		virtual(t, p, instant, func(t *testing.T, r *rig.Rig) {
			midnight, err := time.ParseInLocation(time.DateOnly, test.day, p.Tenants[0].Zone())
			if err != nil {
				t.Fatal(err)
			}
			r.Restart(time.Until(midnight))
			served(t, r.Do(exact(70, 30)))
			if wait := retryAfter(t, refused(t, r.Do(exact(70, 30)), "tenant/usdPerDay")); wait.Round(time.Minute) != test.length {
				t.Errorf("%v: told to wait %s", test, wait)
			}
			r.Restart(time.Until(midnight.Add(test.length - time.Second)))
			refused(t, r.Do(exact(70, 30)), "tenant/usdPerDay")
			time.Sleep(time.Second)
			served(t, r.Do(exact(70, 30)))
		})
	}
}

func TestATrickleStopsAtTheBudgetAndStaysStopped(t *testing.T) {
	virtual(t, rig.Policy(rig.Tenant("a", policy.Limits{policy.USDPerDay: rig.Dollar})), instant, func(t *testing.T, r *rig.Rig) {
		for quarter := range 96 {
			if answer := r.Do(exact(1000, 1000)); quarter < 50 {
				served(t, answer)
			} else {
				refused(t, answer, "tenant/usdPerDay")
			}
			r.Restart(15*time.Minute - time.Second)
		}
		if bill := r.Bill("a"); bill.NanoUSD != rig.Dollar || bill.Requests != 50 || bill.Refusals != 46 {
			t.Errorf("%+v", bill)
		}
	})
}

func TestSpendIsCountedBeforeThereIsALimit(t *testing.T) {
	virtual(t, unlimited(), instant, func(t *testing.T, r *rig.Rig) {
		served(t, r.Do(exact(70, 30)))
		r.Apply(rig.Policy(rig.Tenant("a", policy.Limits{policy.TokensPerDay: 150})))
		refused(t, r.Do(exact(70, 30)), "tenant/tokensPerDay")
	})
}

func TestConcurrencyHoldsForStreamsThatOutlastTheLease(t *testing.T) {
	virtual(t, rig.Policy(rig.Tenant("a", policy.Limits{policy.Concurrency: 2})), slow(3), func(t *testing.T, r *rig.Rig) {
		together(20, func(i int) {
			for r.Do(chat(10, 25, streamed).On(i)).Status == http.StatusTooManyRequests {
				time.Sleep(time.Second)
			}
		})
		if engine := r.Engine.Counters(); engine.MostOpen != 2 || engine.GeneratedTokens != 20*25 {
			t.Errorf("%+v", engine)
		}
	})
}

// slow is an engine that makes a token a second.
func slow(limiters int) rig.Config {
	config := rig.Config{Limiters: limiters}
	config.Engine.StepTime = time.Second
	return config
}
