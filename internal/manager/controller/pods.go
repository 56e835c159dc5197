package controller

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/compiler"
	"github.com/tokenweir/tokenweir/internal/manager/inject"
	"github.com/tokenweir/tokenweir/internal/manager/rollout"
)

// poolPods sorts the pods that have a pool's label. Those that have finished do not count.
type poolPods struct {
	// live pods have a limiter, and draining ones have one but are being deleted.
	live                  map[string]*corev1.Pod
	draining              int
	outdated, unprotected int
}

func (p *pools) listPods(ctx context.Context, pool compiler.Ref) (*poolPods, error) {
	var list corev1.PodList
	if err := p.cache.List(ctx, &list, client.InNamespace(pool.Namespace), client.MatchingLabels{v1alpha1.PoolLabel: pool.Name}); err != nil {
		return nil, err
	}
	pods := &poolPods{live: map[string]*corev1.Pod{}}
	for i := range list.Items {
		pod := &list.Items[i]
		if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
			continue
		}
		switch state := inject.Inspect(pod, p.inject); {
		case state == inject.Worker:
		case state == inject.Unprotected:
			pods.unprotected++
		case pod.DeletionTimestamp != nil:
			pods.draining++
		default:
			pods.live[pod.Name] = pod
			if state == inject.Outdated {
				pods.outdated++
			}
		}
	}
	return pods, nil
}

func (p *poolPods) injected() int { return len(p.live) + p.draining }

func (p *poolPods) names() []string { return slices.Collect(maps.Keys(p.live)) }

func (p *poolPods) states(versions map[types.UID]string) map[string]rollout.Pod {
	states := make(map[string]rollout.Pod, len(p.live))
	for name, pod := range p.live {
		ready := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		})
		states[name] = rollout.Pod{Ready: ready, Version: versions[pod.UID]}
	}
	return states
}

// refresh changes an annotation on the pods, upon which the kubelet remounts their policy at once.
// A failure is only logged: the pod does not confirm, and so is patched again.
func (p *pools) refresh(ctx context.Context, namespace string, pods []string) {
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`,
		v1alpha1.RefreshAnnotation, time.Now().UTC().Format(time.RFC3339Nano)))
	var patches errgroup.Group
	patches.SetLimit(parallelCalls)
	for _, name := range pods {
		patches.Go(func() error {
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
			return client.IgnoreNotFound(p.client.Patch(ctx, pod, patch))
		})
	}
	if err := patches.Wait(); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Cannot refresh a pod's policy")
	}
}
