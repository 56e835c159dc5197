//go:build bench

// Package cli times whole runs of the command line, each at its usual size and at ten times that.
package cli

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tokenweir/tokenweir/internal/simengine"
	"github.com/tokenweir/tokenweir/internal/testkit/kubetest"
)

const runs = 3

// program is the command line, as `make bench-cli` builds it.
const program = "../../bin/tokenweir"

// tenantCounts are the usual size and ten times that.
var tenantCounts = []int{1_000, 10_000}

// measure reports the median of a few runs.
func measure(t *testing.T, label string, once func() *os.ProcessState) {
	t.Helper()
	var wall, cpu []time.Duration
	for range runs {
		started := time.Now()
		state := once()
		wall, cpu = append(wall, time.Since(started)), append(cpu, state.UserTime()+state.SystemTime())
	}
	slices.Sort(wall)
	slices.Sort(cpu)
	fmt.Printf("%-56s %6.2f s  %6.2f s of CPU\n", label, wall[runs/2].Seconds(), cpu[runs/2].Seconds())
}

// timeCommand also checks that the output holds want, so that a run which did nothing cannot count.
func timeCommand(t *testing.T, label, want string, args ...string) {
	t.Helper()
	measure(t, label, func() *os.ProcessState {
		var stdout, stderr bytes.Buffer
		command := exec.CommandContext(t.Context(), program, args...)
		command.Stdout, command.Stderr = &stdout, &stderr
		if err := command.Run(); err != nil || !bytes.Contains(stdout.Bytes(), []byte(want)) {
			t.Fatalf("%s: %v; wanted %q\n%.2000s\n%.2000s", label, err, want, &stderr, &stdout)
		}
		return command.ProcessState
	})
}

func tenantName(i int) string { return fmt.Sprintf("team-%05d", i) }

func writeManifests(t *testing.T, tenants int) string {
	t.Helper()
	var text strings.Builder
	text.WriteString("apiVersion: tokenweir.io/v1alpha1\nkind: ModelPool\nmetadata: {name: chat}\nspec: {pricing: {inputPerMillion: 0.6}}\n")
	for i := range tenants {
		fmt.Fprintf(&text, `---
apiVersion: tokenweir.io/v1alpha1
kind: TenantQuota
metadata:
  name: %s
spec:
  keys:
  - {name: web, sha256: '%x'}
  - {name: ci, sha256: '%x', limits: {usdPerDay: 0.25}}
  limits: {requestsPerMinute: 20, tokensPerMinute: 40k, concurrency: 2, usdPerDay: 1, gpuSecondsPerDay: 600}
`, tenantName(i), sha256.Sum256(fmt.Append(nil, "web", i)), sha256.Sum256(fmt.Append(nil, "ci", i)))
	}
	return writeFile(t, "quotas.yaml", []byte(text.String()))
}

func writeFile(t *testing.T, name string, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	kubetest.Must(t, os.WriteFile(path, data, 0o600))
	return path
}

func TestOffline(t *testing.T) {
	timeCommand(t, "key new", "sha256", "key", "new", "free", "web")
	timeCommand(t, "check, the samples", "No problems", "check", "-f", "../../config/samples")
	for _, tenants := range tenantCounts {
		timeCommand(t, fmt.Sprintf("check, %d tenants", tenants), tenantName(tenants-1), "check", "-f", writeManifests(t, tenants))
	}
}

func TestInject(t *testing.T) {
	const workload = `---
apiVersion: apps/v1
kind: Deployment
metadata: {name: vllm}
spec:
  template:
    metadata: {labels: {tokenweir.io/pool: chat}}
    spec: {containers: [{name: vllm, image: vllm/vllm-openai, command: [sh, -c, "vllm serve tiny --port 8000"]}]}
`
	for _, workloads := range []int{100, 1_000} {
		path := writeFile(t, "workloads.yaml", []byte(strings.Repeat(workload, workloads)))
		timeCommand(t, fmt.Sprintf("inject, %d workloads", workloads), "127.0.0.1", "inject", "-f", path)
	}
}

// Its elapsed time is set by the flags and the engine, so only its CPU time says anything.
func TestCalibrate(t *testing.T) {
	for _, peak := range []int{20, 200} {
		// A sequence finishes five answers a second, which puts the knee at half the peak.
		engine := simengine.New(simengine.Config{MaxNumSeqs: peak / 10, StepTime: 10 * time.Millisecond, DecodeTime: time.Microsecond, PrefillTime: time.Microsecond})
		t.Cleanup(engine.Close)
		upstream := httptest.NewServer(engine)
		t.Cleanup(upstream.Close)
		timeCommand(t, fmt.Sprintf("calibrate, six steps of 1 s, --peak %d", peak), "maxRequestsPerSecondPerReplica",
			"calibrate", "--url", upstream.URL, "--peak", fmt.Sprint(peak), "--output-tokens", "20",
			"--steps", "6", "--step-time", "1s", "--report", filepath.Join(t.TempDir(), "report.html"))
	}
}

func TestServe(t *testing.T) {
	engine := simengine.New(simengine.Config{Instant: true})
	defer engine.Close()
	upstream := httptest.NewServer(engine)
	defer upstream.Close()
	for _, tenants := range tenantCounts {
		path := writeManifests(t, tenants)
		measure(t, fmt.Sprintf("serve, start and stop, %d tenants", tenants), func() *os.ProcessState {
			command := exec.CommandContext(t.Context(), program, "serve", "-f", path, "--redis", "memory", "--upstream", upstream.URL, "--listen", "127.0.0.1:0")
			log, err := command.StderrPipe()
			kubetest.Must(t, err)
			kubetest.Must(t, command.Start())
			for lines := bufio.NewScanner(log); lines.Scan(); {
				if strings.Contains(lines.Text(), `"msg":"serving"`) {
					kubetest.Must(t, command.Process.Signal(os.Interrupt))
				}
			}
			kubetest.Must(t, command.Wait())
			return command.ProcessState
		})
	}
}
