package queue_test

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tokenweir/tokenweir/internal/limiter/queue"
	"github.com/tokenweir/tokenweir/internal/policy"
)

// attempt is a request that has entered the queue.
type attempt struct {
	tenant string
	hangUp context.CancelFunc

	mu     sync.Mutex
	ticket *queue.Ticket
	err    error
}

// enter returns once the request is running, refused or waiting. It waits up to an hour unless it sets MaxWait; -1 is none.
func enter(t *testing.T, q *queue.Queue, r queue.Request) *attempt {
	if r.MaxWait == 0 {
		r.MaxWait = time.Hour
	}
	ctx, cancel := context.WithCancel(t.Context())
	a := &attempt{tenant: r.Tenant, hangUp: cancel}
	go func() {
		defer cancel()
		ticket, err := q.Enter(ctx, r)
		a.mu.Lock()
		defer a.mu.Unlock()
		a.ticket, a.err = ticket, err
	}()
	synctest.Wait()
	return a
}

func enterMany(t *testing.T, q *queue.Queue, n int, r queue.Request) []*attempt {
	attempts := make([]*attempt, n)
	for i := range attempts {
		attempts[i] = enter(t, q, r)
	}
	return attempts
}

func (a *attempt) result() (*queue.Ticket, error) {
	synctest.Wait()
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.ticket, a.err
}

func (a *attempt) running() bool {
	ticket, _ := a.result()
	return ticket != nil
}

func (a *attempt) refusal() (refusal *queue.Refusal) {
	_, err := a.result()
	errors.As(err, &refusal)
	return refusal
}

func (a *attempt) mustRun(t *testing.T) *queue.Ticket {
	t.Helper()
	ticket, err := a.result()
	if ticket == nil {
		t.Fatalf("a request of %q is not running: %v", a.tenant, err)
	}
	return ticket
}

// scenario runs a test on a new queue, in virtual time.
func scenario(t *testing.T, c queue.Config, test func(*testing.T, *queue.Queue)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		if c.MaxLength == 0 {
			c.MaxLength = 1024
		}
		q := queue.New()
		q.Configure(c)
		test(t, q)
	})
}

func wantLoad(t *testing.T, q *queue.Queue, busy, waiting int) {
	t.Helper()
	synctest.Wait()
	if load := q.Stats(); load.Busy != busy || load.Waiting != waiting {
		t.Fatalf("%d slots busy and %d waiting, want %d and %d", load.Busy, load.Waiting, busy, waiting)
	}
}

func TestOneRequestGoesAheadOfAnotherTenantsTwoHundred(t *testing.T) {
	scenario(t, queue.Config{Slots: 2}, func(t *testing.T, q *queue.Queue) {
		heavy := enterMany(t, q, 202, queue.Request{Tenant: "heavy", PromptTokens: 10})
		light := enter(t, q, queue.Request{Tenant: "light", PromptTokens: 10})
		time.Sleep(time.Second)
		heavy[0].mustRun(t).Done(10, 10, true)
		if waited := light.mustRun(t).Waited(); waited != time.Second {
			t.Errorf("waited %v", waited)
		}
		wantLoad(t, q, 2, 200)
	})
}

func TestPriorityComesBeforeService(t *testing.T) {
	scenario(t, queue.Config{Slots: 1}, func(t *testing.T, q *queue.Queue) {
		urgent := queue.Request{Tenant: "critical", Priority: policy.Critical}
		first := enter(t, q, urgent)
		order := []*attempt{enter(t, q, queue.Request{Tenant: "batch", Priority: policy.Batch}), enter(t, q, queue.Request{Tenant: "standard"}), enter(t, q, urgent), first}
		for _, a := range slices.Backward(order) {
			a.mustRun(t).Done(1e6, 1e6, true)
		}
	})
}

func TestIdlenessEarnsLittleCredit(t *testing.T) {
	scenario(t, queue.Config{Slots: 1}, func(t *testing.T, q *queue.Queue) {
		steady := queue.Request{Tenant: "steady", PromptTokens: 4000}
		for range 1000 {
			enter(t, q, steady).mustRun(t).Done(4000, 0, true)
		}
		backlog := enterMany(t, q, 2, steady)
		returning := enterMany(t, q, 100, queue.Request{Tenant: "returning", PromptTokens: 4000})
		backlog[0].mustRun(t).Done(4000, 0, true)
		served := 0
		for ; !backlog[1].running(); served++ {
			returning[served].mustRun(t).Done(4000, 0, true)
		}
		if served < 2 || served > 6 {
			t.Errorf("the returning tenant had %d turns in a row", served)
		}
	})
}

func TestManySequencesTakeManySlotsAndDoNotStarve(t *testing.T) {
	scenario(t, queue.Config{Slots: 4}, func(t *testing.T, q *queue.Queue) {
		small := enter(t, q, queue.Request{Tenant: "small", PromptTokens: 1})
		wide := enter(t, q, queue.Request{Tenant: "wide", Sequences: 100})
		enter(t, q, queue.Request{Tenant: "small"})
		wantLoad(t, q, 1, 2)
		small.mustRun(t).Done(1, 0, true)
		wide.mustRun(t)
		wantLoad(t, q, 4, 1)
	})
}

func TestFullQueueShedsFromTheTenantWithMost(t *testing.T) {
	scenario(t, queue.Config{Slots: 1, MaxLength: 3}, func(t *testing.T, q *queue.Queue) {
		heavy := enterMany(t, q, 5, queue.Request{Tenant: "heavy"})
		if r := heavy[4].refusal(); r == nil || r.Reason != "the queue is full" || r.RetryAfter < time.Second {
			t.Fatalf("the fifth request got %+v", r)
		}
		light := enter(t, q, queue.Request{Tenant: "light"})
		if light.refusal() != nil || heavy[3].refusal() == nil || heavy[2].refusal() != nil {
			t.Error("the heavy tenant's newest request should have made way")
		}
		wantLoad(t, q, 1, 3)
	})
}

func TestWaitsEndByTimeoutOrHangUp(t *testing.T) {
	scenario(t, queue.Config{Slots: 1}, func(t *testing.T, q *queue.Queue) {
		enter(t, q, queue.Request{})
		impatient, patient, leaver := enter(t, q, queue.Request{MaxWait: -1}), enter(t, q, queue.Request{MaxWait: time.Second}), enter(t, q, queue.Request{})
		if impatient.refusal() == nil || patient.refusal() != nil {
			t.Error("only a request that may not wait is refused at once")
		}
		leaver.hangUp()
		time.Sleep(time.Second)
		if _, err := leaver.result(); !errors.Is(err, context.Canceled) || patient.refusal().Reason != "every slot is busy" {
			t.Errorf("got %v and %v", err, patient.refusal())
		}
		if load := q.Stats(); load.RefusedTotal != 2 || load.RefusedIdleTotal != 0 || load.Waiting != 0 {
			t.Errorf("%+v", load)
		}
	})
}

func TestResizingUnderLoad(t *testing.T) {
	scenario(t, queue.Config{Slots: 1}, func(t *testing.T, q *queue.Queue) {
		all := enterMany(t, q, 5, queue.Request{})
		q.Configure(queue.Config{Slots: 3, MaxLength: 10})
		wantLoad(t, q, 3, 2)
		q.Configure(queue.Config{Slots: 1, MaxLength: 10})
		all[0].mustRun(t).Done(0, 0, true)
		wantLoad(t, q, 2, 2)
	})
}

func TestFillRateAndBorrowing(t *testing.T) {
	scenario(t, queue.Config{Slots: 100, BorrowBelowPercent: 25}, func(t *testing.T, q *queue.Queue) {
		q.SetRate(2, 10)
		enterMany(t, q, 60, queue.Request{PromptTokens: 10})
		wantLoad(t, q, 25, 35)
		time.Sleep(5*time.Second + time.Millisecond)
		wantLoad(t, q, 35, 25)
		if enter(t, q, queue.Request{MaxWait: -1}).refusal() == nil || q.Stats().RefusedIdleTotal != 1 {
			t.Errorf("a refusal by the rule went uncounted: %+v", q.Stats())
		}
		// A light tenant takes the next token ahead of time, and the flood waits it out.
		enter(t, q, queue.Request{Tenant: "light"}).mustRun(t)
		time.Sleep(time.Second)
		wantLoad(t, q, 37, 24)
		q.SetRate(0, 0)
		wantLoad(t, q, 61, 0)
	})
}

func TestBorrowingFollowsTheEnginesSpeed(t *testing.T) {
	for _, c := range []struct {
		name        string
		upTo        int
		perSequence time.Duration // added to a step of 10 ms
		loads       []int         // of the waves before the flood
		busy        int
	}{
		{"load does not slow it", 75, 0, []int{1, 20}, 75},
		{"half as fast at 40", 75, 249 * time.Microsecond, []int{1, 20}, 41},
		{"half as fast at 10", 75, time.Millisecond, []int{1, 20}, 25},
		{"after hours of load", 75, time.Millisecond, append([]int{1}, slices.Repeat([]int{25}, 3000)...), 25},
		{"started in a flood", 75, time.Millisecond, []int{100, 25, 25, 25}, 25},
		{"started in a flood, and not slowed", 75, 0, []int{100, 25, 25, 25}, 75},
		{"one load seen", 75, 0, []int{20}, 25},
		{"a fixed share", 0, 0, []int{1, 20}, 25},
	} {
		t.Run(c.name, func(t *testing.T) {
			scenario(t, queue.Config{Slots: 100, BorrowBelowPercent: 25, BorrowUpToPercent: c.upTo}, func(t *testing.T, q *queue.Queue) {
				for _, together := range c.loads {
					tickets := make([]*queue.Ticket, together)
					for i := range tickets {
						tickets[i], _ = q.Enter(t.Context(), queue.Request{})
					}
					time.Sleep(100 * (10*time.Millisecond + time.Duration(together)*c.perSequence))
					for _, ticket := range tickets {
						ticket.Done(0, 100, true)
					}
				}
				q.SetRate(0.001, 1)
				enterMany(t, q, 100, queue.Request{})
				wantLoad(t, q, c.busy, 100-c.busy)
			})
		})
	}
}

func TestCeilingIsNeverBorrowedPast(t *testing.T) {
	scenario(t, queue.Config{Slots: 100, BorrowBelowPercent: 100, MaxRequestsPerSecond: 4}, func(t *testing.T, q *queue.Queue) {
		all := enterMany(t, q, 25, queue.Request{MaxWait: 5100 * time.Millisecond})
		if all[24].refusal() == nil {
			t.Error("a wait known to be too long was not refused at once")
		}
		wantLoad(t, q, 4, 20)
		time.Sleep(2*time.Second + time.Millisecond)
		wantLoad(t, q, 12, 12)
	})
}

func TestObserveNeverWaits(t *testing.T) {
	scenario(t, queue.Config{Slots: 1}, func(t *testing.T, q *queue.Queue) {
		both := enterMany(t, q, 2, queue.Request{Observe: true})
		if both[0].mustRun(t).WouldWait() || !both[1].mustRun(t).WouldWait() {
			t.Error("only the second would have waited")
		}
	})
}

func TestGPUTimeIsSharedOut(t *testing.T) {
	scenario(t, queue.Config{GPUs: 2}, func(t *testing.T, q *queue.Queue) {
		a := enter(t, q, queue.Request{}).mustRun(t)
		time.Sleep(time.Second)
		b := enter(t, q, queue.Request{}).mustRun(t)
		time.Sleep(2 * time.Second)
		a.Done(0, 0, true)
		a.Done(0, 0, true)
		time.Sleep(3 * time.Second)
		soFar := b.GPUTime()
		b.Done(0, 0, false)
		time.Sleep(time.Hour)
		if a.GPUTime() != 4*time.Second || soFar != 8*time.Second || b.GPUTime() != soFar || math.Abs(q.Stats().BusySlotSeconds-8) > 1e-9 {
			t.Errorf("got %v, %v then %v; %+v", a.GPUTime(), soFar, b.GPUTime(), q.Stats())
		}
	})
}

func BenchmarkUncontended(b *testing.B) {
	q := queue.New()
	q.SetRate(1e9, 1e9)
	request := queue.Request{Tenant: "inference/student", PromptTokens: 250, Generates: true, MaxWait: time.Second}
	for b.Loop() {
		ticket, err := q.Enter(b.Context(), request)
		if err != nil {
			b.Fatal(err)
		}
		ticket.Done(250, 16, true)
	}
}
