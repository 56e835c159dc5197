package capacity

import (
	"time"

	"github.com/tokenweir/tokenweir/internal/fleet"
)

// Advice says what to change about a pool. It is the zero value when there is nothing to say.
// Its text holds no measurement, so it changes only when the situation does.
type Advice struct {
	Reason, Message string
}

// The reasons for advice.
const (
	ReasonUnderused        = "Underused"
	ReasonRefusingWhenIdle = "RefusingWhenIdle"
)

const (
	underusedMessage = "For an hour hardly any request has waited and under 10% of the slots were in use: " +
		"run fewer replicas, or raise the tenants' limits."
	refusingMessage = "The fill rate is turning requests away while slots stand idle: raise spec.capacity.borrowBelowPercent " +
		"(100 uses every slot, at the cost of latency), or add replicas."

	quietPeriod  = time.Hour
	quietUse     = 0.10
	quietWaiting = 0.01 // of the requests dispatched
	// Use is judged over stretches, so that one short burst does not hide an idle hour.
	stretchLength  = 5 * time.Minute
	refusingPeriod = 5 * time.Minute
)

// advisor turns the pods' running totals into advice.
type advisor struct {
	previous    map[string]fleet.Report
	lastStep    time.Time
	stretch     stretch
	quietSince  time.Time
	refusedIdle time.Time
}

// stretch sums what happened in a pool since start.
type stretch struct {
	start                        time.Time
	dispatched, waited           int64
	slotSeconds, busySlotSeconds float64
}

func (s stretch) quiet() bool {
	return float64(s.waited) <= quietWaiting*float64(s.dispatched) && s.busySlotSeconds < quietUse*s.slotSeconds
}

func (a *advisor) step(now time.Time, reports []fleet.Report) Advice {
	if a.lastStep.IsZero() || len(reports) == 0 {
		a.stretch, a.quietSince = stretch{start: now}, now
	}
	current := make(map[string]fleet.Report, len(reports))
	for _, r := range reports {
		current[r.Pod] = r
		// A pod's first report is only a baseline: its totals may be days old.
		if before, ok := a.previous[r.Pod]; ok && before.Started.Equal(r.Started) {
			a.add(now, before.Load, r.Load)
		}
	}
	a.previous, a.lastStep = current, now

	if now.Sub(a.stretch.start) >= stretchLength {
		if !a.stretch.quiet() {
			a.quietSince = now
		}
		a.stretch = stretch{start: now}
	}
	switch {
	case now.Sub(a.refusedIdle) < refusingPeriod:
		return Advice{ReasonRefusingWhenIdle, refusingMessage}
	case now.Sub(a.quietSince) >= quietPeriod:
		return Advice{ReasonUnderused, underusedMessage}
	}
	return Advice{}
}

func (a *advisor) add(now time.Time, before, after fleet.Load) {
	a.stretch.dispatched += after.DispatchedTotal - before.DispatchedTotal
	a.stretch.waited += after.WaitedTotal - before.WaitedTotal
	a.stretch.busySlotSeconds += after.BusySlotSeconds - before.BusySlotSeconds
	a.stretch.slotSeconds += float64(after.Slots) * now.Sub(a.lastStep).Seconds()
	if after.RefusedTotal > before.RefusedTotal {
		a.quietSince = now
	}
	if after.RefusedIdleTotal > before.RefusedIdleTotal {
		a.refusedIdle = now
	}
}
