package controller

import (
	"context"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/compiler"
	"github.com/tokenweir/tokenweir/internal/ledger"
	"github.com/tokenweir/tokenweir/internal/manager/status"
	"github.com/tokenweir/tokenweir/internal/manager/usage"
	"github.com/tokenweir/tokenweir/internal/meter"
	"github.com/tokenweir/tokenweir/internal/redisconn"
)

const (
	// sweepSize is how many quiet tenants with use are read in each round, in turn. That notices
	// refilled buckets, midnights and lost data.
	sweepSize = 500
	// batchSize keeps each call to Redis short, as limiters wait behind it.
	batchSize    = 100
	batchTimeout = 5 * time.Second
	// usageShare is the part of the status write rate that refreshing tenants' use may take.
	usageShare = 0.2
)

type sampler struct {
	state  *state
	cache  client.Reader
	events events.EventRecorder
	reader usage.Reader

	// sweep is the rest of the current turn through the tenants with use.
	sweep []compiler.Ref
	// sweepAll is set when anything may have been missed or lost.
	sweepAll bool
	// changed holds the tenants whose status is behind their sample, longest waiting first.
	changed        *workqueue.Typed[compiler.Ref]
	writesPerRound int
}

func setupSampler(mgr ctrl.Manager, state *state, conn *redisconn.Conn, opts Options) error {
	store := meter.NewRedis(conn)
	store.SetTimeout(batchTimeout)
	s := &sampler{
		state: state, cache: mgr.GetCache(), events: mgr.GetEventRecorder(eventSource),
		reader:         usage.Reader{Store: store, Ledger: ledger.NewRedis(conn)},
		changed:        workqueue.NewTyped[compiler.Ref](),
		writesPerRound: max(1, int(usageShare*opts.StatusWritesPerSecond*opts.UsageInterval.Seconds())),
	}
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		wait.UntilWithContext(ctrl.LoggerInto(ctx, mgr.GetLogger().WithName("sampler")), s.round, opts.UsageInterval)
		return conn.Close()
	}))
}

func (s *sampler) round(ctx context.Context) {
	snapshot, due := s.due()
	var err error
	for batch := range slices.Chunk(due, batchSize) {
		if err = s.sample(ctx, snapshot, batch); err != nil {
			s.sweepAll = true
			break
		}
	}

	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	if len(due) > 0 {
		if wasUp := s.state.storeUp; err != nil && ctx.Err() == nil && (wasUp == nil || *wasUp) {
			ctrl.LoggerFrom(ctx).Error(err, "Cannot read use from Redis")
		}
		s.state.storeUp = new(err == nil)
	}
	for _, ref := range due {
		if ref.Kind != v1alpha1.KindTenantQuota {
			s.state.queueStatus(ref)
		}
	}
	for range min(s.changed.Len(), s.writesPerRound) {
		ref, _ := s.changed.Get()
		s.changed.Done(ref)
		s.state.statusQueue.AddWithOpts(priorityqueue.AddOpts{Priority: new(urgencyUsage)}, ref)
	}
}

// due lists what to read in this round: pools, the cluster, tenants that were active or edited, and part of the sweep.
func (s *sampler) due() (*snapshot, []compiler.Ref) {
	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	due := s.state.unsampled
	s.state.unsampled = map[compiler.Ref]bool{}
	if len(s.sweep) == 0 {
		for ref, sample := range s.state.samples {
			if !sample.Idle() {
				s.sweep = append(s.sweep, ref)
			}
		}
	}
	turn := min(len(s.sweep), sweepSize)
	for _, ref := range s.sweep[:turn] {
		due[ref] = true
	}
	s.sweep = s.sweep[turn:]

	var refs []compiler.Ref
	for ref, o := range s.state.snapshot.objects {
		if ref.Kind != v1alpha1.KindQuotaTier && (o.tenant == nil || due[ref] || s.sweepAll) {
			refs = append(refs, ref)
		}
	}
	s.sweepAll = false
	return s.state.snapshot, refs
}

func (s *sampler) sample(ctx context.Context, snapshot *snapshot, refs []compiler.Ref) error {
	ctx, cancel := context.WithTimeout(ctx, batchTimeout)
	defer cancel()
	now := time.Now()
	subjects := make([]usage.Subject, len(refs))
	for i, ref := range refs {
		subjects[i] = snapshot.subject(ref)
	}
	samples, err := s.reader.Read(ctx, now, subjects...)
	if err != nil {
		return err
	}
	for i, ref := range refs {
		if err := s.record(ctx, now, ref, subjects[i], samples[i]); err != nil {
			return err
		}
	}
	return nil
}

// record keeps a sample, once any spend that it lacks is back in Redis. Until then the old checkpoints stand.
func (s *sampler) record(ctx context.Context, now time.Time, ref compiler.Ref, subject usage.Subject, sample *usage.Sample) error {
	s.state.mu.Lock()
	last := s.state.samples[ref]
	s.state.mu.Unlock()
	if reflect.DeepEqual(last, sample) {
		return nil
	}
	object, err := getObject(ctx, s.cache, ref)
	if err != nil {
		return client.IgnoreNotFound(err)
	}
	shown := summarize(object)
	checkpoints := shown.Checkpoints
	if last != nil {
		checkpoints = last.Checkpoints
	}
	restored, err := s.reader.Restore(ctx, now, subject, checkpoints, sample)
	if err != nil {
		return err
	}
	if restored {
		again, err := s.reader.Read(ctx, now, subject)
		if err != nil {
			return err
		}
		// A refund to zero also makes a checkpoint vanish, and then the store adds nothing.
		restored, sample = !reflect.DeepEqual(sample.Checkpoints, again[0].Checkpoints), again[0]
	}
	if restored {
		s.sweepAll = true
		warn(s.events, object, status.Event{
			Reason: v1alpha1.ReasonSpendRestored, Message: "Redis lost its data; the spend last seen in this day and month was put back",
		})
	}

	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	if s.state.snapshot.objects[ref] == nil {
		return nil
	}
	s.state.samples[ref] = sample
	switch {
	case ref.Kind != v1alpha1.KindTenantQuota:
	case restored || (last == nil && sample.Idle()) || status.BudgetAlarm(shown, subject, sample):
		// Neither news nor a tenant with nothing to write should wait its turn.
		s.state.queueStatus(ref)
	default:
		s.changed.Add(ref)
	}
	return nil
}
