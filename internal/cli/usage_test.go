package cli

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tokenweir/tokenweir/internal/ledger"
	"github.com/tokenweir/tokenweir/internal/meter"
	"github.com/tokenweir/tokenweir/internal/policy"
	"github.com/tokenweir/tokenweir/internal/testkit/kubetest"
	"github.com/tokenweir/tokenweir/internal/testkit/redistest"
)

// recordedMonth is read once, so that a test may run across a month's end.
var recordedMonth = sync.OnceValue(func() string { return time.Now().UTC().Format(monthLayout) })

// recordUse charges each tenant one request of 100 input tokens, through the store.
func recordUse(t *testing.T, redis *redistest.Server, tenants ...string) {
	t.Helper()
	store := meter.NewRedis(redistest.Open(t, redis.Config()))
	store.SetTimeout(time.Minute)
	for _, id := range tenants {
		hold := &meter.Hold{
			Accounts: []*meter.Account{(&policy.Tenant{ID: id}).Account()},
			Row:      ledger.Key{Day: recordedMonth() + "-01", Tenant: id, Key: "web", Pool: "ns/chat"},
		}
		_, err := store.Take(hold)
		kubetest.Must(t, err)
		store.Settle(hold, meter.Usage{Amounts: meter.Amounts{meter.Requests: 1, meter.NanoUSD: 60_000}, InputTokens: 100})
	}
	kubetest.Must(t, store.Flush(t.Context()))
}

func TestUsageSelectsAndSplits(t *testing.T) {
	redis := redistest.Start(t)
	recordUse(t, redis, "a/free", "a/pro", "b/free")
	t.Setenv(redisURLVariable, redis.URL())
	usage := func(line string) []string { return strings.Fields("usage --month " + recordedMonth() + " " + line) }
	for line, want := range map[string]string{
		"--by pool":                "ns/chat,3,0,300,0,0,0,0.00018\n",
		"--by pool -n a":           "ns/chat,2,0,200,0,0,0,0.00012\n",
		"--tenant free":            "a/free,1,0,100,0,0,0,0.00006\nb/free,1,0,100,0,0,0,0.00006\n",
		"--tenant b/free --by key": "b/free,web,1,0,100,0,0,0,0.00006\n",
	} {
		if _, got, _ := strings.Cut(mustRun(t, usage("-o csv "+line)...), "\n"); got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
	expectText(t, mustRun(t, usage("")...), "TOTAL "+recordedMonth()+" 3 0 300")
	expectText(t, mustRun(t, usage("-o json")...), `"usd": 0.00018`)
	_, stderr, err := run(t, "usage", "--month", "2001-01")
	kubetest.Must(t, err)
	expectText(t, stderr, "No usage found for 2001-01")
}

func TestUsageNamesWhatIsWrong(t *testing.T) {
	redis := redistest.Start(t)
	t.Setenv(redisURLVariable, redis.URL())
	expectFailure(t, `--month: "2027-13" is not a month`, "usage", "--month", "2027-13")
	expectFailure(t, `--by: "user" is not one of`, "usage", "--by", "user")
	expectFailure(t, "must start with redis://", "usage", "--redis", "memory")

	redis.Do("CONFIG", "SET", "requirepass", "right")
	stdout, stderr, err := run(t, "usage", "--redis", "redis://:not-the-password@"+redis.Addr)
	if err == nil || stdout != "" || !strings.Contains(stderr, redis.Addr) || strings.Contains(stderr, "not-the-password") {
		t.Errorf("got %q, %q, %v", stdout, stderr, err)
	}
}
