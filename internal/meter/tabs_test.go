package meter

import (
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tokenweir/tokenweir/internal/ledger"
)

// counting counts the takes that reach a store.
type counting struct {
	Store
	takes int
}

func (c *counting) Take(h *Hold) (Verdict, error) {
	c.takes++
	return c.Store.Take(h)
}

// withTabs runs a test in virtual time, which starts at a midnight.
func withTabs(t *testing.T, test func(t *testing.T, tabs *Tabs, below *counting, memory *Memory)) {
	synctest.Test(t, func(t *testing.T) {
		memory := NewMemory(time.Now)
		below := &counting{Store: memory}
		test(t, WithTabs(below), below, memory)
		time.Sleep(time.Minute) // for the sweeps to end
	})
}

// rush makes n requests of 100 tokens and 100 nano-dollars at 2,000 a second.
func rush(t *testing.T, store Store, a *Account, n int) {
	for range n {
		store.Settle(admit(t, store, holdOf(500, 500, a)), usage(100, 100))
		time.Sleep(500 * time.Microsecond)
	}
}

func roomy() *Account { return account("a", usdPerDay(dollar), slots(100), tokensPerMinute(1e9)) }

func TestTabsSpareTheStoreAndSettleWithinASecond(t *testing.T) {
	withTabs(t, func(t *testing.T, tabs *Tabs, below *counting, memory *Memory) {
		a := roomy()
		rush(t, tabs, a, 10_000)
		if below.takes > 400 {
			t.Errorf("%d takes reached the store", below.takes)
		}
		time.Sleep(time.Second)
		if r := read(t, memory, a).Readings; r[0].Spent != 1e6 || r[0].Held != 0 || r[1].Held != 0 {
			t.Errorf("left %+v", r)
		}
		rows, _ := memory.Days(t.Context(), ledger.TenantDay{Tenant: "a", Day: today})
		if len(rows) != 1 || rows[0].Requests != 10_000 || rows[0].OutputTokens != 1e6 || rows[0].NanoUSD != 1e6 {
			t.Errorf("the ledger has %+v", rows)
		}
		time.Sleep(5 * time.Second)
		tabs.mu.Lock()
		defer tabs.mu.Unlock()
		if tabs.sweeping || len(tabs.byTag) > 0 {
			t.Error("an idle store still sweeps")
		}
	})
}

func TestNoTabRunsOnAQuietPodOrNearALimit(t *testing.T) {
	for name, c := range map[string]struct {
		account *Account
		pause   time.Duration
	}{
		"500 a second":     {roomy(), 1500 * time.Microsecond},
		"few slots":        {account("a", slots(8)), 0},
		"a small budget":   {account("a", usdPerDay(200_000)), 0},
		"a small bucket":   {account("a", tokensPerMinute(200_000)), 0},
		"close to a reset": {roomy(), 0},
	} {
		t.Run(name, func(t *testing.T) {
			withTabs(t, func(t *testing.T, tabs *Tabs, below *counting, _ *Memory) {
				if name == "close to a reset" {
					time.Sleep(24*time.Hour - time.Second)
				}
				for range 1000 {
					rush(t, tabs, c.account, 1)
					time.Sleep(c.pause)
				}
				if below.takes != 1000 {
					t.Errorf("%d of 1,000 takes reached the store", below.takes)
				}
			})
		})
	}
}

func TestARequestOnATabSeesWhatItWouldWithout(t *testing.T) {
	withTabs(t, func(t *testing.T, tabs *Tabs, _ *counting, _ *Memory) {
		a := account("a", usdPerDay(dollar), slots(100), Meter{Shape: Bucket, Unit: Tokens, Limit: 1e9})
		rush(t, tabs, a, 1000)
		h := holdOf(500, 500, a)
		r := take(t, tabs, h).Readings
		if h.tab == nil || r[0].Spent != 1e5 || r[0].Held != 500 || r[0].Remaining != dollar-100_500 || r[1].Held != 1 || r[2].Remaining != 1e9-100_500 {
			t.Errorf("read %+v", r)
		}
	})
}

func TestATenantsOwnTabsAreNeverInItsWay(t *testing.T) {
	withTabs(t, func(t *testing.T, tabs *Tabs, _ *counting, _ *Memory) {
		idle, busy := roomy(), roomy()
		rush(t, tabs, idle, 500)
		rush(t, tabs, busy, 500)
		admit(t, tabs, holdOf(500, 500, busy))
		admit(t, tabs, holdOf(1, dollar-100_500, roomy()))
		refuse(t, tabs, holdOf(1, 1, roomy()))
	})
}

func TestALongRequestKeepsOnlyItsOwnPartOfATab(t *testing.T) {
	withTabs(t, func(t *testing.T, tabs *Tabs, _ *counting, memory *Memory) {
		a := roomy()
		rush(t, tabs, a, 1000)
		h := admit(t, tabs, holdOf(500, 500, a))
		flush(t, tabs)
		if r := read(t, memory, a).Readings; h.tab == nil || r[0].Spent != 1e5 || r[0].Held != 500 {
			t.Errorf("after a flush: %+v", r)
		}
		for range 30 {
			time.Sleep(time.Second)
			tabs.Renew(h, usage(200, 200))
		}
		if r := read(t, memory, a).Readings; r[0].Spent != 100_200 || r[0].Held != 300 || r[1].Held != 1 {
			t.Errorf("after 30 s: %+v", r)
		}
		tabs.Settle(h, usage(150, 150))
		if r := read(t, memory, a).Readings; r[0].Spent != 100_150 || r[0].Held != 0 || r[1].Held != 0 {
			t.Errorf("at the end: %+v", r)
		}
	})
}

func TestPodsWithTabsNeverExceedACapAndCanUseIt(t *testing.T) {
	const budget, concurrency, largest = 20_000_000, 200, 20_000
	for seed := range uint64(5) {
		withTabs(t, func(t *testing.T, first *Tabs, below *counting, memory *Memory) {
			random, a := rand.New(rand.NewPCG(seed, 0)), account("a", usdPerDay(budget), slots(concurrency))
			pods := []*Tabs{first, WithTabs(below), WithTabs(below)}
			type request struct {
				pod  *Tabs
				hold *Hold
			}
			var running []request
			var used, held, onTabs int64
			for step := 0; step < 200_000 || len(running) > 0; step++ {
				time.Sleep(50 * time.Microsecond)
				// Now and then a crowd arrives.
				if crowd := step%20_000 > 19_000; step < 200_000 && (crowd || len(running) < 3) {
					r := request{pods[random.IntN(len(pods))], holdOf(1, 1+random.Int64N([]int64{500, 500, 1500, largest}[random.IntN(4)]), a)}
					if take(t, r.pod, r.hold).Admitted {
						running, held = append(running, r), held+r.hold.Budget[NanoUSD]
					}
					if r.hold.tab != nil {
						onTabs++
					}
					if used+held > budget || len(running) > concurrency {
						t.Fatalf("seed %d: %d used, and %d held by %d", seed, used, held, len(running))
					}
					continue
				}
				i := random.IntN(len(running))
				r := running[i]
				cost := random.Int64N(r.hold.Budget[NanoUSD]/4 + 2)
				if random.IntN(50) == 0 {
					r.pod.Renew(r.hold, usage(1, cost))
					continue
				}
				r.pod.Settle(r.hold, usage(1, cost))
				running, used, held = append(running[:i], running[i+1:]...), used+cost, held-r.hold.Budget[NanoUSD]
			}
			time.Sleep(time.Second)
			if r := read(t, memory, a).Readings; r[0].Spent != used || r[0].Held+r[1].Held != 0 || used < budget-largest || onTabs < 1000 {
				t.Errorf("seed %d: used %d, with %d requests on tabs; the store has %+v", seed, used, onTabs, r)
			}
		})
	}
}
