//go:build bench

package overload

import (
	"net"
	"net/http"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/tokenweir/tokenweir/internal/cli/calibrate"
	"github.com/tokenweir/tokenweir/internal/cli/calibrate/load"
	"github.com/tokenweir/tokenweir/internal/limiter"
)

// TestRealVLLM runs in real time, for about ten minutes. Its figures depend on the machine and on what else runs there.
func TestRealVLLM(t *testing.T) {
	const warmUp, measured = 15 * time.Second, 45 * time.Second
	upstream, sizes, base := startVLLM(t), spread(300, 40), setup{slots: 32}
	// Prompts are token ids, which give exact lengths under the real tokenizer.
	connect := func(s setup, url string) load.Client {
		client := s.client(&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}, url)
		client.Text = nil
		return client
	}
	prompt, answer := load.Mean(sizes)
	capacity := throughput(play(connect(base, upstream), 10*time.Second, 20*time.Second, caller{sizes: sizes, clients: 64})) / (prompt + answer)

	t.Run("flood", func(t *testing.T) {
		seen := flood{base, sizes, capacity, func(s setup, callers ...caller) []outcome {
			url := upstream
			if s.front == tokenweir {
				listener := listen(t)
				_, stop := s.startLimiter(t, limiter.Options{Upstream: upstream}, listener, callers)
				defer stop()
				url = "http://" + listener.Addr().String()
			}
			return play(connect(s, url), warmUp, measured, callers...)
		}}.run(t)
		writePlot(t, "vllm", seen, 10*time.Second)
	})

	t.Run("calibrate", func(t *testing.T) {
		report, err := calibrate.Run(t.Context(), calibrate.Plan{
			Client: connect(base, upstream), Sizes: sizes, Peak: capacity, Steps: 12, StepTime: 10 * time.Second, Replicas: 1, Concurrency: base.slots,
		})
		if err != nil || report.Knee == 0 {
			t.Fatal(report.Verdict, err)
		}
		t.Logf("%s Saturated, the engine finishes %.1f a second.", report.Verdict, capacity)
		file, err := os.Create(output(t, "vllm-calibration.html"))
		if err != nil {
			t.Fatal(err)
		}
		defer file.Close()
		if err := report.WriteHTML(file); err != nil {
			t.Fatal(err)
		}
	})
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return listener
}

// startVLLM returns the URL of a vLLM whose steps are slowed, so that slots rather than the CPU are its limit.
func startVLLM(t *testing.T) string {
	t.Helper()
	free := listen(t)
	_, port, _ := net.SplitHostPort(free.Addr().String())
	_ = free.Close()
	log, err := os.Create(output(t, "vllm.log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	cmd := exec.CommandContext(t.Context(), "../../hack/vllm/run.sh", port, "--max-num-seqs", "32", "--max-num-batched-tokens", "2048", "--disable-uvicorn-access-log")
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), "STEP_MS=30"), log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) } // its engine is a child process
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	t.Cleanup(func() { <-exited })

	client := load.Client{HTTP: http.DefaultClient, URL: "http://127.0.0.1:" + port}
	for deadline := time.After(15 * time.Minute); ; {
		if _, _, err := client.FirstModel(t.Context()); err == nil {
			return client.URL
		}
		select {
		case <-time.After(time.Second):
			continue
		case <-exited:
		case <-deadline:
		}
		t.Fatal("vLLM did not start; see", log.Name())
	}
}
