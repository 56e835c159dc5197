package meter

import (
	"math"
	"slices"
	"time"

	"github.com/tokenweir/tokenweir/internal/ledger"
)

// This file is the arithmetic of meters. The scripts repeat its decisions in Lua, in the same
// floating-point steps. Times are Unix milliseconds.

const (
	minute = 60_000
	// longest stands for "never": the wait for a bucket that does not refill, and the life of an unused account.
	longest = int64(ledger.Retention / time.Millisecond)
)

// cell is the state of one meter.
type cell struct {
	// used is a budget's spend, or how far a bucket was below full at the time at, when it had this size.
	used, at, size float64
	held           float64
}

// refilled is a bucket brought up to now.
func (c cell) refilled(perMinute float64, now int64) cell {
	if elapsed := float64(now) - c.at; elapsed > 0 {
		c.used, c.at = max(0, c.used-elapsed*perMinute/minute), float64(now)
	}
	return c
}

// resized is a bucket with a new size. One that shrinks is at worst empty, not in debt for hours.
func (c cell) resized(size float64) cell {
	if size < c.size {
		c.used = min(c.used, size)
	}
	c.size = size
	return c
}

// timeToRefill is how many milliseconds a bucket needs to gain amount.
func timeToRefill(amount, perMinute float64) int64 {
	if amount <= 0 {
		return 0
	}
	return int64(min(math.Ceil(amount*minute/perMinute), float64(longest)))
}

// view is an account's state at one moment, with a cell for each of its meters, in their order.
type view struct {
	account *Account
	epoch   int64
	periods
	cells []cell
}

// refill brings the view's buckets up to now, at the account's present limits.
func (v view) refill(now int64) {
	for i, m := range v.account.Meters {
		if m.Shape == Bucket {
			v.cells[i] = v.cells[i].resized(float64(m.Limit)).refilled(v.account.refill(m), now)
		}
	}
}

// appendReadings describes the meters.
func (v view) appendReadings(readings []Reading, now int64) []Reading {
	for i, m := range v.account.Meters {
		c := v.cells[i]
		r := Reading{Remaining: Max}
		if m.Shape == Bucket {
			r.Remaining = m.Limit - int64(math.Ceil(c.used))
			r.ResetAt = now + timeToRefill(c.used, v.account.refill(m))
		} else {
			r.Spent, r.Held, r.ResetAt = int64(c.used), int64(c.held), v.end(m.Shape)
			if m.Limit != Unlimited {
				r.Remaining = m.Limit - r.Spent - r.Held
			}
		}
		readings = append(readings, r)
	}
	return readings
}

func (v view) snapshot(now int64) Snapshot {
	return Snapshot{Epoch: v.epoch, Readings: v.appendReadings(make([]Reading, 0, len(v.cells)), now)}
}

// request is what a hold asks for.
type request struct {
	booking
	maxWait int64
	force   bool
}

func requestOf(h *Hold) request {
	return request{booking: book(h, Usage{}, true), maxWait: max(0, h.MaxWait.Milliseconds()), force: h.Force}
}

// check says whether the view's i-th meter is short of the request, and how long a bucket makes it wait.
func (v view) check(i int, r *request) (short bool, wait time.Duration) {
	m, c := v.account.Meters[i], v.cells[i]
	limit := m.ceiling()
	if m.Shape != Bucket {
		return c.used+c.held+float64(r.holds(m)) > limit || c.used >= limit, 0
	}
	amount, perMinute := float64(r.debited[m.Unit]), v.account.refill(m)
	lack := c.used + amount - limit
	short = amount > limit || lack > float64(r.maxWait)*perMinute/minute
	return short, time.Duration(timeToRefill(lack, perMinute)) * time.Millisecond
}

// decide judges a request against refilled views, and takes it from them if it is admitted or forced.
func decide(views []view, r *request, now int64) Verdict {
	var checks []Reading
	verdict := Verdict{Admitted: true}
	for _, v := range views {
		for i := range v.cells {
			short, wait := v.check(i, r)
			checks = append(checks, Reading{Short: short, Wait: wait})
			verdict.Admitted, verdict.Wait = verdict.Admitted && !short, max(verdict.Wait, wait)
		}
	}
	if !verdict.Admitted {
		verdict.Wait = 0
	}
	verdict.Readings = make([]Reading, 0, len(checks))
	for _, v := range views {
		for i, m := range v.account.Meters {
			switch {
			case m.Shape == Bucket && verdict.Admitted:
				v.cells[i].used += float64(r.debited[m.Unit])
			case m.Shape != Bucket && (verdict.Admitted || r.force):
				v.cells[i].held += float64(r.holds(m))
			}
		}
		verdict.Readings = v.appendReadings(verdict.Readings, now)
	}
	for i, check := range checks {
		verdict.Readings[i].Short, verdict.Readings[i].Wait = check.Short, check.Wait
	}
	return verdict
}

// booking is what a hold has on the books in total. A store applies the difference between two of them.
type booking struct {
	debited, spent, held Amounts
	counts               ledger.Counts
	open                 bool
}

// book works out the booking of a hold that has used so much, and is still open or settled.
func book(h *Hold, u Usage, open bool) booking {
	b := booking{open: open}
	for unit := range u.Amounts {
		used := bounded(u.Amounts[unit])
		b.spent[unit], b.debited[unit] = used, used
		if open {
			b.debited[unit] = max(used, bounded(h.Rate[unit]))
			b.held[unit] = max(0, bounded(h.Budget[unit])-used)
		}
	}
	if h.Row.Tenant != "" {
		b.counts = ledger.Counts{
			ledger.Requests: b.spent[Requests], ledger.NanoUSD: b.spent[NanoUSD], ledger.GPUMicros: b.spent[GPUMicros],
			ledger.InputTokens: bounded(u.InputTokens), ledger.CachedTokens: bounded(u.CachedTokens),
			ledger.OutputTokens: bounded(u.OutputTokens),
		}
	}
	return b
}

func bounded(amount int64) int64 { return min(max(amount, 0), Max) }

// holds is how much of a meter the booking holds.
func (b *booking) holds(m Meter) int64 {
	switch {
	case m.Shape == Bucket || !b.open:
		return 0
	case m.Shape == Slots:
		return 1
	default:
		return b.held[m.Unit]
	}
}

// uses is how much of a meter the booking has used. debits is false for a hold that leaves buckets alone.
func (b *booking) uses(m Meter, debits bool) int64 {
	switch {
	case m.Shape.IsBudget():
		return b.spent[m.Unit]
	case m.Shape == Bucket && debits:
		return b.debited[m.Unit]
	default:
		return 0
	}
}

// countsSince is the change to the ledger since an earlier booking.
func (b *booking) countsSince(earlier *booking) (change ledger.Counts) {
	for i := range change {
		change[i] = b.counts[i] - earlier.counts[i]
	}
	return change
}

// restorable keeps the spend that belongs to budgets which the account has.
func restorable(a *Account, spend []Spend) []Spend {
	return slices.DeleteFunc(slices.Clone(spend), func(s Spend) bool {
		return !s.Shape.IsBudget() || s.Spent <= 0 || a.derive().meters&(1<<s.meter().id()) == 0
	})
}

func (s Spend) meter() Meter { return Meter{Shape: s.Shape, Unit: s.Unit} }

func (s Spend) periods() periods { return periods{dayEnd: s.ResetAt, monthEnd: s.ResetAt} }
