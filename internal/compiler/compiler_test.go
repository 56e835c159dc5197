package compiler

import (
	"crypto/sha256"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/policy"
)

func parse[T any](text string) T {
	var value T
	if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
		panic(err)
	}
	return value
}

func metaOf(id string) metav1.ObjectMeta {
	ref := RefOf("", id)
	return metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name}
}

func pool(id, spec string) v1alpha1.ModelPool {
	return v1alpha1.ModelPool{ObjectMeta: metaOf(id), Spec: parse[v1alpha1.ModelPoolSpec](spec)}
}

func tenant(id, spec string) v1alpha1.TenantQuota {
	return v1alpha1.TenantQuota{ObjectMeta: metaOf(id), Spec: parse[v1alpha1.TenantQuotaSpec](spec)}
}

func tier(id, spec string) v1alpha1.QuotaTier {
	return v1alpha1.QuotaTier{ObjectMeta: metaOf(id), Spec: parse[v1alpha1.Plan](spec)}
}

// inOrder makes each tenant younger than the one before.
func inOrder(tenants ...v1alpha1.TenantQuota) []v1alpha1.TenantQuota {
	for i := range tenants {
		tenants[i].CreationTimestamp = metav1.Unix(int64(1e9+i), 0)
	}
	return tenants
}

func sha(key string) string { return fmt.Sprintf("sha256: '%x'", sha256.Sum256([]byte(key))) }

const priced = `{pricing: {inputPerMillion: 1}}`

// served says what a pool does with each of its tenants: "id(keys)", after a ! if denied. Stopped keys follow a ! too.
func served(p *policy.Policy) string {
	var entries []string
	for _, t := range p.Tenants {
		var keys []string
		for _, key := range t.Keys {
			keys = append(keys, map[bool]string{true: "!"}[key.Stop != policy.Running]+key.Name)
		}
		entries = append(entries, fmt.Sprintf("%s%s(%s)", map[bool]string{true: "!"}[t.Denied != ""], t.ID, strings.Join(append(keys, t.ServiceAccounts...), ",")))
	}
	return strings.Join(entries, " ")
}

func TestDefaults(t *testing.T) {
	out := Compile(Input{Pools: []v1alpha1.ModelPool{pool("a/p", `{}`)}, Tenants: inOrder(tenant("a/t", `{perSession: {concurrency: 1}}`))})
	want := &policy.Policy{
		Pool: policy.Pool{
			ID: "a/p", Capacity: policy.Capacity{SafetyPercent: 75, BurstPercent: 125, BorrowBelowPercent: 25, BorrowUpToPercent: 75},
			MaxWait: 10 * time.Second, MaxQueueLength: 1024, CachedInputPercent: 100, TokensPerMediaItem: 2048, MaxBodyBytes: 32 << 20,
		},
		Tenants: []policy.Tenant{{
			ID: "a/t", Weight: 1, MaxWait: 10 * time.Second,
			Session: &policy.Session{Limits: policy.Limits{policy.Concurrency: 1}, IdleTimeout: time.Hour},
		}},
	}
	if got := out.Policies["a/p"]; !reflect.DeepEqual(got, want) || out.Problems != nil {
		t.Errorf("got %+v, %v\nwant %+v", got, out.Problems, want)
	}
}

func TestEveryFieldReachesThePolicy(t *testing.T) {
	member := tenant("a/member", `{users: [ada@example.com]}`)
	member.Labels = map[string]string{"via": "webui"}
	out := Compile(Input{
		Cluster: &v1alpha1.ClusterQuota{Spec: parse[v1alpha1.ClusterQuotaSpec](`{limits: {usdPerMonth: 2.01}, suspend: true}`)},
		Pools: []v1alpha1.ModelPool{pool("a/p", `{
			capacity: {concurrencyPerReplica: 64, safetyPercent: 50, burstPercent: 200, borrowBelowPercent: 0, maxRequestsPerSecondPerReplica: 9},
			queue: {maxWait: 3s, maxLength: 7}, pricing: {inputPerMillion: 0.6, outputPerMillion: 2.4, perGPUHour: 3}, limits: {tokensPerMinute: 2M},
			maxOutputTokens: 8k, cachedInputPercent: 0, tokensPerMediaItem: 5, defaultTenant: t, passthroughPaths: [/x], allowedFields: [priority],
			maxBodyBytes: 1Mi, onStoreOutage: Refuse, mode: Observe, suspend: true}`)},
		Tiers: []v1alpha1.QuotaTier{tier("a/free", `{
			limits: {requestsPerMinute: 1, tokensPerMinute: 2, inputTokensPerMinute: 3, outputTokensPerMinute: 4, requestBurst: 5, concurrency: 99},
			pools: [{name: p, limits: {concurrency: 1}}], perUser: {limits: {usdPerDay: 0.1}},
			perSession: {maxRequests: 40, maxTokens: 1k, idleTimeout: 5m, required: true},
			maxOutputTokens: 100, weight: 3, priority: Critical, maxWait: 1m, timeZone: Asia/Tokyo, mode: Observe}`)},
		Tenants: inOrder(tenant("a/t", `{tierName: free, suspend: true, priority: Standard, maxWait: 0s, serviceAccounts: [{name: bot}],
			limits: {tokenBurst: 6, concurrency: 0, requestsPerDay: 8, tokensPerDay: 9, usdPerDay: 1, usdPerMonth: 11, gpuSecondsPerDay: 12},
			perUser: {limits: {concurrency: 2}}, perSession: {maxUSD: 0.25, required: false},
			keys: [{name: web, secretRef: {name: s, key: k}, limits: {usdPerDay: 0.25}, expiresAt: "2027-06-01T09:00:00+09:00"},
			       {name: ui, `+sha("two")+`, actsFor: {matchLabels: {via: webui}}}]}`), member),
		Keys: KeysIn([]corev1.Secret{{ObjectMeta: metaOf("a/s"), Data: map[string][]byte{"k": []byte("one\n")}}}),
	})
	want := &policy.Policy{
		Cluster: policy.Cluster{Limits: policy.Limits{policy.USDPerMonth: 2_010_000_000}, Stop: policy.Suspended},
		Pool: policy.Pool{
			ID: "a/p", Capacity: policy.Capacity{ConcurrencyPerReplica: 64, SafetyPercent: 50, BurstPercent: 200, MaxRequestsPerSecondPerReplica: 9},
			MaxWait: 3 * time.Second, MaxQueueLength: 7, Pricing: policy.Pricing{Input: 6e8, CachedInput: 6e8, Output: 24e8, GPUHour: 3e9},
			Limits: policy.Limits{policy.TokensPerMinute: 2e6}, MaxOutputTokens: 8000, TokensPerMediaItem: 5, DefaultTenant: "a/t",
			PassthroughPaths: []string{"/x"}, AllowedFields: []string{"priority"}, MaxBodyBytes: 1 << 20, RefuseOnOutage: true, Observe: true, Stop: policy.Suspended,
		},
		Tenants: []policy.Tenant{{
			ID: "a/t", Stop: policy.Suspended, ServiceAccounts: []string{"bot"},
			Keys: []policy.Key{
				{Name: "web", Hash: policy.HashKey("one"), Limits: policy.Limits{policy.USDPerDay: 25e7}, ExpiresAt: time.Date(2027, 6, 1, 0, 0, 0, 0, time.UTC)},
				{Name: "ui", Hash: policy.HashKey("two"), ActsFor: []string{"a/member"}},
			},
			Limits: policy.Limits{
				policy.RequestsPerMinute: 1, policy.TokensPerMinute: 2, policy.InputTokensPerMinute: 3, policy.OutputTokensPerMinute: 4,
				policy.RequestBurst: 5, policy.TokenBurst: 6, policy.Concurrency: 0, policy.RequestsPerDay: 8, policy.TokensPerDay: 9,
				policy.USDPerDay: 1e9, policy.USDPerMonth: 11e9, policy.GPUSecondsPerDay: 12e6,
			},
			PoolLimits: policy.Limits{policy.Concurrency: 1},
			UserLimits: policy.Limits{policy.USDPerDay: 1e8, policy.Concurrency: 2},
			Session: &policy.Session{
				Limits: policy.Limits{policy.MaxRequests: 40, policy.MaxTokens: 1000, policy.MaxUSD: 25e7}, IdleTimeout: 5 * time.Minute,
			},
			MaxOutputTokens: 100, Weight: 3, TimeZone: "Asia/Tokyo", Observe: true,
		}, {ID: "a/member", Users: []string{"ada@example.com"}, Weight: 1, MaxWait: 3 * time.Second}},
	}
	if got := out.Policies["a/p"]; !reflect.DeepEqual(got, want) || out.Problems != nil {
		t.Errorf("got %+v, %v\nwant %+v", got, out.Problems, want)
	}
	if fields := reflect.TypeFor[v1alpha1.Limits]().NumField(); fields != len(want.Tenants[0].Limits) {
		t.Errorf("the API has %d limits, and this test covers %d", fields, len(want.Tenants[0].Limits))
	}
}

func TestProblemsStopOnlyWhatTheyConcern(t *testing.T) {
	one, two := "{name: one, "+sha("1")+"}", "{name: two, "+sha("2")+"}"
	open := `{pricing: {inputPerMillion: 1}, tenantNamespaceSelector: {matchLabels: {llm: allowed}}}`
	for _, c := range []struct {
		name, pool, cluster string
		// tenants alternates ids and specs, oldest first.
		tenants          []string
		served, problems string
	}{
		{name: "missing tier", pool: priced, tenants: []string{"a/x", `{tierName: gone, keys: [` + one + `]}`, "a/y", `{}`},
			served: "!a/x(one) a/y()", problems: "a/x TierNotFound"},
		{name: "missing Secret, entry and value", pool: priced, tenants: []string{"a/x", `{keys: [` + one + `, {name: b, secretRef: {name: gone, key: k}},
			{name: c, secretRef: {name: s, key: gone}}, {name: d, secretRef: {name: s, key: blank}}, {name: e, ` + sha("") + `}]}`},
			served: "a/x(one)", problems: "a/x KeyUnavailable, a/x KeyUnavailable, a/x KeyUnavailable, a/x KeyUnavailable"},
		{name: "the older tenant keeps a key and an account", pool: priced, tenants: []string{
			"a/z", `{keys: [` + one + `], serviceAccounts: [{name: bot}]}`, "a/b", `{keys: [` + one + `, ` + two + `], serviceAccounts: [{name: bot}]}`},
			served: "a/z(one,bot) a/b(two)", problems: "a/b DuplicateIdentity, a/b DuplicateIdentity"},
		{name: "a key shared across namespaces", pool: open, tenants: []string{"a/x", `{keys: [` + one + `]}`, "friend/y", `{keys: [` + one + `], pools: [{name: p, namespace: a}]}`},
			served: "a/x(one) friend/y()", problems: "friend/y DuplicateIdentity"},
		{name: "a stranger cannot take a key", pool: open, tenants: []string{"stranger/y", `{keys: [` + one + `], pools: [{name: p, namespace: a}]}`, "a/x", `{keys: [` + one + `]}`},
			served: "a/x(one)", problems: "stranger/y NamespaceNotAdmitted"},
		{name: "no selector admits no other namespace", pool: priced, tenants: []string{"friend/y", `{pools: [{name: p, namespace: a}]}`},
			problems: "friend/y NamespaceNotAdmitted"},
		{name: "admitted, but not granted", pool: open, tenants: []string{"friend/y", `{keys: [` + one + `]}`, "a/x", `{keys: [` + two + `], pools: [{name: gone}]}`},
			served: "!friend/y(one) !a/x(two)", problems: "a/x PoolNotFound"},
		{name: "dollar limits without pricing", pool: `{}`, tenants: []string{
			"a/v", `{limits: {usdPerDay: 1}}`, "a/w", `{perSession: {maxUSD: 1}}`, "a/x", `{perUser: {limits: {usdPerMonth: 1}}}`,
			"a/y", `{pools: [{name: p, limits: {usdPerDay: 1}}]}`, "a/z", `{keys: [` + one + `, {name: two, ` + sha("2") + `, limits: {usdPerDay: 1}}]}`},
			served:   "!a/v() !a/w() !a/x() !a/y() a/z(one,!two)",
			problems: "a/v PricingMissing, a/w PricingMissing, a/x PricingMissing, a/y PricingMissing, a/z PricingMissing"},
		{name: "a cluster budget without pricing", pool: `{}`, cluster: `{limits: {usdPerDay: 1}}`, tenants: []string{"a/x", `{}`},
			served: "!a/x()", problems: "/cluster PricingMissing, a/p PricingMissing"},
		{name: "invalid settings", pool: priced, tenants: []string{
			"a/w", `{timeZone: Mars/Olympus}`, "a/x", `{timeZone: Local}`, "a/y", `{limits: {tokenBurst: 1}}`, "a/z", `{pools: [{name: p}, {name: p, namespace: a}]}`},
			served: "!a/w() !a/x() !a/y() !a/z()", problems: "a/w InvalidSpec, a/x InvalidSpec, a/y InvalidSpec, a/z InvalidSpec"},
		{name: "invalid selectors", pool: `{tenantNamespaceSelector: {matchExpressions: [{key: a, operator: Is}]}}`, tenants: []string{
			"a/x", `{keys: [{name: ui, ` + sha("1") + `, actsFor: {matchExpressions: [{key: a, operator: Is}]}}]}`, "friend/y", `{}`},
			served: "a/x(!ui)", problems: "a/p InvalidSpec, a/x InvalidSpec"},
		{name: "missing default tenant", pool: `{defaultTenant: gone}`, problems: "a/p DefaultTenantNotFound"},
	} {
		t.Run(c.name, func(t *testing.T) {
			in := Input{
				Pools:      []v1alpha1.ModelPool{pool("a/p", c.pool)},
				Namespaces: map[string]map[string]string{"friend": {"llm": "allowed"}},
				Keys:       KeysIn([]corev1.Secret{{ObjectMeta: metaOf("a/s"), StringData: map[string]string{"blank": " \n"}}}),
			}
			for pair := range slices.Chunk(c.tenants, 2) {
				in.Tenants = inOrder(append(in.Tenants, tenant(pair[0], pair[1]))...)
			}
			if c.cluster != "" {
				in.Cluster = &v1alpha1.ClusterQuota{Spec: parse[v1alpha1.ClusterQuotaSpec](c.cluster)}
			}
			out := Compile(in)
			var problems []string
			for _, problem := range out.Problems {
				problems = append(problems, problem.Object.ID()+" "+problem.Reason)
			}
			if got := served(out.Policies["a/p"]); got != c.served {
				t.Errorf("served %q; want %q", got, c.served)
			}
			if strings.Join(problems, ", ") != c.problems {
				t.Errorf("problems %v; want %s", out.Problems, c.problems)
			}
		})
	}
}

func TestBrake(t *testing.T) {
	for value, want := range map[string]struct {
		tenant, key policy.Stop
		problems    int
	}{
		"on":        {tenant: policy.Braked},
		"abort":     {tenant: policy.Aborted},
		"web=abort": {key: policy.Aborted},
		"wbe=on":    {problems: 1},
		"yes":       {tenant: policy.Braked, problems: 1},
	} {
		braked := tenant("a/t", `{keys: [{name: web, `+sha("1")+`}]}`)
		braked.Annotations = map[string]string{v1alpha1.BrakeAnnotation: value}
		out := Compile(Input{Tenants: inOrder(braked)})
		if got := out.Tenants["a/t"]; got.Stop != want.tenant || got.Keys[0].Stop != want.key || len(out.Problems) != want.problems {
			t.Errorf("%q gives tenant %q, key %q and %v", value, got.Stop, got.Keys[0].Stop, out.Problems)
		}
	}
}

func TestATenantBeingDeletedIsGone(t *testing.T) {
	leaving := tenant("a/t", `{}`)
	leaving.DeletionTimestamp = new(metav1.Now())
	if out := Compile(Input{Pools: []v1alpha1.ModelPool{pool("a/p", `{}`)}, Tenants: inOrder(leaving)}); served(out.Policies["a/p"]) != "" {
		t.Errorf("still served: %s", served(out.Policies["a/p"]))
	}
}

func TestOrderDoesNotMatterAndKeysAreUnique(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		in := Input{Pools: []v1alpha1.ModelPool{pool("a/p", `{tenantNamespaceSelector: {}}`), pool("b/p", priced)}}
		for i := range rapid.IntRange(0, 8).Draw(t, "tenants") {
			drawn := tenant(fmt.Sprintf("%s/t%d", rapid.SampledFrom([]string{"a", "b"}).Draw(t, "namespace"), i), fmt.Sprintf(
				`{keys: [{name: k, %s, actsFor: {}}], %s}`, sha(rapid.StringMatching(`[a-d]`).Draw(t, "key")),
				rapid.SampledFrom([]string{``, `limits: {usdPerDay: 1}`, `pools: [{name: p, namespace: a}]`, `tierName: gone`}).Draw(t, "rest")))
			drawn.CreationTimestamp = metav1.Unix(rapid.Int64Range(1, 3).Draw(t, "age"), 0)
			in.Tenants = append(in.Tenants, drawn)
		}
		first := Compile(in)
		in.Tenants, in.Pools = rapid.Permutation(in.Tenants).Draw(t, "tenant order"), rapid.Permutation(in.Pools).Draw(t, "pool order")
		if second := Compile(in); !reflect.DeepEqual(first, second) {
			t.Fatalf("%+v\nthen %+v", first, second)
		}
		for _, p := range first.Policies {
			seen := map[policy.KeyHash]bool{}
			for _, entry := range p.Tenants {
				for _, key := range entry.Keys {
					if seen[key.Hash] {
						t.Fatalf("a key appears twice in %s", served(p))
					}
					seen[key.Hash] = true
				}
			}
		}
	})
}

func TestFitLeavesOutTheNewestButKeepsTheBrake(t *testing.T) {
	full := pool("a/p", `{defaultTenant: t199}`)
	full.Annotations = map[string]string{v1alpha1.BrakeAnnotation: "on"}
	var tenants []v1alpha1.TenantQuota
	for i := range 200 {
		tenants = append(tenants, tenant(fmt.Sprintf("a/t%d", i), `{keys: [{name: k, `+sha(fmt.Sprint(i))+`}]}`))
	}
	tenants[1].Spec.TierName = "gone"
	whole := Compile(Input{Pools: []v1alpha1.ModelPool{full}, Tenants: inOrder(tenants...)}).Policies["a/p"]

	const room = 3000
	fitted, encoded, err := Fit(whole, room)
	if err != nil || len(encoded) > room || len(encoded) < room*9/10 {
		t.Fatalf("%d bytes for a room of %d, %v", len(encoded), room, err)
	}
	decoded, err := policy.Decode(encoded)
	if err != nil || decoded.Version != fitted.Version || decoded.Pool.Stop != policy.Braked || len(whole.Tenants) != 200 {
		t.Fatalf("decoded %+v, %v", decoded, err)
	}
	if got := served(decoded); !strings.HasPrefix(got, "a/t0(k) a/t2(k) a/t3(k)") || !strings.HasSuffix(got, " a/t199(k)") || strings.Contains(got, "t198") {
		t.Errorf("kept %s", got)
	}
	if _, _, err := Fit(whole, 10); err == nil {
		t.Error("a policy fitted in 10 bytes")
	}
}

func TestDroppedFields(t *testing.T) {
	for applied, want := range map[string]string{
		``: "",
		`{"spec":{"limits":{"tokensPerMinute":"40k"},"users":null}}`:        "",
		`{"spec":{"limits":{"concurrency":1,"tokenPerMinute":5}}}`:          "limits.tokenPerMinute",
		`{"spec":{"limits":{"concurrency":1,"UsdPerDay":5}}}`:               "limits.UsdPerDay",
		`{"spec":{"keys":[{"limits":{"concurrency":1,"usdPerDay":null}}]}}`: "spec.keys[0].limits.usdPerDay",
		`{"spec":{"tierName":null}}`:                                        "spec.tierName",
		`{"spec":{"limits":null}}`:                                          "spec.limits",
	} {
		problems := DroppedFields[v1alpha1.TenantQuotaSpec](Ref{}, map[string]string{corev1.LastAppliedConfigAnnotation: applied})
		if (want == "") != (len(problems) == 0) || !strings.Contains(fmt.Sprint(problems), want) {
			t.Errorf("%s gives %v; want %q", applied, problems, want)
		}
	}
}
