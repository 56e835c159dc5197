package limiter

import (
	"context"
	"time"
)

const (
	engineInterval = time.Second
	// A hosted API is asked for its models only this often.
	hostedInterval = time.Minute
	// An engine that answers no health check for this long has hung, and its silent requests are cut.
	hungAfter = 30 * time.Second
)

// watchEngine follows the engine's health, what it serves, and whether it can be reached around us.
func (l *Limiter) watchEngine(ctx context.Context) {
	answered := time.Now()
	for {
		interval := engineInterval
		wasHealthy := l.engineHealthy.Load()
		healthy, err := l.engine.Healthy(ctx)
		if err == nil {
			answered = time.Now()
		} else if time.Since(answered) > hungAfter {
			l.proxy.AbortSilent(time.Now().Add(-hungAfter))
		}

		// A restarted engine may serve something else.
		if healthy && (!wasHealthy || !l.engine.Info(ctx).VLLM) {
			if healthy = l.engine.Probe(ctx) == nil; healthy {
				hosted := !l.engine.Info(ctx).VLLM
				l.reconfigure(func() { l.hosted = hosted })
				if hosted && l.options.PodIP == "" {
					interval, answered = hostedInterval, time.Now().Add(hostedInterval)
				}
			}
		}

		exposed := l.options.PodIP != "" && l.engine.AnswersOn(ctx, l.options.PodIP)
		if l.engineExposed.Swap(exposed) != exposed {
			l.log.Warn("the engine's exposure on the pod's address changed", "exposed", exposed)
			l.reportSoon()
		}
		if l.engineHealthy.Swap(healthy) != healthy {
			l.reportSoon()
		}
		if !sleep(ctx, interval) {
			return
		}
	}
}
