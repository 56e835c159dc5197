//go:build bench

package cli

import (
	"fmt"
	"testing"
	"time"

	"github.com/tokenweir/tokenweir/internal/ledger"
	"github.com/tokenweir/tokenweir/internal/meter"
	"github.com/tokenweir/tokenweir/internal/policy"
	"github.com/tokenweir/tokenweir/internal/testkit/kubetest"
	"github.com/tokenweir/tokenweir/internal/testkit/redistest"
)

const billedDays = 31

// fillLedger has the store record a month of one tenant, each day with two keys and some refusals,
// and has Redis copy that to the other tenants.
func fillLedger(t *testing.T, redis *redistest.Server, month string, tenants int) {
	t.Helper()
	conn := redistest.Open(t, redis.Config())
	store, first := meter.NewRedis(conn), &policy.Tenant{ID: "inference/" + tenantName(0)}
	store.SetTimeout(time.Minute)
	for day := 1; day <= billedDays; day++ {
		for _, key := range []string{"web", "ci"} {
			row := ledger.Key{Day: fmt.Sprintf("%s-%02d", month, day), Tenant: first.ID, Key: key, Pool: "inference/chat"}
			hold := &meter.Hold{Accounts: []*meter.Account{first.Account()}, Row: row}
			_, err := store.Take(hold)
			kubetest.Must(t, err)
			store.Settle(hold, meter.Usage{
				Amounts: meter.Amounts{meter.Requests: 1, meter.NanoUSD: 1_234_567, meter.GPUMicros: 765_432}, InputTokens: 1000, OutputTokens: 200,
			})
			if key == "ci" {
				store.Refused(row, "tenant/tokensPerMinute", 3, false)
			}
		}
	}
	kubetest.Must(t, store.Flush(t.Context()))
	hash := func(i int) string {
		return ledger.Key{Day: month + "-01", Tenant: "inference/" + tenantName(i)}.RedisKey()
	}
	for i := 1; i < tenants; i++ {
		kubetest.Must(t, conn.Client().Copy(t.Context(), hash(0), hash(i), 0, false).Err())
	}
}

func TestUsage(t *testing.T) {
	month := fmt.Sprintf("%d-12", time.Now().Year())
	for _, tenants := range tenantCounts {
		redis := redistest.Start(t)
		fillLedger(t, redis, month, tenants)
		rows := tenants * billedDays * 2
		usage := []string{"usage", "--redis", redis.URL(), "--month", month}
		label := fmt.Sprintf("usage, %d tenants, %d rows", tenants, rows)
		timeCommand(t, label, fmt.Sprintf(" %d ", rows), usage...)
		timeCommand(t, label+", every row as CSV", tenantName(tenants-1), append(usage, "--by", "tenant,key,pool,day", "-o", "csv")...)
		timeCommand(t, label+", every row as JSON", tenantName(tenants-1), append(usage, "--by", "tenant,key,pool,day", "-o", "json")...)
	}
}
