package proxy

import "github.com/prometheus/client_golang/prometheus"

// The values of the decision label, and the cause of every delay that is not for capacity.
const (
	decisionAllow       = "allow"
	decisionDelay       = "delay"
	decisionRefuse      = "refuse"
	decisionWouldDelay  = "would_delay"
	decisionWouldRefuse = "would_refuse"
	causeQuota          = "quota"
)

// metrics name no tenant, since the admin port has no authentication.
type metrics struct {
	decisions, tokens                                *prometheus.CounterVec
	allowed, inputTokens, cachedTokens, outputTokens prometheus.Counter
	queueWait, firstToken, duration                  prometheus.Histogram
}

func newMetrics() *metrics {
	histogram := func(name, help string) prometheus.Histogram {
		return prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: name, Help: help, Buckets: []float64{.005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 120, 300},
		})
	}
	m := &metrics{
		decisions: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "tokenweir_decisions_total", Help: "Requests by what was decided and why.",
		}, []string{"decision", "cause"}),
		tokens: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "tokenweir_pod_tokens_total", Help: "Tokens charged on this pod. Input includes cached.",
		}, []string{"type"}),
		queueWait:  histogram("tokenweir_queue_wait_seconds", "Time that dispatched requests waited for capacity."),
		firstToken: histogram("tokenweir_time_to_first_token_seconds", "Time from a stream's arrival to its first token, waiting included."),
		duration:   histogram("tokenweir_request_duration_seconds", "Time from a request's arrival until the engine was done with it."),
	}
	m.allowed = m.decisions.WithLabelValues(decisionAllow, "none")
	m.inputTokens, m.cachedTokens = m.tokens.WithLabelValues("input"), m.tokens.WithLabelValues("cached")
	m.outputTokens = m.tokens.WithLabelValues("output")
	return m
}

// Collectors returns the proxy's metrics.
func (p *Proxy) Collectors() []prometheus.Collector {
	m := p.metrics
	return []prometheus.Collector{m.decisions, m.tokens, m.queueWait, m.firstToken, m.duration}
}

// MemoryInUse is how many bytes requests and their bodies are counted as occupying.
func (p *Proxy) MemoryInUse() int64 { return p.memory.inUse() }
