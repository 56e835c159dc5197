// Package controller connects the pure parts of the manager to Kubernetes and Redis. It has four loops:
//
//   - compile turns all objects into a snapshot of policies, whenever any of them changes;
//   - pools publishes each pool's policy, follows its pods, and sets its fill rate;
//   - sampler reads use from Redis, and restores spend that Redis has lost;
//   - statusWriter writes what the others found, most urgent first, within one rate.
package controller

import (
	"errors"
	"time"

	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"

	"github.com/tokenweir/tokenweir/internal/manager/inject"
	"github.com/tokenweir/tokenweir/internal/manager/metrics"
	"github.com/tokenweir/tokenweir/internal/redisconn"
)

// Options configure the controllers.
type Options struct {
	Redis RedisOptions
	// Inject tells current limiters from outdated ones.
	Inject inject.Options
	// StatusWritesPerSecond bounds the writes of all objects' status together.
	StatusWritesPerSecond float64
	// UsageInterval is how often use is read from Redis.
	UsageInterval time.Duration
}

// parallelCalls bounds the requests that one loop has open with the API server.
const parallelCalls = 16

// Setup adds the loops to a manager, whose cache must have CacheOptions. They run on the leader only.
// It returns their metrics.
func Setup(mgr ctrl.Manager, opts Options) (metrics.Collector, error) {
	conn, err := redisconn.Open(opts.Redis.Config)
	if err != nil {
		return nil, err
	}
	state := newState()
	return state.view, errors.Join(
		setupCompile(mgr, state, conn, opts),
		setupPools(mgr, state, conn, opts),
		setupSampler(mgr, state, conn, opts),
		setupStatusWriter(mgr, state, opts),
	)
}

// newQueue retries sooner than the library's default, as a late revocation costs more than a repeated call.
func newQueue[T comparable](name string) priorityqueue.PriorityQueue[T] {
	return priorityqueue.New(name, func(o *priorityqueue.Opts[T]) {
		o.RateLimiter = workqueue.NewTypedItemExponentialFailureRateLimiter[T](50*time.Millisecond, 10*time.Second)
	})
}

// useQueue gives a controller a queue that other loops can add to as well.
func useQueue[T comparable](queue priorityqueue.PriorityQueue[T]) func(string, workqueue.TypedRateLimiter[T]) workqueue.TypedRateLimitingInterface[T] {
	return func(string, workqueue.TypedRateLimiter[T]) workqueue.TypedRateLimitingInterface[T] { return queue }
}
