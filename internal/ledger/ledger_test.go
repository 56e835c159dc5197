package ledger_test

import (
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tokenweir/tokenweir/internal/ledger"
	"github.com/tokenweir/tokenweir/internal/meter"
	"github.com/tokenweir/tokenweir/internal/testkit/redistest"
)

func use(t *testing.T, store meter.Store, row ledger.Key) {
	t.Helper()
	h := &meter.Hold{Row: row}
	if _, err := store.Take(h); err != nil {
		t.Fatal(err)
	}
	store.Settle(h, meter.Usage{
		Amounts:     meter.Amounts{meter.Requests: 1, meter.NanoUSD: 1<<49 + 1, meter.GPUMicros: 5},
		InputTokens: 30, CachedTokens: 20, OutputTokens: 10,
	})
}

func testReader(t *testing.T, store meter.Store, reader ledger.Reader) {
	odd := ledger.Key{Day: "2099-01-31", Tenant: "a/{*}|%", Key: "=k|\n%7C", Pool: "a/p|"}
	use(t, store, odd)
	use(t, store, odd)
	store.Refused(odd, "tenant/usdPerDay", 3, false)
	store.Refused(odd, "key/concurrency", 4, false)
	store.Refused(odd, "key/concurrency", 9, true)
	// More rows than one scan returns.
	for i := range 3000 {
		use(t, store, ledger.Key{Day: "2099-01-30", Tenant: odd.Tenant, Key: strconv.Itoa(i)})
	}
	use(t, store, ledger.Key{Day: "2099-02-01", Tenant: odd.Tenant})
	if err := store.Flush(t.Context()); err != nil {
		t.Fatal(err)
	}

	rows, err := reader.Days(t.Context(), ledger.TenantDay{Tenant: odd.Tenant, Day: odd.Day}, ledger.TenantDay{Tenant: "b", Day: odd.Day})
	if err != nil || len(rows) != 1 || time.Since(rows[0].LastUsed).Abs() > time.Hour {
		t.Fatalf("got %+v, %v", rows, err)
	}
	want := ledger.Row{
		Key: odd, Totals: ledger.Totals{Requests: 2, Refusals: 7, InputTokens: 60, CachedTokens: 40, OutputTokens: 20, GPUMicros: 10, NanoUSD: 1<<50 + 2},
		RefusedBy:   map[string]int64{"tenant/usdPerDay": 3, "key/concurrency": 4},
		WouldRefuse: map[string]int64{"key/concurrency": 9}, LastUsed: rows[0].LastUsed,
	}
	if !reflect.DeepEqual(rows[0], want) {
		t.Errorf("\n got %+v\nwant %+v", rows[0], want)
	}

	var requests int64
	if err := reader.Month(t.Context(), "2099-01", func(row ledger.Row) { requests += row.Requests }); err != nil || requests != 3002 {
		t.Errorf("the month has %d requests: %v", requests, err)
	}
	if err := reader.Month(t.Context(), "2099-*", func(ledger.Row) {}); err == nil || !strings.Contains(err.Error(), "2006-01") {
		t.Errorf("a malformed month: %v", err)
	}
}

func TestMemory(t *testing.T) {
	store := meter.NewMemory(time.Now)
	testReader(t, store, store)
}

func TestRedis(t *testing.T) {
	server := redistest.Start(t)
	conn := redistest.Open(t, server.Config())
	testReader(t, meter.NewRedis(conn), ledger.NewRedis(conn))
	for _, key := range server.Do("keys", "*:ledger:*").([]any) {
		if seconds := server.Do("ttl", key).(int64); time.Duration(seconds)*time.Second < ledger.Retention {
			t.Errorf("%q expires in %d seconds", key, seconds)
		}
	}
}

func TestMemoryForgetsOldRows(t *testing.T) {
	var book ledger.Memory
	start := time.Date(2027, 1, 1, 23, 0, 0, 0, time.UTC)
	for _, age := range []time.Duration{0, ledger.Retention, ledger.Retention + 48*time.Hour} {
		now := start.Add(age)
		book.Add(ledger.Entry{Key: ledger.Key{Day: now.Format(time.DateOnly)}, Kind: ledger.Used}, ledger.Counts{1}, now)
		if rows, _ := book.Days(t.Context(), ledger.TenantDay{Day: "2027-01-01"}); (len(rows) == 1) != (age <= ledger.Retention) {
			t.Errorf("after %v there are %d rows", age, len(rows))
		}
	}
}
