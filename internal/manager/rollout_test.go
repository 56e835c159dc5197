package manager

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/policy"
	"github.com/tokenweir/tokenweir/internal/testkit/kubetest"
)

const pricedPool = `{pricing: {inputPerMillion: 1}}`

// serving sets up the pool chat with a pod, and the tenant ada with the key web.
func (s *space) serving(limits string) *pod {
	s.apply(poolKind, "chat", pricedPool)
	s.apply(tenantKind, "ada", `{keys: [`+hashed("web", "sesame")+`], limits: `+limits+`}`)
	s.awaitEnforcing(tenantKind, "ada")
	p := s.runPod("a", "chat")
	s.awaitPods(1)
	return p
}

func (s *space) awaitPods(count int32) {
	awaitObject(s, "chat", func(pool *v1alpha1.ModelPool) bool {
		return pool.Status.ReadyPods == count && pool.Status.InForce && pool.Status.Capacity.Concurrency == 8*count
	})
}

func testReadyWaitsForEveryPod(s *space) {
	s.serving(`{concurrency: 1}`)
	slow := s.runPod("slow", "chat")
	s.awaitPods(2)

	slow.freeze(true)
	s.apply(tenantKind, "ada", `{limits: {concurrency: 2}}`)
	s.awaitHeldBy(tenantKind, "ada", "slow")
	s.awaitHeldBy(poolKind, "chat", "slow")
	if got := s.policy("chat").Tenants[0]; len(got.Keys) != 0 || got.Limits[policy.Concurrency] != 2 {
		s.t.Errorf("published %+v", got)
	}
	slow.freeze(false)
	s.awaitEnforcing(tenantKind, "ada")
	s.awaitEnforcing(poolKind, "chat")
}

func testIndirectEdits(s *space) {
	p := s.serving(`{concurrency: 1}`)
	s.MustApply(s.t, s.name, secretManifest("keys", `{web: first}`))
	s.apply(v1alpha1.KindQuotaTier, "free", `{limits: {concurrency: 1, tokensPerDay: 1k}}`)
	s.apply(tenantKind, "ada", `{tierName: free, keys: [{name: web, secretRef: {name: keys, key: web}}]}`)
	s.awaitEnforcing(tenantKind, "ada")

	p.freeze(true)
	s.MustApply(s.t, s.name, secretManifest("keys", `{web: second}`))
	s.awaitHeldBy(tenantKind, "ada", "a")
	s.awaitPolicy("chat", func(p *policy.Policy) bool { return p.Tenants[0].Keys[0].Hash == policy.HashKey("second") })
	p.freeze(false)
	s.awaitEnforcing(tenantKind, "ada")

	p.freeze(true)
	s.apply(v1alpha1.KindQuotaTier, "free", `{limits: {concurrency: 5}}`)
	s.awaitHeldBy(v1alpha1.KindQuotaTier, "free", "a")
	s.awaitHeldBy(tenantKind, "ada", "a")
	p.freeze(false)
	s.await(v1alpha1.KindQuotaTier, "free", kstatus.CurrentStatus, v1alpha1.ReasonInForce)
	s.awaitEvent(v1alpha1.ReasonLimitRemoved, "tokensPerDay")

	secret := awaitObject(s, "keys", func(*corev1.Secret) bool { return true })
	must(s.t, s.Delete(s.t.Context(), secret))
	s.await(tenantKind, "ada", kstatus.FailedStatus, v1alpha1.ReasonKeyUnavailable)
	s.awaitPolicy("chat", func(p *policy.Policy) bool { return len(p.Tenants[0].Keys) == 0 })
}

func testLostRefresh(s *space) {
	p := s.serving(`{concurrency: 1}`)
	p.change(func() { p.missed = 2 })
	s.apply(tenantKind, "ada", `{suspend: true}`)
	s.await(tenantKind, "ada", kstatus.CurrentStatus, v1alpha1.ReasonSuspended)
}

func testOneEditWritesOneStatus(s *space) {
	p := s.serving(`{concurrency: 1}`)
	const others = 20
	for i := range others {
		s.apply(tenantKind, fmt.Sprint("other-", i), `{limits: {concurrency: 1}}`)
	}
	for i := range others {
		s.awaitEnforcing(tenantKind, fmt.Sprint("other-", i))
	}
	s.takeWrites()
	p.freeze(true)
	s.apply(tenantKind, "ada", `{limits: {concurrency: 2}}`)
	s.awaitHeldBy(tenantKind, "ada", "a")
	p.freeze(false)
	s.awaitEnforcing(tenantKind, "ada")
	if writes := s.takeWrites(); slices.ContainsFunc(writes, func(write string) bool { return strings.Contains(write, "other-") }) {
		s.t.Errorf("wrote %v", writes)
	}
}

var wholeSystem = []string{
	manifest(poolKind, "chat", `{pricing: {inputPerMillion: 0.60}, defaultTenant: ada, maxBodyBytes: 1Mi, queue: {maxWait: 90s}}`),
	manifest(v1alpha1.KindQuotaTier, "free", `{limits: {tokensPerMinute: 40k, usdPerDay: 2.01}}`),
	manifest(tenantKind, "ada", `{tierName: free, pools: [{name: chat}], keys: [{name: web, secretRef: {name: keys, key: web}}]}`),
	secretManifest("keys", `{web: sesame}`),
}

func testAnyOrder(s *space) {
	random := rand.New(rand.NewPCG(1, 2))
	spaces := make([]*space, 8)
	orders := make([][]int, len(spaces))
	for i := range spaces {
		spaces[i], orders[i] = s.space(s.t), random.Perm(len(wholeSystem))
	}
	for step := range wholeSystem {
		for i, each := range spaces {
			each.MustApply(s.t, each.name, wholeSystem[orders[i][step]])
		}
		// Once the manager has seen this later object, it has most likely compiled the incomplete sets too.
		s.apply(tenantKind, fmt.Sprint("marker-", step), `{}`)
		s.awaitEnforcing(tenantKind, fmt.Sprint("marker-", step))
	}
	for _, each := range spaces {
		each.awaitEnforcing(tenantKind, "ada")
		each.awaitEnforcing(poolKind, "chat")
		each.await(v1alpha1.KindQuotaTier, "free", kstatus.CurrentStatus, v1alpha1.ReasonInForce)
		each.awaitPolicy("chat", func(p *policy.Policy) bool {
			ada := p.Tenants[0]
			return ada.Denied == "" && len(ada.Keys) == 1 && ada.Limits[policy.USDPerDay] == 2_010_000_000
		})
	}
}

func testSecondApply(s *space) {
	manifests := strings.Join(wholeSystem[:3], "\n---\n")
	s.MustApply(s.t, s.name, wholeSystem[3])
	first := s.MustApply(s.t, s.name, manifests)
	for _, fresh := range first {
		if judged, err := kstatus.Compute(fresh); err != nil || judged.Status != kstatus.InProgressStatus {
			s.t.Errorf("a %s that the manager has not seen is judged %+v, %v", fresh.GetKind(), judged, err)
		}
	}
	s.awaitEnforcing(tenantKind, "ada")
	s.awaitEnforcing(poolKind, "chat")
	awaitObject(s, "free", func(tier *v1alpha1.QuotaTier) bool { return tier.Status.Tenants == 1 && tier.Status.InForce })
	for i, again := range s.MustApply(s.t, s.name, manifests) {
		if again.GetGeneration() != 1 || fmt.Sprint(again.Object["spec"]) != fmt.Sprint(kubetest.Parse(s.t, manifests)[i].Object["spec"]) {
			s.t.Errorf("the spec drifted: %v", again.Object)
		}
		for _, entry := range again.GetManagedFields() {
			if entry.Manager == "test" && !entry.Time.Equal(first[i].GetManagedFields()[0].Time) {
				s.t.Errorf("applying the %s again changed it", again.GetKind())
			}
			if entry.Manager != "test" && strings.Contains(entry.FieldsV1.GetRawString(), `"f:spec"`) {
				s.t.Errorf("the manager owns part of the spec of the %s", again.GetKind())
			}
		}
	}
}

func testOtherNamespaces(s *space) {
	team := s.space(s.t)
	s.apply(poolKind, "chat", `{tenantNamespaceSelector: {matchLabels: {pool: `+s.name+`}}}`)
	team.apply(tenantKind, "ada", `{pools: [{name: chat, namespace: `+s.name+`}]}`)
	s.awaitEnforcing(poolKind, "chat")
	team.await(tenantKind, "ada", kstatus.FailedStatus, v1alpha1.ReasonNamespaceNotAdmitted)

	s.MustApply(s.t, "", `{apiVersion: v1, kind: Namespace, metadata: {name: `+team.name+`, labels: {pool: `+s.name+`}}}`)
	team.awaitEnforcing(tenantKind, "ada")
	if tenants := s.policy("chat").Tenants; len(tenants) != 1 || tenants[0].Denied != "" {
		s.t.Errorf("published %+v", tenants)
	}
}

func testMisspeltLimit(s *space) {
	s.apply(tenantKind, "ada", `{limits: {concurrency: 1}}`)
	s.awaitEnforcing(tenantKind, "ada")
	s.annotate(tenantKind, "ada", corev1.LastAppliedConfigAnnotation, `{"spec":{"limits":{"concurrency":1,"usdPerDy":1}}}`)
	s.await(tenantKind, "ada", kstatus.FailedStatus, v1alpha1.ReasonFieldDropped)
	s.awaitEvent(v1alpha1.ReasonFieldDropped, "usdPerDy")
	s.annotate(tenantKind, "ada", corev1.LastAppliedConfigAnnotation, `{"spec":{"limits":{"concurrency":1}}}`)
	s.awaitEnforcing(tenantKind, "ada")
}

func testSecretRepair(s *space) {
	s.serving(`{concurrency: 1}`)
	version := s.policy("chat").Version
	restored := func(p *policy.Policy) bool { return p.Version == version }
	secret := awaitObject(s, policy.SecretName("chat"), func(*corev1.Secret) bool { return true })
	secret.Data[policy.File], secret.ResourceVersion = []byte("garbage"), ""
	must(s.t, s.Update(s.t.Context(), secret))
	s.awaitPolicy("chat", restored)
	must(s.t, s.Delete(s.t.Context(), secret))
	s.awaitPolicy("chat", restored)
}

func testPodCounts(s *space) {
	s.serving(`{concurrency: 1}`)
	s.StartPod(s.t, s.name, "bare", "chat", "")
	s.StartPod(s.t, s.name, "old", "chat", "limiter:old")
	s.StartPod(s.t, s.name, "elsewhere", "other", limiterImage)
	awaitObject(s, "chat", func(pool *v1alpha1.ModelPool) bool {
		got := pool.Status
		return got.ReadyPods == 2 && got.UnprotectedPods == 1 && got.OutdatedPods == 1 && got.Tenants == 1 &&
			meta.IsStatusConditionTrue(got.Conditions, v1alpha1.ConditionDegraded)
	})
	awaitObject(s, policy.SecretName("chat"), func(secret *corev1.Secret) bool { return string(secret.Data[policy.PodsFile]) == "2" })
	s.awaitEvent(v1alpha1.ReasonUnprotectedPods, "1 pod")
}

func testFinalizer(s *space) {
	s.serving(`{concurrency: 1}`)
	ctx := s.t.Context()
	must(s.t, s.Delete(ctx, s.get(poolKind, "chat")))
	s.await(poolKind, "chat", kstatus.TerminatingStatus, v1alpha1.ReasonDeleting)
	s.apply(tenantKind, "ada", `{suspend: true}`)
	s.await(tenantKind, "ada", kstatus.CurrentStatus, v1alpha1.ReasonSuspended)
	if got := s.policy("chat").Tenants[0].Stop; got != policy.Suspended {
		s.t.Errorf("the pool that is being deleted has the tenant as %q", got)
	}

	must(s.t, s.Delete(ctx, awaitObject(s, "a", func(*corev1.Pod) bool { return true })))
	eventually(s.t, func() error {
		poolErr, secretErr := s.Get(ctx, s.key("chat"), &v1alpha1.ModelPool{}), s.Get(ctx, s.key(policy.SecretName("chat")), &corev1.Secret{})
		return expect(apierrors.IsNotFound(poolErr) && apierrors.IsNotFound(secretErr), []error{poolErr, secretErr})
	})
}

func testTokenKeys(s *space) {
	s.apply(poolKind, "chat", `{}`)
	s.apply(tenantKind, "ada", `{serviceAccounts: [{name: bot}]}`)
	s.awaitEnforcing(tenantKind, "ada")
	if tokens := s.policy("chat").Tokens; tokens == nil || !strings.HasPrefix(tokens.Issuer, "https://") || !strings.Contains(string(tokens.Keys), `"kid"`) {
		s.t.Errorf("published %+v", tokens)
	}
}

func testBrake(s *space) {
	p := s.serving(`{concurrency: 1}`)
	s.apply(v1alpha1.KindClusterQuota, "cluster", `{}`)
	for _, c := range []struct {
		kind, name, value, reason string
		stop                      func(*policy.Policy) policy.Stop
	}{
		{tenantKind, "ada", "web=abort", v1alpha1.ReasonEnforcing, func(p *policy.Policy) policy.Stop { return p.Tenants[0].Keys[0].Stop }},
		{tenantKind, "ada", "abort", v1alpha1.ReasonBraked, func(p *policy.Policy) policy.Stop { return p.Tenants[0].Stop }},
		{poolKind, "chat", "abort", v1alpha1.ReasonBraked, func(p *policy.Policy) policy.Stop { return p.Pool.Stop }},
	} {
		p.freeze(true)
		s.annotate(c.kind, c.name, v1alpha1.BrakeAnnotation, c.value)
		s.awaitHeldBy(c.kind, c.name, "a")
		p.freeze(false)
		s.await(c.kind, c.name, kstatus.CurrentStatus, c.reason)
		if got := c.stop(s.policy("chat")); got != policy.Aborted {
			s.t.Errorf("%s on the %s gives %q", c.value, c.kind, got)
		}
	}
	s.apply(poolKind, "chat", pricedPool)
	s.await(poolKind, "chat", kstatus.CurrentStatus, v1alpha1.ReasonBraked)

	s.annotate(v1alpha1.KindClusterQuota, "cluster", v1alpha1.BrakeAnnotation, "on")
	s.await(v1alpha1.KindClusterQuota, "cluster", kstatus.CurrentStatus, v1alpha1.ReasonBraked)
	if got := s.policy("chat").Cluster.Stop; got != policy.Braked {
		s.t.Errorf("the cluster's brake gives %q", got)
	}
	must(s.t, s.Delete(s.t.Context(), s.get(v1alpha1.KindClusterQuota, "cluster")))
	s.awaitPolicy("chat", func(p *policy.Policy) bool { return p.Cluster.Stop == policy.Running })
}

func testRevocationWithoutRedis(s *space) {
	p := s.serving(`{concurrency: 1}`)
	s.redis.Kill()
	restart := sync.OnceFunc(s.redis.Restart)
	defer restart()
	s.apply(tenantKind, "ada", `{keys: []}`)
	version := s.awaitPolicy("chat", func(p *policy.Policy) bool { return len(p.Tenants[0].Keys) == 0 }).Version
	eventually(s.t, func() (err error) {
		p.change(func() { err = expect(p.report.PolicyVersion == version, p.report) })
		return err
	})
	s.awaitHeldBy(tenantKind, "ada", "a")
	s.awaitEvent(v1alpha1.ReasonStoreUnavailable, "")
	restart()
	s.awaitEnforcing(tenantKind, "ada")
}

func testRestart(s *space) {
	p := s.serving(`{usdPerDay: 1}`)
	s.spend(p, 30)
	s.awaitUsed(0.3)
	s.stopManager()
	s.takeWrites()
	s.startManager(s.t)

	other := s.space(s.t)
	other.serving(`{concurrency: 1}`)
	// On a slow machine the pool may wait a moment for its pod's report, and say so.
	if writes := s.takeWrites(); slices.ContainsFunc(writes, func(write string) bool {
		return strings.Contains(write, "/tenantquotas/") || strings.Contains(write, "/secrets")
	}) {
		s.t.Errorf("wrote %v", writes)
	}
}

func testRedisPassword(s *space) {
	system := &space{s.rig, s.t, kubetest.SystemNamespace}
	s.stopManager()
	s.startManager(s.t, "--redis-secret=redis", "--redis-generate-password", "--leader-elect")
	s.apply(poolKind, "chat", `{}`)
	s.await(poolKind, "chat", kstatus.InProgressStatus, v1alpha1.ReasonPublishFailed)

	s.MustApply(s.t, system.name, `{apiVersion: v1, kind: Secret, metadata: {name: redis}}`)
	secret := awaitObject(system, "redis", func(secret *corev1.Secret) bool { return len(secret.Data["password"]) == 48 })
	generated := string(secret.Data["password"])
	s.awaitPolicy("chat", func(p *policy.Policy) bool { return p.Redis.Password == generated })

	secret.Data = nil
	must(s.t, s.Update(s.t.Context(), secret))
	awaitObject(system, "redis", func(secret *corev1.Secret) bool { return string(secret.Data["password"]) == generated })

	s.MustApply(s.t, system.name, secretManifest("redis", `{password: "rotated\n", username: weir}`))
	s.awaitPolicy("chat", func(p *policy.Policy) bool { return p.Redis.Password == "rotated" && p.Redis.Username == "weir" })

	must(s.t, s.Delete(s.t.Context(), secret))
	s.apply(poolKind, "chat", `{suspend: true}`)
	s.awaitPolicy("chat", func(p *policy.Policy) bool { return p.Pool.Stop == policy.Suspended && p.Redis.Password == "rotated" })

	// A new manager, which never saw the Secret, can still publish.
	s.stopManager()
	s.startManager(s.t, "--redis-secret=redis")
	s.apply(poolKind, "chat", `{}`)
	s.awaitPolicy("chat", func(p *policy.Policy) bool { return p.Pool.Stop == policy.Running && p.Redis.Password == "rotated" })
}
