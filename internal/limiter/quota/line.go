package quota

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tokenweir/tokenweir/internal/meter"
	"github.com/tokenweir/tokenweir/internal/policy"
)

// What is freed on another pod is found by asking again, at these intervals.
const (
	firstPoll = 5 * time.Millisecond
	lastPoll  = 100 * time.Millisecond
)

// lines holds the requests that wait for an account's running requests to end.
// Only the first of each line asks the store, however long the line is.
type lines struct {
	count atomic.Int32 // lets settling skip the lock
	mu    sync.Mutex
	byKey map[lineKey]*line
}

type lineKey struct {
	tag, name string
	// Batch requests keep their turn while they queue for the engine, so they have their own lines.
	batch bool
}

type line struct {
	key     lineKey
	members int
	turn    chan struct{}
	freed   chan struct{}
}

// place is a request's membership of a line.
type place struct {
	line  *line
	first bool
	poll  time.Duration
}

func (l *lines) join(key lineKey) *line {
	l.mu.Lock()
	defer l.mu.Unlock()
	joined := l.byKey[key]
	if joined == nil {
		if l.byKey == nil {
			l.byKey = map[lineKey]*line{}
		}
		joined = &line{key: key, turn: make(chan struct{}, 1), freed: make(chan struct{}, 1)}
		l.byKey[key] = joined
		l.count.Add(1)
	}
	joined.members++
	return joined
}

func (l *lines) leave(left *line) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if left.members--; left.members == 0 {
		delete(l.byKey, left.key)
		l.count.Add(-1)
	}
}

func (l *lines) wake(accounts []*meter.Account) {
	if l.count.Load() == 0 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, account := range accounts {
		for _, batch := range [...]bool{false, true} {
			if waiting := l.byKey[lineKey{account.Tag, account.Name, batch}]; waiting != nil {
				select {
				case waiting.freed <- struct{}{}:
				default:
				}
			}
		}
	}
}

// waitInLine returns when it is the request's turn to ask again, at the deadline, or when ctx ends.
func (g *Grant) waitInLine(ctx context.Context, refusal *Refusal, deadline time.Time) {
	g.Waited = true
	key := lineKey{refusal.account.Tag, refusal.account.Name, g.terms.Tenant.Priority == policy.Batch}
	if g.place.line == nil || g.place.line.key != key {
		g.leaveLine()
		g.place = place{line: g.terms.rules.keeper.lines.join(key), poll: firstPoll}
	}

	wait := time.Until(deadline)
	turn, freed := g.place.line.turn, g.place.line.freed
	if g.place.first {
		turn, wait = nil, min(wait, g.place.poll)
		g.place.poll = min(2*g.place.poll, lastPoll)
	} else {
		freed = nil
	}
	timer := time.NewTimer(wait)
	defer timer.Stop()
	select {
	case turn <- struct{}{}:
		g.place.first = true
	case <-freed:
	case <-timer.C:
	case <-ctx.Done():
	}
}

func (g *Grant) leaveLine() {
	if g.place.line == nil {
		return
	}
	if g.place.first {
		<-g.place.line.turn
	}
	g.terms.rules.keeper.lines.leave(g.place.line)
	g.place = place{}
}
