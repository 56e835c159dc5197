package controller

import (
	"reflect"
	"slices"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/compiler"
	"github.com/tokenweir/tokenweir/internal/manager/rollout"
	"github.com/tokenweir/tokenweir/internal/manager/status"
	"github.com/tokenweir/tokenweir/internal/manager/usage"
)

// How urgent a status write is.
const (
	urgencyUsage = iota
	// urgencyBulk is for what comes by the thousand: new tenants, and the effects of a tier or a pool on its tenants.
	urgencyBulk
	// urgencyEdit is for what someone is probably waiting on.
	urgencyEdit
)

// state is what the loops tell each other.
type state struct {
	poolQueue, statusQueue priorityqueue.PriorityQueue[compiler.Ref]

	mu       sync.Mutex
	snapshot *snapshot
	pools    map[compiler.Ref]*poolState
	// edited holds the tenants whose own edit is on its way to the pods.
	edited  map[compiler.Ref]bool
	samples map[compiler.Ref]*usage.Sample
	// unsampled holds the objects whose use may differ from their sample.
	unsampled map[compiler.Ref]bool
	// storeUp is nil before the first read.
	storeUp *bool
}

type poolState struct {
	tracker rollout.Tracker
	// fleet is nil until the pool's pods have been looked at. It is replaced, never changed.
	fleet *status.Fleet
}

func newState() *state {
	return &state{
		poolQueue:   newQueue[compiler.Ref]("pools"),
		statusQueue: newQueue[compiler.Ref]("status"),
		snapshot:    &snapshot{},
		pools:       map[compiler.Ref]*poolState{},
		edited:      map[compiler.Ref]bool{},
		samples:     map[compiler.Ref]*usage.Sample{},
		unsampled:   map[compiler.Ref]bool{},
	}
}

func (s *state) current() *snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.snapshot
}

// adopt makes a snapshot current, and queues the work that follows from it.
// Pools that it is the first to hold start from the given trackers.
func (s *state) adopt(next *snapshot, resumed map[compiler.Ref]*poolState) {
	// Publishing starts first, and goes on while thousands of tenants are compared.
	previous := s.swap(next, resumed)

	// Any tenant may have been waiting for the pods of a pool that is gone.
	poolGone := slices.ContainsFunc(previous.pools(), func(ref compiler.Ref) bool { return next.objects[ref] == nil })
	var changed []compiler.Ref
	for ref, o := range next.objects {
		if o.tenant == nil || poolGone || !reflect.DeepEqual(previous.objects[ref], o) {
			changed = append(changed, ref)
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	for _, ref := range changed {
		if o, old := next.objects[ref], previous.objects[ref]; o.tenant != nil && old != nil && old.revision != o.revision {
			s.edited[ref] = true
		}
		s.unsampled[ref] = true
		s.queueStatus(ref)
	}
}

// swap changes the snapshot and the trackers together, so that no status calls a new revision confirmed.
func (s *state) swap(next *snapshot, resumed map[compiler.Ref]*poolState) (previous *snapshot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	previous, s.snapshot = s.snapshot, next
	for ref := range previous.objects {
		if next.objects[ref] == nil {
			delete(s.pools, ref)
			delete(s.edited, ref)
			delete(s.samples, ref)
			delete(s.unsampled, ref)
			// The writer forgets the object when it finds it gone.
			s.statusQueue.Add(ref)
		}
	}
	for _, ref := range next.pools() {
		if s.pools[ref] == nil {
			s.pools[ref] = resumed[ref]
		}
		s.pools[ref].tracker.Declare(next.objects[ref].pool.policy)
		s.poolQueue.Add(ref)
	}
	return previous
}

// observe records what a look at a pool's pods found. Published is the version in its Secret,
// and versions has that of each ready pod.
func (s *state) observe(ref compiler.Ref, published string, versions map[string]string, fleet *status.Fleet, active []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	pool := s.pools[ref]
	if pool == nil {
		return
	}
	for _, id := range active {
		if tenant := compiler.RefOf(v1alpha1.KindTenantQuota, id); s.snapshot.objects[tenant] != nil {
			s.unsampled[tenant] = true
		}
	}
	affected := pool.tracker.Observe(published, versions)
	if len(affected) > 0 || !sameButForLoad(pool.fleet, fleet) {
		s.queueStatus(ref)
	}
	pool.fleet = fleet
	if len(affected) == 0 {
		return
	}
	for _, part := range affected {
		s.queueStatus(compiler.RefOf(v1alpha1.KindTenantQuota, part))
	}
	for other, o := range s.snapshot.objects {
		if o.tenant == nil && o.pool == nil {
			s.queueStatus(other)
		}
	}
}

// sameButForLoad ignores the reports, which differ all the time; the sampler refreshes what follows from them.
func sameButForLoad(a, b *status.Fleet) bool {
	if a == nil {
		return false
	}
	withSameReports := *a
	withSameReports.Reports = b.Reports
	return reflect.DeepEqual(&withSameReports, b)
}

// queueStatus needs the lock.
func (s *state) queueStatus(ref compiler.Ref) {
	o := s.snapshot.objects[ref]
	if o == nil {
		return
	}
	urgency := urgencyEdit
	if o.tenant != nil && !s.edited[ref] {
		urgency = urgencyBulk
	}
	s.statusQueue.AddWithOpts(priorityqueue.AddOpts{Priority: &urgency}, ref)
}

// findings is all that is known of one object.
type findings struct {
	*object
	snapshot *snapshot
	progress status.Progress
	sample   *usage.Sample
	fleet    *status.Fleet
}

// findings reports false while the given revision of an object has yet to be compiled, or a pool to be looked at.
// Either queues the object again.
func (s *state) findings(ref compiler.Ref, current revision) (findings, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	o := s.snapshot.objects[ref]
	if o == nil || o.revision != current {
		return findings{}, false
	}
	f := findings{object: o, snapshot: s.snapshot, sample: s.samples[ref]}
	f.progress = status.Progress{Generation: current.generation, Brake: current.brake, Problems: o.problems, InForce: true}
	pools, parts := s.pools, o.members
	switch ref.Kind {
	case v1alpha1.KindTenantQuota:
		parts = []string{ref.ID()}
	case v1alpha1.KindClusterQuota:
		parts = []string{rollout.Cluster}
	case v1alpha1.KindModelPool:
		pools, parts = map[compiler.Ref]*poolState{ref: s.pools[ref]}, []string{rollout.Whole}
		if f.fleet = s.pools[ref].fleet; f.fleet == nil {
			return findings{}, false
		}
	}
	for poolRef, pool := range pools {
		inForce, unconfirmed := pool.tracker.Progress(parts...)
		f.progress.InForce = f.progress.InForce && inForce
		for _, pod := range unconfirmed {
			f.progress.Unconfirmed = append(f.progress.Unconfirmed, compiler.ID(poolRef.Namespace, pod))
		}
	}
	slices.Sort(f.progress.Unconfirmed)
	if f.progress.InForce {
		delete(s.edited, ref)
	}
	return f, true
}
