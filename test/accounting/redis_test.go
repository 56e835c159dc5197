package accounting

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tokenweir/tokenweir/internal/policy"
	"github.com/tokenweir/tokenweir/internal/simengine"
	"github.com/tokenweir/tokenweir/internal/testkit/redistest"
	"github.com/tokenweir/tokenweir/internal/testkit/rig"
)

var seeds = flag.Int("seeds", 2, "how many seeds the crowded budget is tested with")

// onRedis starts limiters that share a real Redis.
func onRedis(t *testing.T, limiters int, engine simengine.Config, tenants ...policy.Tenant) (*rig.Rig, *redistest.Server) {
	t.Helper()
	// A test that spans midnight would get a second day's budget.
	if left := time.Until(time.Now().Truncate(24 * time.Hour).Add(24 * time.Hour)); left < 10*time.Minute {
		for i := range tenants {
			tenants[i].TimeZone = "Asia/Tokyo"
		}
	}
	redis := redistest.Start(t)
	return rig.Start(t, rig.Policy(tenants...), rig.Config{Limiters: limiters, Redis: redis, Engine: engine}), redis
}

var brisk = simengine.Config{StepTime: 200 * time.Microsecond, DecodeTime: time.Microsecond, PrefillTime: time.Nanosecond}

func TestParallelCallsCannotAllPassBeforeAnyIsCharged(t *testing.T) {
	limits := policy.Limits{policy.TokensPerMinute: 1, policy.TokenBurst: 1000}
	r, _ := onRedis(t, 3, simengine.Config{Instant: true}, rig.Tenant("a", limits))
	r.Engine.Pause()
	var refusals atomic.Int32
	done := make(chan struct{})
	go func() {
		defer close(done)
		together(50, func(i int) {
			if r.Do(exact(100, 100).On(i)).Status != http.StatusOK {
				refusals.Add(1)
			}
		})
	}()
	r.Await("every call to be decided", func() bool { return int(refusals.Load())+r.Engine.Counters().Open == 50 })
	r.Engine.Resume()
	<-done
	if admitted := 50 - refusals.Load(); admitted > 5 || admitted == 0 {
		t.Errorf("%d admitted", admitted)
	}
}

func TestADollarBuysTheSameOnAnyNumberOfPods(t *testing.T) {
	for _, pods := range []int{1, 5} {
		r, _ := onRedis(t, pods, simengine.Config{Instant: true}, rig.Patient("a", policy.Limits{policy.USDPerDay: rig.Dollar}))
		for i := range 50 {
			served(t, r.Do(exact(1000, 1000).On(i)))
		}
		r.Restart(0)
		for pod := range pods {
			refused(t, r.Do(exact(1, 1).On(pod)), "tenant/usdPerDay")
		}
		billMatchesEngine(t, r)
	}
}

// At this pace the limiter runs tabs, until the budget is nearly spent.
func TestAVeryBusyTenantStopsExactlyAtItsBudget(t *testing.T) {
	const requests = 8000
	r, _ := onRedis(t, 1, simengine.Config{Instant: true}, rig.Patient("a", policy.Limits{policy.TokensPerDay: 2 * requests}))
	together(16, func(int) {
		for r.Do(exact(1, 1)).Status == http.StatusOK {
		}
	})
	refused(t, r.Do(exact(1, 1)), "tenant/tokensPerDay")
	if served := r.Engine.Counters().Requests; served != requests {
		t.Errorf("%d were served", served)
	}
	billMatchesEngine(t, r)
}

func TestSlotsComeBackHoweverARequestEnds(t *testing.T) {
	r, _ := onRedis(t, 2, brisk, rig.Patient("a", policy.Limits{policy.Concurrency: 1}))
	for i := range 20 {
		for _, path := range generatingPaths {
			served(t, r.Do(generate(path, 10, 3, []string{"", streamed}[i%2]).On(i)))
			served(t, r.Until(t.Context(), generate(path, 10, 30_000, streamed).On(i), rig.AfterEvents(5)))
			ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i)*time.Millisecond)
			r.Until(ctx, generate(path, 10, 30_000).On(i+1), nil)
			cancel()
		}
		served(t, r.Do(post("/v1/embeddings", `{"input":"a"}`)))
	}
}

// With no waiting allowed, any slot that came back late would show as a refusal.
func TestTheNextCallFindsTheSlotFree(t *testing.T) {
	virtual(t, rig.Policy(rig.Tenant("a", policy.Limits{policy.Concurrency: 1})), rig.Config{Limiters: 2}, func(t *testing.T, r *rig.Rig) {
		for i := range 20 {
			for _, path := range generatingPaths {
				served(t, r.Do(generate(path, 10, 3, []string{"", streamed}[i%2]).On(i)))
				served(t, r.Until(t.Context(), generate(path, 10, 4096, streamed).On(i+1), rig.AfterEvents(5)))
			}
		}
	})
}

func TestFailuresLeaveNoHoldAndNoWrongCharge(t *testing.T) {
	limits := policy.Limits{policy.USDPerDay: 100 * rig.Dollar, policy.Concurrency: 50}
	r, _ := onRedis(t, 3, brisk, rig.Patient("a", limits))
	faults := []simengine.Fault{{Status: http.StatusBadGateway}, {Reset: true}, {Status: http.StatusInternalServerError}, {FailAfter: 3}}
	for round := range 50 {
		fault := faults[round%len(faults)]
		fault.Times = 7
		r.Engine.Inject(fault)
		together(20, func(i int) {
			// Only a stream reports what was generated before a failure.
			mode := map[bool]string{true: streamed}[i%2 == 0 || fault.FailAfter > 0]
			call := chat(10+i, 8, mode)
			if i%7 == 0 {
				call = chat(10, 8, `,"model":"unknown"`)
			}
			r.Do(call.On(i))
		})
	}
	r.Await("every hold to end", func() bool {
		state := r.Quota(chat(1, 1))
		return limitOf(t, state, policy.ScopeTenant, policy.USDPerDay).Held+limitOf(t, state, policy.ScopeTenant, policy.Concurrency).Held == 0
	})
	billMatchesEngine(t, r)
}

func TestARetryStormIsAnsweredWithoutRedis(t *testing.T) {
	r, redis := onRedis(t, 1, simengine.Config{Instant: true}, rig.Tenant("a", policy.Limits{policy.RequestsPerDay: 1}))
	served(t, r.Do(exact(5, 5)))
	scriptCalls := func() (calls int) {
		for _, match := range regexp.MustCompile(`cmdstat_(?:eval|fcall)\w*:calls=(\d+)`).FindAllStringSubmatch(fmt.Sprint(redis.Do("INFO", "commandstats")), -1) {
			n, _ := strconv.Atoi(match[1])
			calls += n
		}
		return calls
	}
	before, start := scriptCalls(), time.Now()
	for i := range 2000 {
		refused(t, r.Do(exact(5, 5).With("X-User-Id", strconv.Itoa(i))), "tenant/requestsPerDay")
	}
	// The refusal is checked again, and the count stored, every second.
	if calls, most := scriptCalls()-before, 20+10*int(time.Since(start).Seconds()); before == 0 || calls > most {
		t.Errorf("2,000 refusals took %d calls to Redis, after %d for one request", calls, before)
	}
	if bill := r.Bill("a"); bill.Refusals < 2000 {
		t.Errorf("the ledger has %d refusals", bill.Refusals)
	}
}

// 200 clients spend one budget through three limiters, until each is told that it is spent.
func TestACrowdNeverExceedsABudgetAndCanUseIt(t *testing.T) {
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			engine := brisk
			engine.OutputTokens, engine.StreamInterval = 120, 2
			r, _ := onRedis(t, 3, engine, rig.Patient("a", policy.Limits{policy.USDPerDay: rig.Dollar}))
			together(200, func(client int) {
				random := rand.New(rand.NewPCG(seed, uint64(client)))
				for {
					answer := randomCall(t.Context(), r, random)
					if answer.Header.Get("X-Should-Retry") == "false" {
						return
					}
					if answer.Err == nil && answer.Status != http.StatusOK && answer.Status != http.StatusTooManyRequests {
						t.Errorf("%d %s", answer.Status, answer.Body)
						return
					}
				}
			})
			bill, counters := r.Bill("a"), r.Engine.Counters()
			work := (counters.PromptTokens + counters.GeneratedTokens) * rig.TokenPrice
			t.Logf("charged $%.5f for work worth $%.5f, in %d requests of which %d were cut",
				float64(bill.NanoUSD)/1e9, float64(work)/1e9, counters.Requests, counters.Aborted)
			if bill.NanoUSD > rig.Dollar || bill.NanoUSD < rig.Dollar/100*95 {
				t.Error("the charge is not between $0.95 and $1")
			}
			// What a cut request cost the engine is known only as far as the engine has reported it.
			if work > rig.Dollar+counters.Aborted*int64(engine.OutputTokens)*rig.TokenPrice || work < rig.Dollar/100*90 {
				t.Error("the engine's work is too far from the charge")
			}
		})
	}
}

func randomCall(ctx context.Context, r *rig.Rig, random *rand.Rand) rig.Answer {
	path := generatingPaths[random.IntN(len(generatingPaths))]
	prompt, output := 1+random.IntN([]int{30, 300, 1500}[random.IntN(3)]), []int{0, 20, 200, 2000}[random.IntN(4)]
	if path == messagesPath && output == 0 {
		output = 4096
	}
	fields := `,"ignore_eos":false`
	var enough func(string) bool
	if random.IntN(2) == 0 {
		if fields += streamed; random.IntN(3) == 0 {
			enough = rig.AfterEvents(1 + random.IntN(30))
		}
	} else if random.IntN(10) == 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(random.IntN(50))*time.Millisecond)
		defer cancel()
	}
	return r.Until(ctx, generate(path, prompt, output, fields).On(random.IntN(3)), enough)
}
