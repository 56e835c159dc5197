//go:build unix

// Package vllmtest runs real vLLM for tests, with the tiny model of hack/vllm. VLLM_PREFIX names
// the directory that it is installed in, or is to be.
package vllmtest

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/tokenweir/tokenweir/internal/testkit/freeport"
)

// Start serves the model until the test ends, and returns the server's URL. Each engine step is
// made longer by step, to imitate a larger model.
func Start(t testing.TB, step time.Duration, flags ...string) string {
	t.Helper()
	address := freeport.Address(t)
	log, err := os.Create(filepath.Join(t.TempDir(), "vllm.log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()

	_, here, _, _ := runtime.Caller(0)
	script := filepath.Join(filepath.Dir(here), "../../../hack/vllm/run.sh")
	cmd := exec.CommandContext(t.Context(), script, append([]string{strconv.Itoa(address.Port), "--disable-uvicorn-access-log"}, flags...)...)
	cmd.Env = append(os.Environ(), "STEP_MS="+strconv.FormatInt(step.Milliseconds(), 10))
	cmd.Stdout, cmd.Stderr = log, log
	// The engine is a child process, so the whole group is stopped.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	t.Cleanup(func() { <-exited })

	url := "http://" + address.String()
	for deadline := time.After(15 * time.Minute); !healthy(t, url); {
		select {
		case <-time.After(time.Second):
			continue
		case <-exited:
		case <-deadline:
		}
		output, _ := os.ReadFile(log.Name())
		t.Fatalf("vLLM did not start:\n%s", output[max(len(output)-4000, 0):])
	}
	return url
}

func healthy(t testing.TB, url string) bool {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url+"/health", http.NoBody)
	if err != nil {
		return false
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}
