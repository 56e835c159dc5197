package limiter

import (
	"context"
	"time"

	"github.com/tokenweir/tokenweir/internal/capacity"
	"github.com/tokenweir/tokenweir/internal/fleet"
	"github.com/tokenweir/tokenweir/internal/policy"
)

func (l *Limiter) reportSoon() {
	select {
	case l.reportNow <- struct{}{}:
	default:
	}
}

// report posts the limiter's state and takes up the pool's rule. While that fails, the last rule stays.
func (l *Limiter) report(ctx context.Context) {
	ticker := time.NewTicker(fleet.ReportInterval)
	defer ticker.Stop()
	var own ownRule
	for {
		select {
		case <-ticker.C:
		case <-l.reportNow:
		case <-ctx.Done():
			return
		}
		l.mu.Lock()
		backend, pool := l.backend, l.pool
		report := fleet.Report{Pod: l.options.Name, Started: l.started, PolicyVersion: l.version, PolicyError: l.policyError}
		l.mu.Unlock()
		if backend == nil {
			continue
		}
		report.Ready = l.Ready() == nil && l.engineHealthy.Load() && !l.proxy.Draining()
		report.EngineExposed, report.StoreDegraded = l.engineExposed.Load(), backend.health().Degraded
		report.Load, report.Latency, report.Active = l.queue.Stats(), l.latency.Encode(time.Now()), backend.keeper.Active()

		attempt, cancel := context.WithTimeout(ctx, fleet.ReportInterval)
		rule, err := backend.board.Report(attempt, pool.ID, report)
		if err == nil && l.options.OwnRule {
			rule, err = own.derive(attempt, backend.board, pool, rule)
		}
		cancel()
		// No rule means that Redis came back empty, not that the pool has no limit.
		if err == nil && rule != (fleet.Rule{}) {
			l.reconfigure(func() { l.rule = rule })
		}
	}
}

// ownRule does the manager's part where there is none. Every limiter of the pool derives the rule from
// the same reports, so they agree without a leader.
type ownRule struct {
	governor capacity.Governor
	due      time.Time
	rule     fleet.Rule
}

func (o *ownRule) derive(ctx context.Context, board fleet.Board, pool *policy.Pool, posted fleet.Rule) (fleet.Rule, error) {
	reports, err := board.Reports(ctx, pool.ID)
	if err != nil {
		return fleet.Rule{}, err
	}
	ready := 0
	for i := range reports {
		if reports[i].Ready {
			ready++
		}
	}
	now := time.Now()
	if ready == o.rule.Pods && now.Before(o.due) {
		return o.rule, nil
	}
	o.governor.Seed(posted.LatencySeconds)
	o.rule, _ = o.governor.Step(now, pool.Capacity, reports)
	o.due = now.Add(capacity.Interval)
	return o.rule, board.SetRule(ctx, pool.ID, o.rule)
}
