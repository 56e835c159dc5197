// Package inject turns a vLLM pod into the patch that puts a limiter in front of the engine, or into a named refusal.
// It reads nothing but the pod.
package inject

import (
	"slices"

	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/policy"
)

// ContainerName names the sidecar.
const ContainerName = "tokenweir"

// Options are the same for every pod.
type Options struct {
	// Image holds /limiter.
	Image      string
	PullPolicy corev1.PullPolicy
	// PullSecrets name Secrets, in each pod's own namespace, that Image needs.
	PullSecrets []string
}

// Result is what to do with a pod that can be admitted.
type Result struct {
	// Patch names only what changes, so fields that this build does not know survive.
	// It is empty for a pod that has no pool, is a worker, or is injected already.
	Patch []jsonpatch.Operation
	// Worker is true for a pod that only computes for an engine in another pod.
	Worker bool
	// Warnings tell of something that the pod's author may want to change.
	Warnings []string
}

// Pod decides how to protect a pod. It does not change its argument.
func Pod(pod *corev1.Pod, opts Options) (Result, *Refusal) {
	pool, labelled := pod.Labels[v1alpha1.PoolLabel]
	if !labelled {
		return Result{}, nil
	}
	if refusal := checkPoolName(pool); refusal != nil {
		return Result{}, refusal
	}
	if sidecarIndex(pod) >= 0 {
		return Result{Patch: repair(pod, pool)}, nil
	}
	set, refusal := readSettings(pod)
	if refusal != nil {
		return Result{}, refusal
	}
	found := survey(pod, set)
	if found.isWorker(set) {
		return Result{Worker: true}, nil
	}
	plan, refusal := makePlan(found, set)
	if refusal != nil {
		return Result{}, refusal
	}
	return Result{Patch: plan.patch(pool, opts), Warnings: plan.warnings}, nil
}

// State is how an existing pod stands.
type State string

const (
	// Protected pods run the current limiter.
	Protected State = "Protected"
	// Outdated pods run a limiter of another image.
	Outdated State = "Outdated"
	// Worker pods serve no HTTP, and are left alone on purpose.
	Worker State = "Worker"
	// Unprotected pods have no limiter for the pool that their label names.
	Unprotected State = "Unprotected"
)

// Inspect judges a pod that carries the pool label. It reads its labels, annotations, containers and volumes.
func Inspect(pod *corev1.Pod, opts Options) State {
	if i := sidecarIndex(pod); i >= 0 {
		if v := policyVolumeIndex(pod); v >= 0 && !mountsPool(pod.Spec.Volumes[v], pod.Labels[v1alpha1.PoolLabel]) {
			return Unprotected
		}
		if pod.Spec.InitContainers[i].Image != opts.Image {
			return Outdated
		}
		return Protected
	}
	if set, refusal := readSettings(pod); refusal == nil && survey(pod, set).isWorker(set) {
		return Worker
	}
	return Unprotected
}

// sidecarIndex looks for the container itself, since an annotation would be copied along with a template.
func sidecarIndex(pod *corev1.Pod) int {
	return slices.IndexFunc(pod.Spec.InitContainers, func(c corev1.Container) bool {
		return c.Name == ContainerName && slices.Equal(c.Command, []string{limiterPath})
	})
}

func policyVolumeIndex(pod *corev1.Pod) int {
	return slices.IndexFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == policyVolumeName })
}

func mountsPool(volume corev1.Volume, pool string) bool {
	return volume.Secret != nil && volume.Secret.SecretName == policy.SecretName(pool)
}
