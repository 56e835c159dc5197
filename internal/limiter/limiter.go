package limiter

import (
	"errors"
	"log/slog"
	"math"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tokenweir/tokenweir/internal/capacity"
	"github.com/tokenweir/tokenweir/internal/fleet"
	"github.com/tokenweir/tokenweir/internal/limiter/clients"
	"github.com/tokenweir/tokenweir/internal/limiter/engine"
	"github.com/tokenweir/tokenweir/internal/limiter/proxy"
	"github.com/tokenweir/tokenweir/internal/limiter/queue"
	"github.com/tokenweir/tokenweir/internal/policy"
)

const (
	// defaultSlots is vLLM's default for --max-num-seqs on most GPUs.
	defaultSlots = 256
	// defaultMemory is assumed where GOMEMLIMIT is not set.
	defaultMemory = 1 << 30
	// memoryPerConnection allows about 5,000 connections under the sidecar's default memory limit.
	memoryPerConnection = 40 << 10
)

// Limiter is one engine's limiter.
type Limiter struct {
	options Options
	log     *slog.Logger
	started time.Time
	engine  *engine.Client
	queue   *queue.Queue
	latency *capacity.Window
	proxy   *proxy.Proxy
	conns   *clients.Set
	// reportNow asks for a report ahead of time.
	reportNow chan struct{}

	engineHealthy, engineExposed atomic.Bool

	mu          sync.Mutex
	backend     *backend
	pool        *policy.Pool
	version     string
	policyError string
	hosted      bool // the upstream is known not to be vLLM
	rule        fleet.Rule
	pods        int
}

// New makes a limiter. It refuses metered requests until it is given a policy.
func New(options Options) (*Limiter, error) {
	client, err := engine.New(options.Upstream, options.UpstreamKey, options.Dial)
	if err != nil {
		return nil, err
	}
	l := &Limiter{
		options: options, log: options.Log, started: time.Now(), engine: client,
		queue: queue.New(), latency: capacity.NewWindow(), reportNow: make(chan struct{}, 1), pods: 1,
	}
	if l.log == nil {
		l.log = slog.New(slog.DiscardHandler)
	}
	// Requests get most of the memory. The rest is for idle connections, the policy and the collector.
	memory := debug.SetMemoryLimit(-1)
	if memory == math.MaxInt64 {
		memory = defaultMemory
	}
	l.conns = clients.NewSet(int(memory / memoryPerConnection))
	l.proxy = proxy.New(proxy.Config{
		Engine: client, Queue: l.queue, Latency: l.latency, RootPath: options.RootPath,
		MemoryBytes: memory / 5 * 3, Log: l.log, LogRequests: options.LogRequests,
	})
	return l, nil
}

// Apply puts a policy in force. After an error the previous one still is.
func (l *Limiter) Apply(p *policy.Policy) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.reportSoon()
	if l.backend == nil {
		backend, err := openBackend(&l.options, p.Redis)
		if err != nil {
			return err
		}
		l.backend = backend
	}
	l.policyError = ""
	if err := l.backend.update(p.Redis); err != nil {
		// The rest may hold a revocation, which must not wait for this.
		l.policyError = "the Redis settings are unusable, so the previous ones stay: " + err.Error()
		l.log.Error("policy applied in part", "error", l.policyError)
	}
	l.pool, l.version = new(p.Pool), p.Version
	l.configure()
	l.proxy.Apply(p, l.backend.keeper)
	l.log.Info("policy applied", "pool", p.Pool.ID, "version", p.Version, "tenants", len(p.Tenants))
	return nil
}

// configure passes the policy, the rule and what is known of the engine to the parts. The caller holds l.mu.
func (l *Limiter) configure() {
	if l.pool == nil {
		return
	}
	settings := l.pool.Capacity
	config := queue.Config{
		Slots: settings.ConcurrencyPerReplica, MaxLength: l.pool.MaxQueueLength,
		BorrowBelowPercent: settings.BorrowBelowPercent, BorrowUpToPercent: settings.BorrowUpToPercent,
		BatchTokens: l.options.MaxNumBatchedTokens, MaxRequestsPerSecond: settings.MaxRequestsPerSecondPerReplica, GPUs: l.options.GPUs,
	}
	if config.Slots == 0 {
		config.Slots = l.options.MaxNumSeqs
	}
	if config.Slots == 0 {
		config.Slots = defaultSlots
	}
	if l.hosted {
		config.BatchTokens = -1
	}
	l.queue.Configure(config)
	l.queue.SetRate(capacity.Share(l.rule, config.Slots))
	l.backend.configure(l.pool.RefuseOnOutage, max(l.pods, l.rule.Pods))
}

func (l *Limiter) reconfigure(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
	l.configure()
}

func (l *Limiter) currentBackend() *backend {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.backend
}

// Ready says why the limiter should get no traffic, or nil. Redis has no part in it:
// its outage must not take every pod out of the Service.
func (l *Limiter) Ready() error {
	switch {
	case l.currentBackend() == nil:
		return errors.New("there is no policy yet; does the ModelPool exist?")
	case l.engineExposed.Load():
		return errors.New("the engine also answers on the pod's address, so clients can go around the limiter; bind it to 127.0.0.1")
	}
	return nil
}
