package kubetest

import (
	"encoding/json"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/manager/inject"
)

// StartPod creates a ready engine pod in a pool, with the limiter of the given image, or with none if that is empty.
// Nothing runs in it.
func (c *Cluster) StartPod(t testing.TB, namespace, name, pool, limiterImage string) *corev1.Pod {
	t.Helper()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{v1alpha1.PoolLabel: pool}},
		Spec: corev1.PodSpec{Containers: []corev1.Container{
			{Name: "vllm", Image: "vllm/vllm-openai", Command: []string{"vllm", "serve", "tiny"}},
		}},
	}
	if limiterImage != "" {
		pod = injected(t, pod, limiterImage)
	}
	Must(t, c.Create(t.Context(), pod))
	ready := `{"status":{"phase":"Running","conditions":[{"type":"Ready","status":"True"}]}}`
	Must(t, c.Status().Patch(t.Context(), pod, client.RawPatch(types.MergePatchType, []byte(ready))))
	return pod
}

func injected(t testing.TB, pod *corev1.Pod, image string) *corev1.Pod {
	t.Helper()
	result, refusal := inject.Pod(pod, inject.Options{Image: image})
	if refusal != nil {
		t.Fatal(refusal)
	}
	before, err := json.Marshal(pod)
	Must(t, err)
	operations, err := json.Marshal(result.Patch)
	Must(t, err)
	patch, err := jsonpatch.DecodePatch(operations)
	Must(t, err)
	after, err := patch.Apply(before)
	Must(t, err)
	var patched corev1.Pod
	Must(t, json.Unmarshal(after, &patched))
	return &patched
}
