package meter

import (
	"context"
	"crypto/rand"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tokenweir/tokenweir/internal/ledger"
	"github.com/tokenweir/tokenweir/internal/redisconn"
)

const (
	// DefaultTimeout is how long Redis may be silent before takes stop waiting for it.
	DefaultTimeout = 250 * time.Millisecond
	// maxBacklog is how many charges and ledger changes may wait for Redis, at about 300 bytes each.
	// Accounts that clients name get the first half only.
	maxBacklog = 50_000
	// sharedLane is the name of the one lane to a server that is not a cluster.
	sharedLane = ""
	// readStep is how many accounts Read asks for at once.
	readStep     = 128
	spareParcels = 256
)

// Redis is the Store that a fleet shares. Writes are never lost to a broken connection: they wait, added up,
// until Redis answers again, and then apply once. It stops trying when it or its connection is closed.
type Redis struct {
	conn *redisconn.Conn
	id   string
	// fixedClock replaces Redis's clock in tests.
	fixedClock func() time.Time
	closing    sync.Once
	closed     chan struct{}

	mu       sync.Mutex
	timeout  time.Duration
	lanes    map[string]*lane
	sequence int64
	// lastAnswered and lastUnanswered are the highest sequence numbers that were answered, and that timed out.
	lastAnswered, lastUnanswered int64
	spare                        []*parcel
	known                        knowledge
	// backlog counts the charges and ledger changes that have not been answered.
	backlog, maxBacklog int
	dropped             int64
}

// NewRedis keeps meters through conn.
func NewRedis(conn *redisconn.Conn) *Redis {
	return &Redis{
		conn: conn, id: rand.Text(), timeout: DefaultTimeout, maxBacklog: maxBacklog, lanes: map[string]*lane{},
		closed: make(chan struct{}),
		known:  knowledge{slots: map[string]int64{}, nearlySpent: map[string][]Spend{}},
	}
}

// Close gives up what Redis does not take at the next try, and lets the store's goroutines end. Flush first.
// It leaves the connection open.
func (s *Redis) Close() {
	s.closing.Do(func() { close(s.closed) })
}

func (s *Redis) isClosed() bool {
	select {
	case <-s.closed:
		return true
	default:
		return s.conn.Closed()
	}
}

// SetTimeout replaces DefaultTimeout.
func (s *Redis) SetTimeout(timeout time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.timeout = timeout
}

// clock gives this machine's time, and the time to impose on the script or 0.
func (s *Redis) clock() (now, fixed int64) {
	if s.fixedClock != nil {
		now = s.fixedClock().UnixMilli()
		return now, now
	}
	return time.Now().UnixMilli(), 0
}

// firstWarning is how long a batch may take before it is late. While no shard has answered since one fell silent,
// that is short, so that a request with holds on several shards does not wait out each in full.
func (s *Redis) firstWarning() time.Duration {
	if s.lastUnanswered > s.lastAnswered {
		return s.timeout / 10
	}
	return s.timeout * 4 / 5
}

func (s *Redis) isCluster() bool {
	_, cluster := s.conn.Client().(*redis.ClusterClient)
	return cluster
}

func (s *Redis) lane(tag string) *lane {
	if !s.isCluster() {
		tag = sharedLane
	}
	if l := s.lanes[tag]; l != nil {
		return l
	}
	return s.startLane(tag)
}

// Take implements Store.
func (s *Redis) Take(h *Hold) (Verdict, error) {
	c := newClaim(h.Accounts, h.Row)
	c.request = requestOf(h)
	if len(c.parts) == 0 {
		h.remote = c
		return Verdict{Admitted: true, Readings: []Reading{}}, nil
	}
	s.mu.Lock()
	s.ask(c)
	s.mu.Unlock()
	<-c.answered
	if c.err != nil {
		return Verdict{}, c.err
	}
	if c.verdict.Admitted || h.Force {
		h.remote = c
	}
	return c.verdict, nil
}

// ask queues a take or a peek, or fails it if its lane is down.
func (s *Redis) ask(c *claim) {
	l := s.lane(c.tag)
	if l.down != nil {
		c.fail(l.down)
		return
	}
	c.busy = true
	l.parcel(c.tag, c.parts).addTake(c)
	l.sendNow()
}

// adopt makes a hold that was admitted without Redis known to it: its usage and, while it is open, what it holds.
// It leaves buckets alone, since an outage's worth of debits at once would lock the tenant out afterwards.
func (s *Redis) adopt(h *Hold) {
	c := newClaim(h.Accounts, h.Row)
	now, _ := s.clock()
	for i := range c.parts {
		c.parts[i].periods = c.parts[i].account.calendar(now).periods()
	}
	h.remote = c
	s.Renew(h, Usage{})
}

// Renew implements Store.
func (s *Redis) Renew(h *Hold, progress Usage) {
	if h.remote == nil {
		return
	}
	next := book(h, progress, true)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rebook(h.remote, &next)
}

// Settle implements Store.
func (s *Redis) Settle(h *Hold, used Usage) {
	c := h.remote
	if c == nil {
		return
	}
	h.remote = nil
	next := book(h, used, false)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.known.close(c)
	s.rebook(c, &next)
}

// Refused implements Store.
func (s *Redis) Refused(row ledger.Key, cause string, n int64, observed bool) {
	if row.Tenant == "" || n <= 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.lane(row.Tenant)
	if p := s.room(l, row.Tenant, nil); p != nil {
		s.backlog -= p.writes()
		p.addEntry(ledger.Refusals(row, cause, observed), ledger.Counts{ledger.Requests: n})
		s.backlog += p.writes()
		l.sendSoon()
	}
}

// Read implements Store.
func (s *Redis) Read(ctx context.Context, accounts ...*Account) ([]Snapshot, error) {
	snapshots := make([]Snapshot, 0, len(accounts))
	for step := range slices.Chunk(accounts, readStep) {
		peeks := make([]*claim, len(step))
		s.mu.Lock()
		for i := range step {
			peeks[i] = newClaim(step[i:i+1], ledger.Key{})
			peeks[i].peek = true
			s.ask(peeks[i])
		}
		s.mu.Unlock()
		for _, c := range peeks {
			if err := await(ctx, c.answered); err != nil {
				return nil, err
			}
			if c.err != nil {
				return nil, c.err
			}
			snapshots = append(snapshots, Snapshot{Epoch: c.epoch, Readings: c.verdict.Readings})
		}
	}
	return snapshots, nil
}

// Restore implements Store.
func (s *Redis) Restore(ctx context.Context, account *Account, lost int64, spend []Spend) error {
	if spend = restorable(account, spend); len(spend) == 0 {
		return nil
	}
	s.mu.Lock()
	l := s.lane(account.Tag)
	if err := l.down; err != nil {
		s.mu.Unlock()
		return err
	}
	p := l.newParcel(account.Tag)
	p.restoration = redisconn.Key(account.Tag, "restored", strconv.FormatInt(lost, 10)+":"+account.Name)
	p.lostEpoch = lost
	for _, budget := range spend {
		used, _ := p.charge(account, budget.periods(), noLease)
		i := slices.IndexFunc(account.derive().sorted, func(m Meter) bool { return m.id() == budget.meter().id() })
		used[i] += bounded(budget.Spent)
	}
	s.backlog += p.writes()
	done := p.completion()
	l.sendNow()
	s.mu.Unlock()

	if err := await(ctx, done); err != nil {
		return err
	}
	return p.err
}

// Flush implements Store.
func (s *Redis) Flush(ctx context.Context) error {
	// What waited for a renewal's reply is queued only during the first round.
	for range 2 {
		for _, p := range s.lastParcels() {
			if err := await(ctx, p.done); err != nil {
				return err
			}
			if p.err != nil {
				return p.err
			}
		}
	}
	return nil
}

// lastParcels sends everything at once, and returns the parcel that each lane will finish last.
func (s *Redis) lastParcels() (last []*parcel) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.lanes {
		l.packRenewals()
		if all := slices.Concat(l.batch, l.queue); len(all) > 0 {
			p := all[len(all)-1]
			p.completion()
			last = append(last, p)
			l.sendNow()
		}
	}
	return last
}

func await(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return unavailable(ctx.Err())
	}
}
