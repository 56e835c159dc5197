//go:build bench && unix

package overload

import (
	"net"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/tokenweir/tokenweir/internal/cli/calibrate"
	"github.com/tokenweir/tokenweir/internal/cli/calibrate/load"
	"github.com/tokenweir/tokenweir/internal/limiter"
	"github.com/tokenweir/tokenweir/internal/testkit/vllmtest"
)

// TestRealVLLM runs in real time, for about a quarter of an hour. Its figures depend on the machine and on what else runs there.
func TestRealVLLM(t *testing.T) {
	const warmUp, measured = 25 * time.Second, 50 * time.Second
	// Steps are slowed, so that slots rather than the CPU are the engine's limit.
	upstream := vllmtest.Start(t, 30*time.Millisecond, "--max-num-seqs", "32", "--max-num-batched-tokens", "2048")
	sizes, base := spread(300, 40), setup{slots: 32}
	// Prompts are token ids, which give exact lengths under the real tokenizer.
	connect := func(s setup, url string) load.Client {
		client := s.client(&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}, url)
		client.Text = nil
		return client
	}
	prompt, answer := load.Mean(sizes)
	capacity := throughput(play(connect(base, upstream), 10*time.Second, 20*time.Second, caller{sizes: sizes, clients: 64})) / (prompt + answer)

	t.Run("flood", func(t *testing.T) {
		seen := flood{base, sizes, capacity, func(s setup, tenants []caller, scene func(load.Client)) {
			url := upstream
			if s.front == tokenweir {
				listener := listen(t)
				_, stop := s.startLimiter(t, limiter.Options{Upstream: upstream}, listener, tenants)
				defer stop()
				url = "http://" + listener.Addr().String()
			}
			scene(connect(s, url))
		}, warmUp, measured}.run(t)
		writePlot(t, "vllm", seen, 15*time.Second)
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
