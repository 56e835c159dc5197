package meter

import (
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tokenweir/tokenweir/internal/testkit/redistest"
)

func TestBucketDelaysThenRefuses(t *testing.T) {
	eachStore(t, func(t *testing.T, store Store, c *clock) {
		a := account("t", tokensPerMinute(600))
		first := admit(t, store, holdOf(600, 0, a))

		patient := holdOf(100, 0, a)
		patient.MaxWait = 10 * time.Second
		if v := take(t, store, patient); !v.Admitted || v.Wait != 10*time.Second || v.Readings[0].Remaining != -100 {
			t.Fatalf("a wait that fits: %+v", v)
		}
		if r := refuse(t, store, holdOf(50, 0, a)).Readings[0]; !r.Short || r.Wait != 15*time.Second {
			t.Fatalf("a wait that does not: %+v", r)
		}
		c.advance(15 * time.Second)
		admit(t, store, holdOf(50, 0, a))

		c.advance(30 * time.Second)
		store.Settle(first, usage(40, 0))
		if got := read(t, store, a).Readings[0].Remaining; got != 600 {
			t.Fatalf("a refund left the bucket at %d of 600", got)
		}
		huge := holdOf(601, 0, a)
		huge.MaxWait = time.Hour
		refuse(t, store, huge)
	})
}

func TestChangedLimitKeepsWhatWasUsed(t *testing.T) {
	eachStore(t, func(t *testing.T, store Store, c *clock) {
		store.Settle(admit(t, store, holdOf(900_000, cent, account("t", tokensPerMinute(1e6), usdPerDay(dollar)))), usage(900_000, cent))
		// A caller that lists other meters leaves these alone.
		spend(t, store, 0, account("t", slots(1)))

		raised := read(t, store, account("t", tokensPerMinute(2e6), usdPerDay(2*dollar))).Readings
		if raised[0].Remaining != 1_100_000 || raised[1].Remaining != 2*dollar-cent {
			t.Fatalf("raised: %+v", raised)
		}
		lowered := account("t", tokensPerMinute(1000))
		refuse(t, store, holdOf(1, 0, lowered))
		c.advance(time.Minute)
		admit(t, store, holdOf(1000, 0, lowered))
	})
}

func TestLeaseRunsOutUnlessRenewed(t *testing.T) {
	eachStore(t, func(t *testing.T, store Store, c *clock) {
		a := account("t", slots(1), usdPerDay(dollar))
		h := admit(t, store, holdOf(0, 50*cent, a))
		for range 5 {
			c.advance(Lease - time.Second)
			store.Renew(h, usage(0, 20*cent))
			refuse(t, store, holdOf(0, 0, a))
		}
		wantBudget(t, store, a, 20*cent, 30*cent)

		c.advance(Lease + time.Second)
		wantBudget(t, store, a, 20*cent, 0)
		admit(t, store, holdOf(0, 10*cent, a))

		store.Settle(h, usage(0, 15*cent))
		store.Settle(h, usage(0, 99*cent))
		wantBudget(t, store, a, 15*cent, 10*cent)
		refuse(t, store, holdOf(0, 0, a))
	})
}

func TestRefusalChangesNoAccount(t *testing.T) {
	eachStore(t, func(t *testing.T, store Store, _ *clock) {
		tenant, key := account("t", usdPerDay(dollar)), &Account{Tag: "t", Name: "key", Meters: []Meter{usdPerDay(cent)}}
		if r := refuse(t, store, holdOf(0, 2*cent, tenant, key)).Readings; r[0].Short || !r[1].Short {
			t.Fatalf("%+v", r)
		}
		if epoch := read(t, store, tenant).Epoch; epoch != 0 {
			t.Fatalf("the tenant's account was created, with epoch %d", epoch)
		}
	})
}

func TestForcedHoldIsCountedButSparesBuckets(t *testing.T) {
	eachStore(t, func(t *testing.T, store Store, _ *clock) {
		a := account("t", tokensPerMinute(100), usdPerDay(cent))
		h := holdOf(50, 2*cent, a)
		h.Force = true
		refuse(t, store, h)
		store.Settle(h, usage(80, 3*cent))
		if r := read(t, store, a).Readings; r[0].Remaining != 100 || r[1].Spent != 3*cent {
			t.Fatalf("%+v", r)
		}
	})
}

func TestBudgetResetsAtLocalMidnight(t *testing.T) {
	for _, day := range []struct{ zone, noon, midnight string }{
		{"Asia/Tokyo", "2027-03-10T03:00:00Z", "2027-03-10T15:00:00Z"},
		{"America/New_York", "2027-03-14T05:30:00Z", "2027-03-15T04:00:00Z"}, // 23 hours
		{"America/New_York", "2027-11-07T04:30:00Z", "2027-11-08T05:00:00Z"}, // 25 hours
		{"America/Havana", "2027-03-13T17:00:00Z", "2027-03-14T05:00:00Z"},   // 00:00 is skipped
		{"America/Havana", "2027-11-06T16:00:00Z", "2027-11-07T04:00:00Z"},   // 00:00 comes twice
	} {
		t.Run(day.zone+day.noon, func(t *testing.T) {
			eachStore(t, func(t *testing.T, store Store, c *clock) {
				noon, _ := time.Parse(time.RFC3339, day.noon)
				midnight, _ := time.Parse(time.RFC3339, day.midnight)
				a := account("t", Meter{Shape: Month, Unit: NanoUSD, Limit: Unlimited}, usdPerDay(dollar))
				a.Zone = zone(t, day.zone)
				c.set(noon)
				spend(t, store, 90*cent, a)
				flush(t, store)

				c.set(midnight.Add(-3 * time.Second))
				late := admit(t, store, holdOf(0, 6*cent, a))
				c.set(midnight.Add(-time.Millisecond))
				admit(t, store, holdOf(0, 4*cent, a))
				if got := refuse(t, store, holdOf(0, 1, a)).Readings[1].ResetAt; got != midnight.UnixMilli() {
					t.Fatalf("resets at %v", time.UnixMilli(got).UTC())
				}
				c.set(midnight)
				admit(t, store, holdOf(0, dollar, a))
				// Yesterday's request neither spends nor frees anything of today, but counts for the month.
				store.Settle(late, usage(0, 5*cent))
				wantBudget(t, store, a, 0, dollar)
				c.advance(Lease)
				wantBudget(t, store, a, 0, dollar)
				if got := read(t, store, a).Readings[0].Spent; got != 95*cent {
					t.Fatalf("the month has %d", got)
				}
			})
		})
	}
}

func TestNewZoneAppliesFromTheNextReset(t *testing.T) {
	eachStore(t, func(t *testing.T, store Store, c *clock) {
		spend(t, store, dollar, account("t", usdPerDay(dollar)))
		flush(t, store)
		moved := account("t", usdPerDay(dollar))
		moved.Zone = zone(t, "Asia/Tokyo")
		c.advance(4 * time.Hour) // past midnight in Tokyo
		refuse(t, store, holdOf(0, 1, moved))
		c.advance(8 * time.Hour)
		if v := take(t, store, holdOf(0, 1, moved)); !v.Admitted || v.Readings[0].ResetAt != c.now().Add(15*time.Hour).UnixMilli() {
			t.Fatalf("%+v", v)
		}
	})
}

func TestTrickleStopsAtTheBudgetAndStaysStopped(t *testing.T) {
	eachStore(t, func(t *testing.T, store Store, c *clock) {
		a := account("t", usdPerDay(dollar))
		c.advance(12 * time.Hour)
		for step := range 24 * 12 {
			h := holdOf(0, cent, a)
			if admitted := take(t, store, h).Admitted; admitted != (step < 100) {
				t.Fatalf("at %v admitted is %v", c.now().UTC(), admitted)
			}
			store.Settle(h, usage(0, cent))
			flush(t, store)
			c.advance(5 * time.Minute)
		}
		spend(t, store, cent, a)
	})
}

func TestNamesBeyondAGroupsSizeShareOneAccount(t *testing.T) {
	eachStore(t, func(t *testing.T, store Store, c *clock) {
		session := func(name string) *Account {
			return &Account{Tag: "t", Name: name, Meters: []Meter{{Shape: Lifetime, Unit: NanoUSD, Limit: cent}},
				Group: "session", GroupSize: 2, IdleTimeout: time.Hour}
		}
		for _, name := range []string{"a", "b", "c"} {
			spend(t, store, cent, session(name))
		}
		refuse(t, store, holdOf(0, cent, session("d")))
		wantBudget(t, store, session("e"), cent, 0)

		c.advance(time.Hour)
		spend(t, store, cent, session("d"))
		spend(t, store, cent, session("a"))
	})
}

func TestRestoreAddsLostSpendOnce(t *testing.T) {
	eachStore(t, func(t *testing.T, store Store, c *clock) {
		a := account("t", Meter{Shape: Month, Unit: NanoUSD, Limit: Unlimited}, usdPerDay(dollar))
		spend(t, store, cent, a)
		current := read(t, store, a)
		lost := []Spend{
			{Shape: Day, Unit: NanoUSD, Spent: 40 * cent, ResetAt: current.Readings[1].ResetAt},
			{Shape: Month, Unit: NanoUSD, Spent: dollar, ResetAt: c.now().UnixMilli()},
		}
		for _, epoch := range []int64{current.Epoch, 7, 7} {
			if err := store.Restore(t.Context(), a, epoch, lost); err != nil {
				t.Fatal(err)
			}
		}
		if r := read(t, store, a).Readings; r[0].Spent != cent || r[1].Spent != 41*cent {
			t.Fatalf("%+v", r)
		}
	})
}

func TestBudgetBuysTheSameOverAnyNumberOfPods(t *testing.T) {
	config, c := redistest.Start(t).Config(), newClock()
	for _, pods := range []int{1, 5} {
		tag := "pods-" + strconv.Itoa(pods)
		a := account(tag, slots(7), usdPerDay(dollar))
		var served, running atomic.Int64
		var wg sync.WaitGroup
		stores := make([]*Redis, pods)
		for i := range stores {
			stores[i] = newRedis(t, config, c)
		}
		for client := range 40 {
			wg.Go(func() {
				for store := stores[client%pods]; ; {
					h := holdOf(0, cent, a)
					verdict, err := store.Take(h)
					if err != nil || verdict.Readings[1].Spent >= dollar {
						return
					}
					if verdict.Admitted {
						if running.Add(1) > 7 {
							t.Error("more than 7 at once")
						}
						served.Add(1)
						store.Renew(h, usage(0, cent/2))
						running.Add(-1)
						store.Settle(h, usage(0, cent))
					}
				}
			})
		}
		wg.Wait()
		for _, store := range stores {
			flush(t, store)
		}
		if served.Load() != 100 {
			t.Errorf("%d pods served %d requests of a cent", pods, served.Load())
		}
		restarted := newRedis(t, config, c)
		refuse(t, restarted, holdOf(0, 1, a))
		wantBudget(t, restarted, a, dollar, 0)
		wantLedger(t, restarted, tag, 100, dollar)
	}
}

func TestBurstLargerThanABatch(t *testing.T) {
	server := redistest.Start(t)
	store := newRedis(t, server.Config(), newClock())
	tenant := fiveCaps("t")
	var wg sync.WaitGroup
	for i := range 900 {
		wg.Go(func() {
			user := &Account{Tag: "t", Name: "user:" + strconv.Itoa(i%200), Meters: tenant.Meters, Group: "user", GroupSize: 150}
			for _, accounts := range [][]*Account{{tenant}, {tenant, user}} {
				h := holdOf(1, cent, accounts...)
				if verdict, err := store.Take(h); err != nil || !verdict.Admitted {
					t.Errorf("%+v, %v", verdict, err)
				}
				store.Settle(h, usage(1, cent))
			}
		})
	}
	wg.Wait()
	flush(t, store)
	wantLedger(t, store, "t", 1800, 1800*cent)
	if got := len(server.Do("keys", "*:account:user:*").([]any)); got != 150 {
		t.Errorf("%d users have accounts", got)
	}
}
