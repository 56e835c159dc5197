//go:build e2e

package e2e

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func TestFillRateFollowsLatencyAndScale(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.create(poolManifest("")+s.tenant("team", ""), "--sim-step-time=50ms")
	service := s.service()

	var (
		sent      atomic.Int64
		mu        sync.Mutex
		latencies []float64
	)
	// Eight clients stay under the fill rate, so what they time includes no wait in the queue.
	stop := startLoad(t, "load", 8, func() error {
		request := chat{key: s.key("team"), prompt: 200, output: 20}
		if sent.Add(1)%5 == 0 {
			request.output = 40
		}
		began := time.Now()
		err := request.completes(service)
		mu.Lock()
		defer mu.Unlock()
		latencies = append(latencies, time.Since(began).Seconds())
		return err
	})
	recent := func() []float64 {
		mu.Lock()
		defer mu.Unlock()
		return slices.Sorted(slices.Values(latencies[max(0, len(latencies)-300):]))
	}

	const slotsPerReplica = 16
	for _, replicas := range []int{2, 3} {
		s.kubectl("scale", engines, fmt.Sprint("--replicas=", replicas))
		s.awaitEngines()
		var report string
		eventually(t, "the fill rate", func() error {
			samples := recent()
			if len(samples) < 100 {
				return fmt.Errorf("only %d samples", len(samples))
			}
			p95 := samples[len(samples)*95/100]
			want := 0.75 * float64(replicas*slotsPerReplica) / p95
			shown := s.shownFillRate()
			report = fmt.Sprintf("%d replicas: kubectl shows %.2f; 0.75 × C ÷ the clients' p95 of %.3f s is %.2f", replicas, shown, p95, want)
			if math.Abs(shown-want) > want/10 {
				return fmt.Errorf("more than 10%% apart: %s", report)
			}
			return nil
		})
		t.Log(report)
	}
	stop()
	t.Logf("\n%s", s.kubectl("get", pool))
}

var fillRateTitle = regexp.MustCompile(`FILL.?RATE`)

// shownFillRate reads the table that kubectl prints. It is 0 while the column is empty.
func (s site) shownFillRate() float64 {
	s.t.Helper()
	titles, row, _ := strings.Cut(s.kubectl("get", pool), "\n")
	column := fillRateTitle.FindStringIndex(titles)
	if column == nil {
		s.t.Fatalf("no fill rate among %s", titles)
	}
	cell, _, _ := strings.Cut(string([]rune(row)[column[0]:]), " ")
	rate, _ := strconv.ParseFloat(cell, 64)
	return rate
}
