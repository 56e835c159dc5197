package crd_test

import (
	"fmt"
	"io/fs"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tokenweir/tokenweir/config/samples"
	"github.com/tokenweir/tokenweir/internal/testkit/kubetest"
)

const (
	pool    = "ModelPool"
	tenant  = "TenantQuota"
	tier    = "QuotaTier"
	cluster = "ClusterQuota"

	hash = "sha256: ab86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08"
)

func key(fields string) string { return "{keys: [{name: a, " + hash + ", " + fields + "}]}" }

func many(count int, format string) string {
	items := make([]string, count)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return "[" + strings.Join(items, ", ") + "]"
}

// Each case is one rule. An empty rejection means that the spec is valid.
var rules = []struct{ kind, spec, rejection string }{
	{tenant, `{limits: {tokensPerMinute: 40000, tokensPerDay: 2.5M, requestsPerDay: 1G, concurrency: 0, requestsPerMinute: "20"}}`, ""},
	{tenant, `{limits: {tokensPerDay: 5000000000}}`, ""},
	{tenant, `{limits: {tokensPerMinute: 1m}}`, "should match"},
	{tenant, `{limits: {tokensPerMinute: 40K}}`, "should match"},
	{tenant, `{limits: {tokensPerMinute: "1.5"}}`, "should match"},
	{tenant, `{limits: {tokensPerMinute: 1.5}}`, "tokensPerMinute"},
	{tenant, `{limits: {tokensPerMinute: ""}}`, "should match"},
	{tenant, `{limits: {tokensPerMinute: -1}}`, "greater than or equal to 0"},
	{tenant, `{limits: {tokensPerMinute: 1000000000000000}}`, "less than or equal to"},
	{tenant, `{limits: {tokenPerMinute: 1, concurrency: 1}}`, "unknown field"},
	{tenant, `{limits: {tokensPerMinute: }}`, "at least 1 properties"},
	{tenant, `{limits: {}}`, "at least 1 properties"},
	{tenant, `{limits: {usdPerDay: 2.01, usdPerMonth: 0}}`, ""},
	{tenant, `{limits: {usdPerDay: -0.01}}`, "greater than or equal to 0"},
	{tenant, `{limits: {usdPerDay: 1000001}}`, "less than or equal to"},
	{tenant, `{limits: {usdPerDay: $1}}`, "must be of type number"},
	{tenant, `{tierName: free, limits: {tokenBurst: 1k}}`, ""},
	{tenant, `{tierName: Free}`, "should match"},
	{tenant, `{keys: [{name: a}]}`, "exactly one of"},
	{tenant, key(`secretRef: {name: s, key: k}`), "exactly one of"},
	{tenant, `{keys: [{name: a, secretRef: {name: s}}]}`, "Required"},
	{tenant, `{keys: [{name: a, secretRef: {name: s, key: a/b}}]}`, "should match"},
	{tenant, `{keys: [{name: a, sha256: abc}]}`, "should match"},
	{tenant, `{keys: [{name: "a=b", ` + hash + `}]}`, "should match"},
	{tenant, `{keys: [{` + hash + `}]}`, "Required"},
	{tenant, `{keys: [{name: a, ` + hash + `}, {name: a, ` + hash + `}]}`, "Duplicate"},
	{tenant, `{keys: ` + many(256, "{name: k%d, "+hash+", limits: {tokensPerMinute: 1k, tokenBurst: 2k}}") + `}`, ""},
	{tenant, `{keys: ` + many(257, "{name: k%d, "+hash+"}") + `}`, "at most 256"},
	{tenant, key(`limits: {tokenBurst: 1}`), "tokenBurst needs tokensPerMinute"},
	{tenant, key(`limits: {requestBurst: 1}`), "requestBurst needs requestsPerMinute"},
	{tenant, key(`expiresAt: "2027-06-01T00:00:00+09:00", actsFor: {matchLabels: {via: webui}}`), ""},
	{tenant, key(`expiresAt: "2027-06-01t00:00:00z"`), "should match"},
	{tenant, key(`expiresAt: "2027-02-30T00:00:00Z"`), "date-time"},
	{tenant, key(`expiresAt: "0001-01-01T00:00:00Z"`), "should match"},
	{tenant, `{serviceAccounts: [{name: bot}], users: [ada@example.com], suspend: true}`, ""},
	{tenant, `{serviceAccounts: [{name: bot}, {name: bot}]}`, "Duplicate"},
	{tenant, `{serviceAccounts: ` + many(65, "{name: s%d}") + `}`, "at most 64"},
	{tenant, `{users: [a, a]}`, "Duplicate"},
	{tenant, `{users: [""]}`, "at least 1"},
	{tenant, `{users: ` + many(1025, "u%d") + `}`, "at most 1024"},
	{tenant, `{pools: [{name: chat, namespace: other, limits: {concurrency: 1}}]}`, ""},
	{tenant, `{pools: []}`, "at least 1 items"},
	{tenant, `{pools: ` + many(65, "{name: p%d}") + `}`, "at most 64"},
	{tenant, `{pools: [{name: other/chat}]}`, "should match"},
	{tenant, `{pools: [{name: chat, namespace: a.b}]}`, "should match"},
	{tenant, `{pools: [{name: chat, limits: {tokenBurst: 1}}]}`, "tokenBurst needs"},
	{tenant, `{perUser: {}}`, "Required"},
	{tenant, `{perSession: {maxRequests: 40, maxTokens: 200k, maxUSD: 0.25, concurrency: 4, idleTimeout: 1h30m, required: false}}`, ""},
	{tenant, `{perSession: {}}`, "at least 1 properties"},
	{tenant, `{perSession: {idleTimeout: 0s}}`, "from 1s to 168h"},
	{tenant, `{perSession: {idleTimeout: 169h}}`, "from 1s to 168h"},
	{tenant, `{maxOutputTokens: 4k, weight: 1000, priority: Batch, maxWait: 0s, timeZone: America/Argentina/Buenos_Aires, mode: Observe}`, ""},
	{tenant, `{maxOutputTokens: 0}`, "at least 1"},
	{tenant, `{maxOutputTokens: 0.0k}`, "at least 1"},
	{tenant, `{weight: 0}`, "greater than or equal to 1"},
	{tenant, `{weight: 1001}`, "less than or equal to 1000"},
	{tenant, `{priority: High}`, "Unsupported value"},
	{tenant, `{maxWait: 1d}`, "should match"},
	{tenant, `{maxWait: -1s}`, "should match"},
	{tenant, `{maxWait: 10}`, "must be of type string"},
	{tenant, `{maxWait: 61m}`, "at most 1h"},
	{tenant, `{timeZone: ../etc}`, "should match"},
	{tenant, `{mode: enforce}`, "Unsupported value"},
	{tenant, `null`, ""},

	{tier, `{limits: {concurrency: 2}, priority: Critical}`, ""},
	{tier, `null`, "Required"},
	{tier, `{}`, "at least 1 properties"},
	{tier, `{weight: 1, users: [a]}`, "unknown field"},

	{pool, `null`, ""},
	{pool, `{capacity: {concurrencyPerReplica: 64, safetyPercent: 75, burstPercent: 125, borrowBelowPercent: 0, maxRequestsPerSecondPerReplica: 0.5},
		queue: {maxWait: 1.5s, maxLength: 1}, pricing: {perGPUHour: 0}, limits: {usdPerDay: 9}, maxOutputTokens: 8192, cachedInputPercent: 0,
		tokensPerMediaItem: 1, defaultTenant: legacy, tenantNamespaceSelector: {}, passthroughPaths: [/v1/load_lora_adapter],
		allowedFields: [chat_template], maxBodyBytes: 32Mi, onStoreOutage: Refuse, mode: Enforce, suspend: false}`, ""},
	{pool, `{capacity: {concurrencyPerReplica: 0}}`, "greater than or equal to 1"},
	{pool, `{capacity: {safetyPercent: 0}}`, "greater than or equal to 1"},
	{pool, `{capacity: {safetyPercent: 101}}`, "less than or equal to 100"},
	{pool, `{capacity: {burstPercent: 0}}`, "greater than or equal to 1"},
	{pool, `{capacity: {borrowBelowPercent: 101}}`, "less than or equal to 100"},
	{pool, `{capacity: {maxRequestsPerSecondPerReplica: 0}}`, "at least 0.001"},
	{pool, `{queue: {maxLength: 0}}`, "greater than or equal to 1"},
	{pool, `{queue: {maxWait: 2h}}`, "at most 1h"},
	{pool, `{pricing: {}}`, "at least 1 properties"},
	{pool, `{pricing: {inputPerMillion: -1}}`, "greater than or equal to 0"},
	{pool, `{limits: {usdPerMonth: 1}}`, "a dollar limit needs pricing"},
	{pool, `{limits: {requestBurst: 1}}`, "requestBurst needs"},
	{pool, `{maxOutputTokens: "0"}`, "at least 1"},
	{pool, `{cachedInputPercent: 101}`, "less than or equal to 100"},
	{pool, `{tokensPerMediaItem: 0}`, "greater than or equal to 1"},
	{pool, `{passthroughPaths: [v1/x]}`, "should match"},
	{pool, `{passthroughPaths: ["/v1/*"]}`, "should match"},
	{pool, `{allowedFields: [Chat-Template]}`, "should match"},
	{pool, `{maxBodyBytes: 0}`, "greater than or equal to 1"},
	{pool, `{maxBodyBytes: 2Gi}`, "should match"},
	{pool, `{maxBodyBytes: 1073741825}`, "less than or equal to"},
	{pool, `{onStoreOutage: Allow}`, "Unsupported value"},

	{cluster, `null`, ""},
	{cluster, `{limits: {usdPerMonth: 10000}, suspend: true}`, ""},
	{cluster, `{limits: {tokenBurst: 1}}`, "tokenBurst needs"},
}

func object(t testing.TB, kind, name, spec string) *unstructured.Unstructured {
	t.Helper()
	return kubetest.Parse(t, fmt.Sprintf("{kind: %s, metadata: {name: %s, namespace: default}, spec: %s}", kind, name, spec))[0]
}

func TestSchema(t *testing.T) {
	c := kubetest.Start(t)
	check := func(t *testing.T, o *unstructured.Unstructured, rejection string) {
		t.Helper()
		err := c.Create(t.Context(), o, client.DryRunAll, client.FieldValidation("Strict"))
		switch {
		case rejection == "" && err != nil:
			t.Errorf("rejected: %v", err)
		case rejection == "":
			if err := decode(c, o); err != nil {
				t.Errorf("accepted, but Go cannot decode it: %v", err)
			}
		case err == nil:
			t.Errorf("accepted; want an error with %q", rejection)
		case !strings.Contains(err.Error(), rejection) || (!apierrors.IsInvalid(err) && !apierrors.IsBadRequest(err)):
			t.Errorf("got %v; want an error with %q", err, rejection)
		}
	}

	for _, rule := range rules {
		t.Run(fmt.Sprintf("%s %.70s", rule.kind, rule.spec), func(t *testing.T) {
			check(t, object(t, rule.kind, "cluster", rule.spec), rule.rejection)
		})
	}
	t.Run("names", func(t *testing.T) {
		check(t, object(t, cluster, "other", "{}"), "must be named cluster")
		check(t, object(t, pool, strings.Repeat("a", 63), "{}"), "")
		check(t, object(t, pool, strings.Repeat("a", 64), "{}"), "at most 63 characters")
	})
	t.Run("a server-side apply can empty a spec", func(t *testing.T) {
		for _, kind := range []string{pool, tenant, cluster} {
			for _, spec := range []string{"{suspend: true}", "{}"} {
				c.MustApply(t, "default", fmt.Sprintf("{kind: %s, metadata: {name: cluster}, spec: %s}", kind, spec))
			}
			kubetest.Must(t, c.Delete(t.Context(), object(t, kind, "cluster", "{}")))
		}
	})
	t.Run("samples", func(t *testing.T) {
		files, _ := fs.Glob(samples.Files, "*.yaml")
		if len(files) == 0 {
			t.Fatal("no samples")
		}
		for _, file := range files {
			manifest, err := samples.Files.ReadFile(file)
			kubetest.Must(t, err)
			for _, o := range kubetest.Parse(t, string(manifest)) {
				o.SetNamespace("default")
				check(t, o, "")
			}
		}
	})
	t.Run("what the schema accepts, Go decodes", func(t *testing.T) { testDecoding(t, c) })
}
