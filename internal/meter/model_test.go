package meter

import (
	"cmp"
	"flag"
	"fmt"
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tokenweir/tokenweir/internal/ledger"
	"github.com/tokenweir/tokenweir/internal/testkit/redistest"
)

// TestRedisEqualsMemory drives both stores with the same operations. The seed is fixed; for a wider search, pass
// -rapid.seed and -rapid.checks.
func TestRedisEqualsMemory(t *testing.T) {
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" {
		_ = seed.Value.Set("1")
	}
	_ = flag.Set("rapid.nofailfile", "true")
	server := redistest.Start(t)
	cutter := startCutter(t, server.Addr)
	conn := redistest.Open(t, cutter.config())
	zones := []*time.Location{nil, zone(t, "Asia/Tokyo"), zone(t, "America/New_York")}

	rapid.Check(t, func(rt *rapid.T) {
		server.Do("flushall")
		w := &world{clock: newClock(), zones: zones, cutter: cutter, accounts: map[string]*Account{}}
		w.clock.set(time.Date(2027, 2, 28, 12, 0, 0, 0, time.UTC))
		w.memory, w.ledger = NewMemory(w.clock.now), ledger.NewRedis(conn)
		for i := range w.limiters {
			w.limiters[i] = NewRedis(conn)
			w.limiters[i].fixedClock, w.limiters[i].timeout = w.clock.now, patience
		}
		rt.Repeat(map[string]func(*rapid.T){
			"take": w.take, "take again": w.take, "take once more": w.take,
			"renew": w.renew, "settle": w.settle, "wait": w.wait, "change limits": w.changeLimits,
			"refused": w.refused, "restore": w.restore, "lose a reply": w.loseReply, "": w.compare,
		})
		w.finish(rt)
		server.WantEveryKeyToExpire()
	})
}

type world struct {
	clock    *clock
	zones    []*time.Location
	cutter   *cutter
	memory   *Memory
	limiters [2]*Redis
	ledger   ledger.Reader
	accounts map[string]*Account
	holds    []*twinHold
	// charged is what settled holds have used in all.
	charged Amounts
}

// twinHold is the same hold in both stores.
type twinHold struct {
	inMemory, inRedis Hold
	limiter           *Redis
	settled           bool
}

const modelTag = "team/{a}|%"

var (
	// total counts all use and never resets, so that it can be checked against what the test itself added up.
	total = &Account{Tag: modelTag, Name: "total", Meters: []Meter{
		{Shape: Lifetime, Unit: Tokens, Limit: Unlimited}, {Shape: Lifetime, Unit: NanoUSD, Limit: Unlimited},
		{Shape: Slots, Limit: Unlimited},
	}}
	accountNames = []string{"tenant", "key", "user:a", "user:b", "user:c", "session:a", "session:b"}
	meterKinds   = []Meter{
		{Shape: Bucket, Unit: Requests}, {Shape: Bucket, Unit: Tokens}, {Shape: Slots},
		{Shape: Day, Unit: Tokens}, {Shape: Day, Unit: NanoUSD}, {Shape: Month, Unit: NanoUSD}, {Shape: Lifetime, Unit: Tokens},
	}
	amount = rapid.SampledFrom([]int64{0, 1, 7, 40, 100, 333})
)

func (w *world) drawAccount(t *rapid.T, name string) *Account {
	a := &Account{Tag: modelTag, Name: name, Zone: rapid.SampledFrom(w.zones).Draw(t, "zone")}
	for _, m := range rapid.SliceOfNDistinct(rapid.SampledFrom(meterKinds), 1, 5, Meter.id).Draw(t, "meters") {
		m.Limit = rapid.SampledFrom([]int64{1000, 300, 100, 5000, Max, 0}).Draw(t, "limit")
		if m.Unit == Requests {
			m.Limit = min(m.Limit/100, 20)
		}
		if m.Shape == Bucket {
			m.PerMinute = rapid.SampledFrom([]int64{m.Limit, m.Limit / 7, 13}).Draw(t, "rate")
		} else if m.Limit == Max {
			m.Limit = Unlimited
		}
		a.Meters = append(a.Meters, m)
	}
	switch name[0] {
	case 'u':
		a.Group, a.GroupSize = "user", 2
	case 's':
		a.Group, a.GroupSize, a.IdleTimeout, a.Zone = "session", 1, 30*time.Second, nil
	}
	return a
}

func (w *world) account(t *rapid.T, names ...string) *Account {
	name := rapid.SampledFrom(names).Draw(t, "account")
	if w.accounts[name] == nil {
		w.accounts[name] = w.drawAccount(t, name)
	}
	return w.accounts[name]
}

func (w *world) changeLimits(t *rapid.T) {
	name := rapid.SampledFrom(accountNames).Draw(t, "account")
	w.accounts[name] = w.drawAccount(t, name)
}

func drawAmounts(t *rapid.T) Amounts {
	return Amounts{Requests: 1, Tokens: amount.Draw(t, "tokens"), NanoUSD: amount.Draw(t, "usd")}
}

func (w *world) row(t *rapid.T) ledger.Key {
	return ledger.Key{
		Day: w.clock.now().UTC().Format(time.DateOnly), Tenant: modelTag, Pool: "a|b",
		Key: rapid.SampledFrom([]string{"web", "c|i%7C"}).Draw(t, "key"),
	}
}

func (w *world) take(t *rapid.T) {
	h := Hold{
		Accounts: []*Account{total, w.account(t, "tenant")}, Rate: drawAmounts(t), Budget: drawAmounts(t), Row: w.row(t),
		MaxWait: rapid.SampledFrom([]time.Duration{0, 10 * time.Second, 5 * time.Minute}).Draw(t, "wait"),
		Force:   rapid.IntRange(0, 5).Draw(t, "force") == 3,
	}
	for _, names := range [][]string{accountNames[1:2], accountNames[2:5], accountNames[5:]} {
		if rapid.Bool().Draw(t, "narrower") {
			h.Accounts = append(h.Accounts, w.account(t, names...))
		}
	}
	twin := &twinHold{inMemory: h, inRedis: h, limiter: w.limiters[rapid.IntRange(0, 1).Draw(t, "limiter")]}
	want, _ := w.memory.Take(&twin.inMemory)
	got, err := twin.limiter.Take(&twin.inRedis)
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("take:\n redis %+v (%v)\nmemory %+v", got, err, want)
	}
	if want.Admitted || h.Force {
		w.holds = append(w.holds, twin)
	}
}

// pick may return a hold that is settled already, so that renewals and settlements are repeated.
func (w *world) pick(t *rapid.T) (*twinHold, Usage) {
	if len(w.holds) == 0 {
		t.Skip("no hold yet")
	}
	used := Usage{Amounts: drawAmounts(t), InputTokens: amount.Draw(t, "input"), CachedTokens: 1, OutputTokens: 2}
	if rapid.IntRange(0, 5).Draw(t, "undo") == 3 {
		used = Usage{}
	}
	return w.holds[len(w.holds)-1-rapid.IntRange(0, len(w.holds)-1).Draw(t, "hold")], used
}

func (w *world) renew(t *rapid.T) {
	twin, progress := w.pick(t)
	if rapid.Bool().Draw(t, "lower") {
		for _, h := range []*Hold{&twin.inMemory, &twin.inRedis} {
			h.Rate[Tokens] /= 2
			h.Budget[NanoUSD] /= 2
		}
	}
	w.memory.Renew(&twin.inMemory, progress)
	twin.limiter.Renew(&twin.inRedis, progress)
}

func (w *world) settle(t *rapid.T) { w.settleAt(w.pick(t)) }

func (w *world) settleAt(twin *twinHold, used Usage) {
	w.memory.Settle(&twin.inMemory, used)
	twin.limiter.Settle(&twin.inRedis, used)
	if !twin.settled {
		twin.settled = true
		for unit, n := range used.Amounts {
			w.charged[unit] += n
		}
	}
}

func (w *world) wait(t *rapid.T) {
	steps := []time.Duration{
		time.Second, 3 * time.Second, 6 * time.Second, time.Millisecond, 700 * time.Millisecond, 11 * time.Second,
		31 * time.Second, 2 * time.Minute, 7 * time.Hour, 0,
	}
	step := rapid.SampledFrom(steps).Draw(t, "step")
	if now := w.clock.now(); step == 0 {
		location := cmp.Or(rapid.SampledFrom(w.zones).Draw(t, "zone"), time.UTC)
		step = max(0, time.UnixMilli(calendarAt(location, now.UnixMilli()).days[1]).Sub(now)-time.Second)
	}
	w.clock.advance(step)
}

func (w *world) refused(t *rapid.T) {
	row, observed := w.row(t), rapid.Bool().Draw(t, "observed")
	w.memory.Refused(row, "tenant/concurrency", 3, observed)
	w.limiters[0].Refused(row, "tenant/concurrency", 3, observed)
}

func (w *world) restore(t *rapid.T) {
	a, lost := w.account(t, "tenant"), rapid.Int64Range(1, 2).Draw(t, "epoch")
	resetAt := w.clock.now().UnixMilli() + rapid.SampledFrom([]int64{-1, 1000}).Draw(t, "reset")
	lostSpend := []Spend{{Day, NanoUSD, 50, resetAt}, {Month, NanoUSD, 70, resetAt + 500}, {Lifetime, Tokens, 9, 0}}
	for _, store := range []Store{w.memory, w.limiters[1]} {
		if err := store.Restore(t.Context(), a, lost, lostSpend); err != nil {
			t.Fatal(err)
		}
	}
}

// loseReply makes Redis see the next change twice.
func (w *world) loseReply(t *rapid.T) {
	w.cutter.cutNext(afterCommand)
	defer w.cutter.cutNext(never)
	if len(w.holds) > 0 && rapid.Bool().Draw(t, "settle") {
		w.settle(t)
	} else {
		w.take(t)
	}
	w.flush(t)
}

func (w *world) flush(t *rapid.T) {
	for _, limiter := range w.limiters {
		if err := limiter.Flush(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
}

func (w *world) compare(t *rapid.T) {
	w.flush(t)
	accounts := []*Account{total}
	for _, name := range accountNames {
		if a := w.accounts[name]; a != nil {
			accounts = append(accounts, a)
		}
	}
	want, _ := w.memory.Read(t.Context(), accounts...)
	got, err := w.limiters[0].Read(t.Context(), accounts...)
	if err != nil {
		t.Fatal(err)
	}
	for i, a := range accounts {
		if (got[i].Epoch == 0) != (want[i].Epoch == 0) || !slices.Equal(got[i].Readings, want[i].Readings) {
			t.Fatalf("%s with %+v:\n redis %+v\nmemory %+v", a.Name, a.Meters, got[i], want[i])
		}
	}
}

// finish settles what is open, however late, and checks that nothing was created or lost.
func (w *world) finish(t *rapid.T) {
	for _, twin := range w.holds {
		w.settleAt(twin, usage(5, 11))
		w.flush(t)
	}
	w.compare(t)
	snapshots, _ := w.limiters[1].Read(t.Context(), total)
	if r := snapshots[0].Readings; r[0].Spent != w.charged[Tokens] || r[1].Spent != w.charged[NanoUSD] ||
		r[0].Held != 0 || r[1].Held != 0 || r[2].Held != 0 {
		t.Fatalf("the meters show %+v after %v was used", r, w.charged)
	}

	got, want := allRows(t, w.ledger), allRows(t, w.memory)
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("ledger:\n redis %+v\nmemory %+v", got, want)
	}
	var requests, usd int64
	for _, row := range got {
		requests, usd = requests+row.Requests, usd+row.NanoUSD
	}
	if requests != w.charged[Requests] || usd != w.charged[NanoUSD] {
		t.Fatalf("the ledger has %d requests and %d nano-dollars after %v was used", requests, usd, w.charged)
	}
}

func allRows(t *rapid.T, reader ledger.Reader) map[ledger.Key]ledger.Row {
	rows := map[ledger.Key]ledger.Row{}
	for month := 2; month <= 4; month++ {
		if err := reader.Month(t.Context(), fmt.Sprintf("2027-%02d", month), func(r ledger.Row) { rows[r.Key] = r }); err != nil {
			t.Fatal(err)
		}
	}
	return rows
}
