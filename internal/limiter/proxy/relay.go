package proxy

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"

	"github.com/tokenweir/tokenweir/internal/limiter/engine"
	"github.com/tokenweir/tokenweir/internal/limiter/identity"
	"github.com/tokenweir/tokenweir/internal/limiter/llmapi"
)

// Streams are many and slow, so they get the small buffer.
const (
	streamBuffer = 4 << 10
	plainBuffer  = 64 << 10
)

// relay sends the request to the engine and its reply to the client, as it comes.
func (x *exchange) relay() {
	var bound int64
	if x.terms != nil {
		bound = x.grant.Bound()
	}
	if err := x.send(bound); err != nil {
		x.engineFailed(engineDown)
		return
	}
	// The readers are made now, so that the body need not be kept while the engine works.
	reply := x.request.NewReply(false)
	var streamReply *llmapi.Reply
	if x.request.Stream {
		streamReply = x.request.NewReply(true)
	}
	x.request = nil
	x.releaseBody()

	head, err := x.call.Receive()
	if err != nil {
		x.engineFailed(engineBroke)
		return
	}
	if head.EventStream && streamReply != nil {
		reply = streamReply
	}
	x.mu.Lock()
	x.tally.status, x.tally.stream = head.Status, head.EventStream
	x.mu.Unlock()

	x.setHeaders(&head, bound)
	x.w.WriteHeader(head.Status)
	if err := x.copyBody(reply, head.EventStream, head.Length); err != nil {
		// A clean end would pass a cut reply off as whole.
		panic(http.ErrAbortHandler)
	}
}

func (x *exchange) send(bound int64) error {
	client, header := x.proxy.config.Engine, x.r.Header
	if x.standing != identity.Foreign {
		engine.RemoveCredentials(header)
	}
	if !x.observe && !slices.Contains(x.pool.AllowedFields, "priority") {
		for _, name := range llmapi.PriorityHeaders {
			delete(header, name)
		}
	}
	body := x.request.Encode(x.pieces[:0], llmapi.Rewrite{MaxOutput: bound, VLLM: x.info.VLLM})
	err := client.Send(&x.life, &x.call, &engine.Request{
		Path: x.route.Path, RawQuery: x.r.URL.RawQuery, Header: header, Authorize: x.standing == identity.Valid, Body: body,
	})
	clear(x.pieces[:])
	x.mu.Lock()
	x.tally.reached = err == nil
	x.mu.Unlock()
	return err
}

func (x *exchange) engineFailed(p *problem) {
	if x.life.Err() != nil {
		x.interrupted()
		return
	}
	x.settle(broken)
	x.refuse(p)
}

func (x *exchange) setHeaders(head *engine.Head, bound int64) {
	h := x.w.Header()
	head.CopyTo(h)
	if h["X-Request-Id"] == nil && (x.proxy.config.LogRequests || x.r.Header["X-Request-Id"] != nil) {
		h["X-Request-Id"] = []string{x.requestID()}
	}
	if bound > 0 {
		h["X-Tokenweir-Max-Tokens"] = []string{strconv.FormatInt(bound, 10)}
	}
	if x.proxy.Draining() {
		h.Set("Connection", "close")
	}
	x.setRateHeaders(&x.grant.Headroom)
}

// copyBody settles before it writes the last bytes, so that the client's next request finds this one finished.
// After a hang-up it reads on, for the moment that the engine takes to stop, to get the last count.
func (x *exchange) copyBody(reply *llmapi.Reply, eventStream bool, length int64) error {
	size := streamBuffer
	if !eventStream && (length < 0 || length > streamBuffer) {
		size = plainBuffer
	}
	buffer := getBuffer(2 * size)
	defer putBuffer(buffer)
	in, scratch := buffer[:size], buffer[size:size:2*size]

	var flusher http.Flusher
	if eventStream {
		flusher, _ = x.w.(http.Flusher)
		// vLLM sends the head long before the first token, and clients time out on it.
		if !x.call.Buffered() {
			x.write(nil, flusher)
		}
	}
	for {
		n, err := x.call.Read(in)
		out := reply.Feed(scratch, in[:n])
		if err != nil {
			out = reply.Flush(out)
		}
		x.note(reply)
		ended := errors.Is(err, io.EOF)
		switch {
		case x.settled:
		case reply.Final() || (ended && x.life.Err() == nil):
			x.settle(finished)
		case err != nil && x.life.Err() == nil:
			x.settle(broken)
		}
		if ended {
			x.call.Close()
			flusher = nil // the end of the handler flushes, together with the end of the body
		}
		if len(out) > 0 && x.life.Err() == nil {
			x.write(out, flusher)
		}
		if err != nil {
			if ended {
				return x.life.Err()
			}
			return err
		}
	}
}

// write ignores errors, since the connection reports them as a hang-up.
func (x *exchange) write(out []byte, flusher http.Flusher) {
	_, _ = x.w.Write(out)
	if flusher != nil {
		flusher.Flush()
	}
}
