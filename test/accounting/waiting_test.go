package accounting

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tokenweir/tokenweir/internal/policy"
	"github.com/tokenweir/tokenweir/internal/testkit/rig"
)

// slowCompletions answers each completion after a time, with the usage given.
func slowCompletions(took time.Duration, usage string) rig.Config {
	return rig.Config{Wrap: func(engine http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != completionsPath {
				engine.ServeHTTP(w, r)
				return
			}
			_, _ = io.Copy(io.Discard, r.Body)
			time.Sleep(took)
			_, _ = io.WriteString(w, `{"choices":[{"text":"x"}],"usage":{`+usage+`}}`)
		})
	}}
}

const sixHundred = `"prompt_tokens":10,"completion_tokens":590`

func TestAWaitingRequestMeetsANewLimit(t *testing.T) {
	virtual(t, rig.Policy(rig.Patient("a", policy.Limits{policy.Concurrency: 1})), slowCompletions(10*time.Second, sixHundred), func(t *testing.T, r *rig.Rig) {
		var calls []func() rig.Answer
		for range 8 {
			calls = append(calls, background(r, exact(10, 590)))
		}
		time.Sleep(time.Second)
		r.Apply(rig.Policy(rig.Patient("a", policy.Limits{policy.Concurrency: 1, policy.TokensPerDay: 1000})))
		for _, wait := range calls {
			wait()
		}
		if bill := r.Bill("a"); bill.Requests != 1 {
			t.Errorf("%d calls of 600 tokens were served on a budget of 1,000", bill.Requests)
		}
	})
}

func TestARequestThatWaitsPastMidnightBelongsToTheNewDay(t *testing.T) {
	virtual(t, rig.Policy(rig.Patient("a", policy.Limits{policy.TokensPerDay: 1000})), slowCompletions(20*time.Second, sixHundred), func(t *testing.T, r *rig.Rig) {
		r.Restart(24*time.Hour - 3*time.Second)
		first := background(r, exact(10, 590))
		time.Sleep(time.Second)
		served(t, r.Do(exact(10, 590)))
		served(t, first())
		r.Restart(0)
		if rows := r.Rows("a"); len(rows) != 2 || rows[0].Requests != 1 || rows[1].Requests != 1 {
			t.Errorf("rows = %+v", rows)
		}
	})
}

func TestAnEstimateDoesNotSpendABudget(t *testing.T) {
	slow := slowCompletions(30*time.Second, `"prompt_tokens":10,"completion_tokens":100`)
	virtual(t, rig.Policy(rig.Patient("a", policy.Limits{policy.TokensPerDay: 1000})), slow, func(t *testing.T, r *rig.Rig) {
		first := background(r, exact(10, 900))
		time.Sleep(25 * time.Second)
		served(t, r.Do(exact(10, 200)))
		served(t, first())
	})
}

func TestAWaitingBatchRequestTakesNoCapacity(t *testing.T) {
	batch := rig.Patient("b", nil)
	batch.Priority = policy.Batch
	p := rig.Policy(rig.Tenant("a", nil), batch)
	p.Pool.Limits, p.Pool.Capacity.MaxRequestsPerSecondPerReplica = policy.Limits{policy.TokensPerMinute: 3000}, 2
	virtual(t, p, instant, func(t *testing.T, r *rig.Rig) {
		served(t, r.Do(exact(1500, 1400)))
		waiting := background(r, exact(1500, 1400).As("b"))
		for range 20 {
			time.Sleep(1130 * time.Millisecond)
			served(t, r.Do(exact(1, 1)))
		}
		served(t, waiting())
	})
}

func TestATenantsAbortCutsARemovedKeysStream(t *testing.T) {
	virtual(t, rig.Policy(rig.Tenant("a", nil)), rig.Config{}, func(t *testing.T, r *rig.Rig) {
		stream := background(r, exact(10, 2000, streamed))
		time.Sleep(time.Second)
		braked := rig.Tenant("a", nil)
		braked.Keys, braked.Stop = nil, policy.Aborted
		r.Apply(rig.Policy(braked))
		if answer := stream(); answer.Err == nil || strings.Contains(answer.Body, "[DONE]") {
			t.Error("the stream ran to its end")
		}
	})
}

func TestAStreamThatObserveForwardsIsNotCut(t *testing.T) {
	observed := func(stop policy.Stop) *policy.Policy {
		p := rig.Policy(rig.Tenant("a", nil))
		p.Pool.Observe, p.Tenants[0].Stop = true, stop
		return p
	}
	virtual(t, observed(policy.Running), rig.Config{}, func(t *testing.T, r *rig.Rig) {
		stream := background(r, chat(10, 300, streamed, `,"chat_template":"x"`))
		time.Sleep(time.Second)
		r.Apply(observed(policy.Suspended))
		if answer := stream(); !strings.Contains(answer.Body, "[DONE]") {
			t.Errorf("%+v", answer)
		}
	})
}
