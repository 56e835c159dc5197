package top

import "time"

const (
	// paceWindow is how far back the recent pace looks: between one and two of these.
	paceWindow = 2 * time.Minute
	// minPaceSpan keeps a single request from counting as a pace.
	minPaceSpan = 15 * time.Second
)

// pace follows budgets from one summary to the next. Status gives only a period's average,
// which says little of a loop that began a minute ago.
type pace map[budget][2]spend // the older mark, then the newer

type budget struct {
	namespace, owner, scope, subject, name string
}

type spend struct {
	at   time.Time
	used float64
}

// hasten brings forward the exhaustion of budgets that are going faster than their average,
// and returns what to remember for the next summary.
func (p pace) hasten(s *Summary) pace {
	next := make(pace, len(p))
	if s.Cluster != nil {
		p.follow(next, s.Time, s.Cluster)
	}
	for i := range s.Pools {
		p.follow(next, s.Time, &s.Pools[i].Owner)
	}
	for i := range s.Tenants {
		p.follow(next, s.Time, &s.Tenants[i].Owner)
	}
	return next
}

func (p pace) follow(next pace, now time.Time, owner *Owner) {
	for i := range owner.Limits {
		limit := &owner.Limits[i]
		if limit.Since == nil || limit.ResetAt == nil {
			continue
		}
		id, latest := budget{owner.Namespace, owner.Name, limit.Scope, limit.Subject, limit.Name}, spend{now, limit.Used}
		marks, known := p[id]
		switch {
		case !known || latest.used < marks[1].used:
			marks = [2]spend{latest, latest}
		case now.Sub(marks[1].at) >= paceWindow:
			marks = [2]spend{marks[1], latest}
		}
		next[id] = marks

		span, spent := now.Sub(marks[0].at), latest.used-marks[0].used
		if span < minPaceSpan || spent <= 0 {
			continue
		}
		left := max(0, limit.Limit-limit.Used) / spent * span.Seconds()
		if left < limit.ResetAt.Sub(now).Seconds() && (limit.ExhaustedInSeconds == nil || int64(left) < *limit.ExhaustedInSeconds) {
			limit.ExhaustedInSeconds = new(int64(left))
		}
	}
}
