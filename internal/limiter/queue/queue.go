// Package queue decides when a request may go to the pod's engine. The engine serves first come, first served,
// so fairness ends there: requests wait here instead, in a fair order, until a slot, the fill rate and the
// prefill gate all agree.
package queue

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/tokenweir/tokenweir/internal/fleet"
	"github.com/tokenweir/tokenweir/internal/policy"
)

// vLLM's own defaults for a server.
const (
	defaultSlots       = 256
	defaultBatchTokens = 2048
)

// Config holds a pod's capacity settings.
type Config struct {
	// Slots is how many sequences may run at once; 0 counts as 256.
	Slots int
	// MaxLength is how many requests may wait.
	MaxLength int
	// BorrowBelowPercent lets requests pass an empty bucket while fewer than this share of the slots are busy.
	BorrowBelowPercent int
	// BorrowUpToPercent lets them pass up to this share too, for as long as the engine keeps half of its best speed.
	BorrowUpToPercent int
	// BatchTokens is how many tokens the engine takes in one step; 0 counts as 2048. A negative value turns the
	// prefill gate off, for an upstream that is not one engine, such as a hosted API.
	BatchTokens int
	// MaxRequestsPerSecond is a ceiling that nothing borrows past; 0 is none.
	MaxRequestsPerSecond float64
	// GPUs is how many the engine has; 0 counts as 1.
	GPUs float64
}

// Request describes a request that wants the engine.
type Request struct {
	Tenant   string
	Priority policy.Priority
	// Weight and Sequences count as 1 when they are 0.
	Weight, Sequences int
	// PromptTokens is the best estimate, not a bound.
	PromptTokens      int64
	Generates, Stream bool
	// MaxWait is how long it may wait; 0 refuses at once.
	MaxWait time.Duration
	// Observe dispatches it at once, and notes whether it would have waited.
	Observe bool
}

// Refusal is the answer to a request that the pod has no room for.
type Refusal struct {
	// Reason is a clause in lower case, such as "the queue is full".
	Reason string
	// RetryAfter is jittered already.
	RetryAfter time.Duration
}

func (r *Refusal) Error() string { return r.Reason }

// obstacle is what keeps a request waiting.
type obstacle int

const (
	nothing obstacle = iota
	noSlot
	atCeiling
	engineFull
	engineBehind
	noToken
)

var reasons = [...]string{
	nothing:      "other requests are ahead of it",
	noSlot:       "every slot is busy",
	atCeiling:    "the replica is at its maxRequestsPerSecondPerReplica",
	engineFull:   "the engine has no room for more sequences",
	engineBehind: "the engine is still reading earlier prompts",
	noToken:      "requests are arriving faster than the pool's fill rate",
}

const reasonFull = "the queue is full"

// Queue is one pod's slots, buckets, prefill gate and waiting requests. It is safe for concurrent use.
type Queue struct {
	epoch time.Time

	mu      sync.Mutex
	config  Config
	now     time.Duration // since epoch, as of the last lock
	fill    bucket
	ceiling bucket
	gate    gate
	room    room
	lender  lender
	order   fairOrder
	wake    *time.Timer

	running, busy int // requests, and the slots they take
	taken         int // slots, since the start
	// gpuClock is the GPU time of a request that has been running since the epoch, in nanoseconds.
	gpuClock float64
	totals   fleet.Load
}

// New returns a queue with the zero Config.
func New() *Queue {
	q := &Queue{epoch: time.Now(), order: fairOrder{tenants: map[string]*tenant{}}}
	q.Configure(Config{})
	return q
}

// Configure changes the settings. Running requests are left alone, and waiting ones keep their places.
func (q *Queue) Configure(c Config) {
	if c.Slots <= 0 {
		c.Slots = defaultSlots
	}
	if c.BatchTokens == 0 {
		c.BatchTokens = defaultBatchTokens
	}
	if c.GPUs <= 0 {
		c.GPUs = 1
	}
	q.lock()
	defer q.mu.Unlock()
	q.config = c
	q.ceiling.set(c.MaxRequestsPerSecond, c.MaxRequestsPerSecond)
	q.gate.batch = float64(c.BatchTokens)
	q.dispatchWaiting()
}

// SetRate sets this pod's share of the pool's rule, in requests. A rate of 0 means that there is no rule yet.
func (q *Queue) SetRate(fillRate, burst float64) {
	q.lock()
	defer q.mu.Unlock()
	q.fill.set(fillRate, burst)
	q.dispatchWaiting()
}

// Stats returns the queue's state and totals.
func (q *Queue) Stats() fleet.Load {
	q.lock()
	defer q.mu.Unlock()
	load := q.totals
	load.Slots, load.Busy, load.Waiting = q.config.Slots, q.busy, q.order.length
	return load
}

// Enter returns when the request may go to the engine; the caller must then call the ticket's Done.
// The error is a *Refusal or the context's.
func (q *Queue) Enter(ctx context.Context, r Request) (*Ticket, error) {
	r.Weight, r.Sequences, r.PromptTokens = max(r.Weight, 1), max(r.Sequences, 1), max(r.PromptTokens, 0)
	t := &Ticket{queue: q, request: r}
	q.lock()
	t.arrived, t.tenant = q.now, q.order.arrive(r)
	free := q.order.length == 0 && q.obstacle(t) == nothing
	if free || r.Observe {
		t.wouldWait = !free
		q.dispatch(t)
	} else {
		q.enqueue(t)
	}
	waits := t.state == waiting
	q.mu.Unlock()

	if waits {
		if err := q.wait(ctx, t); err != nil {
			return nil, err
		}
	}
	if t.refusal != nil {
		return nil, t.refusal
	}
	return t, nil
}

// lock takes the mutex and brings everything that moves with time up to date.
func (q *Queue) lock() {
	q.mu.Lock()
	now := time.Since(q.epoch)
	elapsed := now - q.now
	seconds := float64(elapsed) / float64(time.Second)
	q.now = now
	q.fill.refill(seconds)
	q.ceiling.refill(seconds)
	q.gate.advance(now, seconds)
	if q.running > 0 {
		q.gpuClock += q.config.GPUs * float64(elapsed) / float64(q.running)
		q.totals.BusySlotSeconds += float64(q.busy) * seconds
	}
}

// enqueue gives t its place in the order. It may leave t dispatched or refused.
func (q *Queue) enqueue(t *Ticket) {
	q.order.push(t)
	q.dispatchWaiting()
	switch {
	case t.state != waiting:
	case t.request.MaxWait <= 0:
		q.refuse(t, reasons[q.obstacle(t)])
	case q.ceiling.timeUntil(float64(t.tenant.waiting.length)) > t.request.MaxWait:
		q.refuse(t, reasons[atCeiling])
	case q.order.length > q.config.MaxLength:
		q.refuse(q.order.toShed(t.tenant), reasonFull)
	}
	if t.state == waiting {
		t.decided = make(chan struct{})
		q.totals.WaitedTotal++
	}
}

// wait returns once t is dispatched or refused, or with the error of a context that ended first.
func (q *Queue) wait(ctx context.Context, t *Ticket) error {
	timeout := time.NewTimer(t.request.MaxWait)
	defer timeout.Stop()
	select {
	case <-t.decided:
		return nil
	case <-timeout.C:
	case <-ctx.Done():
	}
	q.lock()
	defer q.mu.Unlock()
	if t.state != waiting {
		return nil
	}
	err := ctx.Err()
	if err != nil {
		q.order.remove(t)
	} else {
		q.refuse(t, reasons[q.obstacle(t)])
	}
	q.dispatchWaiting()
	return err
}

func (q *Queue) refuse(t *Ticket, reason string) {
	q.totals.RefusedTotal++
	if q.obstacle(t) == noToken {
		q.totals.RefusedIdleTotal++
	}
	t.refusal = &Refusal{Reason: reason, RetryAfter: q.retryAfter(t.tenant)}
	q.order.remove(t)
	t.decide(finished)
}

// retryAfter is about the time that the tenant's waiting requests take to leave, spread so that retries do not arrive together.
func (q *Queue) retryAfter(of *tenant) time.Duration {
	const shortest, longest = time.Second, 10 * time.Second
	backlog := float64(of.waiting.length)
	wait := min(max(q.fill.timeUntil(backlog), q.ceiling.timeUntil(backlog), shortest), longest)
	return wait + rand.N(wait) //nolint:gosec // jitter needs no secrecy
}

// obstacle says what keeps t from the engine, its place in the order aside.
func (q *Queue) obstacle(t *Ticket) obstacle {
	express := q.express(t)
	switch {
	case q.busy+q.slotsFor(t) > q.config.Slots:
		return noSlot
	case !q.ceiling.has(1):
		return atCeiling
	case !express && q.busy > 0 && !q.gate.off() && !q.room.fits(q.busy+q.slotsFor(t), q.now):
		return engineFull
	case !express && !q.gate.open():
		return engineBehind
	case !q.fill.has(tokensNeeded(express)) && !q.borrowing():
		return noToken
	}
	return nothing
}

// express tells whether t, when its turn comes, may pass the gate and take a token ahead of time. That is for a tenant
// with no backlog and a small part of the engine, which would otherwise wait on a flood that it has no part in.
// One such request at a time awaits its first token, so the engine's queue grows by no more than that.
func (q *Queue) express(t *Ticket) bool {
	own := t.tenant.waiting.head
	return q.gate.express == nil && 2*t.tenant.running < q.running && (own == nil || own == t && t.next == nil)
}

// tokensNeeded is the level that the fill-rate bucket must have. What express requests overdraw, the next ones wait out.
func tokensNeeded(express bool) float64 {
	if express {
		return -2
	}
	return 1
}

func (q *Queue) slotsFor(t *Ticket) int { return min(t.request.Sequences, q.config.Slots) }

// dispatchWaiting sends waiting requests on, in order, until one meets an obstacle. No request passes that one,
// so a request with many sequences cannot starve.
func (q *Queue) dispatchWaiting() {
	for q.order.length > 0 {
		t := q.order.first()
		switch q.obstacle(t) {
		case nothing:
			q.order.remove(t)
			q.dispatch(t)
			continue
		case noSlot:
		case engineFull:
			q.wakeIn(time.Second)
		case atCeiling:
			q.wakeIn(q.ceiling.timeUntil(1))
		case engineBehind:
			q.wakeIn(q.gate.timeUntilOpen())
		case noToken:
			q.wakeIn(q.fill.timeUntil(tokensNeeded(q.express(t))))
		}
		return
	}
}

// wakeIn looks at the waiting requests again after d, for obstacles that time alone removes.
func (q *Queue) wakeIn(d time.Duration) {
	d = max(d, 100*time.Microsecond)
	if q.wake != nil {
		q.wake.Reset(d)
		return
	}
	q.wake = time.AfterFunc(d, func() {
		q.lock()
		defer q.mu.Unlock()
		q.dispatchWaiting()
	})
}

func (q *Queue) dispatch(t *Ticket) {
	express := q.express(t)
	// A borrowed or observed request leaves no debt.
	if t.tookFill = q.fill.has(1) || !q.borrowing() && !t.wouldWait; t.tookFill {
		q.fill.take()
	}
	if q.ceiling.has(1) {
		q.ceiling.take()
	}
	t.dispatched, t.slots = q.now, q.slotsFor(t)
	t.gpuStart, t.slotSecondsStart = q.gpuClock, q.totals.BusySlotSeconds
	q.running++
	q.busy += t.slots
	q.totals.DispatchedTotal++
	q.taken += t.slots
	t.busyAtDispatch, t.takenAtDispatch, t.backlog = q.busy, q.taken, q.gate.backlog()+t.prompt()
	q.gate.admit(t, express)
	q.order.start(t)
	t.decide(running)
}
