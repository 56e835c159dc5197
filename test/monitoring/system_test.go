//go:build e2e

package monitoring

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tokenweir/tokenweir/internal/limiter"
	"github.com/tokenweir/tokenweir/internal/manager"
	"github.com/tokenweir/tokenweir/internal/policy"
	"github.com/tokenweir/tokenweir/internal/simengine"
	"github.com/tokenweir/tokenweir/internal/testkit/freeport"
	"github.com/tokenweir/tokenweir/internal/testkit/kubetest"
	"github.com/tokenweir/tokenweir/internal/testkit/redistest"
)

const (
	namespace    = "default"
	limiterImage = "example.com/tokenweir:1"

	// Each tenant's key is "key-of-" and its name.
	quotas = `
apiVersion: v1
kind: Secret
metadata: {name: keys}
stringData: {steady: key-of-steady, capped: key-of-capped, watched: key-of-watched}
---
kind: ClusterQuota
metadata: {name: cluster}
spec: {limits: {usdPerMonth: 1000}}
---
kind: ModelPool
metadata: {name: chat}
spec: {pricing: {inputPerMillion: 0.6, outputPerMillion: 2.4}}
---
kind: TenantQuota
metadata: {name: steady}
spec:
  keys: [{name: k, secretRef: {name: keys, key: steady}}]
  limits: {requestsPerMinute: 6k, tokensPerMinute: 1M, concurrency: 8, usdPerDay: 10, gpuSecondsPerDay: 6000}
---
kind: TenantQuota
metadata: {name: capped}
spec:
  keys: [{name: k, secretRef: {name: keys, key: capped}}]
  limits: {requestsPerDay: 10}
---
kind: TenantQuota
metadata: {name: watched}
spec:
  keys: [{name: k, secretRef: {name: keys, key: watched}}]
  limits: {requestsPerMinute: 1}
  mode: Observe
`
)

var must = kubetest.Must

// system is a manager, an API server, Redis, and two limiters with simulated engines under load, all on loopback.
type system struct {
	*kubetest.Cluster
	redis *redistest.Server
	// managerMetrics and the values of limiterAdmins, by pod, are addresses.
	managerMetrics string
	limiterAdmins  map[string]string
	running        sync.WaitGroup
}

func startSystem(t *testing.T) *system {
	ctrl.SetLogger(logr.Discard())
	s := &system{
		Cluster: kubetest.Start(t), redis: redistest.Start(t),
		managerMetrics: freeport.Address(t).String(), limiterAdmins: map[string]string{},
	}
	t.Cleanup(s.running.Wait)
	s.startManager(t)
	s.MustApply(t, namespace, quotas)
	for _, pod := range []string{"chat-0", "chat-1"} {
		url := s.startLimiter(t, pod)
		for _, tenant := range []string{"steady", "steady", "capped", "watched"} {
			s.running.Go(func() { chat(t.Context(), url, "key-of-"+tenant) })
		}
	}
	return s
}

func (s *system) startManager(t *testing.T) {
	var options manager.Options
	flags := flag.NewFlagSet("manager", flag.ContinueOnError)
	options.BindFlags(flags)
	must(t, flags.Parse([]string{
		"--limiter-image=" + limiterImage, "--redis-address=" + s.redis.Addr, "--metrics-bind-address=" + s.managerMetrics,
		"--health-probe-bind-address=0", "--webhook-port=0", "--usage-interval=1s",
	}))
	config := s.ManagerUser(t).Config()
	s.running.Go(func() {
		if err := manager.Run(t.Context(), config, options); err != nil {
			t.Error(err)
		}
	})
}

func (s *system) startLimiter(t *testing.T, name string) (url string) {
	s.StartPod(t, namespace, name, "chat", limiterImage)

	engine := simengine.New(simengine.Config{})
	upstream := httptest.NewServer(engine)
	t.Cleanup(func() { upstream.Close(); engine.Close() })
	l, err := limiter.New(limiter.Options{Name: name, Upstream: upstream.URL, MaxNumSeqs: 16})
	must(t, err)
	kubetest.Eventually(t, func() error {
		var secret corev1.Secret
		if err := s.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: policy.SecretName("chat")}, &secret); err != nil {
			return err
		}
		current, err := policy.Decode(secret.Data[policy.File])
		must(t, err)
		if len(current.Tenants) != 3 {
			return fmt.Errorf("the policy has %d tenants", len(current.Tenants))
		}
		return l.Apply(current)
	})

	traffic, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	admin, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	s.limiterAdmins[name] = admin.Addr().String()
	s.running.Go(func() {
		if err := l.Serve(t.Context(), traffic, admin); err != nil {
			t.Error(err)
		}
	})
	return "http://" + traffic.Addr().String()
}

// chat sends at most five streamed requests a second, one at a time.
func chat(ctx context.Context, url, key string) {
	const body = `{"model":"tiny","stream":true,"max_tokens":16,"messages":[{"role":"user","content":"Hello"}]}`
	for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
		request, _ := http.NewRequestWithContext(ctx, http.MethodPost, url+"/v1/chat/completions", strings.NewReader(body))
		request.Header = http.Header{"Authorization": {"Bearer " + key}, "Content-Type": {"application/json"}}
		if response, err := http.DefaultClient.Do(request); err == nil {
			_, _ = io.Copy(io.Discard, response.Body)
			_ = response.Body.Close()
		}
	}
}
