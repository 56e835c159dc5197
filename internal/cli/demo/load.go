package demo

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tokenweir/tokenweir/internal/fleet"
)

const (
	// loadClients stay under the fill rate, so that what they measure holds no time in the queue.
	loadClients = 14
	// loadSamples outnumber the requests of the earlier scenes, which the limiters also remember.
	loadSamples = 120
)

// latencies are measured by the clients, apart from the limiters.
type latencies struct {
	mu      sync.Mutex
	samples []time.Duration
}

func (l *latencies) add(sample time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.samples = append(l.samples, sample)
}

func (l *latencies) sorted() []time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Sorted(slices.Values(l.samples))
}

func (d *demo) fillRate(ctx context.Context) error {
	d.say("%s keeps %d requests going. The fill rate should be 0.75 × slots ÷ p95 latency.", nightly, loadClients)
	d.aside("On a cluster the manager derives it from the limiters' reports, and kubectl get modelpool shows it. Here the demo runs that step.")
	var measured latencies
	loadCtx, stopLoad := context.WithCancel(ctx)
	clients, loadCtx := errgroup.WithContext(loadCtx)
	for client := range loadClients {
		c := d.chatOn(client, nightly, 100, 0)
		clients.Go(func() error { return d.keepCalling(loadCtx, c, client, &measured) })
	}
	err := d.watchRule(ctx, loadCtx, &measured)
	stopLoad()
	if loadErr := clients.Wait(); loadErr != nil {
		return loadErr
	}
	return err
}

func (d *demo) keepCalling(ctx context.Context, c chat, client int, measured *latencies) error {
	for n := client; ; n++ {
		c.maxTokens = 50 + n*7%31
		a, err := d.send(ctx, c)
		switch {
		case ctx.Err() != nil:
			return nil //nolint:nilerr // ending the load cuts its requests
		case err != nil:
			return err
		case a.status != http.StatusOK:
			return fmt.Errorf("a request within its quota got %s", a)
		}
		measured.add(a.took)
	}
}

// watchRule checks the rule before and after a scale-up. The new pod outlives the load.
func (d *demo) watchRule(podCtx, ctx context.Context, measured *latencies) error {
	err := await(ctx, "enough answers", func() (bool, error) { return len(measured.sorted()) >= loadSamples, nil })
	if err != nil {
		return err
	}
	if err := d.checkRule(ctx, measured); err != nil {
		return err
	}
	d.say("A third pod starts.")
	if err := d.addPod(podCtx); err != nil {
		return err
	}
	if err := sleep(ctx, fleet.ReportInterval); err != nil {
		return err
	}
	if err := d.checkRule(ctx, measured); err != nil {
		return err
	}
	d.busy, err = d.summary(ctx)
	return err
}

func (d *demo) checkRule(ctx context.Context, measured *latencies) error {
	if err := d.steer(ctx); err != nil {
		return err
	}
	samples, slots := measured.sorted(), len(d.pods)*slotsPerPod
	p95 := samples[len(samples)*95/100]
	expected := 0.75 * float64(slots) / p95.Seconds()
	d.check(math.Abs(d.rule.FillRate/expected-1) <= 0.1, "The fill rate is %.1f/s. By the clients' own p95: 0.75 × %d ÷ %s = %.1f/s.",
		d.rule.FillRate, slots, seconds(p95), expected)
	return nil
}
