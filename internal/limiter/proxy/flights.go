package proxy

import (
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"
)

// A client that takes nothing for this many ticks in all is cut off; sooner if others wait for its slot.
const (
	maxStalls          = 30
	maxStallsContended = 5
)

var errSlowClient = errors.New("the client does not read")

// flights lists the metered requests under way.
type flights struct {
	mu  sync.Mutex
	all []*exchange
}

func (f *flights) add(x *exchange) {
	f.mu.Lock()
	defer f.mu.Unlock()
	x.index, f.all = len(f.all), append(f.all, x)
}

func (f *flights) remove(x *exchange) {
	f.mu.Lock()
	defer f.mu.Unlock()
	last := len(f.all) - 1
	f.all[x.index] = f.all[last]
	f.all[x.index].index = x.index
	f.all[last], f.all = nil, f.all[:last]
}

func (f *flights) list() []*exchange {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.all)
}

// InFlight counts the metered requests that are being read, waiting or running.
func (p *Proxy) InFlight() int {
	p.flights.mu.Lock()
	defer p.flights.mu.Unlock()
	return len(p.flights.all)
}

// stall counts the ticks that found a request in the same write as the tick before.
type stall struct {
	writes uint32
	total  int
}

// Tick renews holds and cuts off clients that do not read. Call it every second.
func (p *Proxy) Tick(now time.Time) {
	limit := maxStalls
	if p.config.Queue.Stats().Waiting > 0 {
		limit = maxStallsContended
	}
	for _, x := range p.flights.list() {
		x.tick(now, limit)
	}
	p.sampler.flush(p.config.Log)
}

func (x *exchange) tick(now time.Time, stallLimit int) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.left {
		return
	}
	x.renew(now)
	writes := x.writes.Load()
	if writes%2 == 1 && writes == x.stall.writes {
		x.stall.total++
		if x.ticket != nil && !x.tally.stream {
			// The engine has finished a plain reply by the time it sends it.
			x.ticket.Done(x.tally.prompt, 0, false)
		}
		if x.settled || !x.tally.stream {
			stallLimit = maxStalls
		}
		if x.stall.total >= stallLimit || x.ctx.Err() != nil {
			x.cancel(errSlowClient)
			_ = http.NewResponseController(x.w).SetWriteDeadline(now)
		}
	}
	x.stall.writes = writes
}

// AbortAll cuts every request, because the pod is stopping.
func (p *Proxy) AbortAll() { p.abort(shuttingDown, func(*exchange) bool { return true }) }

// AbortSilent cuts the requests that have been at the engine since before a time, with no sign of life after it.
func (p *Proxy) AbortSilent(since time.Time) {
	p.abort(engineBroke, func(x *exchange) bool {
		return x.tally.metered && !x.settled && x.tally.dispatched.Before(since) && x.tally.lastCount.Before(since)
	})
}

func (p *Proxy) abort(cause *problem, selected func(*exchange) bool) {
	for _, x := range p.flights.list() {
		x.mu.Lock()
		if selected(x) {
			x.cancel(cause)
		}
		x.mu.Unlock()
	}
}
