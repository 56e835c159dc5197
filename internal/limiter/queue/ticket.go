package queue

import "time"

type state int

const (
	waiting state = iota
	running
	finished
)

// Ticket is a request's place at the engine. Its methods are safe for concurrent use.
type Ticket struct {
	queue   *Queue
	request Request
	tenant  *tenant

	state     state
	decided   chan struct{} // made only if the request waits
	refusal   *Refusal
	wouldWait bool
	tookFill  bool

	arrived, dispatched, firstToken time.Duration // since the queue's epoch
	serial                          int64         // counts dispatches
	slots                           int
	// At dispatch, itself included: the busy slots, the slots ever taken, and the prompt tokens unread.
	busyAtDispatch, takenAtDispatch int
	backlog                         float64

	gpuStart, gpuEnd float64
	slotSecondsStart float64
	input, output    float64 // the tokens that its tenant has been charged for

	// A ticket is in its tenant's list while it waits, and in the gate's until its prompt has been read.
	list       *list
	prev, next *Ticket
}

// Waited is how long the request was queued.
func (t *Ticket) Waited() time.Duration { return t.dispatched - t.arrived }

// WouldWait tells whether an observed request would have been queued.
func (t *Ticket) WouldWait() bool { return t.wouldWait }

// FirstToken notes that a stream's first token has arrived, with the engine's count of the prompt, or 0 if it gave none.
func (t *Ticket) FirstToken(promptTokens int64) {
	q := t.queue
	q.lock()
	defer q.mu.Unlock()
	if t.state != running || t.firstToken > 0 {
		return
	}
	if promptTokens > 0 {
		t.charge(float64(promptTokens), t.output)
	}
	t.firstToken = q.now
	q.room.firstToken(t, q.now, q.busy-(q.taken-t.takenAtDispatch))
	q.gate.confirm(t, q.now)
	q.dispatchWaiting()
}

// Progress notes how many tokens the request has generated so far.
func (t *Ticket) Progress(outputTokens int64) {
	t.queue.mu.Lock()
	defer t.queue.mu.Unlock()
	if t.state == running {
		t.charge(t.input, max(t.output, float64(outputTokens)))
	}
}

// GPUTime is the request's share of the GPUs so far: at each moment, they are divided equally among the running requests.
func (t *Ticket) GPUTime() time.Duration {
	t.queue.lock()
	defer t.queue.mu.Unlock()
	if t.state == running {
		t.gpuEnd = t.queue.gpuClock
	}
	return time.Duration(t.gpuEnd - t.gpuStart)
}

// Done frees the request's slots. It takes the tokens used, and whether the engine finished the request.
// Later calls do nothing.
func (t *Ticket) Done(inputTokens, outputTokens int64, ok bool) {
	q := t.queue
	q.lock()
	defer q.mu.Unlock()
	if t.state != running {
		return
	}
	t.state, t.gpuEnd = finished, q.gpuClock
	q.running--
	q.busy -= t.slots
	if q.running == 0 {
		q.gpuClock = 0 // keeps its precision
	}
	if ok && t.firstToken > 0 && outputTokens > 1 {
		q.room.step.add(span{float64(outputTokens-1) / float64(t.request.Sequences), (q.now - t.firstToken).Seconds()})
	}
	if ok && outputTokens > 0 && q.now > t.dispatched {
		answer := span{float64(outputTokens) / float64(t.request.Sequences), (q.now - t.dispatched).Seconds()}
		q.lender.finished(answer, q.totals.BusySlotSeconds-t.slotSecondsStart)
	}
	if ok {
		q.gate.confirm(t, q.now)
	} else {
		q.gate.withdraw(t)
	}
	q.order.finish(t, float64(inputTokens), float64(outputTokens))
	q.dispatchWaiting()
}

// Return is Done for a request that is not going to the engine after all: its tokens go back into the buckets.
func (t *Ticket) Return() {
	q := t.queue
	q.lock()
	if t.state == running {
		if q.ceiling.giveBack(); t.tookFill {
			q.fill.giveBack()
		}
	}
	q.mu.Unlock()
	t.Done(0, 0, false)
}

func (t *Ticket) decide(s state) {
	t.state = s
	if t.decided != nil {
		close(t.decided)
	}
}

// list is a queue of tickets that allocates nothing.
type list struct {
	head, tail *Ticket
	length     int
}

func (l *list) push(t *Ticket) {
	t.list, t.prev = l, l.tail
	if l.tail == nil {
		l.head = t
	} else {
		l.tail.next = t
	}
	l.tail = t
	l.length++
}

func (l *list) remove(t *Ticket) {
	if t.prev == nil {
		l.head = t.next
	} else {
		t.prev.next = t.next
	}
	if t.next == nil {
		l.tail = t.prev
	} else {
		t.next.prev = t.prev
	}
	t.list, t.prev, t.next = nil, nil, nil
	l.length--
}
