package engine

import (
	"bufio"
	"net"
	"time"

	"github.com/tokenweir/tokenweir/internal/limiter/socket"
)

// abortGrace is how long an aborted call's last counts may take to arrive.
const abortGrace = 100 * time.Millisecond

type conn struct {
	raw    net.Conn    // the socket
	stream socket.Conn // raw, or TLS over it
	reader *bufio.Reader
	// spoilt marks a connection on which a write failed.
	spoilt    bool
	head      []byte
	pieces    [][]byte
	idleSince time.Time
}

func newConn(raw, stream net.Conn) *conn {
	direct := socket.Direct(stream)
	return &conn{raw: raw, stream: direct, reader: bufio.NewReader(direct)}
}

// abort makes the engine stop. Closing only our half does that too, and lets the reader collect what was generated.
func (c *conn) abort() {
	if half, ok := c.raw.(interface{ CloseWrite() error }); ok && half.CloseWrite() == nil {
		_ = c.raw.SetDeadline(time.Now().Add(abortGrace))
		return
	}
	c.close()
}

func (c *conn) close() { _ = c.raw.Close() }

// write sends the head and body in one system call.
func (c *conn) write(body [][]byte) error {
	c.pieces = append(append(c.pieces[:0], c.head), body...)
	err := c.stream.WritePieces(c.pieces)
	clear(c.pieces)
	return err
}
