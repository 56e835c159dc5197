package meter

import (
	"encoding/json"
	"flag"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tokenweir/tokenweir/internal/ledger"
	"github.com/tokenweir/tokenweir/internal/testkit/redistest"
)

var recordFormat = flag.String("record-format", "", "write this release's stored state to the given file, for a new format version")

// storedKey is one key of a fixture.
type storedKey struct {
	String []byte            `json:"string,omitempty"`
	Hash   map[string][]byte `json:"hash,omitempty"`
	Set    map[string]string `json:"sortedSet,omitempty"`
}

func fixtureAccounts(t *testing.T) (tenant, ada, bob *Account) {
	tenant = fiveCaps("inference/student")
	tenant.Meters[1], tenant.Zone = tokensPerMinute(6000), zone(t, "Asia/Tokyo")
	session := func(name string) *Account {
		return &Account{Tag: tenant.Tag, Name: "session:" + name, Group: "session", GroupSize: 1, IdleTimeout: time.Hour,
			Meters: []Meter{{Shape: Lifetime, Unit: Tokens, Limit: 9000}}}
	}
	return tenant, session("ada"), session("bob")
}

// writeFixtureState leaves finished requests, and one that is running on a lease from an earlier second.
func writeFixtureState(t *testing.T, store Store, c *clock) {
	tenant, ada, bob := fixtureAccounts(t)
	store.Renew(admit(t, store, holdOf(2000, 9*cent, tenant, ada)), usage(500, 2*cent))
	flush(t, store)
	c.advance(3 * time.Second)
	store.Settle(admit(t, store, holdOf(1000, 5*cent, tenant, bob)),
		Usage{Amounts: Amounts{Requests: 1, Tokens: 700, NanoUSD: 3 * cent, GPUMicros: 1500}, InputTokens: 600, CachedTokens: 64, OutputTokens: 100})
	store.Refused(rowOf(tenant.Tag), "tenant/usdPerDay", 4, false)
	store.Refused(rowOf(tenant.Tag), "key/concurrency", 2, true)
	flush(t, store)
}

// TestStoredFormatStillOpens loads bytes that the first release wrote. Never record that file again: limiters of
// several releases share one Redis, and the ledger is kept for 400 days.
func TestStoredFormatStillOpens(t *testing.T) {
	server, c := redistest.Start(t), newClock()
	store := newRedis(t, server.Config(), c)
	if *recordFormat != "" {
		writeFixtureState(t, store, c)
		recordFixture(t, store, *recordFormat)
		return
	}
	model := NewMemory(c.now)
	writeFixtureState(t, model, c)
	loadFixture(t, server, "testdata/format-1.json")

	tenant, ada, bob := fixtureAccounts(t)
	wantBudget(t, store, ada, 500, 1500)
	wantBudget(t, store, bob, 700, 0)
	for range 3 {
		for _, a := range []*Account{tenant, ada, bob} {
			if got, want := read(t, store, a).Readings, read(t, model, a).Readings; !slices.Equal(got, want) {
				t.Errorf("%s at %v:\n got %+v\nwant %+v", a.Name, c.now(), got, want)
			}
		}
		spend(t, store, cent, tenant)
		spend(t, model, cent, tenant)
		flush(t, store)
		c.advance(9 * time.Second)
	}
	day := ledger.TenantDay{Tenant: tenant.Tag, Day: today}
	got, err := ledger.NewRedis(store.conn).Days(t.Context(), day)
	if want, _ := model.Days(t.Context(), day); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("ledger (%v):\n got %+v\nwant %+v", err, got, want)
	}
}

func loadFixture(t *testing.T, server *redistest.Server, file string) {
	var keys map[string]storedKey
	data, err := os.ReadFile(file)
	if err == nil {
		err = json.Unmarshal(data, &keys)
	}
	if err != nil {
		t.Fatal(err)
	}
	for key, value := range keys {
		if len(value.String) > 0 {
			server.Do("set", key, value.String)
		}
		for field, bytes := range value.Hash {
			server.Do("hset", key, field, bytes)
		}
		for member, score := range value.Set {
			server.Do("zadd", key, score, member)
		}
	}
}

func recordFixture(t *testing.T, store *Redis, file string) {
	client, ctx, keys := store.conn.Client(), t.Context(), map[string]storedKey{}
	for _, key := range client.Keys(ctx, "*").Val() {
		value := storedKey{Hash: map[string][]byte{}, Set: map[string]string{}}
		value.String, _ = client.Get(ctx, key).Bytes()
		for field, text := range client.HGetAll(ctx, key).Val() {
			value.Hash[field] = []byte(text)
		}
		for _, member := range client.ZRange(ctx, key, 0, -1).Val() {
			value.Set[member], _ = client.Do(ctx, "zscore", key, member).Text()
		}
		keys[key] = value
	}
	// Only the process that wrote it ever reads a writer's key.
	maps.DeleteFunc(keys, func(key string, _ storedKey) bool { return strings.Contains(key, ":writer:") })
	data, _ := json.MarshalIndent(keys, "", "  ")
	if err := os.WriteFile(file, append(data, '\n'), 0o600); err != nil {
		t.Fatal(err)
	}
}
