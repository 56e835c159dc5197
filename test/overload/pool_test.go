package overload

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tokenweir/tokenweir/internal/cli/calibrate/load"
	"github.com/tokenweir/tokenweir/internal/fleet"
	"github.com/tokenweir/tokenweir/internal/limiter"
	"github.com/tokenweir/tokenweir/internal/policy"
	"github.com/tokenweir/tokenweir/internal/simengine"
	"github.com/tokenweir/tokenweir/internal/testkit/pipenet"
)

const (
	poolID  = "test/pool"
	maxWait = 10 * time.Second
)

// front is what stands between the callers and the engine.
type front int

const (
	tokenweir front = iota
	noLimiter
	fifoCap
)

// setup describes one replica. What it leaves out has a ModelPool's defaults.
type setup struct {
	front  front
	engine simengine.Config
	// slots is concurrencyPerReplica, or the FIFO cap: by default, the engine's --max-num-seqs.
	slots, borrowBelowPercent int
	gpus                      float64
	// cold has a flood meet a limiter that has seen no traffic.
	cold bool
}

// pool is a running setup.
type pool struct {
	client load.Client
	engine *simengine.Engine
	memory *limiter.Memory
}

// simulate runs a test against the simulated engine, in virtual time.
func simulate(t *testing.T, s setup, tenants []caller, test func(*testing.T, pool)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s.engine.StreamInterval = 64 // the same timings, for a fraction of the events
		p := pool{engine: simengine.New(s.engine)}
		defer p.engine.Close()
		listener, stop := pipenet.Serve(p.engine)
		defer stop()
		if s.front == tokenweir {
			options := limiter.Options{Upstream: "http://engine", Dial: listener.Dial}
			listener = pipenet.Listen()
			var stopLimiter func()
			p.memory, stopLimiter = s.startLimiter(t, options, listener, tenants)
			defer stopLimiter()
		}
		p.client = s.client(listener.Client(), "http://pool")
		test(t, p)
	})
}

// run plays the callers against the simulated engine.
func run(t *testing.T, s setup, warmUp, measured time.Duration, callers ...caller) (outcomes []outcome) {
	t.Helper()
	simulate(t, s, callers, func(_ *testing.T, p pool) { outcomes = play(p.client, warmUp, measured, callers...) })
	return outcomes
}

func (s setup) concurrency() int { return cmp.Or(s.slots, s.engine.MaxNumSeqs, 256) }

func (s setup) client(client *http.Client, url string) load.Client {
	if s.front == fifoCap {
		client.Transport = fifo{client.Transport, make(chan struct{}, s.concurrency())}
	}
	return load.Client{HTTP: client, URL: url, Model: "tiny", Text: simengine.Text}
}

// startLimiter serves the real limiter, with a tenant for each caller whose key is its name, and no quotas.
func (s setup) startLimiter(t *testing.T, o limiter.Options, listener net.Listener, tenants []caller) (*limiter.Memory, func()) {
	t.Helper()
	o.Name, o.GPUs, o.OwnRule, o.Memory = "pod", s.gpus, true, limiter.NewMemory(time.Now)
	p := &policy.Policy{Version: "1", Pool: policy.Pool{
		ID: poolID, MaxWait: maxWait, MaxQueueLength: 1024, CachedInputPercent: 100, MaxBodyBytes: 32 << 20,
		Capacity: policy.Capacity{ConcurrencyPerReplica: s.concurrency(), SafetyPercent: 75, BurstPercent: 125, BorrowBelowPercent: 25, BorrowUpToPercent: 75},
	}}
	if s.borrowBelowPercent > 0 {
		p.Pool.Capacity.BorrowBelowPercent, p.Pool.Capacity.BorrowUpToPercent = s.borrowBelowPercent, 0
	}
	for _, c := range tenants {
		p.Tenants = append(p.Tenants, policy.Tenant{
			ID: "test/" + c.name, Keys: []policy.Key{{Name: "key", Hash: policy.HashKey(c.name)}},
			Weight: max(c.weight, 1), Priority: c.priority, MaxWait: cmp.Or(c.maxWait, maxWait),
		})
	}
	l, err := limiter.New(o)
	if err == nil {
		err = l.Apply(p)
	}
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	served := make(chan error)
	go func() { served <- l.Serve(ctx, listener, nil) }()
	return o.Memory, func() {
		cancel()
		if err := <-served; err != nil {
			t.Error(err)
		}
	}
}

// status returns the pool's rule and its one pod's load.
func (p pool) status(t *testing.T) (fleet.Rule, fleet.Load) {
	t.Helper()
	reports, err := p.memory.Board.Reports(t.Context(), poolID)
	if err != nil || len(reports) != 1 {
		t.Fatalf("got %d reports: %v", len(reports), err)
	}
	rule, err := p.memory.Board.Report(t.Context(), poolID, reports[0])
	if err != nil {
		t.Fatal(err)
	}
	return rule, reports[0].Load
}

// fifo is the usual defence, for comparison: a concurrency cap with a first-come queue and the same longest wait.
type fifo struct {
	next  http.RoundTripper
	slots chan struct{}
}

func (f fifo) RoundTrip(r *http.Request) (*http.Response, error) {
	select {
	case f.slots <- struct{}{}:
		context.AfterFunc(r.Context(), func() { <-f.slots }) // load.Client cancels it when the answer has ended
		return f.next.RoundTrip(r)
	case <-time.After(maxWait):
		return &http.Response{StatusCode: http.StatusTooManyRequests, Body: http.NoBody}, nil
	}
}

// spread returns lengths with a long tail around the given medians, up to five times as much.
func spread(prompt, output float64) []load.Size {
	random := rand.New(rand.NewPCG(1, 1)) //nolint:gosec // repeatable on purpose
	draw := func(median float64) int { return int(math.Ceil(median * min(math.Exp(0.8*random.NormFloat64()), 5))) }
	sizes := make([]load.Size, 5000)
	for i := range sizes {
		sizes[i] = load.Size{Prompt: draw(prompt), Output: draw(output)}
	}
	return sizes
}

var (
	chat   = spread(1000, 130)
	engine = simengine.Config{MaxNumSeqs: 64}
)

// peak is the engine's capacity for such requests, a second.
func peak(c simengine.Config, sizes []load.Size) float64 { return c.PeakRate(load.Mean(sizes)) }
