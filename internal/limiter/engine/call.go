package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"strconv"
	"sync"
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

// Call is one exchange with the engine. It must be closed. Only Abort may be called from other goroutines.
type Call struct {
	client *Client
	// chunks reads a chunked body. Otherwise left is what remains of the body, or -1 if it ends with the connection.
	chunks             io.Reader
	left               int64
	reusable, finished bool
	// failure is what Await met, for the next Read.
	failure error

	mu      sync.Mutex
	conn    *conn
	aborted bool
}

// Abort makes the engine stop. What it had sent can still be read, for a moment.
func (c *Call) Abort() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.conn != nil && !c.aborted {
		c.conn.abort()
	}
	c.aborted = true
}

// Send writes the request, after which its body may be reused. Ctx bounds only the connecting.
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
	call.mu.Lock()
	call.client, call.conn = c, link
	aborted := call.aborted
	call.mu.Unlock()
	if aborted {
		call.Close()
		return context.Canceled
	}
	link.head = c.appendHead(link.head[:0], r)
	if err := link.write(r.Body); err != nil {
		// A server that refuses on the head alone, as for a wrong key, may answer and close while we write.
		_ = link.raw.SetReadDeadline(time.Now().Add(abortGrace))
		if _, peekErr := link.reader.Peek(1); peekErr == nil {
			link.spoilt = true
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
		if hopByHop(name) || name == "Accept-Encoding" || name == "Expect" || name == "Content-Length" {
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

// Receive waits for the head of the reply. The body is then read from the call itself.
func (c *Call) Receive() (head Head, err error) {
	for head.Status < http.StatusOK {
		if head, c.conn.head, err = readHead(c.conn.reader, c.conn.head); err != nil {
			return Head{}, err
		}
	}
	c.left, c.reusable = head.Length, !head.closes
	if head.chunked {
		c.chunks = httputil.NewChunkedReader(c.conn.reader)
	}
	return head, nil
}

// Buffered reports whether some of the body has arrived already.
func (c *Call) Buffered() bool { return c.conn.reader.Buffered() > 0 }

// Await returns when Read has something to begin with.
func (c *Call) Await() {
	if c.finished || c.left == 0 || c.Buffered() {
		return
	}
	if _, err := c.conn.reader.Peek(1); !errors.Is(err, io.EOF) {
		c.failure = err
	}
}

// Read reads the reply's body. It returns as soon as any has arrived, and gives io.EOF with the last bytes if it can.
func (c *Call) Read(p []byte) (n int, err error) {
	switch {
	case c.finished || c.left == 0:
		err = io.EOF
	case c.failure != nil:
		err = c.failure
	case c.chunks != nil:
		if n, err = c.chunks.Read(p); errors.Is(err, io.EOF) {
			err = c.skipTrailer()
		}
	case c.left < 0:
		n, err = c.conn.reader.Read(p)
	default:
		n, err = c.conn.reader.Read(p[:min(int64(len(p)), c.left)])
		if c.left -= int64(n); c.left == 0 {
			err = io.EOF
		} else if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
	}
	c.finished = errors.Is(err, io.EOF)
	return n, err
}

func (c *Call) skipTrailer() error {
	for {
		line, _, err := c.conn.reader.ReadLine()
		if err != nil {
			return io.ErrUnexpectedEOF
		}
		if len(line) == 0 {
			return io.EOF
		}
	}
}

// Close ends the call, which aborts it if the reply has not been read to its end.
func (c *Call) Close() {
	c.mu.Lock()
	link, aborted := c.conn, c.aborted
	c.conn = nil
	c.mu.Unlock()
	switch {
	case link == nil:
	case !aborted && c.finished && c.reusable && !link.spoilt && link.reader.Buffered() == 0:
		c.client.putIdle(link)
	default:
		link.close()
	}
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
