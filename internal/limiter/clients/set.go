// Package clients keeps the connections of a limiter's clients within bounds, and tells when one has gone.
package clients

import (
	"cmp"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tokenweir/tokenweir/internal/limiter/socket"
)

// MaxStalls is for how many ticks of one request a client may take nothing before it is cut off.
const MaxStalls = 30

// maxStalled is how many clients may be stalled at once. Each fills some 250 KB of socket buffers,
// its own and the engine's, so beyond that number those that have stalled longest are cut off.
const maxStalled = 128

// Set is the open connections. At its limit a new one displaces the one that has gone longest
// without a request, so holding connections open does not keep anybody out.
type Set struct {
	limit int
	ticks atomic.Int64
	// headCost is how much of sharedHeadCost is in use.
	headCost atomic.Int64

	mu   sync.Mutex
	open map[*Conn]struct{}
}

// NewSet makes a set of at most limit connections.
func NewSet(limit int) *Set { return &Set{limit: limit, open: map[*Conn]struct{}{}} }

// Attach hooks the set into a server, which must then serve the returned listener.
func (s *Set) Attach(server *http.Server, inner net.Listener) net.Listener {
	server.ConnContext = withConn
	server.ConnState = func(conn net.Conn, state http.ConnState) { s.track(conn.(*Conn), state) }
	return listener{inner, s}
}

type listener struct {
	net.Listener
	set *Set
}

func (l listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	limitBuffers(conn)
	return l.set.add(conn), nil
}

func (s *Set) add(inner net.Conn) *Conn {
	conn := &Conn{Conn: inner, direct: socket.Direct(inner), set: s}
	s.track(conn, http.StateNew)
	var displaced *Conn
	s.mu.Lock()
	if len(s.open) >= s.limit {
		displaced = conn
		for other := range s.open {
			if !other.in(http.StateActive) && !other.in(http.StateHijacked) && other.rested.Load() <= displaced.rested.Load() {
				displaced = other
			}
		}
	}
	s.open[conn] = struct{}{}
	s.mu.Unlock()
	if displaced != nil {
		_ = displaced.Close()
	}
	return conn
}

func (s *Set) remove(conn *Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.open, conn)
}

func (s *Set) track(conn *Conn, state http.ConnState) {
	conn.state.Store(int32(state))
	if state != http.StateActive {
		conn.rested.Store(s.ticks.Load())
		conn.stalls.Store(0)
		conn.releaseHead()
	}
}

func (c *Conn) in(state http.ConnState) bool { return http.ConnState(c.state.Load()) == state }

func (s *Set) list() []*Conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.open))
}

// Tick closes connections that only take up memory. Call it every second.
func (s *Set) Tick() {
	now := s.ticks.Add(1)
	conns := s.list()
	cutStalled(conns)
	s.trimIdle(conns, now)
}

// trimIdle keeps connections that rested through a whole tick to a third of the limit, so that they leave room for bodies.
func (s *Set) trimIdle(conns []*Conn, now int64) {
	idle := slices.DeleteFunc(conns, func(c *Conn) bool { return !c.in(http.StateIdle) || c.rested.Load() >= now-1 })
	slices.SortFunc(idle, func(a, b *Conn) int { return cmp.Compare(b.rested.Load(), a.rested.Load()) })
	for _, conn := range idle[min(len(idle), s.limit/3):] {
		if conn.in(http.StateIdle) {
			_ = conn.Close()
		}
	}
}

func cutStalled(conns []*Conn) {
	var stalled []*Conn
	for _, conn := range conns {
		writes := conn.writes.Load()
		if writes%2 == 1 && writes == conn.seenWrites {
			conn.stalls.Add(1)
			stalled = append(stalled, conn)
		}
		conn.seenWrites = writes
	}
	slices.SortFunc(stalled, func(a, b *Conn) int { return a.Stalls() - b.Stalls() })
	for i, conn := range stalled {
		if i >= maxStalled || conn.Stalls() >= MaxStalls {
			_ = conn.Close()
		}
	}
}

// CloseAll closes the connections that are in a state.
func (s *Set) CloseAll(state http.ConnState) {
	for _, conn := range s.list() {
		if conn.in(state) {
			_ = conn.Close()
		}
	}
}

// Len counts the open connections.
func (s *Set) Len() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.open)
}
