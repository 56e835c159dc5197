package quota

import (
	"fmt"
	"strconv"
	"time"

	"github.com/tokenweir/tokenweir/internal/meter"
	"github.com/tokenweir/tokenweir/internal/policy"
)

// busyRetry is when to come back for something that running requests hold; nobody knows when they will end.
const busyRetry = time.Second

// Reason is why a request was refused. Of several, the highest is reported.
type Reason uint8

// The reasons.
const (
	// Busy means that running requests hold the slots or the rest of a budget.
	Busy Reason = iota
	// Rate means that a bucket will not refill in time.
	Rate
	// TooLarge means that the request would not fit even if nothing were used.
	TooLarge
	// Spent means that a budget has too little left until it resets.
	Spent
	// Unavailable means that the store could not decide.
	Unavailable
)

// Refusal explains a request that was not admitted. It does not change once made.
type Refusal struct {
	Reason Reason
	// Cause is scope/field, or "store".
	Cause string
	Meter meter.Meter
	// Asked, Remaining and Held are in the meter's unit.
	Asked, Remaining, Held int64
	// RetryAt is zero where waiting would not help.
	RetryAt  time.Time
	Headroom Headroom
	Message  string

	account *meter.Account
	// sized means that a smaller request might have fitted.
	sized bool
}

var storeRefusal = Refusal{
	Reason: Unavailable, Cause: "store",
	Message: "The quota store is unavailable, so this request cannot be counted; retry in a few seconds.",
}

// refusalOf picks, among a verdict's short meters, the one that keeps the request out longest.
func refusalOf(h *meter.Hold, readings []meter.Reading, now time.Time) *Refusal {
	var worst *Refusal
	sized := false
	eachReading(h.Accounts, readings, func(account *meter.Account, m *meter.Meter, reading *meter.Reading) {
		if !reading.Short {
			return
		}
		r := judge(h, m, reading, now)
		r.account, sized = account, sized || r.sized
		if worst == nil || r.Reason > worst.Reason || (r.Reason == worst.Reason && r.RetryAt.After(worst.RetryAt)) {
			worst = &r
		}
	})
	worst.sized = sized
	worst.Cause = string(policy.ScopeOf(worst.account)) + "/" + string(worst.field())
	return worst
}

func judge(h *meter.Hold, m *meter.Meter, reading *meter.Reading, now time.Time) Refusal {
	r := Refusal{Meter: *m, Asked: h.Rate[m.Unit], Remaining: max(reading.Remaining, 0), Held: reading.Held}
	budget := m.Shape.IsBudget()
	if budget {
		r.Asked = h.Budget[m.Unit]
	}
	exhausted := m.Limit == 0 || (budget && reading.Spent >= m.Limit)
	r.sized = !exhausted && m.Unit != meter.Requests && m.Unit != meter.GPUMicros
	switch {
	// While anything is held, what counts as spent includes estimates that may yet be corrected.
	case budget && (exhausted || (r.Asked <= m.Limit && reading.Held == 0)):
		r.Reason, r.Remaining = Spent, max(m.Limit-reading.Spent, 0)
		if m.Shape != meter.Lifetime && m.Limit > 0 {
			r.RetryAt = time.UnixMilli(reading.ResetAt)
		}
	case r.Asked > m.Limit || exhausted:
		r.Reason = TooLarge
	case m.Shape == meter.Bucket:
		r.Reason, r.RetryAt = Rate, now.Add(reading.Wait)
	default:
		r.Reason, r.RetryAt = Busy, now.Add(busyRetry)
	}
	return r
}

// field is the setting that an administrator would have to change.
func (r *Refusal) field() policy.Kind {
	if m := r.Meter; r.Reason == TooLarge && m.Shape == meter.Bucket && m.Limit != m.PerMinute {
		if m.Unit == meter.Requests {
			return policy.RequestBurst
		}
		return policy.TokenBurst
	}
	return policy.KindOf(r.Meter)
}

// explain writes the one sentence that the client reads.
func (r *Refusal) explain(t *Terms, now time.Time) {
	if r.Reason == Unavailable {
		return
	}
	unit := r.Meter.Unit
	asked, left, limit := spell(unit, r.Asked), spell(unit, r.Remaining), spell(unit, r.Meter.Limit)
	subject := fmt.Sprintf("Limit %s (tenant %s, key %s)", r.Cause, t.Tenant.ID, t.KeyName)
	wait := r.RetryAt.Sub(now).Round(time.Millisecond)
	switch {
	case r.Meter.Limit == 0:
		r.Message = subject + " is 0, which allows no requests; retrying will not help."
	case r.Reason == TooLarge:
		r.Message = fmt.Sprintf("%s is %s and this request needs %s, so it can never fit; shorten the prompt or lower max_tokens.",
			subject, limit, asked)
	case r.Reason == Spent:
		when, need := "start a new session", ""
		if !r.RetryAt.IsZero() {
			when = "it resets at " + r.RetryAt.In(t.zone).Format(time.RFC3339)
		}
		if r.Asked > 0 {
			need = " and this request needs " + asked
		}
		r.Message = fmt.Sprintf("%s is spent: it has %s left of %s%s; %s.", subject, left, limit, need, when)
	case r.Meter.Shape == meter.Slots:
		r.Message = fmt.Sprintf("%s is reached: it allows %s at once and has %d running; retry in %s.", subject, limit, r.Held, wait)
	case r.Reason == Busy:
		r.Message = fmt.Sprintf("%s has %s left of %s while running requests hold %s, and this request needs %s; retry in %s.",
			subject, left, limit, spell(unit, r.Held), asked, wait)
	default:
		r.Message = fmt.Sprintf("%s is reached: it has %s left of %s and this request needs %s; retry in %s.",
			subject, left, limit, asked, wait)
	}
}

func spell(unit meter.Unit, amount int64) string {
	figure := strconv.FormatFloat(policy.Figure(unit, amount), 'f', -1, 64)
	noun := " token"
	switch unit {
	case meter.NanoUSD:
		return "$" + figure
	case meter.GPUMicros:
		noun = " GPU-second"
	case meter.Requests:
		noun = " request"
	}
	if figure != "1" {
		noun += "s"
	}
	return figure + noun
}
