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

// Only a long plain reply gets the large buffer.
const (
	smallBuffer = 4 << 10
	largeBuffer = 64 << 10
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
	// The readers are made now, so that the body can be dropped while the engine works.
	reply := x.request.NewReply(false)
	var streamReply *llmapi.Reply
	if x.request.Stream {
		streamReply = x.request.NewReply(true)
	}
	if !x.worthKeeping() {
		x.dropRequest()
	}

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
		// A clean end would pass a cut reply off as whole. In HTTP/1.0, closing the connection is one.
		if !x.r.ProtoAtLeast(1, 1) {
			x.client.ResetOnClose()
		}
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

// copyBody relays the reply's body. After a hang-up it reads on, for the moment that the engine takes to stop, to get the last count.
func (x *exchange) copyBody(reply *llmapi.Reply, eventStream bool, length int64) error {
	size := smallBuffer
	if !eventStream && (length < 0 || length > smallBuffer) {
		size = largeBuffer
	}
	// vLLM sends a stream's head long before the first token, and clients time out on it.
	if eventStream && !x.call.Buffered() {
		x.flush()
	}
	for {
		if eventStream {
			// Streams mostly wait. One that does so without a buffer finds the last stream's still in the processor's cache.
			x.call.Await()
		}
		buffer := getBuffer(2 * size)
		err := x.copyPiece(reply, eventStream, buffer[:size], buffer[size:size])
		putBuffer(buffer)
		switch {
		case err == nil:
		case errors.Is(err, io.EOF):
			return x.life.Err()
		default:
			return err
		}
	}
}

// copyPiece settles before it writes the last bytes, so that the client's next request finds this one finished.
// It ignores errors in writing, since the connection reports them as a hang-up.
func (x *exchange) copyPiece(reply *llmapi.Reply, eventStream bool, in, scratch []byte) error {
	n, err := x.call.Read(in)
	out := reply.Feed(scratch, in[:n])
	if err != nil {
		out = reply.Flush(out)
	}
	x.note(reply)
	ended, cut := err != nil && errors.Is(err, io.EOF), x.life.Err() != nil
	switch {
	case x.settled:
	case reply.Final() || (ended && !cut):
		x.settle(finished)
	case err != nil && !cut:
		x.settle(broken)
	}
	if ended {
		x.call.Close()
	}
	switch {
	case len(out) == 0 || cut:
	case ended || !eventStream:
		_, _ = x.w.Write(out) // the end of the handler flushes, together with the end of the body
	case x.chunking:
		x.client.WriteChunk(out)
	default:
		_, _ = x.w.Write(out)
		x.flush()
	}
	return err
}

// flush sends what has been written of a stream. Its further chunks can then go straight to the connection.
func (x *exchange) flush() {
	_ = http.NewResponseController(x.w).Flush()
	x.chunking = x.r.ProtoAtLeast(1, 1) && x.client.Attached()
}
