//go:build e2e

package e2e

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
	_ "time/tzdata" // the node may have no zone files
)

func TestFreePlan(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	key := s.key("free")
	s.kubectl("create", "secret", "generic", "free-keys", "--from-literal=web="+key)
	s.create(sample(t, "pool-chat")+sample(t, "tenant-free")+"  timeZone: "+middayZone, "--sim-step-time=50ms")
	before := s.incarnations()

	t.Run("a huge paste never reaches generation", func(t *testing.T) { s.in(t).hugePaste(key) })
	t.Run("a closed stream is charged what it used", func(t *testing.T) { s.in(t).closedStream(key) })
	t.Run("a third chat waits or is refused", func(t *testing.T) { s.in(t).thirdChat(key) })
	t.Run("there is no way in without a key", func(t *testing.T) { s.in(t).noWayAround() })
	t.Run("top and usage agree with the engines", func(t *testing.T) { s.in(t).topAndUsage(key) })

	if !slices.Equal(before, s.incarnations()) {
		t.Error("a container was restarted")
	}
	if failed := s.kubectl("get", "events", "--field-selector=reason=Unhealthy"); strings.Contains(failed, "Liveness") {
		t.Errorf("probes failed:\n%s", failed)
	}
}

func (s site) hugePaste(key string) {
	t := s.t
	r := chat{key: key, prompt: 50_000, output: 4096}.to(s.service())
	must(t, r.is(429, "tenant/tokensPerMinute"))
	if refusal := decode[struct{ Error struct{ Type, Code string } }](t, r.body).Error; refusal.Type != "tokens" || refusal.Code != "request_too_large" {
		t.Errorf("refusal = %s", r.body)
	}
	if input, output := engineTokens(t, s.podURLs()); input+output != 0 {
		t.Errorf("the engines read %d tokens and generated %d", input, output)
	}
	t.Log(r.body)
}

func (s site) closedStream(key string) {
	t, service, pods := s.t, s.service(), s.podURLs()
	header, hangUp := openStream(t, service, key, 40)
	hangUp()
	left, err := strconv.Atoi(header.Get("X-Ratelimit-Remaining-Tokens"))
	if err != nil || left > 40_000-4096 {
		t.Errorf("the stream left %d tokens of 40,000 (%v), so it did not hold 4,096", left, err)
	}
	settled := s.settledQuota(key)
	_, generated := engineTokens(t, pods)
	charged := settled.Today.OutputTokens
	t.Logf("closed after 40 tokens: charged %d, the engine generated %d", charged, generated)
	// The engine runs on until the hang-up reaches it, which takes longer on a busy machine.
	if charged < 40 || charged > generated || charged > 140 {
		t.Error("the charge is not about 40")
	}
	if left := settled.limit("tokensPerMinute").Remaining; left < 39_700 {
		t.Errorf("%v tokens are left, so the hold was not refunded", left)
	}
}

// settledQuota waits until none of the tenant's requests is open, in an engine or in Redis.
func (s site) settledQuota(key string) (q quota) {
	s.t.Helper()
	pods := s.podURLs()
	eventually(s.t, "requests to settle", func() error {
		q = quotaOf(s.t, pods[0], key)
		slots := q.limit("concurrency")
		return equal(slots.Limit-slots.Remaining+q.limit("usdPerDay").Held+metric(s.t, "vllm:num_requests_running", pods...), 0)
	})
	return q
}

func (s site) thirdChat(key string) {
	t, service, pods := s.t, s.service(), s.podURLs()
	a, b := pods[0], pods[1]
	for round, urls := range [][3]string{{service, service, service}, {a, a, a}, {a, a, b}, {a, b, a}} {
		_, closeFirst := openStream(t, urls[0], key, 1)
		_, closeSecond := openStream(t, urls[1], key, 1)
		answer := make(chan reply, 1)
		go func() { answer <- chat{key: key}.to(urls[2]) }()

		// The first round waits out maxWait; the others free a slot while the third chat waits.
		free := time.After(2 * time.Second)
		if round == 0 {
			free = nil
		}
		select {
		case r := <-answer:
			must(t, r.is(429, "tenant/concurrency"))
			t.Logf("round %d: %s", round, r.body)
		case <-free:
			must(t, equal(metric(t, "vllm:num_requests_running", pods...), 2))
			closeFirst()
			r := <-answer
			if r.status != 200 {
				must(t, r.is(429, "tenant/concurrency"))
			}
			t.Logf("round %d: waited until a slot was freed, then got %d", round, r.status)
		}
		closeFirst()
		closeSecond()
		s.settledQuota(key)
	}
}

func (s site) noWayAround() {
	t := s.t
	must(t, chat{}.to(s.service()).is(401, ""))
	must(t, chat{key: s.key("stranger")}.to(s.service()).is(401, ""))

	s.startClient("default", "")
	const fetch = `timeout 60 wget -qO- "$1/health"`
	_, err := s.inClient(fetch, "http://vllm")
	must(t, err)
	for _, pod := range s.pods(enginePods) {
		args := pod.Spec.Containers[0].Args
		enginePort := args[len(args)-1]
		_, err := s.inClient(fetch, podURL(pod, "8000"))
		must(t, err)
		if _, err := s.inClient(fetch, podURL(pod, enginePort)); err == nil || !strings.Contains(err.Error(), "Connection refused") {
			t.Errorf("calling the engine's port %s from another pod: %v", enginePort, err)
		}
	}
}

func (s site) topAndUsage(key string) {
	t := s.t
	today := s.settledQuota(key).Today
	input, _ := engineTokens(t, s.podURLs())
	must(t, equal(today.InputTokens, input))

	zone, err := time.LoadLocation(middayZone)
	must(t, err)
	type row struct {
		Tenant string
		usage
	}
	rows := decode[struct{ Rows []row }](t, s.tokenweir("usage", "--by=tenant", "--month="+time.Now().In(zone).Format("2006-01"), "--output=json")).Rows
	if !slices.Contains(rows, row{s.name + "/free", today}) {
		t.Errorf("usage = %+v, want a row with %+v", rows, today)
	}

	s.awaitField("tenantquota/free", "{.status.today.outputTokens}", fmt.Sprint(today.OutputTokens))
	top := s.tokenweir("top", "--namespace="+s.name)
	t.Logf("\n%s\n%s", top, s.kubectl("get", "modelpools,tenantquotas"))
	if !strings.Contains(top, "chat") || !strings.Contains(top, "free") {
		t.Error("top lacks the pool or the tenant")
	}
}

func TestBudgetsStopALoop(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	// A hundred times the sample's prices, so that a dollar goes in seconds.
	s.create(poolManifest("pricing: {inputPerMillion: 60, outputPerMillion: 240}") +
		s.tenant("leaked", "limits: {usdPerDay: 1}") + s.tenant("busy", "limits: {gpuSecondsPerDay: 5}"))

	s.loopUntilSpent(chat{key: s.key("leaked"), prompt: 100, output: 30}, "tenant/usdPerDay")
	charged := s.settledQuota(s.key("leaked")).Today
	input, output := engineTokens(t, s.podURLs())
	cost := float64(60*input+240*output) / 1e6
	t.Logf("the loop stopped after %d requests: charged $%.5f, the engines did $%.5f of work", charged.Requests, charged.USD, cost)
	if cost > 1 || cost < 0.9 || math.Abs(charged.USD-cost) > 1e-9 {
		t.Error("want both equal, and between $0.90 and $1.00")
	}

	s.loopUntilSpent(chat{key: s.key("busy"), output: 30}, "tenant/gpuSecondsPerDay")
	used := s.settledQuota(s.key("busy")).Today.GPUSeconds
	t.Logf("a cap of 5 GPU-seconds stopped the loop at %.2f", used)
	if used < 5 {
		t.Error("it stopped early")
	}
	eventually(t, "an Event", func() error {
		return equal(strings.Contains(s.kubectl("get", "events", "--field-selector=reason=BudgetSpent"), "tenantquota/leaked"), true)
	})
}

// loopUntilSpent has eight clients repeat a request, whatever the answer, until each is told not to retry.
func (s site) loopUntilSpent(request chat, limit string) {
	s.t.Helper()
	service, deadline := s.service(), time.Now().Add(patience)
	var loops sync.WaitGroup
	for range 8 {
		loops.Go(func() {
			r := request.to(service)
			for ; r.header.Get("X-Should-Retry") != "false" && time.Now().Before(deadline); r = request.to(service) {
				time.Sleep(20 * time.Millisecond)
			}
			if err := r.is(429, limit); err != nil || !strings.Contains(r.body, "insufficient_quota") {
				s.t.Errorf("the loop ended with %s (%v)", r.body, err)
			}
		})
	}
	loops.Wait()
}
