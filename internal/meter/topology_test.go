package meter

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tokenweir/tokenweir/internal/fleet"
	"github.com/tokenweir/tokenweir/internal/ledger"
	"github.com/tokenweir/tokenweir/internal/redisconn"
	"github.com/tokenweir/tokenweir/internal/testkit/redistest"
)

// spendFromRedis spends once the store reaches Redis for the account, as a busy machine may first fail a node over.
func spendFromRedis(t *testing.T, store *Redis, usd int64, accounts ...*Account) {
	t.Helper()
	h := holdOf(1, usd, accounts...)
	redistest.Await(t, "Redis to admit", func() bool {
		verdict, _ := store.Take(h)
		return verdict.Admitted
	})
	store.Settle(h, usage(1, usd))
}

func awaitCopy(t *testing.T, master, replica *redistest.Server, a *Account) {
	t.Helper()
	want := master.Do("get", a.derive().key)
	redistest.Await(t, "the replica to catch up", func() bool { return replica.Holds(a.derive().key, want) })
}

// asDocumentedUser creates, on each server, the user that the manual describes.
func asDocumentedUser(t *testing.T, config redisconn.Config, servers ...*redistest.Server) redisconn.Config {
	for _, server := range servers {
		server.Do(documented(t, "ACL SETUSER tokenweir on")...)
	}
	config.Username, config.Password = "tokenweir", "PASSWORD"
	return config
}

// documented is the command in the manual that begins so.
func documented(t *testing.T, beginning string) (command []any) {
	manual, err := os.ReadFile("../../docs/redis.md")
	if err != nil {
		t.Fatal(err)
	}
	for word := range strings.FieldsSeq(regexp.MustCompile(beginning + "[^`]*").FindString(string(manual))) {
		command = append(command, word)
	}
	return command
}

func TestCluster(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	store := NewResilient(newRedis(t, asDocumentedUser(t, cluster.Config(), cluster.Masters...), newClock()))

	// Tags and names that would move a key to another slot if they were not escaped.
	tenants := map[*redistest.Server]*Account{}
	tags := []string{"}", "{a}", "a}{b", "{}", "pool:inference/chat", "cluster", "a/1", "a/2", "a/3", "a/4"}
	for _, tag := range tags {
		tenant := account(tag, slots(5), usdPerDay(dollar))
		key := &Account{Tag: tag, Name: "key:{x}", Meters: []Meter{usdPerDay(cent)}}
		user := &Account{Tag: tag, Name: "user:}:ledger:2027-03", Meters: tenant.Meters, Group: "user", GroupSize: 9}
		spendFromRedis(t, store.primary, cent, tenant, key, user)
		refuse(t, store, holdOf(0, cent, tenant, key, user))
		for _, a := range []*Account{tenant, key, user} {
			wantBudget(t, store, a, cent, 0)
		}
		tenants[cluster.MasterOf(tenant.derive().key)] = tenant
	}
	rows := 0
	err := ledger.NewRedis(store.primary.conn).Month(t.Context(), "2027-03", func(ledger.Row) { rows++ })
	if err != nil || rows != len(tags) || len(tenants) != len(cluster.Masters) {
		t.Fatalf("%d rows on %d shards: %v", rows, len(tenants), err)
	}

	t.Log("a frozen shard stops only its own tags")
	frozen, other := tenants[cluster.Masters[0]], tenants[cluster.Masters[1]]
	cluster.Masters[0].Freeze()
	store.primary.SetTimeout(DefaultTimeout)
	spend(t, store, cent/2, frozen)
	store.primary.SetTimeout(patience)
	spendFromRedis(t, store.primary, cent, other)
	if !store.Health().Degraded {
		t.Error("the frozen shard does not show")
	}
	cluster.Masters[0].Thaw()
	awaitRecovery(t, store)
	wantBudget(t, store, frozen, cent+cent/2, 0)
	wantBudget(t, store, other, 2*cent, 0)

	t.Log("a replica takes over")
	replica := cluster.AddReplica(cluster.Masters[0])
	asDocumentedUser(t, cluster.Config(), replica)
	awaitCopy(t, cluster.Masters[0], replica, frozen)
	cluster.Masters[0].Kill()
	spend(t, store, cent/2, frozen)
	awaitRecovery(t, store)
	wantBudget(t, store, frozen, 2*cent, 0)
	wantLedger(t, store.primary, frozen.Tag, 3, 2*cent)
}

func TestSentinelFailover(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(*redistest.Server){"killed": (*redistest.Server).Kill, "frozen": (*redistest.Server).Freeze} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sentinel := redistest.StartSentinel(t)
			config := asDocumentedUser(t, sentinel.Config(), sentinel.Master, sentinel.Replica)
			sentinel.Watcher.Do(documented(t, "ACL SETUSER watcher on")...)
			config.SentinelUsername, config.SentinelPassword = "watcher", "PASSWORD"
			store := NewResilient(newRedis(t, config, newClock()))
			a := account("t", slots(2), usdPerDay(dollar))
			spendFromRedis(t, store.primary, cent, a)
			running := admit(t, store, holdOf(0, 10*cent, a))
			awaitCopy(t, sentinel.Master, sentinel.Replica, a)

			fail(sentinel.Master)
			store.primary.SetTimeout(DefaultTimeout)
			spend(t, store, cent, a)
			store.primary.SetTimeout(patience)
			store.Settle(running, usage(0, cent))
			awaitRecovery(t, store)
			wantBudget(t, store, a, 3*cent, 0)
			wantLedger(t, store.primary, "t", 3, 3*cent)
		})
	}
}

func TestMovingToAClusterKeepsTheBacklog(t *testing.T) {
	t.Parallel()
	cluster, o := redistest.StartCluster(t), startOutage(t)
	accounts := make([]*Account, 3*maxIdleLanes)
	o.begin(t)
	for i := range accounts {
		accounts[i] = account(strconv.Itoa(i), usdPerDay(dollar))
		spend(t, o, cent, accounts[i])
	}
	if err := o.primary.conn.Update(cluster.Config()); err != nil {
		t.Fatal(err)
	}
	awaitRecovery(t, o.Resilient)
	for _, a := range accounts {
		wantBudget(t, o, a, cent, 0)
	}
	redistest.Await(t, "idle lanes to end", func() bool { return o.lanes() <= maxIdleLanes })
}

// TestDocumentedACLSuffices runs everything that uses Redis over TLS, as the user that the manual describes.
func TestDocumentedACLSuffices(t *testing.T) {
	server, config := redistest.StartTLS(t)
	config = asDocumentedUser(t, config, server)
	store := newRedis(t, config, nil)

	a := account("t", slots(1), usdPerDay(dollar))
	spend(t, store, cent, a, &Account{Tag: "t", Name: "ada", Meters: a.Meters, Group: "user", GroupSize: 9})
	lost := Spend{Shape: Day, Unit: NanoUSD, Spent: cent, ResetAt: time.Now().Add(time.Hour).UnixMilli()}
	board, ctx := fleet.NewRedis(store.conn), t.Context()
	_, reportErr := board.Report(ctx, "p", fleet.Report{Pod: "a"})
	_, reportsErr := board.Reports(ctx, "p")
	for _, err := range []error{
		store.Restore(ctx, a, 7, []Spend{lost}), reportErr, reportsErr, board.SetRule(ctx, "p", fleet.Rule{}),
		board.Withdraw(ctx, "p", "a"), ledger.NewRedis(store.conn).Month(ctx, "2027-03", func(ledger.Row) {}),
	} {
		if err != nil {
			t.Error(err)
		}
	}
	wantLedger(t, store, "t", 1, cent)
	if denied := server.Do("acl", "log").([]any); len(denied) > 0 {
		t.Errorf("denied: %v", denied)
	}

	server.Do("acl", "setuser", "tokenweir", "-hset")
	_, err := newRedis(t, config, nil).Take(holdOf(0, cent, a))
	if err == nil || !strings.Contains(err.Error(), "may not run HSET") {
		t.Errorf("a user without HSET: %v", err)
	}
}
