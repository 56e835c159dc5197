// Package rig runs limiters in front of an engine, inside a test's process.
package rig

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/tokenweir/tokenweir/internal/ledger"
	"github.com/tokenweir/tokenweir/internal/limiter"
	"github.com/tokenweir/tokenweir/internal/policy"
	"github.com/tokenweir/tokenweir/internal/simengine"
	"github.com/tokenweir/tokenweir/internal/testkit/pipenet"
	"github.com/tokenweir/tokenweir/internal/testkit/redistest"
)

// Config says what to run. The zero value is one limiter, the memory store and the default simulator, on loopback.
type Config struct {
	Limiters int
	// Redis, if set, replaces the memory store.
	Redis *redistest.Server
	// Virtual connects everything in memory, for a test inside testing/synctest.
	Virtual bool

	Engine simengine.Config
	// Wrap, if set, stands between the limiters and the simulator.
	Wrap func(engine http.Handler) http.Handler
	// Upstream, if set, is the URL of an engine to use in place of the simulator.
	Upstream string

	// Options are the limiters'. The rig fills in their names, upstream, store and log.
	Options limiter.Options
}

// Rig is a running system. It stops when the test ends.
type Rig struct {
	// Engine is nil when Config.Upstream is set.
	Engine *simengine.Engine
	// Client reaches the limiters at URL.
	Client *http.Client

	t      testing.TB
	config Config
	policy *policy.Policy
	ledger ledger.Reader
	pods   []*pod
	log    lockedBuffer
}

type pod struct {
	limiter *limiter.Limiter
	address string
	pipe    *pipenet.Listener
	stop    func()
}

// Start runs the limiters on a policy.
func Start(t testing.TB, p *policy.Policy, config Config) *Rig {
	t.Helper()
	r := &Rig{t: t, config: config, policy: p, pods: make([]*pod, max(config.Limiters, 1))}
	options := &r.config.Options
	options.Log = slog.New(slog.NewJSONHandler(&r.log, nil))
	if config.Redis == nil {
		options.Memory = limiter.NewMemory(time.Now)
		r.ledger = options.Memory.Ledger
	} else {
		// A busy test machine must not pass for an outage.
		options.RedisTimeout = cmp.Or(options.RedisTimeout, 30*time.Second)
		r.ledger = ledger.NewRedis(redistest.Open(t, config.Redis.Config()))
	}
	if options.Upstream = config.Upstream; options.Upstream == "" {
		r.startEngine()
	}
	transport := &http.Transport{MaxIdleConnsPerHost: 256, DisableCompression: true}
	if config.Virtual {
		transport.DialContext = r.dialPod
	}
	r.Client = &http.Client{Transport: transport}
	r.startPods()
	t.Cleanup(r.stopPods)
	return r
}

func (r *Rig) startEngine() {
	r.Engine = simengine.New(r.config.Engine)
	var handler http.Handler = r.Engine
	if r.config.Wrap != nil {
		handler = r.config.Wrap(handler)
	}
	if r.config.Virtual {
		listener, stop := pipenet.Serve(handler)
		r.config.Options.Upstream, r.config.Options.Dial = "http://engine.test", listener.Dial
		r.t.Cleanup(stop)
	} else {
		server := httptest.NewServer(handler)
		r.config.Options.Upstream = server.URL
		r.t.Cleanup(server.Close)
	}
	r.t.Cleanup(r.Engine.Close)
}

func (r *Rig) startPods() {
	r.t.Helper()
	listeners := make([]net.Listener, len(r.pods))
	for i := range r.pods {
		options := r.config.Options
		options.Name = fmt.Sprintf("pod-%d", i)
		p := &pod{}
		var err error
		if p.limiter, err = limiter.New(options); err != nil {
			r.t.Fatal(err)
		}
		if r.config.Virtual {
			p.pipe, p.address = pipenet.Listen(), options.Name+".test:80"
			listeners[i] = p.pipe
		} else {
			if listeners[i], err = new(net.ListenConfig).Listen(r.t.Context(), "tcp", "127.0.0.1:0"); err != nil {
				r.t.Fatal(err)
			}
			p.address = listeners[i].Addr().String()
		}
		r.pods[i] = p
	}
	r.Apply(r.policy)
	for i, p := range r.pods {
		ctx, cancel := context.WithCancel(context.Background())
		served := make(chan error, 1)
		go func() { served <- p.limiter.Serve(ctx, listeners[i], nil) }()
		p.stop = sync.OnceFunc(func() {
			cancel()
			if err := <-served; err != nil {
				r.t.Errorf("limiter %d: %v", i, err)
			}
		})
	}
}

func (r *Rig) stopPods() {
	r.Client.CloseIdleConnections()
	var stopping sync.WaitGroup
	for _, p := range r.pods {
		stopping.Go(p.stop)
	}
	stopping.Wait()
}

func (r *Rig) dialPod(ctx context.Context, network, address string) (net.Conn, error) {
	for _, p := range r.pods {
		if p.address == address {
			return p.pipe.Dial(ctx, network, address)
		}
	}
	return nil, fmt.Errorf("no limiter at %s", address)
}

// Apply puts a policy in force on every limiter. Limiters keep it, so it must not be changed afterwards.
func (r *Rig) Apply(p *policy.Policy) {
	r.t.Helper()
	if r.policy = p; r.config.Redis != nil && p.Redis == nil {
		p.Redis = new(r.config.Redis.Config())
	}
	for _, pod := range r.pods {
		if err := pod.limiter.Apply(p); err != nil {
			r.t.Fatal(err)
		}
	}
}

// Restart stops every limiter, which stores all its usage, and starts new ones after a pause.
// In virtual time this is the quick way to let hours pass.
func (r *Rig) Restart(pause time.Duration) {
	r.t.Helper()
	r.stopPods()
	time.Sleep(pause)
	r.startPods()
}

// URL is the address of a limiter. Numbers past the last wrap around.
func (r *Rig) URL(pod int) string { return "http://" + r.pods[pod%len(r.pods)].address }

// Log returns the JSON lines that the limiters have logged.
func (r *Rig) Log() string {
	r.log.mu.Lock()
	defer r.log.mu.Unlock()
	return r.log.text.String()
}

type lockedBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}
