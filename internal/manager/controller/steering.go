package controller

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/tokenweir/tokenweir/internal/capacity"
	"github.com/tokenweir/tokenweir/internal/fleet"
	"github.com/tokenweir/tokenweir/internal/manager/status"
	"github.com/tokenweir/tokenweir/internal/policy"
)

const (
	// boardTimeout is how long a frozen Redis can delay a pool's next change.
	boardTimeout = time.Second
	// storeGrace keeps one slow answer out of the pool's conditions.
	storeGrace = 3 * time.Second
)

// steering sets one pool's rule.
type steering struct {
	governor capacity.Governor
	stepped  time.Time
	settings policy.Capacity
	rule     fleet.Rule
	advice   capacity.Advice

	reports      []fleet.Report
	failingSince time.Time
	failure      string
}

// consult reads the pods' reports, sets the rule, and fills in what both say. It returns the tenants that were active.
func (p *pools) consult(ctx context.Context, memory *poolMemory, pool *policy.Pool, pods *poolPods, seen *status.Fleet) (active []string) {
	ctx, cancel := context.WithTimeout(ctx, boardTimeout)
	defer cancel()
	s, now := &memory.steering, time.Now()

	versions := make(map[types.UID]string, len(pods.live))
	for _, pod := range pods.live {
		versions[pod.UID] = memory.versions[pod.UID]
	}
	memory.versions = versions

	reports, err := p.board.Reports(ctx, pool.ID)
	if err == nil {
		s.reports = nil
		for _, report := range reports {
			active = append(active, report.Active...)
			// A killed pod's report lingers for a few seconds.
			if pod := pods.live[report.Pod]; pod != nil {
				versions[pod.UID] = report.PolicyVersion
				report.Active = nil
				s.reports = append(s.reports, report)
			}
		}
		err = s.step(ctx, now, p.board, pool)
	}
	switch {
	case err == nil:
		s.failingSince, s.failure = time.Time{}, ""
	case s.failingSince.IsZero():
		s.failingSince = now
	case s.failure == "" && now.Sub(s.failingSince) >= storeGrace:
		s.failure, s.reports = err.Error(), nil
		ctrl.LoggerFrom(ctx).Error(err, "Cannot use Redis", "pool", pool.ID)
	}
	seen.Reports, seen.Rule, seen.Advice, seen.StoreError = s.reports, s.rule, s.advice.Message, s.failure
	return active
}

// step derives and posts the rule when it is due, or when what it follows from has changed.
func (s *steering) step(ctx context.Context, now time.Time, board fleet.Board, pool *policy.Pool) error {
	ready, slots := 0, 0
	for _, report := range s.reports {
		if report.Ready {
			ready++
			slots += report.Load.Slots
		}
	}
	unchanged := ready == s.rule.Pods && slots == s.rule.Concurrency && pool.Capacity == s.settings
	if unchanged && s.failingSince.IsZero() && now.Sub(s.stepped) < capacity.Interval {
		return nil
	}
	s.stepped, s.settings = now, pool.Capacity
	s.rule, s.advice = s.governor.Step(now, pool.Capacity, s.reports)
	return board.SetRule(ctx, pool.ID, s.rule)
}
