package meter

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tokenweir/tokenweir/internal/ledger"
	"github.com/tokenweir/tokenweir/internal/testkit/redistest"
)

// fiveCaps is a tenant with all five caps, too high to be reached, and the three budgets that are always counted.
func fiveCaps(tag string) *Account {
	return account(tag,
		Meter{Shape: Bucket, Unit: Requests, Limit: 1e9, PerMinute: 1e9}, tokensPerMinute(1e12), slots(1000),
		Meter{Shape: Day, Unit: Requests, Limit: Unlimited}, Meter{Shape: Day, Unit: Tokens, Limit: Unlimited},
		usdPerDay(1e6*dollar), Meter{Shape: Month, Unit: NanoUSD, Limit: Unlimited},
		Meter{Shape: Day, Unit: GPUMicros, Limit: 1e14})
}

// BenchmarkRequest is a Take and a Settle. It reports CPU time, which a busy machine distorts less than elapsed
// time. Since Redis works on one thread, its CPU time also gives the admissions a second that one shard sustains.
// With alone set, each take and each settlement is a call of its own, as when many pods each have little to say.
func BenchmarkRequest(b *testing.B) {
	for _, load := range []struct {
		tenants, concurrent int
		alone               bool
	}{{1, 64, false}, {1000, 64, false}, {1000, 1, false}, {1000, 1, true}} {
		b.Run(fmt.Sprintf("tenants=%d/concurrent=%d/alone=%t", load.tenants, load.concurrent, load.alone), func(b *testing.B) {
			server := redistest.Start(b)
			store := NewResilient(newRedis(b, server.Config(), nil))
			accounts := make([]*Account, load.tenants)
			for i := range accounts {
				accounts[i] = fiveCaps("inference/tenant-" + strconv.Itoa(i))
				spend(b, store, 1, accounts[i])
			}
			var next atomic.Int64
			var clients sync.WaitGroup
			redisBefore, ownBefore := redisCPU(server), ownCPU()
			b.ReportAllocs()
			b.ResetTimer()
			for range load.concurrent {
				clients.Go(func() {
					h := new(Hold)
					for i := next.Add(1); i <= int64(b.N); i = next.Add(1) {
						at := int(i) % len(accounts)
						*h = Hold{Accounts: accounts[at : at+1], Row: rowOf(accounts[at].Tag)}
						h.Rate = Amounts{Requests: 1, Tokens: 5000, NanoUSD: cent}
						h.Budget = h.Rate
						if verdict, err := store.Take(h); err != nil || !verdict.Admitted || verdict.Degraded {
							b.Errorf("not admitted by Redis: %+v, %v", verdict, err)
						}
						store.Settle(h, usage(300, 1000))
						if load.alone {
							_ = store.Flush(b.Context())
						}
					}
				})
			}
			clients.Wait()
			flush(b, store)
			own, theirs := (ownCPU()-ownBefore)/float64(b.N), (redisCPU(server)-redisBefore)/float64(b.N)
			b.ReportMetric(own*1e6, "go-µs/op")
			b.ReportMetric(theirs*1e6, "redis-µs/op")
			b.ReportMetric(1/theirs, "admissions/shard-s")
		})
	}
}

// BenchmarkMonth reads a month in which each of 10,000 tenants used two keys every day.
func BenchmarkMonth(b *testing.B) {
	const tenants, days = 10_000, 31
	store := newRedis(b, redistest.Start(b).Config(), nil)
	for tenant := range tenants {
		for day := range days {
			for _, key := range []string{"web", "ci"} {
				h := &Hold{Row: rowOf("inference/tenant-" + strconv.Itoa(tenant))}
				h.Row.Day, h.Row.Key = fmt.Sprintf("2027-03-%02d", day+1), key
				store.Settle(admit(b, store, h), usage(300, cent))
			}
		}
		flush(b, store)
	}
	reader := ledger.NewRedis(store.conn)
	before := ownCPU()
	for b.Loop() {
		var usd int64
		if err := reader.Month(b.Context(), "2027-03", func(row ledger.Row) { usd += row.NanoUSD }); err != nil {
			b.Fatal(err)
		}
		if usd != tenants*days*2*cent {
			b.Fatalf("the month adds up to %d nano-dollars", usd)
		}
	}
	b.ReportMetric((ownCPU()-before)/float64(b.N), "go-s/op")
	memory := store.conn.Client().(*redis.Client).InfoMap(b.Context(), "memory").Item("Memory", "used_memory")
	bytes, _ := strconv.ParseFloat(memory, 64)
	b.ReportMetric(bytes/(tenants*days*2), "redis-B/row")
}

func ownCPU() float64 {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}

func redisCPU(server *redistest.Server) (seconds float64) {
	for line := range strings.FieldsSeq(server.Do("info", "cpu").(string)) {
		if name, value, _ := strings.Cut(line, ":"); name == "used_cpu_sys" || name == "used_cpu_user" {
			part, _ := strconv.ParseFloat(value, 64)
			seconds += part
		}
	}
	return seconds
}
