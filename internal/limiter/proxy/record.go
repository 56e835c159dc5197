package proxy

import (
	"context"
	"crypto/rand"
	"log/slog"
	"sync"
	"time"

	"github.com/tokenweir/tokenweir/internal/limiter/llmapi"
	"github.com/tokenweir/tokenweir/internal/limiter/quota"
	"github.com/tokenweir/tokenweir/internal/meter"
	"github.com/tokenweir/tokenweir/internal/policy"
)

const (
	maxRequestIDBytes = 128
	// In each tick, this many refusals are logged for one tenant and cause, and this many in all.
	loggedEach  = 10
	loggedTotal = 200
)

// requestID is the client's id for the request, or one of ours.
func (x *exchange) requestID() string {
	if x.id == "" {
		if x.id = x.r.Header.Get("X-Request-Id"); x.id == "" || len(x.id) > maxRequestIDBytes {
			x.id = "req_" + rand.Text()
		}
	}
	return x.id
}

// record counts and logs a refusal, or one that Observe mode let through.
func (x *exchange) record(p *problem, observed bool) {
	if observed && x.decided {
		return
	}
	proxy, decision, tenant := x.proxy, decisionRefuse, ""
	if observed {
		decision = decisionWouldRefuse
	}
	if !x.decided || p.cause == causeEngine {
		proxy.metrics.decisions.WithLabelValues(decision, p.cause).Inc()
	}
	x.decided = true
	if x.terms != nil {
		tenant = x.terms.Tenant.ID
		x.terms.CountRefusal(p.cause, observed, x.start)
	}
	if !proxy.config.LogRequests && !proxy.sampler.allow(tenant, p.cause) {
		return
	}
	attributes := append(x.logAttributes(),
		slog.String("limit", p.cause), slog.Int("status", p.answer.Status), slog.Float64("wait", p.retryAfter.Seconds()))
	if r := p.quota; r != nil && r.Reason != quota.Unavailable {
		figure := func(amount int64) float64 { return policy.Figure(r.Meter.Unit, amount) }
		attributes = append(attributes,
			slog.Float64("asked", figure(r.Asked)), slog.Float64("remaining", figure(r.Remaining)), slog.Float64("held", figure(r.Held)))
	}
	message := "refused"
	if observed {
		message = "would refuse"
	}
	proxy.config.Log.LogAttrs(context.Background(), slog.LevelInfo, message, append(attributes, slog.String("reason", p.answer.Message))...)
}

func (x *exchange) logAttributes() []slog.Attr {
	attributes := []slog.Attr{slog.String("requestId", x.requestID())}
	if x.route != nil {
		attributes = append(attributes, slog.String("route", x.route.Path))
	}
	if t := x.terms; t != nil {
		attributes = append(attributes, slog.String("tenant", t.Tenant.ID), slog.String("key", t.KeyName))
		if t.User != "" {
			attributes = append(attributes, slog.String("user", t.User))
		}
		if t.Session != "" {
			attributes = append(attributes, slog.String("session", t.Session))
		}
	}
	return attributes
}

func (x *exchange) recordAdmission() {
	m := x.proxy.metrics
	var queued time.Duration
	if x.route.Class == llmapi.Metered {
		queued = x.ticket.Waited()
		m.queueWait.Observe(queued.Seconds())
	}
	if x.decided {
		return
	}
	x.decided = true
	switch {
	case x.grant.Delay > 0 || x.grant.Waited:
		m.decisions.WithLabelValues(decisionDelay, causeQuota).Inc()
	case queued > 0:
		m.decisions.WithLabelValues(decisionDelay, causeCapacity).Inc()
	case x.grant.WouldDelay:
		m.decisions.WithLabelValues(decisionWouldDelay, causeQuota).Inc()
	case x.observe && x.ticket != nil && x.ticket.WouldWait():
		m.decisions.WithLabelValues(decisionWouldDelay, causeCapacity).Inc()
	default:
		m.allowed.Inc()
	}
}

func (x *exchange) recordUse(use quota.Use, how outcome, now time.Time) {
	m := x.proxy.metrics
	m.inputTokens.Add(float64(max(use.Input, 0)))
	m.cachedTokens.Add(float64(max(use.Cached, 0)))
	m.outputTokens.Add(float64(max(use.Output, 0)))
	m.duration.Observe(now.Sub(x.start).Seconds())
	if !x.proxy.config.LogRequests {
		return
	}
	x.proxy.config.Log.LogAttrs(context.Background(), slog.LevelInfo, "served", append(x.logAttributes(),
		slog.Int("status", x.tally.status), slog.Bool("complete", how == finished),
		slog.Int64("inputTokens", use.Input), slog.Int64("cachedTokens", use.Cached), slog.Int64("outputTokens", use.Output),
		slog.Float64("gpuSeconds", policy.Figure(meter.GPUMicros, use.GPU.Microseconds())),
		slog.Float64("wait", x.tally.dispatched.Sub(x.start).Seconds()), slog.Float64("seconds", now.Sub(x.start).Seconds()))...)
}

// sampler keeps a storm from flooding the log, and one tenant's storm from hiding another's refusal.
type sampler struct {
	mu      sync.Mutex
	counts  map[[2]string]int
	logged  int
	skipped int64
}

func (s *sampler) allow(tenant, cause string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := [2]string{tenant, cause}
	if s.logged >= loggedTotal || s.counts[key] >= loggedEach {
		s.skipped++
		return false
	}
	if s.counts == nil {
		s.counts = map[[2]string]int{}
	}
	s.counts[key]++
	s.logged++
	return true
}

func (s *sampler) flush(log *slog.Logger) {
	s.mu.Lock()
	skipped := s.skipped
	s.counts, s.logged, s.skipped = nil, 0, 0
	s.mu.Unlock()
	if skipped > 0 {
		log.Info("refusals not logged", "count", skipped)
	}
}
