//go:build e2e

// Package e2e runs the packaged chart and real pods on a throwaway cluster, with the simulated engine
// as `vllm`. hack/e2e.sh starts it on the cluster's node, from where pods and Services can be called.
//
// Tests that disturb the installation run one at a time, and the rest side by side afterwards.
package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

var (
	artifacts = flag.String("built", "", "the folder with the packaged chart, install.yaml and the CLI")
	helmPath  = flag.String("helm", "", "the helm program")
	imageTag  = flag.String("image-tag", "", "the tag of the tokenweir and vllm images")
)

// patience bounds every wait. It is far above what anything takes, so that a busy machine passes.
const patience = 4 * time.Minute

var timeoutFlag = "--timeout=" + patience.String()

func TestMain(m *testing.M) {
	flag.Parse()
	// These tests install and delete cluster-wide objects, so they must not meet a user's context.
	if *imageTag == "" {
		fmt.Fprintln(os.Stderr, "these tests need their throwaway cluster: run `make e2e`")
		os.Exit(2)
	}
	os.Exit(m.Run())
}

// try runs a program and returns its standard output. An error holds its standard error.
func try(stdin, program string, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.Command(program, args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s %s: %w: %s", filepath.Base(program), strings.Join(args, " "), err, stderr.String())
	}
	return string(out), err
}

func run(t *testing.T, stdin, program string, args ...string) string {
	t.Helper()
	out, err := try(stdin, program, args...)
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return out
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %.500s", err, text)
	}
	return value
}

// eventually polls until check returns no error.
func eventually(t *testing.T, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := 20 * time.Millisecond; ; pause = min(pause*5/4, time.Second) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("waiting for %s: %v", what, err)
		}
		time.Sleep(pause)
	}
}

func equal[T comparable](got, want T) error {
	if got != want {
		return fmt.Errorf("got %v, want %v", got, want)
	}
	return nil
}

// A namespace runs kubectl and the CLI for one test.
type namespace struct {
	t    *testing.T
	name string
}

func (n namespace) args(args ...string) []string {
	return append([]string{"--namespace=" + n.name}, args...)
}

func (n namespace) kubectl(args ...string) string {
	n.t.Helper()
	return run(n.t, "", "kubectl", n.args(args...)...)
}

func (n namespace) tokenweir(args ...string) string {
	n.t.Helper()
	return run(n.t, "", filepath.Join(*artifacts, "tokenweir"), args...)
}

func (n namespace) apply(manifests string, flags ...string) {
	n.t.Helper()
	run(n.t, manifests, "kubectl", slices.Concat(n.args("apply", "--filename=-"), flags)...)
}

func (n namespace) patch(object, patch string) {
	n.t.Helper()
	n.kubectl("patch", object, "--type=merge", "--patch="+patch)
}

func (n namespace) field(object, jsonPath string) string {
	n.t.Helper()
	return n.kubectl("get", object, "--output=jsonpath="+jsonPath)
}

func (n namespace) awaitField(object, jsonPath, want string) {
	n.t.Helper()
	eventually(n.t, object+" "+jsonPath, func() error { return equal(n.field(object, jsonPath), want) })
}

func (n namespace) awaitReady(objects ...string) {
	n.t.Helper()
	n.kubectl(append([]string{"wait", "--for=condition=Ready", timeoutFlag}, objects...)...)
}

// awaitRollout also waits for the old pods to go.
func (n namespace) awaitRollout(workload, selector string) {
	n.t.Helper()
	n.kubectl("rollout", "status", workload, timeoutFlag)
	eventually(n.t, "old pods to go", func() error {
		return equal(fmt.Sprint(len(n.pods(selector))), n.field(workload, "{.spec.replicas}"))
	})
}

func (n namespace) pods(selector string) []corev1.Pod {
	n.t.Helper()
	return decode[corev1.PodList](n.t, n.kubectl("get", "pods", "--selector="+selector, "--output=json")).Items
}

// logs is what every container has written, with what it wrote before a restart.
func (n namespace) logs(flags ...string) string {
	n.t.Helper()
	var all strings.Builder
	for _, pod := range n.pods("") {
		for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			args := slices.Concat(n.args("logs", pod.Name, "--container="+container.Name, "--prefix"), flags)
			// A container that never started, or has just gone, has no log.
			current, _ := try("", "kubectl", args...)
			if container.RestartCount > 0 {
				previous, _ := try("", "kubectl", append(args, "--previous")...)
				all.WriteString(previous)
			}
			all.WriteString(current)
		}
	}
	return all.String()
}

// describe logs what is needed to understand a failure.
func (n namespace) describe() {
	n.t.Helper()
	objects, _ := try("", "kubectl", n.args("get", "pods", "--output=wide")...)
	warnings, _ := try("", "kubectl", n.args("get", "events", "--field-selector=type=Warning")...)
	quotas, _ := try("", "kubectl", n.args("get", "modelpools,tenantquotas", `--output=jsonpath={range .items[*]}{.metadata.name} {.status}{"\n"}{end}`)...)
	n.t.Logf("namespace %s:\n%s\n%s\n%s", n.name, objects+warnings, quotas, n.logs("--tail=30"))
}
