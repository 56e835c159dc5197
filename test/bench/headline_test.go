//go:build bench

// Package bench measures the limiter beside nginx and LiteLLM. It prints figures, and fails only on a wrong answer.
package bench

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tokenweir/tokenweir/internal/policy"
)

var (
	rounds    = flag.Int("rounds", 5, "rounds of which the median is reported")
	roundTime = flag.Duration("round", 1500*time.Millisecond, "length of a round")
)

const chatPath = "/v1/chat/completions"

// prose is JSON string content of about size bytes, with a line break and a quotation in each paragraph.
func prose(size int) string {
	paragraph := strings.Repeat("The quick brown fox jumps over the lazy dog, and keeps on running. ", 6) + `It said \"enough\".\n\n`
	return strings.Repeat(paragraph, size/len(paragraph)) + strings.Repeat("x", size%len(paragraph))
}

func chat(size int, more string) string {
	return `{"model":"mock","messages":[{"role":"system","content":"Be brief."},{"role":"user","content":"` + prose(size-120) + `"}],` +
		more + `"max_tokens":4096}`
}

// compare measures the targets in turn, round after round, so that they meet the same conditions.
// The first is the baseline. Ratios are medians of the rounds' own ratios.
func compare(name, unit string, measure func(*target) float64, targets ...*target) {
	figures, ratios := make([][]float64, len(targets)), make([][]float64, len(targets))
	for round := range *rounds {
		for i, target := range targets {
			figures[i] = append(figures[i], measure(target))
			ratios[i] = append(ratios[i], figures[i][round]/figures[0][round])
		}
	}
	line := fmt.Sprintf("%-44s", name)
	for i, target := range targets {
		line += fmt.Sprintf(" | %s %.1f %s", target.name, median(figures[i]), unit)
		if i > 0 {
			line += fmt.Sprintf(" (%.2f×)", median(ratios[i]))
		}
	}
	fmt.Println(line)
}

func median(figures []float64) float64 { return slices.Sorted(slices.Values(figures))[len(figures)/2] }

func compareCPU(t *testing.T, name string, l load, targets ...*target) {
	for _, target := range targets {
		l.run(t, target, *roundTime/3)
	}
	compare(name, "µs", func(target *target) float64 { return l.run(t, target, *roundTime).microsEach() }, targets...)
}

func compareLatency(t *testing.T, name string, l load, targets ...*target) {
	compare(name, "µs", func(target *target) float64 { return l.run(t, target, *roundTime).latency(0.5) }, targets...)
}

var smallChat = load{path: chatPath, body: chat(1000, ""), connections: 64}

// quietChat is too slow for tabs, so that every request goes to Redis.
var quietChat = load{path: chatPath, body: chat(1000, ""), connections: 1, pause: 2 * time.Millisecond}

func TestHeadline(t *testing.T) {
	e := startEngine(t)
	nginx := startNginx(t, e)
	many := smallChat
	many.headers = keyHeaders(1000)

	t.Run("small", func(t *testing.T) {
		ours := startLimiter(t, e, 1, nil)
		compareCPU(t, "CPU, 1 KB request, 1 tenant", smallChat, nginx, &ours.target)
		fmt.Printf("memory, warm: nginx worker %.1f MB | tokenweir %.1f MB\n", nginx.residentMB(t), ours.residentMB(t))
	})
	t.Run("tenants", func(t *testing.T) {
		compareCPU(t, "CPU, 1 KB request, 1,000 tenants", many, nginx, &startLimiter(t, e, 1000, nil).target)
	})
	t.Run("large", func(t *testing.T) {
		compareCPU(t, "CPU, 200 KB request", load{path: chatPath, body: chat(200_000, ""), connections: 16}, nginx, &startLimiter(t, e, 1, nil).target)
	})
	t.Run("chunks", func(t *testing.T) {
		const interval = 20 * time.Millisecond
		e.chunkInterval.Store(int64(interval))
		e.streamChunks.Store(int64(2 * *roundTime / interval))
		streams := load{path: chatPath, body: chat(1000, `"stream":true,`), connections: 256}
		compare("CPU, stream chunk, 256 streams", "µs", func(target *target) float64 {
			before := e.chunksSent.Load()
			return micros(streams.run(t, target, 0).cpu) / float64(e.chunksSent.Load()-before)
		}, nginx, &startLimiter(t, e, 1, nil).target)
	})
	t.Run("latency", func(t *testing.T) {
		single := smallChat
		single.connections = 1
		compareLatency(t, "median latency, one connection", single, nginx, &startLimiter(t, e, 1, nil).target)
	})
	t.Run("streams", func(t *testing.T) {
		ours := startLimiter(t, e, 1, nil, "--max-num-seqs=1024")
		e.chunkInterval.Store(int64(50 * time.Millisecond))
		e.streamChunks.Store(100)
		compare("memory, 1,000 streams", "MB", func(target *target) float64 {
			resident := make(chan float64)
			time.AfterFunc(4*time.Second, func() { resident <- target.residentMB(t) })
			load{path: chatPath, body: chat(1000, `"stream":true,`), connections: 1000}.run(t, target, 0)
			return <-resident
		}, &ours.target)
	})
	t.Run("storm", func(t *testing.T) {
		served := startLimiter(t, e, 1, nil)
		refused := startLimiter(t, e, 1, func(p *policy.Policy) { p.Tenants[0].Limits[policy.USDPerDay] = 0 })
		served.name, refused.name = "served", "refused"
		var requests, calls int64
		compare("CPU, request in a storm", "µs", func(target *target) float64 {
			if target == &served.target {
				return smallChat.run(t, target, *roundTime).microsEach()
			}
			storm, before := smallChat, refused.scriptCalls(t)
			storm.status = "429"
			r := storm.run(t, target, *roundTime)
			requests, calls = requests+r.requests, calls+refused.scriptCalls(t)-before
			return r.microsEach()
		}, &served.target, &refused.target)
		fmt.Printf("the storm's %d requests caused %d script calls, reports included\n", requests, calls)
	})
	t.Run("litellm", func(t *testing.T) {
		lite, ours := startLiteLLM(t, e), startLimiter(t, e, 1000, nil)
		compareCPU(t, "CPU, 1 KB request, 1 tenant", smallChat, &ours.target, lite)
		compareCPU(t, "CPU, 1 KB request, 1,000 tenants", many, &ours.target, lite)
		fmt.Printf("memory, warm: LiteLLM %.1f MB\n", lite.residentMB(t))
	})
}

func (s *sidecar) scriptCalls(t *testing.T) (total int64) {
	stats, err := s.redis.Client().Info(t.Context(), "commandstats").Result()
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(stats) {
		if name, rest, _ := strings.Cut(line, ":"); strings.HasPrefix(name, "cmdstat_eval") || strings.HasPrefix(name, "cmdstat_fcall") {
			var calls int64
			_, _ = fmt.Sscanf(rest, "calls=%d", &calls)
			total += calls
		}
	}
	return total
}
