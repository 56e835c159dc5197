package controller

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/compiler"
	"github.com/tokenweir/tokenweir/internal/manager/status"
)

const (
	eventSource = "tokenweir"
	// maxEventBytes is the API server's limit on an Event's note.
	maxEventBytes = 1024
	// statusWorkers is small, because an urgent write waits behind those that the workers already hold.
	statusWorkers = 4
	// cacheLag is how long to wait for the cache to catch up with a write.
	cacheLag = 50 * time.Millisecond
)

type statusWriter struct {
	state  *state
	cache  client.Reader
	client client.Client
	events events.EventRecorder
	pace   *rate.Limiter
	// overwritten has, for each object, the resource version that the last write replaced.
	// A cached object that still has it would make a needed write look unneeded.
	overwritten sync.Map
}

func setupStatusWriter(mgr ctrl.Manager, state *state, opts Options) error {
	_, err := controller.NewTyped("status", mgr, controller.TypedOptions[compiler.Ref]{
		NewQueue:                useQueue(state.statusQueue),
		MaxConcurrentReconciles: statusWorkers,
		Reconciler: &statusWriter{
			state: state, cache: mgr.GetCache(), client: mgr.GetClient(), events: mgr.GetEventRecorder(eventSource),
			pace: rate.NewLimiter(rate.Limit(opts.StatusWritesPerSecond), max(1, int(opts.StatusWritesPerSecond))),
		},
	})
	return err
}

// Reconcile writes an object's status if it has changed, and then the Events that follow from the change.
func (w *statusWriter) Reconcile(ctx context.Context, ref compiler.Ref) (ctrl.Result, error) {
	stored, err := getObject(ctx, w.cache, ref)
	if err != nil {
		w.overwritten.Delete(ref)
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if version, _ := w.overwritten.Load(ref); version == stored.GetResourceVersion() {
		return ctrl.Result{RequeueAfter: cacheLag}, nil
	}
	w.overwritten.Delete(ref)
	found, current := w.state.findings(ref, revisionOf(stored))
	if !current {
		return ctrl.Result{}, nil
	}
	next := withStatus(ref, stored, found, time.Now())
	if next == nil {
		return ctrl.Result{}, nil
	}
	if err := w.pace.Wait(ctx); err != nil {
		return ctrl.Result{}, err
	}
	switch err := w.client.Status().Update(ctx, next); {
	case apierrors.IsConflict(err):
		return ctrl.Result{RequeueAfter: cacheLag}, nil
	case err != nil:
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	for _, event := range status.Events(summarize(stored), summarize(next)) {
		warn(w.events, next, event)
	}
	if next.GetResourceVersion() != stored.GetResourceVersion() {
		w.overwritten.Store(ref, stored.GetResourceVersion())
	}
	return ctrl.Result{}, nil
}

// withStatus returns a copy of the object with its new status, or nil if it has that already.
func withStatus(ref compiler.Ref, stored client.Object, f findings, now time.Time) client.Object {
	progress := func(dropped func(compiler.Ref, map[string]string) []compiler.Problem) status.Progress {
		f.progress.Problems = slices.Concat(f.progress.Problems, dropped(ref, stored.GetAnnotations()))
		return f.progress
	}
	changed := false
	next := stored.DeepCopyObject().(client.Object)
	switch o := next.(type) {
	case *v1alpha1.TenantQuota:
		changed = replace(&o.Status, status.Tenant(progress(compiler.DroppedFields[v1alpha1.TenantQuotaSpec]), f.tenant, f.sample, &o.Status, now))
	case *v1alpha1.ModelPool:
		changed = replace(&o.Status, status.Pool(progress(compiler.DroppedFields[v1alpha1.ModelPoolSpec]), f.pool.policy, f.fleet, f.sample, &o.Status, now))
	case *v1alpha1.QuotaTier:
		changed = replace(&o.Status, status.Tier(progress(compiler.DroppedFields[v1alpha1.Plan]), len(f.members), &o.Status, now))
	case *v1alpha1.ClusterQuota:
		changed = replace(&o.Status, status.Cluster(progress(compiler.DroppedFields[v1alpha1.ClusterQuotaSpec]), &f.snapshot.cluster, f.sample, &o.Status, now))
	}
	if !changed {
		return nil
	}
	// The status shares memory with the sample, and the client decodes the server's answer into what it sent.
	return next.DeepCopyObject().(client.Object)
}

func replace[T any](old *T, next T) (changed bool) {
	changed = !equality.Semantic.DeepEqual(*old, next)
	*old = next
	return changed
}

func getObject(ctx context.Context, cache client.Reader, ref compiler.Ref) (client.Object, error) {
	var object client.Object
	switch ref.Kind {
	case v1alpha1.KindTenantQuota:
		object = &v1alpha1.TenantQuota{}
	case v1alpha1.KindModelPool:
		object = &v1alpha1.ModelPool{}
	case v1alpha1.KindQuotaTier:
		object = &v1alpha1.QuotaTier{}
	default:
		object = &v1alpha1.ClusterQuota{}
	}
	return object, cache.Get(ctx, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}, object)
}

func summarize(object client.Object) status.Summary {
	switch o := object.(type) {
	case *v1alpha1.TenantQuota:
		return status.Summary{
			Rollout: o.Status.Rollout, Limits: slices.Concat(o.Status.Limits, o.Status.ClientLimits),
			Checkpoints: o.Status.Checkpoints, Today: o.Status.Today,
		}
	case *v1alpha1.ModelPool:
		return status.Summary{Rollout: o.Status.Rollout, Limits: o.Status.Limits, Checkpoints: o.Status.Checkpoints}
	case *v1alpha1.ClusterQuota:
		return status.Summary{Rollout: o.Status.Rollout, Limits: o.Status.Limits, Checkpoints: o.Status.Checkpoints}
	case *v1alpha1.QuotaTier:
		return status.Summary{Rollout: o.Status.Rollout}
	default:
		panic(fmt.Sprintf("%T has no status", object))
	}
}

func warn(recorder events.EventRecorder, object client.Object, event status.Event) {
	note := strings.ToValidUTF8(event.Message[:min(len(event.Message), maxEventBytes)], "")
	recorder.Eventf(object, nil, corev1.EventTypeWarning, event.Reason, "Report", "%s", note)
}
