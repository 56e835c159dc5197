package limiter

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/tokenweir/tokenweir/internal/limiter/proxy"
)

const (
	headerTimeout  = 10 * time.Second
	maxHeaderBytes = 32 << 10
	// idleTimeout is longer than load balancers', so that they close first and never write to a closing connection.
	idleTimeout = 620 * time.Second
	// shutdownTimeout is how long requests may finish once the limiter is told to stop. In a pod they have had
	// the engine's preStop hook for that already.
	shutdownTimeout = 20 * time.Second
	closeTimeout    = 5 * time.Second
)

// Serve runs the limiter until ctx ends. It then lets requests finish, stores their usage, and returns.
// Admin may be nil.
func (l *Limiter) Serve(ctx context.Context, traffic, admin net.Listener) error {
	background, stopBackground := context.WithCancel(context.WithoutCancel(ctx))
	var tasks sync.WaitGroup
	for _, task := range []func(context.Context){l.tick, l.watchEngine, l.report} {
		tasks.Go(func() { task(background) })
	}

	failed := make(chan error, 2)
	server := l.newServer(l.proxy)
	traffic = l.conns.Attach(server, traffic)
	tasks.Go(func() { failed <- server.Serve(traffic) })
	adminServer := l.newServer(l.adminHandler())
	adminServer.IdleTimeout = time.Minute
	if admin != nil {
		tasks.Go(func() { failed <- adminServer.Serve(admin) })
	}

	var err error
	select {
	case <-ctx.Done():
	case err = <-failed:
	}
	l.shutDown(background, server)
	_ = adminServer.Close()
	stopBackground()
	tasks.Wait()
	l.close(context.WithoutCancel(ctx))
	return err
}

func (l *Limiter) newServer(handler http.Handler) *http.Server {
	return &http.Server{
		Handler: handler, ReadHeaderTimeout: headerTimeout, ReadTimeout: proxy.ReadTimeout, IdleTimeout: idleTimeout,
		MaxHeaderBytes: maxHeaderBytes, ErrorLog: slog.NewLogLogger(l.log.Handler(), slog.LevelWarn),
	}
}

func (l *Limiter) shutDown(ctx context.Context, server *http.Server) {
	l.proxy.CloseConnections()
	l.reportSoon()
	patient, cancel := context.WithTimeout(ctx, shutdownTimeout)
	defer cancel()
	l.conns.CloseAll(http.StateNew) // Shutdown would give each 5 s to send a request
	if err := server.Shutdown(patient); errors.Is(err, context.DeadlineExceeded) {
		l.log.Warn("cutting the requests that are still open", "count", l.proxy.InFlight())
		l.proxy.AbortAll()
		last, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_ = server.Shutdown(last)
	}
	_ = server.Close()
	settling, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	l.awaitIdle(settling)
}

// awaitIdle returns once no metered request is under way, or ctx has ended.
func (l *Limiter) awaitIdle(ctx context.Context) {
	for l.proxy.InFlight() > 0 {
		if !sleep(ctx, 50*time.Millisecond) {
			return
		}
	}
}

func (l *Limiter) close(ctx context.Context) {
	l.engine.Close()
	l.mu.Lock()
	backend, pool := l.backend, l.pool
	l.mu.Unlock()
	if backend == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, closeTimeout)
	defer cancel()
	_ = backend.board.Withdraw(ctx, pool.ID, l.options.Name)
	if err := backend.close(ctx); err != nil {
		l.log.Error("some usage was not stored", "requests", backend.health().Unreplayed, "error", err)
	}
}

// tick does each second's upkeep. It never waits for the network, since leases depend on it.
func (l *Limiter) tick(ctx context.Context) {
	degraded := false
	for sleep(ctx, time.Second) {
		now := time.Now()
		l.conns.Tick()
		l.proxy.Tick(now)
		l.engine.Prune(now)
		if backend := l.currentBackend(); backend != nil {
			backend.keeper.Tick(now)
			if health := backend.health(); health.Degraded != degraded {
				degraded = health.Degraded
				l.log.Warn("the quota store's health changed", "degraded", degraded, "cause", health.Cause)
			}
		}
	}
}

// sleep is false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}
