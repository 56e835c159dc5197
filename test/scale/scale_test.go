//go:build bench

// Package scale measures the real manager and limiter against a real API server with many tenants.
package scale

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/simengine"
	"github.com/tokenweir/tokenweir/internal/testkit/freeport"
	"github.com/tokenweir/tokenweir/internal/testkit/kubetest"
	"github.com/tokenweir/tokenweir/internal/testkit/redistest"
)

const (
	namespace        = "default"
	tenantsPerSecret = 100
	edits            = 9
	activeTenants    = 200
	afterglow        = 6 * time.Minute
	idlePeriod       = 90 * time.Second

	maxPublish   = 2 * time.Second
	maxManagerMB = 500
	maxLimiterMB = 100
)

var must = kubetest.Must

func TestScale(t *testing.T) {
	programs := build(t)
	for _, tenants := range []int{1000, 10000} {
		t.Run(fmt.Sprint(tenants), func(t *testing.T) { measure(t, programs, tenants) })
	}
}

type system struct {
	*kubetest.Cluster
	t       *testing.T
	kubelet *kubelet
	url     string
}

func measure(t *testing.T, programs string, tenants int) {
	s := &system{Cluster: kubetest.Start(t), t: t}
	redis := redistest.Start(t)
	engine := simengine.New(simengine.Config{Instant: true})
	upstream := httptest.NewServer(engine)
	t.Cleanup(func() { upstream.Close(); engine.Close() })
	s.populate(tenants)
	s.StartPod(t, namespace, "engine", "chat", "limiter")
	s.kubelet = startKubelet(t, s.Cluster, "chat")
	address := freeport.Address(t).String()
	s.url = "http://" + address

	limiter := run(t, programs, "limiter", []string{"POD_NAME=engine", "GOMEMLIMIT=204MiB"},
		"--listen="+address, "--admin="+freeport.Address(t).String(), "--upstream="+upstream.URL, "--policy-dir="+s.kubelet.dir)
	started := time.Now()
	manager := run(t, programs, "manager", []string{"KUBECONFIG=" + kubeconfig(t, s.Cluster)}, "--limiter-image=limiter",
		"--redis-address="+redis.Addr, "--webhook-port=0", "--metrics-bind-address=0", "--health-probe-bind-address=0")
	kubetest.Eventually(t, func() error { return s.expectAnswer(tenants-1, http.StatusOK) })
	t.Logf("manager's start to serving the last tenant: %v", time.Since(started).Round(10*time.Millisecond))

	s.revoke("while first statuses are being written", tenants-2-edits)
	s.awaitAllReady(tenants)
	t.Logf("manager's start to every tenant Ready: %v", time.Since(started).Round(time.Second))
	for i := range activeTenants {
		must(t, s.expectAnswer(2*edits+i, http.StatusOK))
	}
	s.revoke("with use being written", 0)

	// -short leaves out the long wait for the last requests to stop showing in status.
	if !testing.Short() {
		time.Sleep(afterglow)
		idleWrites := s.writesDuring(idlePeriod)
		t.Logf("writes in %v idle: %d", idlePeriod, idleWrites)
		if idleWrites != 0 {
			t.Error("an idle system must write nothing")
		}
	}
	managerMB, limiterMB := peakMB(t, manager), peakMB(t, limiter)
	t.Logf("policy %d kB; peak resident memory: manager %d MB, limiter %d MB", s.kubelet.size()/1000, managerMB, limiterMB)
	if managerMB >= maxManagerMB || limiterMB >= maxLimiterMB {
		t.Errorf("want the manager under %d MB and the limiter under %d MB", maxManagerMB, maxLimiterMB)
	}
}

func tenantName(i int) string { return fmt.Sprintf("tenant-%05d", i) }

func keyOf(i int, name string) string { return fmt.Sprintf("key-%s-%d", name, i) }

// populate gives each tenant a tier, a limit of its own, a key by hash and a key in a Secret, as kubectl apply would store them.
func (s *system) populate(tenants int) {
	s.MustApply(s.t, namespace, `
{kind: ModelPool, metadata: {name: chat}, spec: {pricing: {inputPerMillion: 0.6, outputPerMillion: 2.4}}}
---
{kind: QuotaTier, metadata: {name: free}, spec: {limits: {requestsPerMinute: 6k, tokensPerMinute: 4M, concurrency: 2, gpuSecondsPerDay: 600}}}`)
	var creations errgroup.Group
	creations.SetLimit(16)
	for first := 0; first < tenants; first += tenantsPerSecret {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprint("keys-", first)}, StringData: map[string]string{}}
		for i := first; i < first+tenantsPerSecret; i++ {
			secret.StringData[tenantName(i)] = keyOf(i, "ci")
			tenant := &v1alpha1.TenantQuota{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: tenantName(i)}, Spec: v1alpha1.TenantQuotaSpec{
				TierName: "free",
				Plan:     v1alpha1.Plan{Limits: &v1alpha1.Limits{USDPerDay: new(v1alpha1.USD(1 + i%20))}},
				Keys: []v1alpha1.Key{
					{Name: "web", SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(keyOf(i, "web"))))},
					{Name: "ci", SecretRef: &v1alpha1.SecretKeyReference{Name: v1alpha1.ObjectName(secret.Name), Key: tenantName(i)}},
				},
			}}
			applied, err := json.Marshal(tenant)
			must(s.t, err)
			tenant.Annotations = map[string]string{corev1.LastAppliedConfigAnnotation: string(applied)}
			creations.Go(func() error { return s.Create(s.t.Context(), tenant) })
		}
		creations.Go(func() error { return s.Create(s.t.Context(), secret) })
	}
	must(s.t, creations.Wait())
}

// revoke removes a key from each of several tenants in turn, and times each stage from the moment before the edit is sent.
func (s *system) revoke(situation string, first int) {
	var published, enforced, ready []time.Duration
	for i := first; i < first+edits; i++ {
		time.Sleep(time.Second)
		tenant := &v1alpha1.TenantQuota{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: tenantName(i)}}
		start := time.Now()
		must(s.t, s.Patch(s.t.Context(), tenant, client.RawPatch(types.JSONPatchType, []byte(`[{"op":"remove","path":"/spec/keys/0"}]`))))
		kubetest.Eventually(s.t, func() error { return s.expectAnswer(i, http.StatusUnauthorized) })
		published, enforced = append(published, s.kubelet.lastPublished().Sub(start)), append(enforced, time.Since(start))
		kubetest.Eventually(s.t, func() error {
			must(s.t, s.Get(s.t.Context(), client.ObjectKeyFromObject(tenant), tenant))
			if !isReady(tenant) {
				return fmt.Errorf("%s has %+v", tenant.Name, tenant.Status.Rollout)
			}
			return nil
		})
		ready = append(ready, time.Since(start))
	}
	s.t.Logf("a revocation %s (median, worst of %d): in the Secret %s; refused by the limiter %s; Ready %s",
		situation, edits, spread(published), spread(enforced), spread(ready))
	if worst := slices.Max(published); worst > maxPublish {
		s.t.Errorf("an edit took %v to be published; want at most %v", worst, maxPublish)
	}
}

func spread(times []time.Duration) string {
	slices.Sort(times)
	return fmt.Sprintf("%.2f s, %.2f s", times[len(times)/2].Seconds(), times[len(times)-1].Seconds())
}

func isReady(tenant *v1alpha1.TenantQuota) bool {
	return tenant.Status.ObservedGeneration == tenant.Generation && meta.IsStatusConditionTrue(tenant.Status.Conditions, v1alpha1.ConditionReady)
}

// awaitAllReady gets one tenant at a time, as listing them all again and again would be the heaviest load on the API server.
func (s *system) awaitAllReady(tenants int) {
	deadline := time.Now().Add(20 * time.Minute)
	for i := 0; i < tenants; {
		var tenant v1alpha1.TenantQuota
		must(s.t, s.Get(s.t.Context(), client.ObjectKey{Namespace: namespace, Name: tenantName(i)}, &tenant))
		switch {
		case isReady(&tenant):
			i++
		case time.Now().After(deadline):
			s.t.Fatalf("%s never became Ready: %+v", tenant.Name, tenant.Status.Rollout)
		default:
			time.Sleep(time.Second)
		}
	}
}

func (s *system) expectAnswer(tenant, want int) error {
	request, err := http.NewRequestWithContext(s.t.Context(), http.MethodPost, s.url+"/v1/completions",
		strings.NewReader(`{"model":"tiny","prompt":"Hello","max_tokens":4}`))
	must(s.t, err)
	request.Header.Set("Authorization", "Bearer "+keyOf(tenant, "web"))
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != want {
		return fmt.Errorf("%s got %s; want %d", tenantName(tenant), response.Status, want)
	}
	return nil
}
