package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"
)

// ErrNotReached means that the engine never got the whole request.
var ErrNotReached = errors.New("the engine cannot be reached")

const retryPause = 20 * time.Millisecond

// Request is a POST to the engine.
type Request struct {
	Path, RawQuery string
	// Header comes from net/http's server, which has checked its names and values. Hop-by-hop fields are left out.
	Header http.Header
	// Authorize adds the engine's own key.
	Authorize bool
	Body      [][]byte
}

// Call is a request that has been sent. It must be closed.
type Call struct {
	client *Client
	conn   *conn
	// keep withdraws the abort, and reports whether it was in time.
	keep     func() bool
	body     io.Reader
	reusable bool
	finished bool
}

// Send writes the request, after which its body may be reused. The end of ctx aborts the call.
// It tries once more if the engine was not reached, within the retry budget.
func (c *Client) Send(ctx context.Context, call *Call, r *Request) error {
	c.retries.earn()
	err := c.send(ctx, call, r)
	if err != nil && ctx.Err() == nil && c.retries.spend() {
		time.Sleep(retryPause)
		err = c.send(ctx, call, r)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrNotReached, err)
	}
	return nil
}

func (c *Client) send(ctx context.Context, call *Call, r *Request) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	link, err := c.connect(ctx)
	if err != nil {
		return err
	}
	*call = Call{client: c, conn: link, keep: context.AfterFunc(ctx, link.abortFunc)}
	link.head = c.appendHead(link.head[:0], r)
	if err := link.write(r.Body); err != nil {
		// A server that refuses on the head alone, as for a wrong key, may answer and close while we write.
		_ = link.raw.SetReadDeadline(time.Now().Add(abortGrace))
		if _, peekErr := link.reader.Peek(1); peekErr == nil {
			call.keep()
			return nil
		}
		call.Close()
		return err
	}
	return nil
}

func (c *Client) appendHead(head []byte, r *Request) []byte {
	head = append(append(append(head, "POST "...), c.base.EscapedPath()...), r.Path...)
	if r.RawQuery != "" {
		head = append(append(head, '?'), r.RawQuery...)
	}
	head = append(append(head, " HTTP/1.1\r\nHost: "...), c.base.Host...)
	for name, values := range r.Header {
		if HopByHop(name) || name == "Accept-Encoding" || name == "Expect" || name == "Content-Length" {
			continue
		}
		for _, value := range values {
			head = append(append(append(append(head, "\r\n"...), name...), ": "...), value...)
		}
	}
	if r.Authorize && c.authorization != "" {
		head = append(append(head, "\r\nAuthorization: "...), c.authorization...)
	}
	length := 0
	for _, piece := range r.Body {
		length += len(piece)
	}
	head = strconv.AppendInt(append(head, "\r\nContent-Length: "...), int64(length), 10)
	return append(head, "\r\n\r\n"...)
}

// HopByHop reports whether a canonical header name concerns one connection only.
func HopByHop(name string) bool {
	switch name {
	case "Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection",
		"Te", "Trailer", "Transfer-Encoding", "Upgrade":
		return true
	}
	return false
}

// Receive waits for the head of the reply. The body is then read from the call itself.
func (c *Call) Receive() (*http.Response, error) {
	for {
		response, err := http.ReadResponse(c.conn.reader, nil)
		if err != nil {
			return nil, err
		}
		if response.StatusCode >= http.StatusOK {
			c.body, c.reusable = response.Body, !response.Close
			return response, nil
		}
	}
}

// Buffered reports whether some of the body has arrived already.
func (c *Call) Buffered() bool { return c.conn.reader.Buffered() > 0 }

// Read reads the reply's body, returning as soon as any of it has arrived.
func (c *Call) Read(p []byte) (int, error) {
	n, err := c.body.Read(p)
	c.finished = err == io.EOF //nolint:errorlint // readers return io.EOF itself
	return n, err
}

// Close ends the call, which aborts it if the reply has not been read to its end.
func (c *Call) Close() {
	if c.conn == nil {
		return
	}
	if c.keep() && c.finished && c.reusable && c.conn.reader.Buffered() == 0 {
		c.client.putIdle(c.conn)
	} else {
		c.conn.close()
	}
	c.conn = nil
}

// retryBudget allows one retry for every ten requests, and a few to begin with.
type retryBudget struct {
	debt  atomic.Int64 // in tenths of a retry
	total atomic.Int64
}

const (
	retryCost    = 10
	maxRetryDebt = 3 * retryCost
)

func (b *retryBudget) earn() {
	if debt := b.debt.Load(); debt > 0 {
		b.debt.CompareAndSwap(debt, debt-1)
	}
}

func (b *retryBudget) spend() bool {
	if b.debt.Add(retryCost) > maxRetryDebt {
		b.debt.Add(-retryCost)
		return false
	}
	b.total.Add(1)
	return true
}

// Retries counts the retries made so far.
func (c *Client) Retries() int64 { return c.retries.total.Load() }
