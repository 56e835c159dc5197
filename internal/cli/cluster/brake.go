package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
)

const (
	// brakeOwner is a field manager of its own, so that applying the manifests leaves the annotation alone.
	brakeOwner  = client.FieldOwner("tokenweir-brake")
	confirmPoll = 100 * time.Millisecond
)

// conflictRetries outlast the status writes that a busy object gets.
var conflictRetries = wait.Backoff{Steps: 30, Duration: 10 * time.Millisecond, Jitter: 2}

// Target is what a brake acts on: a pool, a tenant or one of its keys, or with none of them set, everything.
type Target struct {
	Namespace, Pool, Tenant, Key string
}

func (t Target) String() string {
	switch {
	case t.Pool != "":
		return "pool " + t.Namespace + "/" + t.Pool
	case t.Key != "":
		return "key " + t.Key + " of tenant " + t.Namespace + "/" + t.Tenant
	case t.Tenant != "":
		return "tenant " + t.Namespace + "/" + t.Tenant
	default:
		return "the whole cluster"
	}
}

// object returns an empty object with the target's name, and its status.
func (t Target) object() (client.Object, *v1alpha1.Rollout) {
	switch {
	case t.Pool != "":
		pool := &v1alpha1.ModelPool{ObjectMeta: metav1.ObjectMeta{Namespace: t.Namespace, Name: t.Pool}}
		return pool, &pool.Status.Rollout
	case t.Tenant != "":
		tenant := &v1alpha1.TenantQuota{ObjectMeta: metav1.ObjectMeta{Namespace: t.Namespace, Name: t.Tenant}}
		return tenant, &tenant.Status.Rollout
	default:
		quota := &v1alpha1.ClusterQuota{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.ClusterQuotaName}}
		return quota, &quota.Status.Rollout
	}
}

func (t Target) isCluster() bool { return t.Pool == "" && t.Tenant == "" }

// SetBrake pulls or releases the brake, and returns the object's whole brake as it then stands.
// It creates an empty ClusterQuota if that is needed to carry it.
func (c *Client) SetBrake(ctx context.Context, target Target, level v1alpha1.BrakeLevel) (brake v1alpha1.Brake, err error) {
	lostRace := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	err = retry.OnError(conflictRetries, lostRace, func() error {
		brake, err = c.trySetBrake(ctx, target, level)
		return err
	})
	if apierrors.IsNotFound(err) {
		err = fmt.Errorf("%w in namespace %s", err, target.Namespace)
	}
	return brake, explain(err)
}

func (c *Client) trySetBrake(ctx context.Context, target Target, level v1alpha1.BrakeLevel) (v1alpha1.Brake, error) {
	object, _ := target.object()
	err := c.Get(ctx, client.ObjectKeyFromObject(object), object)
	if apierrors.IsNotFound(err) && target.isCluster() {
		brake := v1alpha1.Brake{All: level}
		if level == v1alpha1.BrakeOff {
			return brake, nil
		}
		annotate(object, brake)
		return brake, c.Create(ctx, object, brakeOwner)
	}
	if err != nil {
		return v1alpha1.Brake{}, err
	}

	// A mistyped annotation stops the whole object. It is written back in that meaning.
	brake, _ := v1alpha1.ParseBrake(object.GetAnnotations()[v1alpha1.BrakeAnnotation])
	if target.Key == "" {
		brake.All = level
	} else if err := knownKey(object.(*v1alpha1.TenantQuota), brake, target.Key); err != nil {
		return brake, err
	} else {
		brake.SetKey(target.Key, level)
	}
	patch := client.MergeFromWithOptions(object.DeepCopyObject().(client.Object), client.MergeFromWithOptimisticLock{})
	annotate(object, brake)
	return brake, c.Patch(ctx, object, patch, brakeOwner)
}

func annotate(object client.Object, brake v1alpha1.Brake) {
	annotations := object.GetAnnotations()
	if annotations == nil {
		annotations = map[string]string{}
	}
	if annotations[v1alpha1.BrakeAnnotation] = brake.String(); brake.String() == "" {
		delete(annotations, v1alpha1.BrakeAnnotation)
	}
	object.SetAnnotations(annotations)
}

// knownKey also accepts a key that has left the spec but is still braked, so that it can be released.
func knownKey(tenant *v1alpha1.TenantQuota, brake v1alpha1.Brake, name string) error {
	names := KeyNames(tenant)
	if _, braked := brake.Keys[name]; braked || slices.Contains(names, name) {
		return nil
	}
	return fmt.Errorf("tenant %s/%s has no key %q; its keys are %q", tenant.Namespace, tenant.Name, name, names)
}

// KeyNames lists the names in a tenant's spec.keys.
func KeyNames(tenant *v1alpha1.TenantQuota) []string {
	names := make([]string, len(tenant.Spec.Keys))
	for i, key := range tenant.Spec.Keys {
		names[i] = key.Name
	}
	return names
}

// AwaitBrake returns once every ready pod has confirmed the brake. If ctx ends first, the error says who has not.
func (c *Client) AwaitBrake(ctx context.Context, target Target, brake v1alpha1.Brake) error {
	want, pending := brake.String(), "the API server has not answered"
	err := wait.PollUntilContextCancel(ctx, confirmPoll, true, func(ctx context.Context) (bool, error) {
		object, status := target.object()
		err := c.Get(ctx, client.ObjectKeyFromObject(object), object)
		found := object.GetAnnotations()[v1alpha1.BrakeAnnotation]
		switch {
		case apierrors.IsNotFound(err) && target.isCluster() && want == "":
			return true, nil
		case apierrors.IsNotFound(err):
			return false, err
		case err != nil:
			if ctx.Err() == nil {
				pending = err.Error()
			}
		case found != want:
			return false, fmt.Errorf("someone else has changed the brake to %q", found)
		case status.ObservedBrake != want || status.ObservedGeneration != object.GetGeneration():
			pending = "the manager has not picked it up; is it running?"
		case status.InForce:
			return true, nil
		case len(status.UnconfirmedPods) == 0:
			pending = "the manager has not published it; see the object's conditions"
		default:
			pending = "these pods have not confirmed:\n  " + strings.Join(status.UnconfirmedPods, "\n  ")
		}
		return false, nil
	})
	if wait.Interrupted(err) {
		return fmt.Errorf("the change is saved and will still take effect, but %s", pending)
	}
	return err
}

// UnprotectedPools returns the target's pools that have pods without a limiter, which no brake stops.
// It leaves out pools that the user may not read.
func (c *Client) UnprotectedPools(ctx context.Context, target Target) []v1alpha1.ModelPool {
	concerns := func(pool string) bool { return target.isCluster() || pool == target.Pool }
	if target.Tenant != "" {
		var tenant v1alpha1.TenantQuota
		if c.Get(ctx, client.ObjectKey{Namespace: target.Namespace, Name: target.Tenant}, &tenant) != nil {
			return nil
		}
		concerns = func(pool string) bool { return slices.Contains(tenant.Status.Pools, target.Namespace+"/"+pool) }
	}
	var pools v1alpha1.ModelPoolList
	if c.List(ctx, &pools, client.InNamespace(target.Namespace)) != nil {
		return nil
	}
	return slices.DeleteFunc(pools.Items, func(pool v1alpha1.ModelPool) bool {
		return pool.Status.UnprotectedPods == 0 || !concerns(pool.Name)
	})
}
