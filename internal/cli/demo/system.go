package demo

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/config/samples"
	"github.com/tokenweir/tokenweir/internal/capacity"
	"github.com/tokenweir/tokenweir/internal/cli/manifest"
	"github.com/tokenweir/tokenweir/internal/cli/top"
	"github.com/tokenweir/tokenweir/internal/compiler"
	"github.com/tokenweir/tokenweir/internal/fleet"
	"github.com/tokenweir/tokenweir/internal/limiter"
	"github.com/tokenweir/tokenweir/internal/manager/status"
	"github.com/tokenweir/tokenweir/internal/manager/usage"
	"github.com/tokenweir/tokenweir/internal/policy"
	"github.com/tokenweir/tokenweir/internal/simengine"
)

const (
	namespace    = "demo"
	poolName     = "chat"
	poolID       = namespace + "/" + poolName
	model        = "tiny"
	slotsPerPod  = 16
	pollInterval = 10 * time.Millisecond
)

// A pod is an engine and the limiter in front of it.
type pod struct {
	name           string
	engine         *simengine.Engine
	limiter        *limiter.Limiter
	url, engineURL string
}

// system stands in for a cluster: it holds the manifests, runs the pods, and does the manager's part.
type system struct {
	network Network
	client  *http.Client
	memory  *limiter.Memory

	objects  *manifest.Set
	keys     map[string]string // by tenant
	compiled compiler.Output
	pods     []*pod

	governor capacity.Governor
	rule     fleet.Rule

	limiters    sync.WaitGroup
	stopEngines []func()
}

func newSystem(network Network) (*system, error) {
	files, err := manifest.ReadFolder(samples.Files, "config/samples")
	if err != nil {
		return nil, err
	}
	objects, err := manifest.Load(files, namespace)
	if err != nil {
		return nil, err
	}
	s := &system{
		network: network,
		client:  &http.Client{Transport: &http.Transport{DialContext: network.Dial, MaxIdleConnsPerHost: slotsPerPod}},
		memory:  limiter.NewMemory(time.Now),
		objects: objects,
		keys:    map[string]string{},
	}
	for _, key := range objects.InventSecrets() {
		s.keys[key.Tenant.Name] = key.Value
	}
	if time.Now().UTC().Hour() == 23 {
		for i := range objects.Tenants {
			objects.Tenants[i].Spec.TimeZone = "Pacific/Honolulu" // where no budget resets in the middle of a scene
		}
	}
	return s, s.compile()
}

func (s *system) compile() error {
	compiled, problems := s.objects.Compile()
	s.compiled = compiled
	_, err := policy.Encode(s.policy()) // sets its version
	return errors.Join(append(problems, err)...)
}

func (s *system) policy() *policy.Policy { return s.compiled.Policies[poolID] }

func (s *system) tenant(name string) *v1alpha1.TenantQuota {
	return &s.objects.Tenants[slices.IndexFunc(s.objects.Tenants, func(t v1alpha1.TenantQuota) bool { return t.Name == name })]
}

func (s *system) pool() *v1alpha1.ModelPool {
	return &s.objects.Pools[slices.IndexFunc(s.objects.Pools, func(p v1alpha1.ModelPool) bool { return p.Name == poolName })]
}

// addPod starts a pod, which runs until ctx ends, and returns once it is ready.
func (s *system) addPod(ctx context.Context) error {
	engineKey := rand.Text()
	engineListener, err := s.network.Listen()
	if err != nil {
		return err
	}
	p := &pod{
		name:      fmt.Sprintf("%s-%d", poolName, len(s.pods)),
		engine:    simengine.New(simengine.Config{Model: model, APIKey: engineKey, MaxModelLen: 131_072, MaxNumSeqs: slotsPerPod}),
		engineURL: "http://" + engineListener.Addr().String(),
	}
	engineServer := &http.Server{Handler: p.engine, ReadHeaderTimeout: time.Minute}
	go func() { _ = engineServer.Serve(engineListener) }() // a failure shows in the scenes
	s.stopEngines = append(s.stopEngines, func() {
		_ = engineServer.Close()
		p.engine.Close()
	})

	p.limiter, err = limiter.New(limiter.Options{
		Name: p.name, Upstream: p.engineURL, UpstreamKey: engineKey, MaxNumSeqs: slotsPerPod, Memory: s.memory, Dial: s.network.Dial,
	})
	if err != nil {
		return err
	}
	if err := p.limiter.Apply(s.policy()); err != nil {
		return err
	}
	var traffic net.Listener
	if traffic, err = s.network.Listen(); err != nil {
		return err
	}
	p.url = "http://" + traffic.Addr().String()
	s.limiters.Go(func() { _ = p.limiter.Serve(ctx, traffic, nil) })
	s.pods = append(s.pods, p)
	return s.awaitPods(ctx)
}

// wait returns when everything has stopped, which follows from the end of the pods' context.
func (s *system) wait() {
	s.client.CloseIdleConnections()
	s.limiters.Wait()
	for _, stop := range s.stopEngines {
		stop()
	}
}

// publish compiles the manifests as they now stand, and returns once every pod has confirmed them.
func (s *system) publish(ctx context.Context) error {
	if err := s.compile(); err != nil {
		return err
	}
	for _, p := range s.pods {
		if err := p.limiter.Apply(s.policy()); err != nil {
			return err
		}
	}
	return s.awaitPods(ctx)
}

func (s *system) awaitPods(ctx context.Context) error {
	return await(ctx, "the limiters to confirm the policy", func() (bool, error) {
		reports, err := s.memory.Board.Reports(ctx, poolID)
		reports = slices.DeleteFunc(reports, func(r fleet.Report) bool { return !r.Ready || r.PolicyVersion != s.policy().Version })
		return len(reports) == len(s.pods), err
	})
}

// steer is one step of the manager's loop: from the limiters' reports to the pool's rule.
func (s *system) steer(ctx context.Context) error {
	reports, err := s.memory.Board.Reports(ctx, poolID)
	if err != nil {
		return err
	}
	s.rule, _ = s.governor.Step(time.Now(), s.policy().Pool.Capacity, reports)
	return s.memory.Board.SetRule(ctx, poolID, s.rule)
}

// engineCounters sums the engines' own counts, which no limiter has a hand in.
func (s *system) engineCounters() simengine.Counters {
	var sum simengine.Counters
	for _, p := range s.pods {
		counters := p.engine.Counters()
		sum.Requests += counters.Requests
		sum.GeneratedTokens += counters.GeneratedTokens
		sum.Open += counters.Open
	}
	return sum
}

// summary builds status as the manager does, and reads it as top does.
func (s *system) summary(ctx context.Context) (top.Summary, error) {
	now, inForce := time.Now(), status.Progress{InForce: true}
	reader := usage.Reader{Store: s.memory.Store, Ledger: s.memory.Ledger}
	for i := range s.objects.Tenants {
		object := &s.objects.Tenants[i]
		tenant := s.compiled.Tenants[compiler.ID(namespace, object.Name)]
		sampled, err := reader.Read(ctx, now, usage.OfTenant(tenant))
		if err != nil {
			return top.Summary{}, err
		}
		object.Status = status.Tenant(inForce, tenant, sampled[0], &object.Status, now)
	}
	reports, err := s.memory.Board.Reports(ctx, poolID)
	pool, pods := s.pool(), &status.Fleet{Injected: len(s.pods), Ready: len(s.pods), Reports: reports, Rule: s.rule}
	pool.Status = status.Pool(inForce, s.policy(), pods, nil, &pool.Status, now)
	return top.Summarize(now, nil, []v1alpha1.ModelPool{*pool}, s.objects.Tenants), err
}

// await polls until done, for no longer than a very slow machine needs.
func await(ctx context.Context, what string, done func() (bool, error)) error {
	deadline := time.Now().Add(30 * time.Second)
	for time.Now().Before(deadline) {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if err := sleep(ctx, pollInterval); err != nil {
			return err
		}
	}
	return fmt.Errorf("gave up waiting for %s", what)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
