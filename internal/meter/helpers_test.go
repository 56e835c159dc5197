package meter

import (
	"context"
	"sync/atomic"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/tokenweir/tokenweir/internal/ledger"
	"github.com/tokenweir/tokenweir/internal/redisconn"
	"github.com/tokenweir/tokenweir/internal/testkit/redistest"
)

const (
	dollar int64 = 1e9
	cent         = dollar / 100
	// patience is a timeout that a busy machine does not reach by itself.
	patience = time.Minute
	today    = "2027-03-10"
)

// clock is a time that tests move by hand. It starts at noon, UTC, today.
type clock struct{ millis atomic.Int64 }

func newClock() *clock {
	c := new(clock)
	c.set(time.Date(2027, 3, 10, 12, 0, 0, 0, time.UTC))
	return c
}

func (c *clock) now() time.Time          { return time.UnixMilli(c.millis.Load()) }
func (c *clock) set(t time.Time)         { c.millis.Store(t.UnixMilli()) }
func (c *clock) advance(d time.Duration) { c.millis.Add(d.Milliseconds()) }

// newRedis is a store on the given clock, or on Redis's own if that is nil.
func newRedis(t testing.TB, config redisconn.Config, c *clock) *Redis {
	store := NewRedis(redistest.Open(t, config))
	store.SetTimeout(patience)
	if c != nil {
		store.fixedClock = c.now
	}
	return store
}

// eachStore runs a test on both stores.
func eachStore(t *testing.T, test func(t *testing.T, store Store, c *clock)) {
	t.Run("memory", func(t *testing.T) {
		c := newClock()
		test(t, NewMemory(c.now), c)
	})
	t.Run("redis", func(t *testing.T) {
		c := newClock()
		test(t, newRedis(t, redistest.Start(t).Config(), c), c)
	})
}

func account(tag string, meters ...Meter) *Account {
	return &Account{Tag: tag, Name: "tenant", Meters: meters}
}

func tokensPerMinute(n int64) Meter {
	return Meter{Shape: Bucket, Unit: Tokens, Limit: n, PerMinute: n}
}
func slots(n int64) Meter     { return Meter{Shape: Slots, Limit: n} }
func usdPerDay(n int64) Meter { return Meter{Shape: Day, Unit: NanoUSD, Limit: n} }

func rowOf(tag string) ledger.Key {
	return ledger.Key{Day: today, Tenant: tag, Key: "web", Pool: "inference/chat"}
}

// holdOf asks for one request with so many tokens and nano-dollars.
func holdOf(tokens, usd int64, accounts ...*Account) *Hold {
	amounts := Amounts{Requests: 1, Tokens: tokens, NanoUSD: usd}
	return &Hold{Accounts: accounts, Rate: amounts, Budget: amounts, Row: rowOf(accounts[0].Tag)}
}

func usage(tokens, usd int64) Usage {
	return Usage{Amounts: Amounts{Requests: 1, Tokens: tokens, NanoUSD: usd}, OutputTokens: tokens}
}

func take(t testing.TB, store Store, h *Hold) Verdict {
	t.Helper()
	verdict, err := store.Take(h)
	if err != nil {
		t.Fatal(err)
	}
	return verdict
}

func admit(t testing.TB, store Store, h *Hold) *Hold {
	t.Helper()
	if verdict := take(t, store, h); !verdict.Admitted {
		t.Fatalf("refused: %+v", verdict)
	}
	return h
}

func refuse(t testing.TB, store Store, h *Hold) Verdict {
	t.Helper()
	verdict := take(t, store, h)
	if verdict.Admitted {
		t.Fatalf("admitted: %+v", verdict)
	}
	return verdict
}

func flush(t testing.TB, store Store) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	if err := store.Flush(ctx); err != nil {
		t.Fatal(err)
	}
}

// spend is one whole request.
func spend(t testing.TB, store Store, usd int64, accounts ...*Account) {
	t.Helper()
	store.Settle(admit(t, store, holdOf(1, usd, accounts...)), usage(1, usd))
}

func read(t testing.TB, store Store, a *Account) Snapshot {
	t.Helper()
	flush(t, store)
	snapshots, err := store.Read(t.Context(), a)
	if err != nil {
		t.Fatal(err)
	}
	return snapshots[0]
}

// wantBudget checks the account's last meter.
func wantBudget(t testing.TB, store Store, a *Account, spent, held int64) {
	t.Helper()
	if got := read(t, store, a).Readings[len(a.Meters)-1]; got.Spent != spent || got.Held != held {
		t.Fatalf("%s of %s has spent %d and holds %d, want %d and %d", a.Name, a.Tag, got.Spent, got.Held, spent, held)
	}
}

// wantLedger checks the tag's only row.
func wantLedger(t testing.TB, store *Redis, tag string, requests, usd int64) {
	t.Helper()
	rows, err := ledger.NewRedis(store.conn).Days(t.Context(), ledger.TenantDay{Tenant: tag, Day: today})
	if err != nil || len(rows) != 1 || rows[0].Requests != requests || rows[0].NanoUSD != usd {
		t.Fatalf("the ledger has %+v (%v), want %d requests and %d nano-dollars", rows, err, requests, usd)
	}
}

func zone(t testing.TB, name string) *time.Location {
	location, err := time.LoadLocation(name)
	if err != nil {
		t.Fatal(err)
	}
	return location
}
