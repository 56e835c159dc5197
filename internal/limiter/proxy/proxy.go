// Package proxy is the limiter's HTTP handler.
package proxy

import (
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tokenweir/tokenweir/internal/capacity"
	"github.com/tokenweir/tokenweir/internal/limiter/engine"
	"github.com/tokenweir/tokenweir/internal/limiter/identity"
	"github.com/tokenweir/tokenweir/internal/limiter/llmapi"
	"github.com/tokenweir/tokenweir/internal/limiter/queue"
	"github.com/tokenweir/tokenweir/internal/limiter/quota"
	"github.com/tokenweir/tokenweir/internal/policy"
)

// Config is what a Proxy is made of.
type Config struct {
	Engine *engine.Client
	Queue  *queue.Queue
	// Latency receives the durations from which the fill rate is derived.
	Latency *capacity.Window
	// RootPath is a prefix under which routes are served too.
	RootPath string
	// MemoryBytes is how much all requests together may occupy.
	MemoryBytes int64
	Log         *slog.Logger
	LogRequests bool
}

// Proxy enforces a policy in front of one engine.
type Proxy struct {
	config   Config
	current  atomic.Pointer[snapshot]
	flights  flights
	memory   memory
	speed    speed
	metrics  *metrics
	sampler  sampler
	draining atomic.Int32
}

// snapshot is a policy, indexed.
type snapshot struct {
	pool      *policy.Pool
	cluster   policy.Stop
	directory *identity.Directory
	rules     *quota.Rules
}

// New makes a proxy. Until Apply it serves only the open routes.
func New(config Config) *Proxy {
	p := &Proxy{config: config, metrics: newMetrics()}
	p.config.RootPath = strings.TrimRight(config.RootPath, "/")
	p.memory.init(config.MemoryBytes)
	return p
}

// Apply puts a policy in force, and ends the requests that it stops.
func (p *Proxy) Apply(document *policy.Policy, keeper *quota.Keeper) {
	pool, cluster := document.Pool, document.Cluster
	next := &snapshot{pool: &pool, cluster: cluster.Stop, directory: identity.NewDirectory(document), rules: keeper.Rules(&pool, &cluster)}
	if previous := p.current.Swap(next); previous != nil {
		previous.rules.Retire()
	}
	for _, x := range p.flights.list() {
		x.review(next)
	}
}

// CloseConnections makes every answer end its connection, until the returned function is called.
// Clients then come back through the Service, which no longer leads to a pod that is stopping.
func (p *Proxy) CloseConnections() (undo func()) {
	p.draining.Add(1)
	return func() { p.draining.Add(-1) }
}

// Draining reports whether CloseConnections is in effect.
func (p *Proxy) Draining() bool { return p.draining.Load() > 0 }

// ServeHTTP routes the request and identifies its caller; serveMetered does the rest.
func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := &exchange{proxy: p, w: w, r: r, start: time.Now(), path: p.trimRoot(r.URL.Path)}
	x.route = llmapi.Lookup(r.Method, x.path)
	if p.Draining() {
		w.Header().Set("Connection", "close")
	}
	s := p.current.Load()
	open := x.route != nil && x.route.Class == llmapi.Open
	if s == nil {
		if open {
			x.forward(r)
		} else {
			x.refuse(noPolicy)
		}
		return
	}
	x.pool = s.pool
	credential, standing := s.directory.Authenticate(r.Header, x.start)
	x.standing = standing

	stop := s.stopped()
	switch {
	case open || (stop == nil && slices.Contains(s.pool.PassthroughPaths, x.path)):
		if credential != nil && barred(credential) {
			x.standing = identity.Barred
		}
		x.forward(r)
	case stop != nil && (x.route == nil || x.route.Class != llmapi.Quota):
		x.refuse(stop)
	case x.route == nil:
		x.serveUnlisted(s, credential)
	case !x.identify(s, credential):
	case x.route.Class == llmapi.Quota:
		x.serveQuota()
	default:
		x.serveMetered(s)
	}
}

func (p *Proxy) trimRoot(path string) string {
	if rest, ok := strings.CutPrefix(path, p.config.RootPath); ok && strings.HasPrefix(rest, "/") {
		return rest
	}
	return path
}
