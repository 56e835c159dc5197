package proxy

import (
	"context"
	"sync"
	"time"
)

const (
	// requestBytes is about what a request occupies apart from its body: stacks, buffers and two connections.
	requestBytes = 28 << 10
	// maxMemoryWaiters is how many of a tenant's requests may wait for memory.
	maxMemoryWaiters = 256
)

// memory shares out the bytes that requests may occupy. A tenant may hold no more than it leaves free, so
// one tenant gets half at most, a second a quarter, and a newcomer always finds some.
type memory struct {
	total int64

	mu      sync.Mutex
	used    int64
	tenants map[string]share
	// freed is closed when bytes are released; it is nil while nobody waits.
	freed chan struct{}
}

type share struct {
	bytes   int64
	waiters int
}

// claim is what one request holds.
type claim struct {
	tenant string
	bytes  int64
}

func (m *memory) init(total int64) { m.total, m.tenants = total, map[string]share{} }

// largest is the most that one request can ever have.
func (m *memory) largest() int64 { return m.total - m.total/16 }

func (m *memory) fits(c *claim, held, n int64) bool {
	free := m.total - m.used - n
	// A tenant's only request may be larger than its share, or the largest bodies could never be served.
	return held+n <= free || (held == c.bytes && free >= m.total/16)
}

// acquire adds n bytes to a claim, waiting for them until the deadline.
func (m *memory) acquire(ctx context.Context, c *claim, n int64, deadline time.Time) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	for {
		own := m.tenants[c.tenant]
		if m.fits(c, own.bytes, n) {
			m.adjust(c.tenant, n, 0)
			c.bytes += n
			return true
		}
		wait := time.Until(deadline)
		if wait <= 0 || own.waiters >= maxMemoryWaiters || ctx.Err() != nil {
			return false
		}
		if m.freed == nil {
			m.freed = make(chan struct{})
		}
		freed, timer := m.freed, time.NewTimer(wait)
		m.adjust(c.tenant, 0, 1)
		m.mu.Unlock()
		select {
		case <-freed:
		case <-timer.C:
		case <-ctx.Done():
		}
		timer.Stop()
		m.mu.Lock()
		m.adjust(c.tenant, 0, -1)
	}
}

func (m *memory) release(c *claim, n int64) {
	if n == 0 {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.adjust(c.tenant, -n, 0)
	c.bytes -= n
	if m.freed != nil {
		close(m.freed)
		m.freed = nil
	}
}

func (m *memory) adjust(tenant string, bytes int64, waiters int) {
	own := m.tenants[tenant]
	own.bytes, own.waiters, m.used = own.bytes+bytes, own.waiters+waiters, m.used+bytes
	if own == (share{}) {
		delete(m.tenants, tenant)
	} else {
		m.tenants[tenant] = own
	}
}

func (m *memory) inUse() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.used
}
