package clients

import (
	"bytes"
	"io"
	"time"
)

// A request's head is parsed before anyone is identified, and occupies far more than its length.
const (
	headCostPerByte, headCostPerLine = 2, 128
	// freeHeadCost covers usual heads. What larger ones cost beyond it comes out of sharedHeadCost until they are answered.
	freeHeadCost   = 8 << 10
	sharedHeadCost = 12 << 20

	noRoomForHead = "HTTP/1.1 431 Request Header Fields Too Large\r\nContent-Type: text/plain\r\nConnection: close\r\nRetry-After: 1\r\n\r\n" +
		"Too many requests with large headers are open; retry, or send fewer headers.\n"
)

// head measures a request's head as it arrives.
type head struct {
	lines, bytes int
	// line is the length so far of the line being read.
	line  int
	ended bool
}

func (h *head) scan(p []byte) {
	for len(p) > 0 && !h.ended {
		n := bytes.IndexByte(p, '\n') + 1
		if n == 0 {
			h.bytes, h.line = h.bytes+len(p), h.line+len(p)
			return
		}
		blank := h.line+n == 1 || (h.line+n == 2 && (n == 1 || p[0] == '\r'))
		// Blank lines may come before a request.
		if h.ended = blank && h.lines > 0; !blank {
			h.lines++
		}
		h.bytes, h.line, p = h.bytes+n, 0, p[n:]
	}
}

func (h *head) excess() int64 {
	return int64(max(0, headCostPerByte*h.bytes+headCostPerLine*h.lines-freeHeadCost))
}

// admitHead counts what was read of a head. If there is no room for it, it answers and closes the connection.
func (c *Conn) admitHead(p []byte) bool {
	before := c.head.excess()
	c.head.scan(p)
	more := c.head.excess() - before
	if more == 0 || c.set.headCost.Add(more) <= sharedHeadCost {
		return true
	}
	_ = c.SetWriteDeadline(time.Now().Add(time.Second))
	_, _ = io.WriteString(c.Conn, noRoomForHead)
	_ = c.Close()
	return false
}

func (c *Conn) releaseHead() {
	if excess := c.head.excess(); excess > 0 {
		c.set.headCost.Add(-excess)
	}
	c.head = head{}
}
