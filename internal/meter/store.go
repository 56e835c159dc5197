// Package meter keeps generic buckets, budgets and slots, and the holds that requests take on them.
// It knows nothing of tenants or models.
package meter

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/tokenweir/tokenweir/internal/ledger"
)

const (
	// Lease is how long a hold lives without a renewal, rounded up to the next second.
	// Holders renew about once a second.
	Lease = 10 * time.Second
	// Max bounds every limit and amount, so that sums stay exact in Lua's numbers.
	Max int64 = 1 << 50
	// Unlimited is the limit of a meter that only counts.
	Unlimited int64 = -1
)

// ErrUnavailable means that the store could not decide, and that nothing is held.
var ErrUnavailable = errors.New("the quota store is unavailable")

// Unit is what a meter counts.
type Unit uint8

// The units.
const (
	Requests Unit = iota
	Tokens
	InputTokens
	OutputTokens
	NanoUSD
	GPUMicros
	NumUnits
)

// Amounts has a figure for each unit.
type Amounts [NumUnits]int64

// Shape is how a meter limits.
type Shape uint8

// The shapes. Day, Month and Lifetime are budgets.
const (
	// Bucket holds up to Limit and refills continuously at PerMinute. It starts full. It may go into debt,
	// by a delayed request or an overrun, and refunds never lift it above Limit.
	Bucket Shape = iota
	// Slots allows Limit open holds. Its unit is Requests.
	Slots
	// Day resets at midnight in the account's zone. A new zone applies from the next reset.
	Day
	// Month resets when a month begins in the account's zone.
	Month
	// Lifetime resets only when its account has been idle for IdleTimeout.
	Lifetime
)

// IsBudget reports whether the shape counts spend against a fixed total.
func (s Shape) IsBudget() bool { return s >= Day }

// Meter is one limit. Shape and Unit identify its state within an account, so a changed limit keeps what was used.
type Meter struct {
	Shape     Shape
	Unit      Unit
	Limit     int64 // or Unlimited, for budgets and slots
	PerMinute int64 // buckets only; 0 never refills
}

// Account is a set of meters with one owner. It does not change after its first use, and is shared by pointer.
type Account struct {
	// Tag places the account on a shard. Name is unique within the tag. Both may be any text.
	Tag, Name string
	Meters    []Meter
	// Zone is where days and months begin; nil is UTC.
	Zone *time.Location
	// IdleTimeout, if set, forgets the account once it has had no open hold for so long.
	IdleTimeout time.Duration
	// Group, if set, bounds accounts whose names clients choose: while a tag has GroupSize live accounts
	// in the group, further names share one overflow account with the same meters.
	Group     string
	GroupSize int

	isOverflow bool
	sharedBy   int // pods that divide the refill rates among them, in an outage
	derived    atomic.Pointer[derived]
}

// Hold is one request's claim on accounts that share a tag. The caller fills it in, and passes the same pointer to
// Take, Renew and Settle, never concurrently. It is taken at most once.
type Hold struct {
	Accounts []*Account
	// Rate is debited from buckets, and Budget is held against budgets. A budget admits when
	// spent + held + amount <= limit and spent < limit, so an amount of zero stops once the budget is spent.
	// A bucket admits when its level covers the amount now or within MaxWait, and the amount is within its limit.
	// A bucket in debt delays an amount of zero too.
	Rate, Budget Amounts
	MaxWait      time.Duration
	// Force takes the hold whatever the verdict, for Observe mode. A forced hold that would have been
	// refused leaves buckets alone, as the refusal would have.
	Force bool
	// Row is the ledger row that usage is added to, unless its Tenant is empty. Tenant equals the accounts' tag.
	Row ledger.Key

	// What the stores remember from Take until Settle.
	local  *memoryHold
	remote *claim
	tab    *tab
}

// Usage is a hold's use so far, in total.
type Usage struct {
	// Amounts is charged to meters. Budgets count it as spent at once, in the period of the admission, and keep
	// holding the rest. Buckets are debited any excess at once, and refunded the rest on settling.
	Amounts Amounts
	// The ledger takes requests, dollars and GPU time from Amounts, and the engine's own token counts from here.
	InputTokens, CachedTokens, OutputTokens int64
}

// Reading is the state of one meter.
type Reading struct {
	// Remaining is a bucket's level (negative in debt), free slots, or limit - spent - held. It is Max without a limit.
	Remaining int64
	// Spent and Held are a budget's. Held is also the number of slots in use.
	Spent, Held int64
	// ResetAt is when a budget resets or a bucket will be full, in Unix milliseconds; 0 for slots.
	ResetAt int64
	// Wait is how long until a bucket covers the amount asked for.
	Wait time.Duration
	// Short says that this meter does not admit the hold.
	Short bool
}

// Verdict is the answer to Take.
type Verdict struct {
	// Admitted says that no meter was short. Otherwise nothing changed, unless the hold was forced.
	Admitted bool
	// Wait is how long an admitted request must wait out the debt it made.
	Wait time.Duration
	// Readings has an entry for each meter of each account, in order, as they stand after the call.
	// They may include holds that were taken at the same moment.
	Readings []Reading
	// Degraded says that Redis is out of reach, and that Readings describe this pod's share of each limit.
	// When it is a budget's share that is short, Take returns this verdict together with ErrUnavailable:
	// the budget is not known to be spent, and a smaller hold may fit.
	Degraded bool
}

// Snapshot is the state of an account.
type Snapshot struct {
	// Epoch identifies this life of the account's state; it is 0 while there is none, and changes if the store loses it.
	Epoch    int64
	Readings []Reading
}

// Spend is what a budget had counted in the period that ends at ResetAt (Unix milliseconds).
type Spend struct {
	Shape          Shape
	Unit           Unit
	Spent, ResetAt int64
}

// Store keeps meters. Operations made through one Store on one tag apply in the order of the calls,
// so a Take sees every earlier Settle.
type Store interface {
	// Take holds on all of the accounts or none, atomically. It returns within a bounded time. After an error
	// or a refusal the caller neither renews nor settles. The only error is ErrUnavailable, possibly wrapped.
	Take(h *Hold) (Verdict, error)
	// Renew extends the lease and records progress, without waiting. The caller may have lowered Rate and
	// Budget since the last call; the difference is released. A hold whose lease runs out frees its slots
	// and what it held of budgets, and stays charged its last progress; buckets get nothing back but their
	// refill. Renewing it after all makes it hold again.
	Renew(h *Hold, progress Usage)
	// Settle ends the hold and corrects the charge to used, up or down, exactly once, without waiting.
	// That holds after its lease ran out too. A zero Usage undoes the hold.
	Settle(h *Hold, used Usage)
	// Refused adds n to a ledger row's refusals for cause, or to its would-be refusals, without waiting.
	Refused(row ledger.Key, cause string, n int64, observed bool)
	// Read returns the state of accounts, on any tags, with expired holds released. It creates nothing.
	Read(ctx context.Context, accounts ...*Account) ([]Snapshot, error)
	// Restore adds spend that was lost with the state of epoch lost, where its period still runs.
	// It does nothing if that epoch is the current one or has been restored already.
	Restore(ctx context.Context, account *Account, lost int64, spend []Spend) error
	// Flush waits until everything passed in so far has been stored.
	Flush(ctx context.Context) error
}
