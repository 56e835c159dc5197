// Package chart checks what the Helm chart and config/default render.
package chart

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
)

const image = "registry.example.com/tokenweir"

// objects are keyed by "Kind/name".
type objects map[string]*unstructured.Unstructured

func output(t *testing.T, program string, args ...string) (string, error) {
	t.Helper()
	// Go's test cache sees only the files that this process reads.
	for _, dir := range []string{"../../charts", "../../config"} {
		if err := fs.WalkDir(os.DirFS(dir), ".", func(_ string, _ fs.DirEntry, err error) error { return err }); err != nil {
			t.Fatal(err)
		}
	}
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", errors.Join(err, errors.New(stderr.String()))
	}
	return string(out), nil
}

func template(t *testing.T, values ...string) (string, error) {
	t.Helper()
	args := []string{
		"template", "tokenweir", "../../charts/tokenweir", "--namespace=tokenweir-system", "--kube-version=1.29.0",
		"--set=image.repository=" + image,
	}
	for _, value := range values {
		args = append(args, "--set="+value)
	}
	return output(t, "helm", args...)
}

func render(t *testing.T, values ...string) objects {
	t.Helper()
	text, err := template(t, values...)
	if err != nil {
		t.Fatal(err)
	}
	return parse(t, text)
}

func parse(t *testing.T, text string) objects {
	t.Helper()
	all := objects{}
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(text)); ; {
		var object *unstructured.Unstructured
		if err := decoder.Decode(&object); errors.Is(err, io.EOF) {
			return all
		} else if err != nil {
			t.Fatal(err)
		}
		if object != nil {
			all[object.GetKind()+"/"+object.GetName()] = object
		}
	}
}

// typed fails on a field that T lacks, which the API server would refuse or drop.
func typed[T any](t *testing.T, all objects, id string) *T {
	t.Helper()
	if all[id] == nil {
		t.Fatalf("%s is not rendered", id)
	}
	out := new(T)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(all[id].Object, out, true); err != nil {
		t.Fatalf("%s: %v", id, err)
	}
	return out
}
