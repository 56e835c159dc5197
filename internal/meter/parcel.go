package meter

import (
	"github.com/tokenweir/tokenweir/internal/ledger"
)

// The limits of a parcel. Lua unpacks at most 8,000 numbers at once, and searching a parcel is linear.
const (
	parcelWords = 4000
	parcelItems = 64
)

// parcel is what a store has to say about one tag in one script call. Charges to one account and changes to
// one ledger entry add up in it, so neither Redis's work nor an outage's backlog grows with the number of requests.
type parcel struct {
	tag      string
	accounts []*Account
	charges  []charge
	amounts  []int64 // of the charges
	takes    []*claim
	renewals []*claim
	entries  []entryChange
	// restoration, if set, is the key that lets the charges apply only once, unless lostEpoch is still current.
	restoration string
	lostEpoch   int64

	words   int
	settled int // holds that ended in it
	// wantsRecords asks for the accounts' new state, which most settlements have no use for.
	wantsRecords bool
	// follows says that an earlier parcel of the tag may be queued, which must not go in the same batch.
	follows bool
	// done, if anyone made it, is closed when the parcel has been applied or given up with err.
	done chan struct{}
	err  error
}

// charge is a change to an account on behalf of holds with the same periods and lease.
type charge struct {
	account int
	periods
	second int64
	// amounts is where the parcel has how much more each meter has used, and then how much more it holds.
	amounts int
}

type entryChange struct {
	ledger.Entry
	counts ledger.Counts
}

// writes measures the memory that the parcel takes while it waits for Redis.
func (p *parcel) writes() int { return len(p.charges) + len(p.entries) }

// items measures the work that the parcel makes.
func (p *parcel) items() int { return p.writes() + len(p.takes) }

// fits reports whether there is room for any one operation on these accounts.
func (p *parcel) fits(parts []part) bool {
	if p.restoration != "" || p.words > parcelWords || len(p.accounts)+len(p.charges)+len(p.entries) > parcelItems {
		return false
	}
	for _, part := range parts {
		if i := p.find(part.account); i >= 0 && !p.accounts[i].sameAs(part.account) {
			return false
		}
	}
	return true
}

func (p *parcel) find(a *Account) int {
	key := a.derive().key
	for i, other := range p.accounts {
		if other == a || other.derive().key == key {
			return i
		}
	}
	return -1
}

func (p *parcel) account(a *Account) int {
	i := p.find(a)
	if i < 0 {
		i, p.accounts = len(p.accounts), append(p.accounts, a)
		p.words += 6 + 2*len(a.Meters)
	}
	return i
}

// charge returns the amounts to add to, in the order of the meters' ids.
func (p *parcel) charge(a *Account, admitted periods, second int64) (used, held []int64) {
	account, n, at := p.account(a), len(a.Meters), -1
	for _, c := range p.charges {
		if c.account == account && c.periods == admitted && c.second == second {
			at = c.amounts
		}
	}
	if at < 0 {
		at = len(p.amounts)
		p.charges = append(p.charges, charge{account: account, periods: admitted, second: second, amounts: at})
		p.amounts = append(p.amounts, make([]int64, 2*n)...)
		p.words += 4 + 2*n
	}
	return p.amounts[at : at+n], p.amounts[at+n : at+2*n]
}

// rebook charges one part of a hold the difference to a new booking, and moves what it still holds to a new lease.
func (p *parcel) rebook(c *claim, part part, next *booking) {
	meters := part.account.derive().sorted
	used, held := p.charge(part.account, part.periods, part.second)
	for i, m := range meters {
		used[i] += next.uses(m, c.debits) - c.uses(m, c.debits)
		held[i] -= c.holds(m)
	}
	if next.open {
		_, held = p.charge(part.account, part.periods, thisSecond)
		for i, m := range meters {
			held[i] += next.holds(m)
		}
	}
}

func (p *parcel) addTake(c *claim) {
	p.takes, p.wantsRecords = append(p.takes, c), true
	p.words += 3
	for _, part := range c.parts {
		p.account(part.account)
		p.words += 1 + len(part.account.Meters)
	}
}

func (p *parcel) addEntry(entry ledger.Entry, change ledger.Counts) {
	for i := range p.entries {
		if e := &p.entries[i]; e.Entry == entry {
			for j, n := range change {
				e.counts[j] += n
			}
			return
		}
	}
	p.entries = append(p.entries, entryChange{entry, change})
	p.words += 2 + len(change)
}

// completion returns a channel that is closed when the parcel is done with.
func (p *parcel) completion() <-chan struct{} {
	if p.done == nil {
		p.done = make(chan struct{})
	}
	return p.done
}

// reset empties the parcel and keeps its storage.
func (p *parcel) reset() {
	clear(p.accounts)
	clear(p.takes)
	clear(p.renewals)
	*p = parcel{
		accounts: p.accounts[:0], charges: p.charges[:0], amounts: p.amounts[:0],
		takes: p.takes[:0], renewals: p.renewals[:0], entries: p.entries[:0],
	}
}

// The modes of a take, as the script knows them.
const (
	modeEnforce = iota
	modeForce
	modePeek
)

// encode appends the parcel in the form that batch.lua describes, and adds its keys and calendars to the call.
func (p *parcel) encode(out message, call *scriptCall, now int64) message {
	var wantsRecords int64
	if p.wantsRecords {
		wantsRecords = 1
	}
	out = out.ints(int64(len(p.accounts)), int64(len(p.charges)), int64(len(p.takes)), int64(len(p.entries)),
		wantsRecords, call.otherKey(p.restoration), p.lostEpoch)
	for _, a := range p.accounts {
		d := a.derive()
		idle := a.IdleTimeout.Milliseconds()
		out = out.ints(call.accountKey(d), call.calendar(a.calendar(now)), int64(d.meters), idle,
			call.otherKey(d.groupKey), int64(a.GroupSize))
		out = append(out, d.limits...)
	}
	for _, c := range p.charges {
		out = out.ints(int64(c.account+1), c.dayEnd, c.monthEnd, c.second)
		out = out.ints(p.amounts[c.amounts:][:2*len(p.accounts[c.account].Meters)]...)
	}
	for _, c := range p.takes {
		out = out.ints(c.mode(), c.maxWait, int64(len(c.parts)))
		for _, part := range c.parts {
			out = out.ints(int64(p.find(part.account) + 1))
			for _, m := range part.account.derive().sorted {
				out = out.ints(c.uses(m, true) + c.holds(m))
			}
		}
	}
	for i := range p.entries {
		e := &p.entries[i]
		out = out.ints(call.otherKey(e.RedisKey())).text(e.AppendRedisField).ints(e.counts[:]...)
	}
	return out
}

func (c *claim) mode() int64 {
	switch {
	case c.peek:
		return modePeek
	case c.force:
		return modeForce
	default:
		return modeEnforce
	}
}
