package limiter

import (
	"fmt"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// endpointsDelay is how long a deleted pod may still be sent new connections.
const endpointsDelay = 5 * time.Second

func (l *Limiter) adminHandler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := l.Ready(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	})
	mux.HandleFunc("GET /drain", l.serveDrain)
	mux.Handle("GET /metrics", promhttp.HandlerFor(l.registry(), promhttp.HandlerOpts{DisableCompression: true, MaxRequestsInFlight: 8}))
	return mux
}

// serveDrain is the engine's preStop hook: it answers once nothing is in flight. Anyone can call it,
// so it refuses no request and leaves nothing changed.
func (l *Limiter) serveDrain(w http.ResponseWriter, r *http.Request) {
	defer l.proxy.CloseConnections()()
	if !sleep(r.Context(), endpointsDelay) {
		return
	}
	for {
		// A connection left open could bring a request while the engine is stopping.
		l.conns.CloseAll(http.StateIdle)
		if l.proxy.InFlight() == 0 || !sleep(r.Context(), 100*time.Millisecond) {
			break
		}
	}
	_, _ = fmt.Fprintln(w, "drained")
}

func (l *Limiter) registry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	registry.MustRegister(l.proxy.Collectors()...)
	gauge := func(name, help string, value func() int) {
		registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help},
			func() float64 { return float64(value()) }))
	}
	flag := func(name, help string, value func() bool) {
		gauge(name, help, func() int { return map[bool]int{true: 1}[value()] })
	}
	counter := func(name, help string, value func() int64) {
		registry.MustRegister(prometheus.NewCounterFunc(prometheus.CounterOpts{Name: name, Help: help},
			func() float64 { return float64(value()) }))
	}
	gauge("tokenweir_queue_length", "Requests waiting for capacity.", func() int { return l.queue.Stats().Waiting })
	gauge("tokenweir_slots", "Sequences that may run at once.", func() int { return l.queue.Stats().Slots })
	gauge("tokenweir_slots_busy", "Sequences running.", func() int { return l.queue.Stats().Busy })
	gauge("tokenweir_open_holds", "Metered requests under way, waiting or running.", l.proxy.InFlight)
	gauge("tokenweir_body_bytes", "Memory counted against open requests and their bodies.", func() int { return int(l.proxy.MemoryInUse()) })
	gauge("tokenweir_connections", "Open client connections.", l.conns.Len)
	gauge("tokenweir_store_unreplayed", "Usage records waiting for Redis to come back.",
		func() int { return l.currentBackend().health().Unreplayed })
	flag("tokenweir_store_degraded", "1 while Redis does not answer.", func() bool { return l.currentBackend().health().Degraded })
	flag("tokenweir_engine_exposed", "1 while the engine answers on the pod's address.", l.engineExposed.Load)
	flag("tokenweir_policy_unreadable", "1 while the newest policy is not wholly in force.", func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return l.policyError != ""
	})
	counter("tokenweir_store_dropped_total", "Usage records lost because too many waited for Redis.",
		func() int64 { return l.currentBackend().health().Dropped })
	counter("tokenweir_upstream_retries_total", "Requests sent again because they had not reached the engine.", l.engine.Retries)
	return registry
}
