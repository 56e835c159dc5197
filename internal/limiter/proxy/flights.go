package proxy

import (
	"slices"
	"sync"
	"time"
)

// maxStallsContended is for how many ticks a stream's client may take nothing while others wait for its slot.
const maxStallsContended = 5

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

// Tick renews holds, and takes slots from clients that do not read. Call it every second.
func (p *Proxy) Tick(now time.Time) {
	contended := p.config.Queue.Stats().Waiting > 0
	for _, x := range p.flights.list() {
		x.tick(now, contended)
	}
	p.sampler.flush(p.config.Log)
}

func (x *exchange) tick(now time.Time, contended bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.left {
		return
	}
	x.renew(now)
	switch stalls := x.client.Stalls(); {
	case stalls == 0 || x.settled || x.ticket == nil:
	case x.life.Err() != nil, x.tally.stream && contended && stalls >= maxStallsContended:
		_ = x.client.Close()
	case !x.tally.stream:
		// The engine has finished a plain reply by the time it sends it.
		x.ticket.Done(x.tally.prompt, 0, false)
	}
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
