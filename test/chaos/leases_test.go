package chaos

import (
	"context"
	"fmt"
	"net/http"
	"syscall"
	"testing"
	"time"

	"github.com/tokenweir/tokenweir/internal/policy"
	"github.com/tokenweir/tokenweir/internal/simengine"
)

func TestKilledLimiterReturnsSlotsAndKeepsProgress(t *testing.T) {
	t.Parallel()
	_, config := startRedis(t)
	s := newSite(t, config)
	s.addTenant("pair", policy.Limits{policy.Concurrency: 2}).MaxWait = 0
	s.policy.Pool.Limits = policy.Limits{policy.Concurrency: 2}
	s.start(2)
	victim, survivor := s.pods[0], s.pods[1]
	long, short := chat{tenant: "pair", tokens: 20_000, stream: true}, chat{tenant: "pair", tokens: 1}
	stream := func() answer { return victim.chat(t.Context(), long) }
	streams := startLoad(t, stream, stream)
	victim.awaitOpen(2)
	time.Sleep(lasting(0, 15*time.Second))
	var progress count
	eventually(t, func() error {
		if progress = s.spent("pair"); progress.Requests < 2 || progress.Tokens < 100 {
			return fmt.Errorf("progress is not charged as it is made: %v", progress)
		}
		return nil
	})
	others := survivor.awaitOutcome(short, "429 tenant/concurrency")
	time.Sleep(lasting(0, 700*time.Millisecond))

	victim.kill()
	killed := time.Now()
	streams.stop()
	others = others.plus(survivor.awaitOutcome(short, served))
	s.awaitNoHold(s.tenant("pair").Account())
	s.awaitNoHold(s.policy.Pool.Account())
	within(t, "time for the slots to return", time.Since(killed), 15*time.Second)
	victim.awaitOpen(0)
	s.awaitRest()

	charged := s.spent("pair")
	lost := s.worked().minus(charged)
	t.Logf("spend lost: %v (of %v)", lost, s.worked())
	if charged.minus(others).Tokens < progress.Tokens || lost.Requests != 0 {
		t.Errorf("%v is charged, but the killed streams alone had reached %v", charged, progress)
	}
	// Two streams make 200 tokens in two seconds. On a starved machine a count that lags is topped up by an estimate.
	if full && (lost.Tokens < 0 || lost.Tokens > 200) {
		t.Errorf("want at most the last two seconds lost, and nothing charged that was not made")
	}
	s.awaitCharged("pair", charged)
	s.checkKeys()
}

func TestStoppedLimiterFinishesAndStoresItsStreams(t *testing.T) {
	t.Parallel()
	_, config := startRedis(t)
	s := newSite(t, config)
	s.addTenant("steady", nil)
	s.start(1)
	p := s.pods[0]
	p.engine.Pause()
	answers := make(chan answer, 1)
	go func() { answers <- p.chat(t.Context(), chat{tenant: "steady", tokens: 20, stream: true}) }()
	p.awaitOpen(1)
	must(t, p.process.Signal(syscall.SIGTERM))
	p.engine.Resume()
	if a := <-answers; a.outcome != served {
		t.Errorf("the stream ended as %+v", a)
	}
	<-p.exited
	s.awaitCharged("steady", s.worked())
}

func TestEngineFaultsLockNobodyOut(t *testing.T) {
	t.Parallel()
	_, config := startRedis(t)
	s := newSite(t, config)
	s.addTenant("single", policy.Limits{policy.Concurrency: 1})
	s.start(2)
	faulty, sound := s.pods[0], s.pods[1]
	for name, fault := range map[string]simengine.Fault{
		"502": {Status: http.StatusBadGateway}, "hang": {Hang: true}, "reset": {Reset: true}, "error": {FailAfter: 3}, "cut": {CutAfter: 3},
	} {
		faulty.engine.Inject(fault)
		for _, stream := range []bool{false, true} {
			ctx, giveUp := context.WithTimeout(t.Context(), time.Second)
			a := faulty.chat(ctx, chat{tenant: "single", tokens: 10, stream: stream})
			giveUp()
			if a.outcome == served && a.used.NanoUSD >= priced(0, 0, 10).NanoUSD {
				t.Errorf("%s: the fault did not strike: %+v", name, a)
			}
			next := sound.chat(t.Context(), chat{tenant: "single", tokens: 1})
			if next.outcome != served {
				t.Errorf("after %s, the next call got %+v", name, next)
			}
			within(t, fmt.Sprintf("wait of the next call after %s (stream: %v)", name, stream), next.stall, time.Second)
		}
	}
	s.awaitRest()
	s.awaitNoHold(s.tenant("single").Account())
}
