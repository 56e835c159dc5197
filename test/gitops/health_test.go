// Package gitops checks what Argo CD and Flux make of tokenweir's objects and examples.
package gitops

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	lua "github.com/yuin/gopher-lua"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/yaml"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/cli/manifest"
)

const root = "../.."

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// argoSettings applies the component to an argocd-cm, as a user's kustomization would.
func argoSettings(t *testing.T) map[string]string {
	dir := t.TempDir()
	must(t, os.CopyFS(filepath.Join(dir, "health"), os.DirFS(root+"/config/gitops/argocd/health")))
	must(t, os.WriteFile(filepath.Join(dir, "kustomization.yaml"), []byte("resources: [cm.yaml]\ncomponents: [health]\n"), 0o644))
	must(t, os.WriteFile(filepath.Join(dir, "cm.yaml"), []byte("{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-cm}, data: {url: kept}}"), 0o644))
	output, err := exec.Command("kustomize", "build", dir).Output()
	must(t, err)
	var settings corev1.ConfigMap
	must(t, yaml.Unmarshal(output, &settings))
	if settings.Name != "argocd-cm" || settings.Data["url"] != "kept" {
		t.Fatalf("the component damaged argocd-cm:\n%s", output)
	}
	return settings.Data
}

// argoHealth runs a script as Argo CD does by default, without the string library.
func argoHealth(t *testing.T, script string, object map[string]any) (status, message string) {
	state := lua.NewState(lua.Options{SkipOpenLibs: true})
	defer state.Close()
	must(t, state.CallByParam(lua.P{Fn: state.NewFunction(lua.OpenBase), Protect: true}))
	state.SetGlobal("obj", toLua(state, object))
	must(t, state.DoString(script))
	result := state.CheckTable(-1)
	return result.RawGetString("status").String(), result.RawGetString("message").String()
}

func toLua(state *lua.LState, value any) lua.LValue {
	table := state.NewTable()
	switch value := value.(type) {
	case string:
		return lua.LString(value)
	case int64:
		return lua.LNumber(value)
	case []any:
		for _, item := range value {
			table.Append(toLua(state, item))
		}
	case map[string]any:
		for key, item := range value {
			table.RawSetString(key, toLua(state, item))
		}
	}
	return table
}

func TestArgoAndFluxAgreeOnEveryState(t *testing.T) {
	const generation = 2
	condition := func(kind, status, reason string) any {
		return map[string]any{"type": kind, "status": status, "reason": reason, "message": "details"}
	}
	ready := func(reason string) []any { return []any{condition(v1alpha1.ConditionReady, "True", reason)} }
	unready := func(kind, reason string) []any {
		return []any{condition(v1alpha1.ConditionReady, "False", reason), condition(kind, "True", reason)}
	}
	stalled := unready(v1alpha1.ConditionStalled, v1alpha1.ReasonTierNotFound)
	states := []struct {
		name          string
		observed      int64
		conditions    []any
		deleting      bool
		argo, message string
		flux          kstatus.Status
	}{
		{"just created", -1, nil, false, "Progressing", "manager", kstatus.InProgressStatus},
		{"edited", 1, ready(v1alpha1.ReasonEnforcing), false, "Progressing", "manager", kstatus.InProgressStatus},
		{"edited after a problem", 1, stalled, false, "Progressing", "manager", kstatus.InProgressStatus},
		{"awaiting pods", 2, unready(v1alpha1.ConditionReconciling, v1alpha1.ReasonAwaitingPods), false, "Progressing", "AwaitingPods", kstatus.InProgressStatus},
		{"only unready", 2, stalled[:1], false, "Progressing", "TierNotFound", kstatus.InProgressStatus},
		{"stalled", 2, stalled, false, "Degraded", "TierNotFound: details", kstatus.FailedStatus},
		{"enforcing", 2, ready(v1alpha1.ReasonEnforcing), false, "Healthy", "Enforcing", kstatus.CurrentStatus},
		{"observing", 2, ready(v1alpha1.ReasonObserving), false, "Healthy", "Observing", kstatus.CurrentStatus},
		{"suspended", 2, ready(v1alpha1.ReasonSuspended), false, "Healthy", "Suspended", kstatus.CurrentStatus},
		{"braked", 2, ready(v1alpha1.ReasonBraked), false, "Healthy", "Braked", kstatus.CurrentStatus},
		{"store down", 2, append(ready(v1alpha1.ReasonEnforcing), condition(v1alpha1.ConditionDegraded, "True", v1alpha1.ReasonStoreUnavailable)),
			false, "Healthy", "StoreUnavailable", kstatus.CurrentStatus},
		{"deleting", 2, ready(v1alpha1.ReasonEnforcing), true, "Progressing", "deleted", kstatus.TerminatingStatus},
	}

	settings := argoSettings(t)
	crds, err := manifest.ReadDocuments([]string{root + "/config/crd/bases"}, nil)
	must(t, err)
	for _, crd := range crds {
		kind, _, _ := unstructured.NestedString(crd.Object.Object, "spec", "names", "kind")
		script, found := settings["resource.customizations.health.tokenweir.io_"+kind]
		if !found {
			t.Fatalf("no health check for %s", kind)
		}
		for _, state := range states {
			t.Run(kind+"/"+state.name, func(t *testing.T) {
				metadata := map[string]any{"name": "x", "generation": int64(generation)}
				status := map[string]any{"observedGeneration": state.observed}
				if state.conditions != nil {
					status["conditions"] = state.conditions
				}
				if state.deleting {
					metadata["deletionTimestamp"] = "2027-01-01T00:00:00Z"
				}
				object := map[string]any{"apiVersion": v1alpha1.GroupVersion.String(), "kind": kind, "metadata": metadata, "status": status}
				if health, message := argoHealth(t, script, object); health != state.argo || !strings.Contains(message, state.message) {
					t.Errorf("Argo CD: %s, %q; want %s, %q", health, message, state.argo, state.message)
				}
				result, err := kstatus.Compute(&unstructured.Unstructured{Object: object})
				must(t, err)
				if result.Status != state.flux {
					t.Errorf("kstatus: %s, want %s", result.Status, state.flux)
				}
			})
		}
		if health, _ := argoHealth(t, script, map[string]any{"metadata": map[string]any{"generation": int64(1)}}); health != "Progressing" {
			t.Errorf("%s with no status is %s", kind, health)
		}
	}
}

func TestExamplesGiveValuesThatTheChartTakes(t *testing.T) {
	documents, err := manifest.ReadDocuments([]string{root + "/config/gitops/argocd/applications.yaml", root + "/config/gitops/flux"}, nil)
	must(t, err)
	rendered := 0
	for _, document := range documents {
		for _, fields := range [][2]string{{"spec.source.path", "spec.source.helm.valuesObject"}, {"spec.chart.spec.chart", "spec.values"}} {
			chart, _, _ := unstructured.NestedString(document.Object.Object, strings.Split(fields[0], ".")...)
			values, found, _ := unstructured.NestedMap(document.Object.Object, strings.Split(fields[1], ".")...)
			if !found {
				continue
			}
			text, err := yaml.Marshal(values)
			must(t, err)
			helm := exec.Command("helm", "template", "tokenweir", filepath.Join(root, chart), "--values", "-")
			helm.Stdin = strings.NewReader(string(text))
			if output, err := helm.CombinedOutput(); err != nil {
				t.Errorf("%s: %v: %s", document.File, err, output)
			}
			rendered++
		}
	}
	if rendered != 2 {
		t.Errorf("rendered %d examples, want one for each tool", rendered)
	}
}
