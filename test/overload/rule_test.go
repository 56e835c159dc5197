package overload

import (
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tokenweir/tokenweir/internal/capacity"
	"github.com/tokenweir/tokenweir/internal/cli/calibrate/load"
	"github.com/tokenweir/tokenweir/internal/simengine"
)

func halfLoad(t *testing.T, s setup, sizes []load.Size, measured time.Duration) {
	rate := peak(s.engine, sizes) / 4
	o := run(t, s, 0, measured, caller{name: "a", sizes: sizes, rate: rate}, caller{name: "b", sizes: sizes, rate: rate, plain: true})
	t.Logf("at half load, %d of %d requests were refused", o[0].failed()+o[1].failed(), len(o[0].results)+len(o[1].results))
	if o[0].failed()+o[1].failed() > 0 {
		t.Error("want none")
	}
}

func TestNothingIsRefusedAtHalfLoad(t *testing.T) {
	halfLoad(t, setup{engine: engine}, chat, 4*time.Minute)
}

// Virtual time leaves out the proxy's own CPU time: this shows that slots, rule and gate hold nothing back.
func TestShortEmbeddingsRunAtDirectSpeed(t *testing.T) {
	body := fmt.Sprintf(`{"input":%q}`, simengine.Text(40))
	count := func(f front, clients int) int64 {
		var done atomic.Int64
		simulate(t, setup{front: f}, []caller{{name: "a"}}, func(t *testing.T, p pool) {
			var group sync.WaitGroup
			end := time.Now().Add(25 * time.Second)
			for range clients {
				group.Go(func() {
					for time.Now().Before(end) {
						request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, p.client.URL+"/v1/embeddings", strings.NewReader(body))
						request.Header = http.Header{"Authorization": {"Bearer a"}, "Content-Type": {"application/json"}}
						response, err := p.client.HTTP.Do(request)
						if err != nil {
							t.Error(err)
							return
						}
						_, _ = io.Copy(io.Discard, response.Body)
						if response.Body.Close() == nil && response.StatusCode == http.StatusOK && time.Now().Before(end) {
							done.Add(1)
						}
					}
				})
			}
			group.Wait()
		})
		return done.Load()
	}
	for _, clients := range []int{32, 200} {
		part := float64(count(tokenweir, clients)) / float64(count(noLimiter, clients))
		t.Logf("%d clients get %.0f%% of direct speed", clients, 100*part)
		if part < 0.95 {
			t.Error("want 95%")
		}
	}
}

// watch plays a flood, and calls each at every step of the rule.
func watch(t *testing.T, s setup, flood caller, length time.Duration, each func(t *testing.T, p pool, elapsed time.Duration)) (o []outcome) {
	simulate(t, s, []caller{flood}, func(t *testing.T, p pool) {
		var group sync.WaitGroup
		defer group.Wait()
		group.Go(func() { o = play(p.client, length/2, length/2, flood) })
		for elapsed := capacity.Interval; elapsed <= length; elapsed += capacity.Interval {
			time.Sleep(capacity.Interval)
			each(t, p, elapsed)
		}
	})
	return o
}

func TestFillRateSettlesWhenLatencyDoubles(t *testing.T) {
	const change, settled = 4 * time.Minute, 7 * time.Minute
	sizes := []load.Size{{Prompt: 500, Output: 100}, {Prompt: 1000, Output: 200}, {Prompt: 1500, Output: 300}}
	var before float64
	var after []float64
	var course strings.Builder
	watch(t, setup{engine: engine}, caller{name: "a", sizes: sizes, rate: 1.5 * peak(engine, sizes)}, 13*time.Minute, func(t *testing.T, p pool, elapsed time.Duration) {
		rule, _ := p.status(t)
		if elapsed == change {
			before = rule.FillRate
			p.engine.SetSlowdown(2)
		} else if elapsed >= settled {
			after = append(after, rule.FillRate)
		}
		if elapsed >= change && elapsed%(30*time.Second) == 0 {
			fmt.Fprintf(&course, " %.2f", rule.FillRate)
		}
	})
	low, high := slices.Min(after), slices.Max(after)
	t.Logf("fill rate every 30 s from the change:%s", &course)
	t.Logf("from %.2f to between %.2f and %.2f, from three minutes on", before, low, high)
	// A slower engine is lent less, which takes back a little of the slowdown.
	if middle := (low + high) / 2; high > 1.15*middle || math.Abs(middle/before-0.55) > 0.1 {
		t.Error("want a band of ±15% around about half")
	}
}

func TestAFewVeryLongRequestsDoNotIdleTheEngine(t *testing.T) {
	sizes := slices.Concat(slices.Repeat([]load.Size{{Prompt: 200, Output: 40}}, 94), slices.Repeat([]load.Size{{Prompt: 200, Output: 2400}}, 6))
	leastBusy, rate := math.MaxInt, math.Inf(1)
	o := watch(t, setup{engine: engine}, caller{name: "a", sizes: sizes, rate: 1.5 * peak(engine, sizes)}, 6*time.Minute, func(t *testing.T, p pool, _ time.Duration) {
		rule, pod := p.status(t)
		if leastBusy = min(leastBusy, pod.Busy); rule.FillRate > 0 {
			rate = min(rate, rule.FillRate)
		}
	})
	prompt, output := load.Mean(sizes)
	served := throughput(o) / (prompt + output)
	t.Logf("the fill rate fell to %.1f requests a second; %.1f were served, %.0f%% of the peak, and never fewer than %d slots were busy",
		rate, served, 100*served/peak(engine, sizes), leastBusy)
	if leastBusy < engine.MaxNumSeqs/4 {
		t.Error("borrowing should keep a quarter of the slots busy")
	}
}
