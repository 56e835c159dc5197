package chaos

import (
	"testing"
	"time"

	"github.com/tokenweir/tokenweir/internal/policy"
)

func TestLimitsHoldInAnOutage(t *testing.T) {
	t.Parallel()
	const pods, perMinute, burst, budget, smallBudget = 2, 120, 5, 10_000, 3
	server, config := startRedis(t, durable...)
	s := newSite(t, config)
	s.addTenant("rate", policy.Limits{policy.RequestsPerMinute: perMinute, policy.RequestBurst: burst}).MaxWait = 0
	s.addTenant("budget", policy.Limits{policy.TokensPerDay: budget}).MaxWait = 0
	s.addTenant("spent", policy.Limits{policy.RequestsPerDay: smallBudget}).MaxWait = 0
	s.start(pods)
	for _, p := range s.pods {
		p.awaitOutcome(chat{tenant: "spent", tokens: 1}, "429 tenant/requestsPerDay")
	}

	server.Kill()
	began := time.Now()
	rate, costly, spent := s.repeat(chat{tenant: "rate", tokens: 1}), s.repeat(chat{tenant: "budget", tokens: 5}), s.repeat(chat{tenant: "spent", tokens: 1})
	rate.await(t, "429 tenant/requestsPerMinute", 1)
	costly.await(t, "503", 1)
	time.Sleep(lasting(time.Second, 30*time.Second))
	for _, l := range []load{rate, costly, spent} {
		l.stop()
	}

	rate.only(t, "over its rate", served, "429 tenant/requestsPerMinute")
	most := pods*burst + int(time.Since(began).Minutes()*perMinute)
	t.Logf("rate: %d served, of at most %d", rate.outcomes[served], most)
	if got := rate.outcomes[served]; got < burst || got > most {
		t.Errorf("want at least one burst, and at most a burst for each pod and the refill")
	}
	costly.only(t, "over its share of a budget", served, "503")
	t.Logf("budget: %d tokens served, of at most %d", costly.used.Tokens, budget/20)
	if got := costly.used.Tokens; got == 0 || got > budget/20 || costly.examples["503"].retryAfter == "" {
		t.Errorf("want some, at most a twentieth of the budget, and then a Retry-After: %+v", costly.examples["503"])
	}
	spent.only(t, "already spent", "429 tenant/requestsPerDay", "503")

	server.Restart()
	s.awaitRest()
	s.awaitCharged("rate", rate.used)
	s.awaitCharged("budget", costly.used)
}

func TestConcurrencyIsSharedOutInAnOutage(t *testing.T) {
	t.Parallel()
	server, config := startRedis(t)
	s := newSite(t, config)
	s.addTenant("three", policy.Limits{policy.Concurrency: 3}).MaxWait = 0
	// These limiters never see Redis, so they know of each other only from the policy folder.
	server.Kill()
	s.start(2)
	for _, p := range s.pods {
		p.engine.Pause()
	}
	c := chat{tenant: "three", tokens: 1}
	clients := s.repeat(c, c, c, c)
	clients.await(t, "429 tenant/concurrency", 20)
	for _, p := range s.pods {
		p.awaitOpen(2)
	}
	for _, p := range s.pods {
		p.engine.Resume()
	}
	clients.await(t, served, 10)
	clients.stop()
	clients.only(t, "over its concurrency", served, "429 tenant/concurrency")
	for _, p := range s.pods {
		if most := p.engine.Counters().MostOpen; most != 2 {
			t.Errorf("an engine had %d requests at once, want half of 3, rounded up", most)
		}
	}
	server.Restart()
	s.awaitRest()
	s.awaitCharged("three", s.worked())
}

func TestRefuseModeServesNothingInAnOutage(t *testing.T) {
	t.Parallel()
	server, config := startRedis(t)
	s := newSite(t, config)
	s.policy.Pool.RefuseOnOutage = true
	s.addTenant("steady", nil)
	s.start(1)
	c := chat{tenant: "steady", tokens: 2}
	s.pods[0].awaitOutcome(c, served)

	server.Freeze()
	before := s.worked()
	refused := s.repeat(c, c, c)
	refused.await(t, "503", 10)
	time.Sleep(lasting(0, 5*time.Second))
	refused.stop()
	refused.only(t, "the tenant", "503")
	within(t, "longest stall", refused.stall, longestStall)
	if s.worked() != before || refused.examples["503"].retryAfter == "" {
		t.Errorf("want no work and a Retry-After, got %v and %+v", s.worked().minus(before), refused.examples["503"])
	}
	_, err := s.pods[0].get("/readyz")
	must(t, err)

	server.Thaw()
	s.pods[0].awaitOutcome(c, served)
	s.awaitRest()
	s.awaitCharged("steady", s.worked())
}
