package meter

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tokenweir/tokenweir/internal/redisconn"
)

const (
	// linger is how long a write waits for a take to ride with.
	linger = time.Millisecond
	// batchItems keeps a script call to a few milliseconds.
	batchItems = 256
	// A lane whose batch failed tries again at these intervals, and one without work ends after laneIdle.
	firstRetry, lastRetry = 50 * time.Millisecond, 500 * time.Millisecond
	laneIdle              = 5 * time.Second
	// maxIdleLanes keeps a cluster's many tags from leaving a goroutine each.
	maxIdleLanes = 64
)

var (
	errNoAnswer    = errors.New("no answer in time")
	errNowACluster = errors.New("the configuration changed to a cluster")
)

// lane sends parcels to Redis in order, one batch at a time. It sends a batch again until it is answered, and the
// script applies it only once. A single server has one lane. In a cluster each busy tag has its own, so that
// a shard that is down stops only its own tags. The store's mutex guards the lane.
type lane struct {
	store *Redis
	name  string

	queue    []*parcel
	open     map[string]*parcel // the last queued parcel of each tag
	renewals map[*claim]struct{}
	batch    []*parcel // in flight
	// down is why takes are being turned away, or nil.
	down error

	due, lingering bool
	wake           chan struct{}
	lingerTimer    *time.Timer
	watchdog       *time.Timer
	// watched is the sequence number in flight, and overdue one that has had its first warning.
	watched, overdue int64

	// Only the lane's goroutine uses these.
	call      scriptCall
	reply     reply
	writerKey string
}

func (s *Redis) startLane(name string) *lane {
	l := &lane{
		store: s, name: name, open: map[string]*parcel{}, renewals: map[*claim]struct{}{}, wake: make(chan struct{}, 1),
		writerKey: redisconn.Key(name, "writer", s.id),
	}
	l.lingerTimer = time.AfterFunc(laneIdle, l.endLinger)
	l.watchdog = time.AfterFunc(laneIdle, l.checkProgress)
	s.lanes[name] = l
	go l.run()
	return l
}

// parcel returns a queued parcel with room for one operation on the parts.
func (l *lane) parcel(tag string, parts []part) *parcel {
	if p := l.open[tag]; p != nil && p.fits(parts) {
		return p
	}
	return l.newParcel(tag)
}

func (l *lane) newParcel(tag string) *parcel {
	p := l.store.spareParcel()
	p.tag, p.follows = tag, l.open[tag] != nil
	l.open[tag], l.queue = p, append(l.queue, p)
	return p
}

func (l *lane) sendNow() {
	if l.due {
		return
	}
	l.due = true
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// sendSoon sends within linger. The timer is never stopped, as setting one for every request would cost more.
func (l *lane) sendSoon() {
	if !l.due && !l.lingering {
		l.lingering = true
		l.lingerTimer.Reset(linger)
	}
}

func (l *lane) endLinger() {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	l.lingering = false
	if l.hasWork() {
		l.sendNow()
	}
}

func (l *lane) hasWork() bool { return len(l.queue) > 0 || len(l.renewals) > 0 }

func (l *lane) run() {
	idle := time.NewTicker(laneIdle)
	defer idle.Stop()
	for worked := false; ; {
		select {
		case <-l.wake:
			worked = true
			for l.sendBatch() {
			}
			if l.name != sharedLane && l.retire(maxIdleLanes) {
				return
			}
		case <-idle.C:
			if !worked && l.retire(0) {
				return
			}
			worked = false
		case <-l.store.closed:
			for l.sendBatch() {
			}
			if l.retire(0) {
				return
			}
		}
	}
}

// retire ends the lane if it has no work, and the store has more than so many lanes.
func (l *lane) retire(keep int) bool {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	if l.hasWork() || len(l.store.lanes) <= keep {
		return false
	}
	l.lingerTimer.Stop()
	l.watchdog.Stop()
	delete(l.store.lanes, l.name)
	return true
}

// sendBatch sees one batch through, and reports whether another is due.
func (l *lane) sendBatch() bool {
	// Let the requests that are ready to run join in.
	runtime.Gosched()
	s := l.store
	s.mu.Lock()
	defer s.mu.Unlock()
	if !l.seal() {
		return false
	}
	s.mu.Unlock()
	answer, err := l.exchange()
	s.mu.Lock()
	s.lastAnswered, l.watched = max(s.lastAnswered, l.watched), 0
	if errors.Is(err, errNowACluster) {
		l.queue, l.batch, l.due = slices.Concat(l.batch, l.queue), nil, true
		return true
	}

	// Takes stay away until they would not wait long behind the replay.
	if l.down != nil && l.backlog() <= batchItems {
		l.down = nil
	}
	if err == nil {
		l.reply.open(answer)
	}
	for _, p := range l.batch {
		if p.err = err; err == nil {
			p.err = s.deliver(p, &l.reply)
		}
		s.finish(p)
	}
	l.batch = l.batch[:0]
	return l.due
}

func (l *lane) backlog() (items int) {
	for _, p := range l.queue {
		items += p.items()
	}
	return items
}

// seal moves the front of the queue into a batch, and encodes that.
func (l *lane) seal() bool {
	s := l.store
	l.packRenewals()
	cluster, items := s.isCluster(), 0
	for _, p := range l.queue {
		if len(l.batch) > 0 && (cluster || p.follows || items+p.items() > batchItems) {
			break
		}
		if l.open[p.tag] == p {
			delete(l.open, p.tag)
		}
		l.batch, items = append(l.batch, p), items+max(1, p.items())
	}
	l.queue = slices.Delete(l.queue, 0, len(l.batch))
	if l.due = len(l.queue) > 0; len(l.batch) == 0 {
		l.down = nil
		return false
	}

	writerKey := l.writerKey
	if cluster && l.name == sharedLane {
		// This is what was queued before the configuration changed.
		writerKey = redisconn.Key(l.batch[0].tag, "writer", s.id+"-shared")
	}
	s.sequence++
	now, fixedTime := s.clock()
	l.call.encode(writerKey, s.sequence, l.batch, now, fixedTime)
	l.call.oneSlot = cluster
	l.watched = s.sequence
	l.watchdog.Reset(s.firstWarning())
	return true
}

func (l *lane) packRenewals() {
	if len(l.renewals) == 0 {
		return
	}
	for c := range l.renewals {
		// After a change of mode, another lane may have seen to the hold.
		if c.wanted != nil && !c.busy {
			l.store.pack(l, c, c.wanted)
		}
	}
	clear(l.renewals)
}

// exchange sends the batch until it is answered, or can never be.
func (l *lane) exchange() ([]byte, error) {
	ctx, conn := context.Background(), l.store.conn
	for pause := time.Duration(0); ; pause = min(max(2*pause, firstRetry), lastRetry) {
		client := conn.Client()
		cluster, isCluster := client.(*redis.ClusterClient)
		if isCluster && !l.call.oneSlot {
			return nil, errNowACluster
		}
		answer, err := l.call.run(ctx, client)
		if err == nil {
			return answer, nil
		}
		if l.store.isClosed() {
			return nil, unavailable(err)
		}
		if isCluster {
			cluster.ReloadState(ctx)
		}
		// One broken connection is not yet an outage.
		if pause > 0 {
			l.store.mu.Lock()
			l.markDown(err, true)
			l.store.mu.Unlock()
			time.Sleep(pause)
		}
	}
}

// checkProgress runs when a batch is late. It gives a warning first: if it was this process that stalled,
// the answer is already there, and only needs a moment to be read.
func (l *lane) checkProgress() {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	switch {
	case l.watched == 0 || l.down != nil:
	case l.overdue != l.watched:
		l.overdue = l.watched
		l.watchdog.Reset(l.store.timeout / 5)
	default:
		l.store.lastUnanswered = max(l.store.lastUnanswered, l.watched)
		l.markDown(errNoAnswer, false)
	}
}

// markDown answers the waiting takes. Reads have their own deadlines, and end only when a call has failed.
func (l *lane) markDown(cause error, failReads bool) {
	l.down = unavailable(cause)
	fail := func(c *claim) bool {
		if failReads || !c.peek {
			c.fail(l.down)
		}
		return c.abandoned
	}
	for _, p := range l.batch {
		for _, c := range p.takes {
			fail(c)
		}
	}
	for _, p := range l.queue {
		p.takes = slices.DeleteFunc(p.takes, fail)
	}
}

func unavailable(cause error) error { return fmt.Errorf("%w: %w", ErrUnavailable, cause) }
