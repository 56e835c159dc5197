package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	applypatch "github.com/evanphx/json-patch/v5"
	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/manager/inject"
)

// podTemplate is a pod spec somewhere inside an object. Its maps are the object's own.
type podTemplate struct {
	object *unstructured.Unstructured
	path   string
	spec   map[string]any
	// The pods' labels and annotations are under holder, in its "metadata" if nested is set.
	holder map[string]any
	nested bool
}

// findPodTemplates goes by shape, so it works for any controller's kind: a pod spec is a map with a list of containers.
func findPodTemplates(object *unstructured.Unstructured) []podTemplate {
	var found []podTemplate
	var visit func(value any, parent map[string]any, key, path string)
	visit = func(value any, parent map[string]any, key, path string) {
		switch value := value.(type) {
		case []any:
			for i, item := range value {
				visit(item, parent, "", fmt.Sprintf("%s[%d]", path, i))
			}
		case map[string]any:
			if _, isSpec := value["containers"].([]any); isSpec {
				template := podTemplate{object: object, path: path[1:], spec: value, holder: value}
				// KServe writes a bare pod spec, with labels either beside it or within it.
				switch {
				case key == "spec" && (path != ".spec" || object.GetKind() == "Pod"):
					template.holder, template.nested = parent, true
				case key == "template" || key == "worker":
					template.holder = parent
				}
				found = append(found, template)
				return
			}
			for _, name := range slices.Sorted(maps.Keys(value)) {
				visit(value[name], value, name, path+"."+name)
			}
		}
	}
	for _, key := range []string{"spec", "template"} {
		visit(object.Object[key], object.Object, key, "."+key)
	}
	return found
}

func (t podTemplate) metadata() map[string]any {
	if !t.nested {
		return t.holder
	}
	return childMap(t.holder, "metadata")
}

// childMap returns the map under a key, after making one if there is none.
func childMap(parent map[string]any, key string) map[string]any {
	child, ok := parent[key].(map[string]any)
	if !ok {
		child = map[string]any{}
		parent[key] = child
	}
	return child
}

// pod is what the webhook would be sent, with the labels that the object's controller adds.
func (t podTemplate) pod() (*corev1.Pod, error) {
	metadata := t.holder
	if t.nested {
		metadata, _ = t.holder["metadata"].(map[string]any)
	}
	text, err := json.Marshal(map[string]any{
		"metadata": map[string]any{"labels": metadata["labels"], "annotations": metadata["annotations"]},
		"spec":     t.spec,
	})
	if err != nil {
		return nil, err
	}
	pod := &corev1.Pod{}
	pod.Labels, pod.Annotations = map[string]string{}, map[string]string{}
	if t.object.GetKind() == "InferenceService" {
		maps.Copy(pod.Labels, t.object.GetLabels())
		maps.Copy(pod.Annotations, t.object.GetAnnotations())
	}
	if err := json.Unmarshal(text, pod); err != nil {
		return nil, err
	}
	if pod.Labels == nil {
		pod.Labels = map[string]string{}
	}
	maps.Copy(pod.Labels, t.controllerLabels())
	return pod, nil
}

func (t podTemplate) controllerLabels() map[string]string {
	labels := map[string]string{}
	// Without a leaderTemplate, LeaderWorkerSet makes its leader from the workerTemplate too.
	_, hasLeader, _ := unstructured.NestedFieldNoCopy(t.object.Object, "spec", "leaderWorkerTemplate", "leaderTemplate")
	if hasLeader && strings.Contains(t.path, ".workerTemplate.") || strings.HasSuffix(t.path, ".worker") {
		labels[inject.WorkerIndexLabel] = "1"
	}
	if strings.Contains(t.path, ".workerGroupSpecs[") {
		labels[inject.RayNodeTypeLabel] = "worker"
	}
	if t.object.GetKind() == "RayService" {
		labels[inject.RayOriginLabel] = "RayService"
	}
	return labels
}

// apply patches the template in place, as the API server would patch its pods.
func (t podTemplate) apply(pool string, operations []jsonpatch.Operation) error {
	patchText, err := json.Marshal(operations)
	if err != nil {
		return err
	}
	patch, err := applypatch.DecodePatch(patchText)
	if err != nil {
		return err
	}
	text, err := json.Marshal(map[string]any{"spec": t.spec})
	if err != nil {
		return err
	}
	if text, err = patch.Apply(text); err != nil {
		return err
	}
	var patched map[string]any
	if err := json.Unmarshal(text, &patched); err != nil {
		return err
	}
	maps.Copy(t.spec, childMap(patched, "spec"))
	childMap(t.metadata(), "labels")[v1alpha1.PoolLabel] = pool
	return nil
}
