package quota

import (
	"context"
	"sync"
	"time"

	"github.com/tokenweir/tokenweir/internal/ledger"
	"github.com/tokenweir/tokenweir/internal/meter"
	"github.com/tokenweir/tokenweir/internal/policy"
)

// Grant is an admitted request's holds. Renew may be called from any goroutine; the rest belongs to the request's own.
type Grant struct {
	// Deadline is when the tenant's maxWait runs out.
	Deadline time.Time
	// Delay is how long the request must wait out the debt that it made.
	Delay time.Duration
	// Waited says that it waited for what running requests held.
	Waited   bool
	Headroom Headroom
	// WouldRefuse and WouldDelay are what Enforce would have done to an observed request.
	WouldRefuse *Refusal
	WouldDelay  bool

	terms   *Terms
	ask     Ask
	counter Counter
	// counted says that a count was tried, and countFailed that an engine which can count did not.
	counted, countFailed bool
	room                 room
	row                  ledger.Key
	place                place

	mu    sync.Mutex
	size  size
	holds []*meter.Hold
}

// Use is what a request has used so far.
type Use struct {
	// Reached says that the engine got the request. Until then it costs nothing.
	Reached bool
	// Rejected says that the engine did nothing with it, so it costs no money.
	Rejected bool
	// Input includes Cached. InputCounted says that it is the engine's count of the whole prompt.
	Input, Cached, Output int64
	InputCounted          bool
	GPU                   time.Duration
}

// Bound is the output bound to write into the request, or 0.
func (g *Grant) Bound() int64 {
	if g.terms.Observe {
		return 0
	}
	return g.size.bound
}

// Prompt is the best figure for the prompt's tokens, short of the engine's usage.
func (g *Grant) Prompt() int64 { return min(g.ask.Estimate, g.ask.Prompt) }

// Countable reports whether Prompt is an estimate that the engine could improve on.
func (g *Grant) Countable() bool { return g.counter != nil && !g.ask.Exact && !g.counted }

// CountPrompt is Prompt after asking the engine.
func (g *Grant) CountPrompt(ctx context.Context) int64 {
	estimate, bound := g.Prompt(), g.ask.Prompt
	// A counter that has no count for this kind of prompt gives the bound.
	if g.count(ctx); g.ask.Prompt == bound {
		return estimate
	}
	return g.Prompt()
}

// MostOutput is the output that the hold covers, which no estimate may pass.
func (g *Grant) MostOutput() int64 { return max(g.size.budgetOutput, g.size.rateOutput) }

func (g *Grant) newHold(accounts []*meter.Account) *meter.Hold {
	h := &meter.Hold{Accounts: accounts}
	g.size.fill(h, g.terms.rules.pool.Pricing)
	if accounts[0].Tag == g.row.Tenant {
		h.Row = g.row
	}
	return h
}

func (g *Grant) keep(h *meter.Hold) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.holds = append(g.holds, h)
}

// undo returns every hold after the first n.
func (g *Grant) undo(n int) { g.settle(n, meter.Usage{}) }

// Renew keeps the holds alive and records progress. It does nothing while there are none.
func (g *Grant) Renew(use Use) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.holds) == 0 {
		return
	}
	rules, s := g.terms.rules, g.size
	if use.InputCounted {
		ratePrompt := min(s.prompt-s.rateDiscount, use.Input)
		s.prompt = min(s.prompt, use.Input)
		s.rateDiscount = s.prompt - ratePrompt
	}
	usage := use.usage(rules.pool)
	for _, h := range g.holds {
		s.fill(h, rules.pool.Pricing)
		rules.keeper.store.Renew(h, usage)
	}
	rules.keeper.touch(g.terms.Tenant.ID, time.Now())
}

// Settle charges what was used and refunds the rest. Later calls do nothing.
func (g *Grant) Settle(use Use) {
	if g.terms == nil {
		return
	}
	g.leaveLine()
	if g.settle(0, use.usage(g.terms.rules.pool)) {
		g.terms.rules.storms.relieve(g.terms)
	}
}

func (g *Grant) settle(from int, usage meter.Usage) bool {
	keeper := g.terms.rules.keeper
	g.mu.Lock()
	defer g.mu.Unlock()
	ended := g.holds[from:]
	for _, h := range ended {
		keeper.store.Settle(h, usage)
		keeper.lines.wake(h.Accounts)
	}
	g.holds = g.holds[:from]
	return len(ended) > 0
}

func (u Use) usage(pool *policy.Pool) meter.Usage {
	if !u.Reached {
		return meter.Usage{}
	}
	// An upstream's figures are not to be trusted with the store's arithmetic.
	input, output := min(max(u.Input, 0), meter.Max/200), min(max(u.Output, 0), meter.Max/200)
	cached := min(max(u.Cached, 0), input)
	weighted := input - cached + cached*pool.CachedInputPercent/100
	usage := meter.Usage{InputTokens: input, CachedTokens: cached, OutputTokens: output, Amounts: meter.Amounts{
		meter.Requests:     1,
		meter.Tokens:       weighted + output,
		meter.InputTokens:  weighted,
		meter.OutputTokens: output,
		meter.GPUMicros:    u.GPU.Microseconds(),
	}}
	if !u.Rejected {
		usage.Amounts[meter.NanoUSD] = pool.Pricing.Cost(input, cached, output, u.GPU.Microseconds())
	}
	return usage
}
