package clients

import (
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
)

// Watcher is told when the client of its request has gone.
type Watcher interface {
	ClientGone()
}

// Conn is a client's connection.
type Conn struct {
	net.Conn
	// direct is the same connection, for reading and writing.
	direct net.Conn
	set    *Set
	state  atomic.Int32 // an http.ConnState
	// rested is the set's tick at the last change of state.
	rested atomic.Int64
	// writes is odd during a write.
	writes atomic.Uint32
	// stalls counts the ticks, in this request, that found the same write under way as the tick before.
	stalls     atomic.Int32
	seenWrites uint32 // only Tick uses it
	head       head   // only the goroutine that serves the connection uses it

	mu      sync.Mutex
	watcher Watcher
	gone    bool
}

type contextKey struct{}

// Of finds the connection that a request came on. A request from elsewhere gets one that never fails.
func Of(r *http.Request) *Conn {
	if conn, ok := r.Context().Value(contextKey{}).(*Conn); ok {
		return conn
	}
	return new(Conn)
}

func withConn(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, contextKey{}, conn)
}

// Watch replaces the watcher, which may be nil. This does the work of a request's context at a fraction of the cost:
// net/http keeps a read pending while the handler runs, and its failure is the hang-up.
func (c *Conn) Watch(w Watcher) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.watcher = w; c.gone && w != nil {
		w.ClientGone()
	}
}

func (c *Conn) markGone() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.gone = true; c.watcher != nil {
		c.watcher.ClientGone()
	}
}

func (c *Conn) Read(p []byte) (int, error) {
	n, err := c.direct.Read(p)
	if n > 0 && (c.in(http.StateNew) || c.in(http.StateIdle)) && !c.admitHead(p[:n]) {
		return 0, net.ErrClosed
	}
	if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		c.markGone()
	}
	return n, err
}

func (c *Conn) Write(p []byte) (int, error) {
	c.writes.Add(1)
	n, err := c.direct.Write(p)
	c.writes.Add(1)
	if err != nil {
		c.markGone()
	}
	return n, err
}

// Attached is false for the stand-in that Of gives a request from elsewhere.
func (c *Conn) Attached() bool { return c.set != nil }

var frames = sync.Pool{New: func() any { return new([]byte) }}

// WriteChunk sends p as one chunk of a reply that net/http has flushed, sparing each token its two buffers.
// A failure is reported as a hang-up.
func (c *Conn) WriteChunk(p []byte) {
	frame := frames.Get().(*[]byte)
	*frame = append(append(append(strconv.AppendInt((*frame)[:0], int64(len(p)), 16), "\r\n"...), p...), "\r\n"...)
	_, _ = c.Write(*frame)
	frames.Put(frame)
}

// CloseWrite lets net/http end a connection without destroying an answer that the client has yet to read.
func (c *Conn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return nil
}

// ResetOnClose has the client see an error when the connection ends.
func (c *Conn) ResetOnClose() {
	if tcp, ok := c.Conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
}

// Close implements net.Conn. It may be called more than once.
func (c *Conn) Close() error {
	if !c.Attached() {
		return nil
	}
	c.set.remove(c)
	return c.Conn.Close()
}

// Stalls is for how many ticks of the current request the client has taken nothing.
func (c *Conn) Stalls() int { return int(c.stalls.Load()) }
