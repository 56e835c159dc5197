package inject

import (
	"encoding/json"
	"strings"
	"testing"

	applypatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
)

var testOptions = Options{Image: "example.com/tokenweir:1"}

// failer is what testing.T and rapid.T have in common.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func must(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func podOf(containers ...corev1.Container) *corev1.Pod {
	pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: containers}}
	pod.Labels, pod.Annotations = map[string]string{v1alpha1.PoolLabel: "chat"}, map[string]string{}
	return pod
}

// parsePod reads one container, or with "containers:" a spec, or with "spec:" a whole pod. It adds the pool label.
func parsePod(t testing.TB, text string) *corev1.Pod {
	t.Helper()
	pod := podOf()
	switch {
	case strings.Contains(text, "spec:"):
		must(t, yaml.UnmarshalStrict([]byte(text), pod))
	case strings.Contains(text, "containers:"):
		must(t, yaml.UnmarshalStrict([]byte(text), &pod.Spec))
	default:
		pod.Spec.Containers = []corev1.Container{{Name: "server"}}
		must(t, yaml.UnmarshalStrict([]byte(text), &pod.Spec.Containers[0]))
	}
	return pod
}

func applyPatch(t failer, original []byte, result Result) []byte {
	t.Helper()
	if len(result.Patch) == 0 {
		return original
	}
	text, err := json.Marshal(result.Patch)
	must(t, err)
	patch, err := applypatch.DecodePatch(text)
	must(t, err)
	patched, err := patch.Apply(original)
	must(t, err)
	return patched
}

// injected returns the pod as it will run, having checked what must hold for every one.
func injected(t failer, pod *corev1.Pod) *corev1.Pod {
	t.Helper()
	before, err := json.Marshal(pod)
	must(t, err)
	result, refusal := Pod(pod, testOptions)
	if refusal != nil {
		t.Fatalf("refused: %s", refusal)
	}
	if after, _ := json.Marshal(pod); string(after) != string(before) {
		t.Fatalf("Pod changed its argument")
	}
	patched := &corev1.Pod{}
	must(t, json.Unmarshal(applyPatch(t, before, result), patched))
	if again, refusal := Pod(patched, testOptions); refusal != nil || len(again.Patch) > 0 {
		t.Fatalf("a second injection gave %v, %v", again.Patch, refusal)
	}
	if state := Inspect(patched, testOptions); state != Protected {
		t.Fatalf("the injected pod is %s", state)
	}
	return patched
}

func sidecarOf(pod *corev1.Pod) corev1.Container { return pod.Spec.InitContainers[sidecarIndex(pod)] }
