// Package limiter assembles the data plane: the proxy, its policy, reports, readiness, draining and metrics.
// The sidecar, `tokenweir serve` and the demo all run it.
package limiter

import (
	"context"
	"log/slog"
	"net"
	"time"

	"github.com/tokenweir/tokenweir/internal/fleet"
	"github.com/tokenweir/tokenweir/internal/ledger"
	"github.com/tokenweir/tokenweir/internal/meter"
)

// Options are the settings that belong to one limiter rather than to its pool.
type Options struct {
	// Name identifies the limiter among its pool's: the pod's name.
	Name string
	// Upstream is the engine's base URL, and UpstreamKey the engine's own API key, if it has one.
	Upstream, UpstreamKey string
	// RootPath is a prefix under which the engine also serves its routes.
	RootPath string
	// GPUs is how many the engine has; 0 counts as 1.
	GPUs float64
	// MaxNumSeqs and MaxNumBatchedTokens are the engine's settings of those names, or 0 if unknown.
	MaxNumSeqs, MaxNumBatchedTokens int
	// PodIP, if set, is an address on which the engine must not answer.
	PodIP string

	// Memory replaces Redis. Without it the limiter connects to the Redis that its policy names.
	Memory *Memory
	// RedisTimeout is how long Redis may be silent before it counts as down; 0 is meter.DefaultTimeout.
	RedisTimeout time.Duration
	// OwnRule derives the fill rate here, from all the pool's reports, where there is no manager to do it.
	OwnRule bool

	// Log receives refusals and events; nil discards them. LogRequests adds a line for every request.
	Log         *slog.Logger
	LogRequests bool
	// Dial connects to the engine; nil uses TCP.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// Memory is shared state for limiters in one process.
type Memory struct {
	Store  meter.Store
	Ledger ledger.Reader
	Board  fleet.Board
}
