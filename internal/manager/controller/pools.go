package controller

import (
	"context"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/compiler"
	"github.com/tokenweir/tokenweir/internal/fleet"
	"github.com/tokenweir/tokenweir/internal/manager/inject"
	"github.com/tokenweir/tokenweir/internal/manager/rollout"
	"github.com/tokenweir/tokenweir/internal/manager/status"
	"github.com/tokenweir/tokenweir/internal/policy"
	"github.com/tokenweir/tokenweir/internal/redisconn"
)

const (
	// Reports are read often while pods may yet confirm, and otherwise only for load and the rule.
	confirmInterval = 150 * time.Millisecond
	steadyInterval  = 2 * time.Second
	// poolWorkers is ample, so that pools which wait on a frozen Redis do not hold up another's revocation.
	poolWorkers = 64
)

type pools struct {
	state  *state
	cache  client.Reader
	client client.Client
	board  fleet.Board
	inject inject.Options
	// memories has a *poolMemory for each pool.
	memories sync.Map
}

// poolMemory is what one pool's reconciliation keeps for the next. The queue never runs two at once.
type poolMemory struct {
	secret    writtenSecret
	refresher rollout.Refresher
	steering  steering
	// versions has the policy that each pod last reported, which still holds when Redis is away.
	versions map[types.UID]string
}

func setupPools(mgr ctrl.Manager, state *state, conn *redisconn.Conn, opts Options) error {
	p := &pools{state: state, cache: mgr.GetCache(), client: mgr.GetClient(), board: fleet.NewRedis(conn), inject: opts.Inject}
	poolNamed := func(name func(client.Object) (string, bool)) handler.TypedEventHandler[client.Object, compiler.Ref] {
		return handler.TypedEnqueueRequestsFromMapFunc(func(_ context.Context, object client.Object) []compiler.Ref {
			if pool, found := name(object); found {
				return []compiler.Ref{{Kind: v1alpha1.KindModelPool, Namespace: object.GetNamespace(), Name: pool}}
			}
			return nil
		})
	}
	return builder.TypedControllerManagedBy[compiler.Ref](mgr).Named("pools").
		WithOptions(controller.TypedOptions[compiler.Ref]{NewQueue: useQueue(state.poolQueue), MaxConcurrentReconciles: poolWorkers}).
		Watches(&v1alpha1.ModelPool{}, poolNamed(func(pool client.Object) (string, bool) { return pool.GetName(), true })).
		Watches(&corev1.Pod{}, poolNamed(func(pod client.Object) (string, bool) { return pod.GetLabels()[v1alpha1.PoolLabel], true })).
		WatchesMetadata(&corev1.Secret{}, poolNamed(func(secret client.Object) (string, bool) {
			return strings.CutPrefix(secret.GetName(), policy.SecretName(""))
		})).
		Complete(p)
}

// Reconcile publishes a pool's policy, and follows its pods.
func (p *pools) Reconcile(ctx context.Context, ref compiler.Ref) (ctrl.Result, error) {
	var pool v1alpha1.ModelPool
	if err := p.cache.Get(ctx, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}, &pool); err != nil {
		p.memories.Delete(ref)
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	pods, err := p.listPods(ctx, ref)
	if err != nil {
		return ctrl.Result{}, err
	}
	snapshot := p.state.current()
	compiled := snapshot.objects[ref]
	if compiled == nil || compiled.revision.uid != pool.UID {
		return ctrl.Result{}, nil
	}
	deleting := pool.DeletionTimestamp != nil
	if deleting && pods.injected() == 0 {
		// Another finalizer may keep the object for long, and no tenant should wait for it.
		p.state.observe(ref, compiled.pool.policy.Version, nil, &status.Fleet{Deleting: true}, nil)
		return ctrl.Result{}, p.finalize(ctx, ref, &pool)
	}
	stored, _ := p.memories.LoadOrStore(ref, &poolMemory{})
	memory := stored.(*poolMemory)

	// Nothing before the refresh waits for Redis: a revocation must arrive without it.
	publishErr := snapshot.blocked
	if publishErr == nil && !deleting {
		publishErr = p.setFinalizer(ctx, &pool, controllerutil.AddFinalizer)
		if apierrors.IsConflict(publishErr) {
			return ctrl.Result{RequeueAfter: confirmInterval}, nil
		}
	}
	if publishErr == nil {
		var changed bool
		if changed, publishErr = p.writeSecret(ctx, ref, &memory.secret, compiled.pool, len(pods.live)); changed {
			p.refresh(ctx, ref.Namespace, pods.names())
			memory.refresher.Published(time.Now(), pods.states(memory.versions))
		}
	}

	seen := &status.Fleet{
		Injected: pods.injected(), Outdated: pods.outdated, Unprotected: pods.unprotected, Deleting: deleting,
	}
	if publishErr != nil {
		seen.PublishError = publishErr.Error()
	}
	memory.steering.governor.Seed(pool.Status.Capacity.LatencySeconds)
	active := p.consult(ctx, memory, &compiled.pool.policy.Pool, pods, seen)

	states := pods.states(memory.versions)
	readyVersions := map[string]string{}
	for name, pod := range states {
		if pod.Ready {
			readyVersions[name] = pod.Version
		}
	}
	seen.Ready = len(readyVersions)
	p.state.observe(ref, memory.secret.policyVersion, readyVersions, seen, active)
	if publishErr != nil {
		return ctrl.Result{}, publishErr
	}

	due, waiting := memory.refresher.Due(time.Now(), memory.secret.policyVersion, states)
	p.refresh(ctx, ref.Namespace, due)
	if waiting {
		return ctrl.Result{RequeueAfter: confirmInterval}, nil
	}
	return ctrl.Result{RequeueAfter: steadyInterval}, nil
}

// finalize lets a deleted pool go. Its Secret has no owner reference, because a deletion
// in the foreground, which is Argo CD's way, would remove it from under the running pods.
func (p *pools) finalize(ctx context.Context, ref compiler.Ref, pool *v1alpha1.ModelPool) error {
	if err := p.client.Delete(ctx, newPolicySecret(ref)); client.IgnoreNotFound(err) != nil {
		return err
	}
	return client.IgnoreNotFound(p.setFinalizer(ctx, pool, controllerutil.RemoveFinalizer))
}

// setFinalizer patches the finalizers alone: an update would rewrite 40k in the spec as 40000.
func (p *pools) setFinalizer(ctx context.Context, pool *v1alpha1.ModelPool, change func(client.Object, string) bool) error {
	changed := pool.DeepCopy()
	if !change(changed, v1alpha1.PoolFinalizer) {
		return nil
	}
	return p.client.Patch(ctx, changed, client.MergeFromWithOptions(pool, client.MergeFromWithOptimisticLock{}))
}
