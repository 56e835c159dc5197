package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/discovery"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/compiler"
	"github.com/tokenweir/tokenweir/internal/manager/rollout"
	"github.com/tokenweir/tokenweir/internal/policy"
	"github.com/tokenweir/tokenweir/internal/redisconn"
)

// A burst of edits is compiled together: after each compilation comes a pause as long as it took, within these bounds.
const (
	minCompilePause = 200 * time.Millisecond
	maxCompilePause = 600 * time.Millisecond
)

// everything is the compile loop's only request: keys, tiers and namespaces tie all objects together.
type everything struct{}

type compile struct {
	state      *state
	cache, api client.Reader
	keys       *keySecrets
	redis      *redisCredentials
	tokens     *tokenKeys
	notBefore  time.Time
}

func setupCompile(mgr ctrl.Manager, state *state, conn *redisconn.Conn, opts Options) error {
	discoveryClient, err := discovery.NewDiscoveryClientForConfig(mgr.GetConfig())
	if err != nil {
		return err
	}
	c := &compile{
		state: state, cache: mgr.GetCache(), api: mgr.GetAPIReader(),
		keys:   &keySecrets{cache: mgr.GetCache(), api: mgr.GetAPIReader()},
		redis:  &redisCredentials{RedisOptions: opts.Redis, cache: mgr.GetCache(), client: mgr.GetClient(), conn: conn},
		tokens: &tokenKeys{api: discoveryClient.RESTClient()},
	}
	queue := newQueue[everything]("compile")
	queue.Add(everything{})
	recompile := handler.TypedEnqueueRequestsFromMapFunc(func(context.Context, client.Object) []everything { return []everything{{}} })
	edited := builder.WithPredicates(predicate.Or[client.Object](
		predicate.GenerationChangedPredicate{}, predicate.AnnotationChangedPredicate{}, predicate.LabelChangedPredicate{}))
	relevant := builder.WithPredicates(predicate.NewPredicateFuncs(func(secret client.Object) bool {
		key := client.ObjectKeyFromObject(secret)
		return key == opts.Redis.Secret || c.keys.referenced(key)
	}))
	return builder.TypedControllerManagedBy[everything](mgr).Named("compile").
		WithOptions(controller.TypedOptions[everything]{NewQueue: useQueue(queue)}).
		Watches(&v1alpha1.ModelPool{}, recompile, edited).
		Watches(&v1alpha1.TenantQuota{}, recompile, edited).
		Watches(&v1alpha1.QuotaTier{}, recompile, edited).
		Watches(&v1alpha1.ClusterQuota{}, recompile, edited).
		Watches(&corev1.Namespace{}, recompile, builder.WithPredicates(predicate.LabelChangedPredicate{})).
		WatchesMetadata(&corev1.Secret{}, recompile, relevant).
		Complete(c)
}

// Reconcile compiles all objects into a new snapshot.
func (c *compile) Reconcile(ctx context.Context, _ everything) (ctrl.Result, error) {
	start := time.Now()
	if start.Before(c.notBefore) {
		return ctrl.Result{RequeueAfter: c.notBefore.Sub(start)}, nil
	}
	defer func() { c.notBefore = time.Now().Add(min(max(time.Since(start), minCompilePause), maxCompilePause)) }()

	redis, redisErr := c.redis.refresh(ctx)
	if err := c.tokens.refresh(ctx, start); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Cannot read the cluster's token-signing keys")
	}
	in, err := c.list(ctx)
	if err != nil {
		return ctrl.Result{}, err
	}
	if redis == nil {
		redis = c.publishedRedis(ctx, in.Pools)
	}
	in.Redis, in.Tokens = redis, c.tokens.current
	previous := c.state.current()
	// A Secret that fails to load keeps its last known keys, so that it holds up no brake.
	// Before any are known, going on would revoke them.
	var keysErr error
	if in.Keys, keysErr = c.keys.refresh(ctx, in.Tenants); keysErr != nil && len(previous.objects) == 0 {
		return ctrl.Result{}, keysErr
	}
	next, err := newSnapshot(in, previous)
	if err != nil {
		return ctrl.Result{}, err
	}
	if redis == nil {
		next.blocked = redisErr
	}
	resumed := map[compiler.Ref]*poolState{}
	for _, ref := range next.pools() {
		if previous.objects[ref] == nil {
			if resumed[ref], err = c.resume(ctx, ref, in); err != nil {
				return ctrl.Result{}, err
			}
		}
	}
	c.state.adopt(next, resumed)
	if err := errors.Join(redisErr, keysErr); err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: max(time.Until(c.tokens.due), time.Second)}, nil
}

// publishedRedis takes up the Redis settings that an earlier manager published, or is nil if there are none.
// A Redis Secret that is broken when this manager starts must not hold up a revocation.
func (c *compile) publishedRedis(ctx context.Context, pools []v1alpha1.ModelPool) *redisconn.Config {
	for i := range pools {
		var secret corev1.Secret
		if c.api.Get(ctx, client.ObjectKey{Namespace: pools[i].Namespace, Name: policy.SecretName(pools[i].Name)}, &secret) != nil {
			continue
		}
		// Only the credentials are taken: whoever edits a pool's Secret must not redirect the other pools.
		if published, err := policy.Decode(secret.Data[policy.File]); err == nil && published.Redis != nil && published.Redis.Password != "" {
			if c.redis.adopt(*published.Redis) == nil {
				return c.redis.current
			}
		}
	}
	return nil
}

func (c *compile) list(ctx context.Context) (compiler.Input, error) {
	var (
		pools      v1alpha1.ModelPoolList
		tenants    v1alpha1.TenantQuotaList
		tiers      v1alpha1.QuotaTierList
		clusters   v1alpha1.ClusterQuotaList
		namespaces corev1.NamespaceList
	)
	err := errors.Join(c.cache.List(ctx, &pools), c.cache.List(ctx, &tenants), c.cache.List(ctx, &tiers),
		c.cache.List(ctx, &clusters), c.cache.List(ctx, &namespaces))
	in := compiler.Input{Pools: pools.Items, Tenants: tenants.Items, Tiers: tiers.Items, Namespaces: map[string]map[string]string{}}
	if len(clusters.Items) > 0 {
		in.Cluster = &clusters.Items[0]
	}
	for i := range namespaces.Items {
		in.Namespaces[namespaces.Items[i].Name] = namespaces.Items[i].Labels
	}
	return in, err
}

// resume takes over a pool from an earlier manager, so that a restart does not make every tenant unready for a moment.
func (c *compile) resume(ctx context.Context, ref compiler.Ref, in compiler.Input) (*poolState, error) {
	var secret corev1.Secret
	if err := c.api.Get(ctx, policySecretKey(ref), &secret); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("reading the policy of %s: %w", ref, err)
	}
	pool := &poolState{}
	// Without a readable policy there is nothing to take over.
	if published, err := policy.Decode(secret.Data[policy.File]); err == nil {
		pool.tracker.Resume(published)
		for i := range in.Tenants {
			if tenant := &in.Tenants[i]; !wasInForce(tenant, &tenant.Status.Rollout) {
				pool.tracker.Await(compiler.ID(tenant.Namespace, tenant.Name))
			}
		}
		if in.Cluster != nil && !wasInForce(in.Cluster, &in.Cluster.Status.Rollout) {
			pool.tracker.Await(rollout.Cluster)
		}
	}
	return pool, nil
}

func wasInForce(object client.Object, status *v1alpha1.Rollout) bool {
	current := revisionOf(object)
	return status.InForce && status.ObservedGeneration == current.generation && status.ObservedBrake == current.brake
}
