package controller

import (
	"maps"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/compiler"
	"github.com/tokenweir/tokenweir/internal/manager/metrics"
	"github.com/tokenweir/tokenweir/internal/manager/rollout"
	"github.com/tokenweir/tokenweir/internal/manager/status"
)

// view gathers the state for a scrape. Idle tenants are left out, so that ten thousand of them cost Prometheus nothing.
func (s *state) view() *metrics.View {
	s.mu.Lock()
	if s.storeUp == nil {
		s.mu.Unlock()
		return nil
	}
	view := &metrics.View{StoreUp: *s.storeUp}
	snapshot, samples := s.snapshot, maps.Clone(s.samples)
	for ref, pool := range s.pools {
		if pool.fleet != nil {
			_, unconfirmed := pool.tracker.Progress(rollout.Whole)
			view.Pools = append(view.Pools, metrics.Pool{
				ID: ref.ID(), Fleet: pool.fleet, Unconfirmed: len(unconfirmed), PolicyBytes: len(snapshot.objects[ref].pool.encoded),
			})
		}
	}
	s.mu.Unlock()

	limits := func(ref compiler.Ref) []v1alpha1.LimitStatus {
		if samples[ref] == nil {
			return nil
		}
		return status.Limits(snapshot.subject(ref).Accounts, samples[ref])
	}
	view.Cluster = limits(compiler.ClusterRef)
	for i := range view.Pools {
		view.Pools[i].Limits = limits(compiler.RefOf(v1alpha1.KindModelPool, view.Pools[i].ID))
	}
	for ref, sample := range samples {
		if ref.Kind == v1alpha1.KindTenantQuota && !sample.Idle() {
			view.Tenants = append(view.Tenants, metrics.Tenant{ID: ref.ID(), Limits: limits(ref), Rows: sample.Rows})
		}
	}
	return view
}
