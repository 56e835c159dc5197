// Package billing checks `tokenweir usage` against the engine's own count. It is a test program of its own
// because it drives a real Redis from virtual time, and pooled channels must not pass between the two clocks.
package billing

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tokenweir/tokenweir/internal/cli"
	"github.com/tokenweir/tokenweir/internal/cli/manifest"
	"github.com/tokenweir/tokenweir/internal/limiter"
	"github.com/tokenweir/tokenweir/internal/meter"
	"github.com/tokenweir/tokenweir/internal/policy"
	"github.com/tokenweir/tokenweir/internal/redisconn"
	"github.com/tokenweir/tokenweir/internal/simengine"
	"github.com/tokenweir/tokenweir/internal/testkit/kubetest"
	"github.com/tokenweir/tokenweir/internal/testkit/pipenet"
	"github.com/tokenweir/tokenweir/internal/testkit/redistest"
)

const (
	poolManifest = `{apiVersion: tokenweir.io/v1alpha1, kind: ModelPool, metadata: {name: chat},
  spec: {pricing: {inputPerMillion: 0.6, cachedInputPerMillion: 0.06, outputPerMillion: %v}}}`
	tenantManifest = `
---
{apiVersion: tokenweir.io/v1alpha1, kind: TenantQuota, metadata: {name: %s}, spec: {keys: [{name: web, sha256: '%x'}]}}`
)

// billed is what a bill, or the engine, says of a tenant's month.
type billed struct {
	Requests, InputTokens, CachedInputTokens, OutputTokens int64
	nanoUSD                                                int64
}

// twoLimiters share an engine and a real Redis. They run in virtual time, so that a month can end.
type twoLimiters struct {
	t        *testing.T
	redis    redisconn.Config
	engine   *simengine.Engine
	limiters []*limiter.Limiter
	clients  []*http.Client
	// outputPrice is in nano-dollars a token. Input costs 600, and 60 when cached.
	outputPrice int64
	// expected follows the engine's counters, by month and tenant.
	expected map[string]map[string]billed
}

func (l *twoLimiters) declare(outputPrice int64, tenants ...string) {
	l.outputPrice = outputPrice
	text := fmt.Sprintf(poolManifest, float64(outputPrice)/1000)
	for _, name := range tenants {
		text += fmt.Sprintf(tenantManifest, name, sha256.Sum256([]byte(name)))
	}
	set, err := manifest.Load([]manifest.File{{Name: "quotas.yaml", Text: text}}, "ns")
	kubetest.Must(l.t, err)
	set.Redis = &l.redis
	compiled, _ := set.Compile()
	for _, each := range l.limiters {
		kubetest.Must(l.t, each.Apply(compiled.Policies["ns/chat"]))
	}
}

func (l *twoLimiters) use(tenant string) {
	before := l.engine.Counters()
	for i := range 10 {
		chat := fmt.Sprintf(`{"model":"tiny","max_tokens":%d,"messages":[{"role":"user","content":%q}]}`, 5+11*i, simengine.Text(30+17*i))
		request, err := http.NewRequestWithContext(l.t.Context(), http.MethodPost, "http://limiter/v1/chat/completions", strings.NewReader(chat))
		kubetest.Must(l.t, err)
		request.Header = http.Header{"Authorization": {"Bearer " + tenant}, "Content-Type": {"application/json"}}
		response, err := l.clients[i%2].Do(request)
		kubetest.Must(l.t, err)
		body, _ := io.ReadAll(response.Body)
		if _ = response.Body.Close(); response.StatusCode != http.StatusOK {
			l.t.Fatalf("%s: %s", response.Status, body)
		}
	}
	after, month := l.engine.Counters(), time.Now().UTC().Format("2006-01")
	input, cached, output := after.PromptTokens-before.PromptTokens, after.CachedTokens-before.CachedTokens, after.GeneratedTokens-before.GeneratedTokens
	if l.expected[month] == nil {
		l.expected[month] = map[string]billed{}
	}
	sum := l.expected[month]["ns/"+tenant]
	l.expected[month]["ns/"+tenant] = billed{
		sum.Requests + after.Requests - before.Requests, sum.InputTokens + input, sum.CachedInputTokens + cached, sum.OutputTokens + output,
		sum.nanoUSD + (input-cached)*600 + cached*60 + output*l.outputPrice,
	}
}

func TestUsageEqualsTheEnginesCountAcrossAMonthsEndAPriceChangeAndADeletedTenant(t *testing.T) {
	redis := redistest.Start(t)
	today := time.Now().UTC()
	monthsEnd := time.Date(today.Year(), today.Month()+1, 1, 0, 0, 0, 0, time.UTC)
	expected := map[string]map[string]billed{}
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(monthsEnd.Add(-5 * time.Second)))
		defer time.Sleep(time.Minute) // for idle goroutines to end
		l := &twoLimiters{t: t, redis: redis.Config(), engine: simengine.New(simengine.Config{Instant: true, PrefixCache: true}), expected: expected}
		defer l.engine.Close()
		upstream, stopEngine := pipenet.Serve(l.engine)
		defer stopEngine()
		ctx, stop := context.WithCancel(t.Context())
		var serving sync.WaitGroup
		defer serving.Wait()
		defer stop()
		for _, name := range []string{"first", "second"} {
			each, err := limiter.New(limiter.Options{Name: name, Upstream: "http://engine", Dial: upstream.Dial, RedisTimeout: time.Minute})
			kubetest.Must(t, err)
			traffic := pipenet.Listen()
			l.limiters, l.clients = append(l.limiters, each), append(l.clients, traffic.Client())
			serving.Go(func() { _ = each.Serve(ctx, traffic, nil) })
		}

		l.declare(2400, "stays", "leaves")
		l.use("stays")
		l.use("leaves")
		l.declare(3100, "stays", "leaves")
		l.use("stays")
		time.Sleep(time.Until(monthsEnd))
		l.use("stays")
		l.use("leaves")
		l.declare(1700, "stays")
		l.use("stays")
	})

	// Two collections empty every sync.Pool of what was made in virtual time.
	runtime.GC()
	runtime.GC()

	if len(expected) != 2 {
		t.Fatalf("the use fell in %d months", len(expected))
	}
	for month, tenants := range expected {
		var report struct {
			Rows []struct {
				billed
				Tenant string
				USD    float64
			}
		}
		var out bytes.Buffer
		command := cli.NewRootCommand("tokenweir")
		command.SetOut(&out)
		command.SetArgs([]string{"usage", "--redis", redis.URL(), "--month", month, "-o", "json"})
		kubetest.Must(t, command.ExecuteContext(t.Context()))
		kubetest.Must(t, json.Unmarshal(out.Bytes(), &report))
		got := map[string]billed{}
		for _, row := range report.Rows {
			row.nanoUSD = policy.Amount(meter.NanoUSD, row.USD)
			got[row.Tenant] = row.billed
		}
		if t.Logf("%s: %+v", month, got); !maps.Equal(got, tenants) {
			t.Errorf("the engine counted %+v", tenants)
		}
	}
}
