//go:build bench

package bench

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/capacity"
	"github.com/tokenweir/tokenweir/internal/compiler"
	"github.com/tokenweir/tokenweir/internal/fleet"
	"github.com/tokenweir/tokenweir/internal/policy"
	"github.com/tokenweir/tokenweir/internal/redisconn"
	"github.com/tokenweir/tokenweir/internal/testkit/freeport"
	"github.com/tokenweir/tokenweir/internal/testkit/redistest"
)

func key(tenant int) string { return fmt.Sprintf("tw-%045d", tenant) }

// fiveCaps are all enforced, and all out of the load's reach.
func fiveCaps() policy.Limits {
	return policy.Limits{
		policy.RequestsPerMinute: 1e9, policy.TokensPerMinute: 1e13, policy.Concurrency: 1e5, policy.USDPerDay: 1e15, policy.GPUSecondsPerDay: 1e14,
	}
}

// defaultPolicy has the compiler's defaults, and tenants that differ only in name and key.
func defaultPolicy(tenants int, redis string) *policy.Policy {
	var pool v1alpha1.ModelPool
	var tenant v1alpha1.TenantQuota
	pool.Namespace, pool.Name, tenant.Namespace, tenant.Name = "bench", "mock", "bench", "model"
	p := compiler.Compile(compiler.Input{
		Pools: []v1alpha1.ModelPool{pool}, Tenants: []v1alpha1.TenantQuota{tenant}, Redis: &redisconn.Config{Addresses: []string{redis}},
	}).Policies["bench/mock"]
	p.Pool.Pricing = policy.Pricing{Input: 600e6, CachedInput: 60e6, Output: 2400e6}
	model := p.Tenants[0]
	p.Tenants = nil
	for i := range tenants {
		model.ID, model.Limits, model.Keys = fmt.Sprintf("bench/tenant-%d", i), fiveCaps(), []policy.Key{{Name: "web", Hash: policy.HashKey(key(i))}}
		p.Tenants = append(p.Tenants, model)
	}
	return p
}

// sidecar is the shipped binary, started as the webhook starts it, with a Redis of its own.
type sidecar struct {
	target
	policy *policy.Policy
	dir    string
	redis  *redisconn.Conn
}

func startLimiter(t *testing.T, e *engine, tenants int, change func(*policy.Policy), flags ...string) *sidecar {
	redis, redisPID := startRedis(t)
	s := &sidecar{policy: defaultPolicy(tenants, redis), dir: t.TempDir()}
	s.redis = redistest.Open(t, *s.policy.Redis)
	if change != nil {
		change(s.policy)
	}
	s.publish(t)

	address, admin := freeport.Address(t).String(), freeport.Address(t).String()
	pid := spawn(t, []string{"POD_NAME=bench", "GOMEMLIMIT=204MiB"}, append([]string{
		"../../bin/limiter", "--listen", address, "--admin", admin, "--upstream", "http://" + e.address, "--policy-dir", s.dir,
	}, flags...)...)
	await(t, "the limiter", func() bool { return answers("http://" + admin + "/readyz") })
	s.target = target{name: "tokenweir", address: address, pids: []int{pid, redisPID}}
	go steer(t.Context(), fleet.NewRedis(s.redis), s.policy.Pool, "http://"+admin+"/metrics")
	return s
}

func (s *sidecar) publish(t *testing.T) {
	encoded, err := policy.Encode(s.policy)
	path := filepath.Join(s.dir, policy.File)
	if err == nil {
		err = os.WriteFile(path+".new", encoded, 0o600)
	}
	if err == nil {
		err = os.Rename(path+".new", path)
	}
	if err != nil {
		t.Error(err)
	}
}

// steer does what the manager and Prometheus would, so that the fill rate is enforced and metrics are scraped.
func steer(ctx context.Context, board fleet.Board, pool policy.Pool, metrics string) {
	var governor capacity.Governor
	for ticker := time.NewTicker(capacity.Interval / 2); ; {
		select {
		case <-ctx.Done():
			return
		case now := <-ticker.C:
			if reports, err := board.Reports(ctx, pool.ID); err == nil {
				rule, _ := governor.Step(now, pool.Capacity, reports)
				_ = board.SetRule(ctx, pool.ID, rule)
			}
			answers(metrics)
		}
	}
}
