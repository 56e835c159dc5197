package chaos

import (
	"fmt"
	"testing"
	"time"

	"github.com/tokenweir/tokenweir/internal/redisconn"
)

const longestStall = 500 * time.Millisecond

// outage is one way for Redis to fail.
type outage struct {
	redis redisconn.Config
	// begin breaks Redis. End mends it, and is nil if it mends itself.
	begin, end func()
	// mayLose is how long before the failure a write may have been made and still be lost with it.
	mayLose time.Duration
}

// ride takes two limiters through an outage under load. One tenant calls throughout; another only while
// Redis is broken, so none of its use can have been lost with Redis's own data.
func ride(t *testing.T, o outage) {
	s := newSite(t, o.redis)
	s.addTenant("steady", nil)
	s.addTenant("meanwhile", nil)
	s.start(2)
	steady := s.repeat(mixed("steady")...)
	steady.await(t, served, 10)
	time.Sleep(lasting(0, 5*time.Second))
	safe := s.spent("steady")
	time.Sleep(o.mayLose)

	o.begin()
	atRisk := s.worked().minus(safe)
	meanwhile := s.repeat(mixed("meanwhile")...)
	meanwhile.await(t, served, 10)
	time.Sleep(lasting(time.Second, 30*time.Second))
	meanwhile.stop()
	if o.end != nil {
		for _, p := range s.pods {
			p.awaitMetric("tokenweir_store_degraded", 1)
		}
		o.end()
	}
	mended := time.Now()
	for _, p := range s.pods {
		p.awaitMetric("tokenweir_store_degraded", 0)
		p.awaitMetric("tokenweir_store_unreplayed", 0)
	}
	if o.end != nil {
		within(t, "time to recover and replay", time.Since(mended), 15*time.Second)
	}
	steady.stop()
	s.awaitRest()

	steady.only(t, "the steady tenant", served)
	meanwhile.only(t, "the tenant that called during the outage", served)
	within(t, "longest stall", max(steady.stall, meanwhile.stall), longestStall)
	if worked, told := s.worked(), steady.used.plus(meanwhile.used); worked != told {
		t.Errorf("the engines did %v, but clients were told of %v", worked, told)
	}
	s.awaitCharged("meanwhile", meanwhile.used)
	if o.mayLose == 0 {
		s.awaitCharged("steady", steady.used)
	}
	s.checkLoss("steady", steady.used, atRisk)
	s.checkKeys()
}

// checkLoss logs how much of a tenant's use went uncharged. That must be no more than most, and nothing may be charged twice.
func (s *site) checkLoss(tenant string, used, most count) {
	s.t.Helper()
	s.awaitNoHold(s.tenant(tenant).Account())
	var lost count
	eventually(s.t, func() error {
		lost = used.minus(s.spent(tenant))
		if min(lost.Requests, lost.Tokens, lost.NanoUSD) < 0 || lost.Tokens > most.Tokens || lost.NanoUSD > most.NanoUSD {
			return fmt.Errorf("%s used %v, of which %v is not charged; want between nothing and %v", tenant, used, lost, most)
		}
		return nil
	})
	s.t.Logf("spend lost: %v (of %v)", lost, used)
}

func TestRedisKilled(t *testing.T) {
	t.Parallel()
	server, config := startRedis(t, durable...)
	ride(t, outage{redis: config, begin: server.Kill, end: server.Restart})
}

// A frozen server still takes in commands, and runs them when it thaws, long after they timed out.
func TestRedisFrozen(t *testing.T) {
	t.Parallel()
	server, config := startRedis(t)
	ride(t, outage{redis: config, begin: server.Freeze, end: server.Thaw})
}

func TestRedisRestartedEmpty(t *testing.T) {
	t.Parallel()
	server, config := startRedis(t)
	s := newSite(t, config)
	account := s.addTenant("steady", nil).Account()
	s.start(2)
	before := s.repeat(mixed("steady")...)
	before.await(t, served, 10)
	time.Sleep(lasting(0, 5*time.Second))
	before.stop()
	s.awaitRest()
	s.awaitCharged("steady", before.used)
	status := s.balance(account)

	server.Kill()
	after := s.repeat(mixed("steady")...)
	after.await(t, served, 10)
	time.Sleep(lasting(time.Second, 30*time.Second))
	server.Restart()
	for _, p := range s.pods {
		p.awaitMetric("tokenweir_store_degraded", 0)
	}
	after.stop()
	s.awaitRest()
	after.only(t, "the tenant", served)
	within(t, "longest stall", after.stall, longestStall)
	s.awaitCharged("steady", after.used)
	t.Log("before restoring:")
	s.checkLoss("steady", s.worked(), before.used)

	// A second manager may restore the same loss.
	for range 2 {
		eventually(t, func() error { return s.store().Restore(t.Context(), account, status.epoch, status.budgets) })
	}
	t.Log("after restoring:")
	s.checkLoss("steady", s.worked(), count{})
	s.checkKeys()
}
