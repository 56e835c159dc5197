package queue_test

import (
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/tokenweir/tokenweir/internal/limiter/queue"
	"github.com/tokenweir/tokenweir/internal/policy"
)

func stream(tenant string, prompt int64) queue.Request {
	return queue.Request{Tenant: tenant, PromptTokens: prompt, Generates: true, Stream: true}
}

func plain(tenant string, prompt int64) queue.Request {
	return queue.Request{Tenant: tenant, PromptTokens: prompt, Generates: true}
}

// measure shows the queue an engine that reads 10,000 tokens a second.
func measure(t *testing.T, q *queue.Queue) {
	ticket := enter(t, q, stream("probe", 5000)).mustRun(t)
	time.Sleep(500 * time.Millisecond)
	ticket.FirstToken(5000)
	ticket.Done(5000, 1, true)
}

func TestGateKeepsOneBatchBehindTheOldestPrompt(t *testing.T) {
	scenario(t, queue.Config{BatchTokens: 2000}, func(t *testing.T, q *queue.Queue) {
		all := enterMany(t, q, 10, stream("a", 1000))
		time.Sleep(time.Minute)
		wantLoad(t, q, 3, 7)
		all[1].mustRun(t).FirstToken(1000) // so the first has been read too
		wantLoad(t, q, 4, 6)
		time.Sleep(time.Minute)
		wantLoad(t, q, 5, 5)
	})
}

func TestGateCanBeOff(t *testing.T) {
	scenario(t, queue.Config{BatchTokens: -1}, func(t *testing.T, q *queue.Queue) {
		enterMany(t, q, 10, stream("a", 100_000))
		wantLoad(t, q, 10, 0)
	})
}

func TestLightTenantsPassTheGateOneAtATime(t *testing.T) {
	scenario(t, queue.Config{}, func(t *testing.T, q *queue.Queue) {
		enterMany(t, q, 10, stream("flood", 4000))
		first, second := enter(t, q, stream("a", 4000)), enter(t, q, stream("b", 4000))
		if second.running() {
			t.Error("two passed a closed gate")
		}
		first.mustRun(t).FirstToken(0)
		second.mustRun(t)
	})
}

func TestPlainCallsArePacedAtTheMeasuredSpeed(t *testing.T) {
	scenario(t, queue.Config{}, func(t *testing.T, q *queue.Queue) {
		measure(t, q)
		enterMany(t, q, 200, plain("a", 50_000))
		time.Sleep(50 * time.Second)
		wantLoad(t, q, 11, 189)
		// With nothing to confirm the speed, the gate lets go.
		time.Sleep(5 * time.Minute)
		wantLoad(t, q, 200, 0)
	})
}

func TestPlainCallsThatOutrunTheEstimateRaiseIt(t *testing.T) {
	scenario(t, queue.Config{}, func(t *testing.T, q *queue.Queue) {
		measure(t, q)
		cached := enter(t, q, plain("a", 100_000)).mustRun(t)
		time.Sleep(500 * time.Millisecond)
		cached.Done(100_000, 10, true)
		enterMany(t, q, 10, plain("a", 100_000))
		time.Sleep(5 * time.Second)
		wantLoad(t, q, 6, 4)
	})
}

func TestOneSmallPromptIsNoMeasureOfSpeed(t *testing.T) {
	scenario(t, queue.Config{}, func(t *testing.T, q *queue.Queue) {
		ticket := enter(t, q, stream("a", 10)).mustRun(t)
		time.Sleep(time.Second)
		ticket.FirstToken(10)
		enterMany(t, q, 50, plain("a", 5000))
		wantLoad(t, q, 51, 0)
	})
}

func TestRejectedPromptReopensTheGate(t *testing.T) {
	scenario(t, queue.Config{}, func(t *testing.T, q *queue.Queue) {
		measure(t, q)
		huge, next := enter(t, q, plain("a", 800_000)), enter(t, q, plain("a", 10))
		wantLoad(t, q, 1, 1)
		huge.mustRun(t).Done(0, 0, false)
		next.mustRun(t)
	})
}

func TestImpossiblePromptsDoNotShutTheGate(t *testing.T) {
	scenario(t, queue.Config{}, func(t *testing.T, q *queue.Queue) {
		measure(t, q)
		for _, tenant := range []string{"a", "b", "c"} {
			enter(t, q, plain(tenant, 5_000_000))
		}
		enter(t, q, stream("polite", 13)).mustRun(t)
	})
}

// Whatever happens, slots and the queue's length are never exceeded, and everything drains.
func TestRandomTraffic(t *testing.T) {
	type event struct {
		Kind, Pick int
		Request    queue.Request
	}
	events := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) event {
		return event{rapid.IntRange(0, 7).Draw(t, "kind"), rapid.IntRange(0, 2000).Draw(t, "pick"), queue.Request{
			Tenant:       rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "tenant"),
			Priority:     policy.Priority(rapid.IntRange(-1, 1).Draw(t, "priority")),
			Sequences:    rapid.IntRange(0, 9).Draw(t, "sequences"),
			PromptTokens: rapid.Int64Range(0, 9000).Draw(t, "prompt"),
			Generates:    rapid.Bool().Draw(t, "generates"),
			Stream:       rapid.Bool().Draw(t, "stream"),
			MaxWait:      rapid.SampledFrom([]time.Duration{-1, time.Second, time.Hour}).Draw(t, "wait"),
		}}
	}), 50, 150)
	for seed := range 100 {
		scenario(t, queue.Config{Slots: 8, MaxLength: 6, BorrowBelowPercent: 25, MaxRequestsPerSecond: 20}, func(t *testing.T, q *queue.Queue) {
			q.SetRate(3, 4)
			all := []*attempt{enter(t, q, queue.Request{})}
			for _, e := range events.Example(seed) {
				a := all[e.Pick%len(all)]
				switch ticket, _ := a.result(); {
				case e.Kind < 3:
					all = append(all, enter(t, q, e.Request))
				case e.Kind == 3:
					time.Sleep(time.Duration(e.Pick) * time.Millisecond)
				case ticket == nil:
					a.hangUp()
				case e.Kind == 4:
					ticket.FirstToken(e.Request.PromptTokens)
				default:
					ticket.Done(e.Request.PromptTokens, int64(e.Pick), e.Kind != 5)
				}
				synctest.Wait()
				if load := q.Stats(); load.Busy > 8 || load.Waiting > 6 {
					t.Fatalf("seed %d: %+v", seed, load)
				}
			}
			for range 7 {
				time.Sleep(time.Second)
				for _, a := range all {
					if ticket, _ := a.result(); ticket != nil {
						ticket.Done(0, 0, true)
					}
				}
			}
			wantLoad(t, q, 0, 0)
		})
	}
}
