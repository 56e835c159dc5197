//go:build chaos && linux

package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tokenweir/tokenweir/internal/policy"
)

// gauges are the figures that must stay flat, each with how far it may wander.
var gauges = []struct {
	name        string
	unit, slack float64
}{
	{"go_goroutines", 1, 10}, {"process_open_fds", 1, 10}, {"go_memstats_next_gc_bytes", 1 << 20, 2}, {"process_resident_memory_bytes", 1 << 20, 4},
}

func TestSoak(t *testing.T) {
	const minutes = 10
	_, config := startRedis(t)
	s := newSite(t, config)
	s.policy.Pool.Limits = policy.Limits{policy.Concurrency: 1000}
	s.addTenant("steady", nil)
	s.addTenant("capped", policy.Limits{policy.RequestsPerMinute: 60}).MaxWait = 0
	limitEveryScope(s.addTenant("fickle", nil))
	s.addTenant("passing", nil)
	s.start(2)

	steady, capped := s.repeat(mixed("steady")...), s.repeat(chat{tenant: "capped", tokens: 2})
	var ids atomic.Int64
	var clients []func() answer
	for _, p := range s.pods {
		hangUp := func() answer {
			return p.chat(t.Context(), chat{tenant: "fickle", tokens: 4096, stream: true, hangUpAfter: 1 + rand.IntN(20), header: idHeaders(ids.Add(1))})
		}
		clients = append(clients, hangUp, hangUp, func() answer {
			ctx, giveUp := context.WithTimeout(t.Context(), rand.N(100*time.Millisecond))
			defer giveUp()
			p.chat(ctx, chat{tenant: "fickle", tokens: 4096, header: idHeaders(ids.Add(1))})
			return answer{outcome: hungUp}
		})
	}
	fickle := startLoad(t, clients...)

	samples := map[string][]float64{}
	for second := range minutes * 60 {
		time.Sleep(time.Second)
		s.tenant("steady").Limits[policy.RequestsPerMinute]++
		s.policy.Tenants[len(s.policy.Tenants)-1].ID = idOf(fmt.Sprint("passing-", second))
		s.publish()
		for _, gauge := range gauges {
			samples[gauge.name] = append(samples[gauge.name], max(s.pods[0].metric(gauge.name), s.pods[1].metric(gauge.name))/gauge.unit)
		}
	}
	for _, gauge := range gauges {
		var medians []float64
		for minute := range slices.Chunk(samples[gauge.name], 60) {
			medians = append(medians, slices.Sorted(slices.Values(minute))[30])
		}
		t.Logf("%s, median of each minute: %.1f", gauge.name, medians)
		if medians[minutes-1] > medians[1]+gauge.slack {
			t.Errorf("%s has grown since the second minute", gauge.name)
		}
	}

	for _, l := range []load{steady, capped, fickle} {
		l.stop()
	}
	s.awaitRest()
	steady.only(t, "the steady tenant", served)
	capped.only(t, "the capped tenant", served, "429 tenant/requestsPerMinute")
	fickle.only(t, "the tenant that hangs up", hungUp)
	s.awaitCharged("steady", steady.used)
	s.awaitCharged("capped", capped.used)
	s.awaitNoHold(s.tenant("fickle").Account())
	s.awaitNoHold(s.policy.Pool.Account())
	for _, p := range s.pods {
		p.awaitOpen(0)
	}
	worked, charged := s.worked().minus(steady.used).minus(capped.used), s.spent("fickle")
	t.Logf("for the hang-ups the engines did %v, and %v was charged", worked, charged)
	// A plain call that is abandoned has no count from the engine, so its charge is an estimate.
	if off := charged.minus(worked).Tokens; max(off, -off) > 10*worked.Requests {
		t.Error("the charge is off by more than 10 tokens for each hang-up")
	}
	s.checkKeys()
}
