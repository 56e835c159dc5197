package proxy

import (
	"time"

	"github.com/tokenweir/tokenweir/internal/limiter/llmapi"
	"github.com/tokenweir/tokenweir/internal/limiter/quota"
)

// note records what the reply has shown so far.
func (x *exchange) note(reply *llmapi.Reply) {
	t, usage := &x.tally, reply.Usage()
	first := t.stream && t.firstToken.IsZero() && reply.Started()
	x.mu.Lock()
	if first || (t.stream && usage.Output != t.usage.Output) {
		// Since reads one clock where Now reads two, and this runs for every token.
		t.lastCount = t.dispatched.Add(time.Since(t.dispatched))
	}
	if first {
		t.firstToken = t.lastCount
	}
	t.usage, t.events = usage, reply.Events()
	t.inputKnown, t.counted, t.final, t.failed = reply.InputKnown(), reply.Counted(), reply.Final(), reply.Failed()
	x.mu.Unlock()

	if t.inputKnown && x.request != nil {
		x.dropRequest()
	}
	if first && x.ticket != nil {
		var prompt int64
		if t.inputKnown {
			prompt = usage.Input
		}
		x.ticket.FirstToken(prompt)
		x.proxy.metrics.firstToken.Observe(t.firstToken.Sub(x.start).Seconds())
	}
}

// settle gives up the request's place at the engine and charges it. Later calls do nothing.
func (x *exchange) settle(how outcome) {
	if x.settled {
		return
	}
	p, t, now := x.proxy, &x.tally, time.Now()
	x.mu.Lock()
	x.settled = true
	x.mu.Unlock()

	use := t.use(how, p.speed.get(), now)
	if x.ticket != nil {
		x.ticket.Done(use.Input, use.Output, t.succeeded(how))
		use.GPU = x.ticket.GPUTime()
	}
	x.recount(&use, how)
	x.grant.Settle(use)
	if !t.reached {
		return
	}
	if t.metered && t.succeeded(how) && x.client.Stalls() == 0 {
		p.config.Latency.Add(now, now.Sub(t.dispatched))
		if began := t.firstToken; t.final && t.sequences > 0 {
			if began.IsZero() {
				began = t.dispatched
			}
			p.speed.observe(float64(use.Output)/float64(t.sequences), now.Sub(began))
		}
	}
	x.recordUse(use, how, now)
}

// renew keeps a running or waiting request's holds alive. The caller holds x.mu.
func (x *exchange) renew(now time.Time) {
	if x.settled {
		return
	}
	var use quota.Use
	if x.tally.reached {
		use = x.tally.use(abandoned, x.proxy.speed.get(), now)
		if x.tally.mostOutput > 0 {
			// An estimate must leave something held, or a shortage that it causes would pass for a spent budget.
			use.Output = max(x.tally.usage.Output, min(use.Output, x.tally.mostOutput-1))
		}
	}
	if x.ticket != nil {
		use.GPU = x.ticket.GPUTime()
		x.ticket.Progress(use.Output)
	}
	x.grant.Renew(use)
}
