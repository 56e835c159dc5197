package meter

import "time"

const (
	// tabLife is how long a tab admits requests.
	tabLife = 750 * time.Millisecond
	// A tab is for leastOnTab to mostOnTab requests like its first, and at most one part in tabShare of what any meter has left.
	leastOnTab, mostOnTab = 4, 256
	tabShare              = 256
)

// tab is one hold in the store, large enough for many requests, which use it one after another.
type tab struct {
	hold    Hold
	regular *regular
	// ends is when it stops admitting. It is zero for one that has closed, or will with its current request.
	ends          time.Time
	inUse, closed bool
	// used is the sum of the requests that have ended, and served their number.
	used   Usage
	served int64
	// What the current request holds, and last reported.
	rate, budget Amounts
	progress     Usage
	// opening has the readings when the tab was taken, and readings the current request's.
	opening, readings []Reading
}

// tabRoom is how many requests like h a tab may be for, given the readings after a take. It is 0 unless every meter is
// far from its limit, so that tabs are seldom in anyone's way, and far from a reset, so that a request belongs to its own day.
func tabRoom(h *Hold, readings []Reading, now time.Time) int64 {
	if readings == nil {
		return 0
	}
	room := int64(mostOnTab)
	for _, account := range h.Accounts {
		for i, m := range account.Meters {
			r, amount := &readings[i], h.Budget[m.Unit]
			if (m.Shape == Day || m.Shape == Month) && r.ResetAt < now.Add(4*tabLife).UnixMilli() {
				return 0
			}
			if m.Limit == Unlimited {
				continue
			}
			if inUse := m.Limit - r.Spent - r.Remaining; inUse > r.Remaining/16 || r.Remaining <= m.Limit/4 {
				return 0
			}
			if m.Shape == Bucket {
				amount = h.Rate[m.Unit]
			}
			if m.Shape != Slots && amount > 0 {
				room = min(room, r.Remaining/tabShare/amount)
			}
		}
		readings = readings[len(account.Meters):]
	}
	if room < leastOnTab {
		return 0
	}
	return room
}

func newTab(r *regular, h *Hold, requests int64) *tab {
	t := &tab{regular: r, hold: Hold{Accounts: h.Accounts, Row: h.Row}}
	for unit := range NumUnits {
		t.hold.Rate[unit], t.hold.Budget[unit] = bounded(h.Rate[unit])*requests, bounded(h.Budget[unit])*requests
	}
	return t
}

// admits reports whether the tab still runs, and has as much left as h would hold.
func (t *tab) admits(h *Hold) bool {
	if time.Until(t.ends) <= 0 || h.Row != t.hold.Row {
		return false
	}
	for unit, used := range &t.used.Amounts {
		if h.Rate[unit] > max(t.hold.Rate[unit]-used, 0) || h.Budget[unit] > max(t.hold.Budget[unit]-used, 0) {
			return false
		}
	}
	return true
}

// admit puts h on the tab. The readings are those of the opening, as if the tab's requests had been held one by one.
func (t *tab) admit(h *Hold) Verdict {
	h.tab, t.inUse, t.rate, t.budget = t, true, h.Rate, h.Budget
	t.readings = append(t.readings[:0], t.opening...)
	readings := t.readings
	for _, account := range h.Accounts {
		for i, m := range account.Meters {
			switch r, used := &readings[i], t.used.Amounts[m.Unit]; {
			case m.Shape == Bucket:
				r.Remaining += t.hold.Rate[m.Unit] - used - h.Rate[m.Unit]
			case m.Shape != Slots:
				spare := t.hold.Budget[m.Unit] - h.Budget[m.Unit]
				if r.Spent, r.Held = r.Spent+used, r.Held-spare; m.Limit != Unlimited {
					r.Remaining += spare - used
				}
			}
		}
		readings = readings[len(account.Meters):]
	}
	return Verdict{Admitted: true, Readings: t.readings}
}

// trim lowers the tab to what its ended requests used and its current one holds, and makes that the last.
func (t *tab) trim() {
	t.ends = time.Time{}
	for unit, used := range &t.used.Amounts {
		t.hold.Rate[unit] = min(t.hold.Rate[unit], used+t.rate[unit])
		t.hold.Budget[unit] = min(t.hold.Budget[unit], used+t.budget[unit])
	}
}

func (u Usage) plus(more Usage) Usage {
	for unit, amount := range &more.Amounts {
		u.Amounts[unit] += bounded(amount)
	}
	u.InputTokens += bounded(more.InputTokens)
	u.CachedTokens += bounded(more.CachedTokens)
	u.OutputTokens += bounded(more.OutputTokens)
	return u
}
