package meter

import (
	"sync"

	"github.com/tokenweir/tokenweir/internal/ledger"
)

// claim is the Redis store's own record of a hold. The store's mutex guards it.
type claim struct {
	tag   string
	row   ledger.Key
	parts []part
	// request.booking is what has been put into parcels so far, and wanted, if set, what it should become.
	request
	wanted *booking
	// debits is false for a hold that leaves buckets alone.
	debits bool
	// busy says that a take or a renewal awaits its reply. The next change must wait too,
	// since only the reply says which second's lease to release from.
	busy bool
	// roomy says that the take found all budgets far from spent, so the store need not learn what the settlement leaves.
	roomy bool
	// counted says that the hold is among the store's open slots.
	counted bool

	// The answer to a take or a peek. It belongs to the caller once answered has signalled.
	answered  chan struct{}
	abandoned bool
	peek      bool
	verdict   Verdict
	epoch     int64
	err       error

	inline [2]part
}

// part is a hold's share in one account.
type part struct {
	account *Account
	periods // of the admission
	// second names the lease, or is noLease.
	second int64
}

const (
	// thisSecond asks the script for a new lease.
	thisSecond = 0
	noLease    = -1
)

var spareClaims = sync.Pool{New: func() any { return &claim{answered: make(chan struct{}, 1)} }}

func newClaim(accounts []*Account, row ledger.Key) *claim {
	c := spareClaims.Get().(*claim)
	c.tag, c.row, c.parts = row.Tenant, row, c.inline[:0]
	for _, a := range accounts {
		c.tag, c.parts = a.Tag, append(c.parts, part{account: a, second: noLease})
	}
	return c
}

// recycle ends the life of a settled claim. An abandoned one may still be in its caller's hands.
func (c *claim) recycle() {
	if !c.abandoned {
		*c = claim{answered: c.answered}
		spareClaims.Put(c)
	}
}

// fail answers a caller that is still waiting. Should the take go through after all, it will be undone.
func (c *claim) fail(err error) {
	if !c.abandoned {
		c.abandoned, c.err = true, err
		c.answered <- struct{}{}
	}
}
