package quota

import (
	"context"
	"errors"
	"time"

	"github.com/tokenweir/tokenweir/internal/meter"
	"github.com/tokenweir/tokenweir/internal/policy"
)

const (
	// A client's last request may have ended on another pod a moment ago. A refusal that its settling
	// could lift is checked again after settleGrace, and slots are awaited for leastPatience.
	settleGrace   = 5 * time.Millisecond
	leastPatience = 30 * time.Millisecond
	// HopelessContexts is the estimate, in contexts, at which a prompt cannot fit and is not worth counting.
	HopelessContexts = 8
)

// ErrRulesChanged means that the policy was replaced while the request waited with nothing held.
// It may be admitted again, under new terms and with the same grant.
var ErrRulesChanged = errors.New("the policy has changed")

// ErrCannotCount is a Counter's answer for an engine that counts no prompts at all.
var ErrCannotCount = errors.New("the engine does not count prompts")

// Counter asks the engine for the tokens in a request's prompts: all together, and the longest.
type Counter interface {
	CountPrompt(ctx context.Context) (total, longest int64, err error)
}

// Admit holds the request's worst case against the caller's limits. It waits, within the tenant's maxWait, for
// what running requests hold, and returns an error only if ctx ends or the rules change. Unless it returns one or a refusal,
// the caller sits out Delay, calls HoldDeferred before the engine, and settles.
//
// In Observe mode it neither waits nor refuses, and sets WouldRefuse.
func (t *Terms) Admit(ctx context.Context, g *Grant, ask Ask, counter Counter, now time.Time) (*Refusal, error) {
	g.terms, g.ask, g.counter, g.room, g.row = t, ask, counter, t.room, t.row(now)
	if g.counted, g.countFailed = false, false; g.Deadline.IsZero() {
		g.Deadline = now.Add(t.Tenant.MaxWait)
	}
	t.rules.keeper.touch(t.Tenant.ID, now)
	if owner := t.Credential.Owner; owner != t.Tenant {
		t.rules.keeper.touch(owner.ID, now)
	}
	if t.Observe {
		g.observe(now)
		return nil, nil
	}
	if refusal := t.rules.storms.recall(t, &ask, now); refusal != nil {
		return refusal, nil
	}

	groups := t.groups
	if t.Tenant.Priority == policy.Batch {
		groups = groups[:t.firstShared]
	}
	defer g.leaveLine()
	refusal, err := g.hold(ctx, groups, now)
	if refusal != nil {
		now = time.Now()
		refusal.explain(t, now)
		t.rules.storms.remember(t, &ask, refusal, now)
	}
	return refusal, err
}

// hold tries first without going into debt, since a count, or a settlement on its way, may make a delay needless.
func (g *Grant) hold(ctx context.Context, groups [][]*meter.Account, now time.Time) (*Refusal, error) {
	g.resize(ctx)
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	patience := g.Deadline
	for patient := false; ; now = time.Now() {
		var maxWait time.Duration
		if patient {
			maxWait = max(g.Deadline.Sub(now), 0)
		}
		refusal := g.take(groups, maxWait, now)
		if refusal == nil {
			g.shrink(ctx)
			return nil, nil
		}
		if g.retrySmaller(ctx, refusal) {
			continue
		}
		switch {
		case refusal.Reason > Rate, refusal.Reason == Rate && (patient || (!refusal.sized && refusal.RetryAt.After(g.Deadline))):
			return refusal, nil
		case !patient:
			patient = true
			if least := now.Add(leastPatience); least.After(patience) {
				patience = least
			}
			if refusal.Reason == Rate && refusal.sized {
				time.Sleep(settleGrace)
			}
		case !now.Before(patience):
			return refusal, nil
		default:
			g.waitInLine(ctx, refusal, patience)
			if g.terms.rules.retired.Load() {
				return nil, ErrRulesChanged
			}
			if row := g.terms.row(time.Now()); row != g.row {
				// Midnight has passed, and with it what was known of the budgets.
				g.row, g.room = row, g.terms.room
				g.resize(ctx)
			}
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
	}
}

// take holds on every group or on none.
func (g *Grant) take(groups [][]*meter.Account, maxWait time.Duration, now time.Time) *Refusal {
	store, before := g.terms.rules.keeper.store, len(g.holds)
	headroom, delay := g.Headroom, g.Delay
	for _, accounts := range groups {
		h := g.newHold(accounts)
		h.MaxWait = maxWait
		verdict, err := store.Take(h)
		if err != nil {
			g.undo(before)
			refusal := storeRefusal
			refusal.RetryAt = now.Add(busyRetry)
			if len(verdict.Readings) > 0 {
				// The pod's share of a budget is short, and a smaller hold may fit it.
				refusal.sized = true
				eachReading(accounts, verdict.Readings, func(_ *meter.Account, m *meter.Meter, reading *meter.Reading) {
					g.room.tighten(m, m.Limit-reading.Remaining)
				})
			}
			return &refusal
		}
		eachReading(accounts, verdict.Readings, func(_ *meter.Account, m *meter.Meter, reading *meter.Reading) {
			g.room.tighten(m, reading.Spent)
			headroom.note(m, reading)
		})
		if !verdict.Admitted {
			g.undo(before)
			refusal := refusalOf(h, verdict.Readings, now)
			refusal.Headroom = headroom
			return refusal
		}
		g.keep(h)
		delay = max(delay, verdict.Wait)
	}
	g.Headroom, g.Delay = headroom, delay
	return nil
}

func (g *Grant) observe(now time.Time) {
	g.ask.Prompt, g.counted = g.Prompt(), true
	if g.resize(context.Background()); g.ask.MaxOutput == 0 && g.ask.Sequences > 0 {
		// Enforce would have lowered the bound until it fitted.
		g.size.budgetOutput = g.ask.Sequences
	}
	for _, accounts := range g.terms.groups {
		h := g.newHold(accounts)
		h.MaxWait, h.Force = g.terms.Tenant.MaxWait, true
		verdict, err := g.terms.rules.keeper.store.Take(h)
		if err != nil {
			g.WouldRefuse = &storeRefusal
			continue
		}
		eachReading(accounts, verdict.Readings, func(_ *meter.Account, m *meter.Meter, reading *meter.Reading) {
			g.Headroom.note(m, reading)
		})
		if !verdict.Admitted && g.WouldRefuse == nil {
			g.WouldRefuse = refusalOf(h, verdict.Readings, now)
			g.WouldRefuse.explain(g.terms, now)
		}
		g.WouldDelay = g.WouldDelay || verdict.Wait > 0
		g.keep(h)
	}
}

// HoldDeferred takes the pool's and cluster's limits for a Batch request, which must not tie them up while it
// queues. On a refusal the caller gives up its place at the engine, and may AwaitRetry.
func (g *Grant) HoldDeferred(ctx context.Context) *Refusal {
	if len(g.holds) == len(g.terms.groups) || g.terms.Observe {
		return nil
	}
	for {
		now := time.Now()
		refusal := g.take(g.terms.groups[len(g.holds):], 0, now)
		if refusal == nil {
			g.leaveLine()
			g.shrink(ctx)
			return nil
		}
		if !g.retrySmaller(ctx, refusal) {
			refusal.explain(g.terms, now)
			return refusal
		}
	}
}

// AwaitRetry waits until what HoldDeferred was refused is worth trying again. It is false if that is too late.
func (g *Grant) AwaitRetry(ctx context.Context, refusal *Refusal) bool {
	if refusal.Reason > Rate || !time.Now().Before(g.Deadline) || (refusal.Reason == Rate && refusal.RetryAt.After(g.Deadline)) {
		return false
	}
	if refusal.Reason == Rate {
		g.place.poll = max(time.Until(refusal.RetryAt), firstPoll)
	}
	g.waitInLine(ctx, refusal, g.Deadline)
	return ctx.Err() == nil
}

// resize works out what to hold from all that is known, counting the prompt if it is large.
func (g *Grant) resize(ctx context.Context) {
	pricing, maxOutput := g.terms.rules.pool.Pricing, g.terms.maxOutput
	s := sizeOf(&g.ask, g.room, pricing, maxOutput)
	if s.wantsCount && g.count(ctx) {
		s = sizeOf(&g.ask, g.room, pricing, maxOutput)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	// What is held can only be lowered.
	if len(g.holds) > 0 {
		if s.budgetOutput > g.size.budgetOutput {
			s.budgetOutput, s.bound = g.size.budgetOutput, g.size.bound
		}
		s.prompt, s.rateOutput = min(s.prompt, g.size.prompt), min(s.rateOutput, g.size.rateOutput)
	}
	g.size = s
}

// retrySmaller reports whether a count, or what a refusal showed of the budgets, changes the size.
// A prompt that cannot be counted is held at its bound for as long as that fits, and then at its estimate;
// but where a count merely failed, budgets keep to the bound, since dense text is several times its estimate.
func (g *Grant) retrySmaller(ctx context.Context, refusal *Refusal) bool {
	if !refusal.sized {
		return false
	}
	before := g.size
	g.count(ctx)
	switch {
	case refusal.Reason == Busy:
	case !g.countFailed:
		g.ask.Prompt = g.Prompt()
	case refusal.Meter.Shape == meter.Bucket:
		g.ask.rateDiscount = g.ask.Prompt - g.Prompt()
	}
	g.resize(ctx)
	if g.size == before && g.countFailed && refusal.Meter.Shape.IsBudget() && refusal.Reason > Rate {
		*refusal = Refusal{Reason: Unavailable, Cause: "engine", RetryAt: time.Now().Add(busyRetry), Message: "The prompt may not fit " +
			refusal.Cause + ", and the engine's /tokenize failed to count it; check the request, or retry."}
	}
	return g.size != before
}

// shrink bounds a request that has none, if the budgets turned out lower than their limits suggested.
func (g *Grant) shrink(ctx context.Context) {
	if g.ask.Sequences == 0 || g.ask.MaxOutput > 0 {
		return
	}
	before := g.size.budgetOutput
	if g.resize(ctx); g.size.budgetOutput < before {
		g.Renew(Use{})
	}
}

// count replaces the prompt's bound with the engine's count. It tries once.
func (g *Grant) count(ctx context.Context) bool {
	ask := &g.ask
	if ask.Exact || g.counted {
		return false
	}
	g.counted = true
	var total, longest int64
	err := ErrCannotCount
	hopeless := ask.ContextLength > 0 && ask.Estimate/max(ask.Prompts, 1) > HopelessContexts*ask.ContextLength
	if g.counter != nil && !hopeless {
		err = g.terms.rules.keeper.sideCall(ctx, g.terms.Tenant.ID, func() (err error) {
			total, longest, err = g.counter.CountPrompt(ctx)
			return err
		})
	}
	if err != nil {
		g.countFailed = !errors.Is(err, ErrCannotCount)
		ask.Longest = int64(float64(ask.Longest) * float64(g.Prompt()) / float64(max(ask.Prompt, 1)))
		return true
	}
	ask.Prompt, ask.Longest, ask.Estimate = total, longest, total
	return true
}
