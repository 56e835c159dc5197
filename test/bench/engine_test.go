//go:build bench

package bench

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// engine answers at once with replies in vLLM's shapes. It speaks just enough HTTP, so that the
// core it shares with the load can keep a proxy busy.
type engine struct {
	address string
	// A stream has streamChunks chunks, chunkInterval apart. Embeddings have vectors of 1,024 numbers.
	streamChunks, chunkInterval, vectors atomic.Int64
	chunksSent                           atomic.Int64
}

const (
	usage      = `"usage":{"prompt_tokens":250,"total_tokens":300,"completion_tokens":50,"prompt_tokens_details":null}`
	chunkStart = `data: {"id":"chatcmpl-a9a7f8d4c3f84e248ec3c6f6e21ee84b","object":"chat.completion.chunk","created":1798894120,"model":"mock","choices":[`
	chunkToken = `{"index":0,"delta":{"content":" see"},"logprobs":null,"finish_reason":null,"token_ids":null}`
)

var (
	answer  = strings.Repeat("word ", 50)
	replies = map[string][]byte{
		"/health":    plain(""),
		"/v1/models": plain(`{"object":"list","data":[{"id":"mock","object":"model","owned_by":"vllm","max_model_len":131072}]}`),
		"/tokenize":  plain(`{"count":250,"max_model_len":131072,"tokens":[1,2,3]}`),
		"/v1/chat/completions": plain(`{"id":"chatcmpl-74f8b0e5db74457e820199498244e968","object":"chat.completion","created":1798894119,` +
			`"model":"mock","choices":[{"index":0,"message":{"role":"assistant","content":"` + answer + `","refusal":null,"tool_calls":[]},` +
			`"logprobs":null,"finish_reason":"length","stop_reason":null}],"service_tier":null,` + usage + `,"prompt_logprobs":null}`),
		"/v1/completions": plain(`{"id":"cmpl-1","object":"text_completion","model":"mock","choices":[{"index":0,"text":"` + answer +
			`","finish_reason":"length"}],` + usage + `}`),
		"/v1/responses": plain(`{"id":"resp_1","object":"response","output":[{"content":[{"text":"` + answer +
			`","type":"output_text"}],"type":"message"}],"status":"completed","usage":{"input_tokens":250,"output_tokens":50,"total_tokens":300}}`),
		"/v1/messages": plain(`{"id":"msg_1","type":"message","role":"assistant","content":[{"type":"text","text":"` + answer +
			`"}],"stop_reason":"max_tokens","usage":{"input_tokens":250,"output_tokens":50}}`),
		"/v1/score":  plain(`{"id":"score-1","object":"list","data":[{"index":0,"object":"score","score":0.2}],` + usage + `}`),
		"/v1/rerank": plain(`{"id":"rerank-1","usage":{"total_tokens":250},"results":[{"index":0,"relevance_score":0.2}]}`),
		"/pooling":   plain(`{"id":"pool-1","object":"list","data":[{"index":0,"data":[0.1,0.2]}],` + usage + `}`),
		"/classify":  plain(`{"id":"classify-1","object":"list","data":[{"index":0,"probs":[0.1,0.9]}],` + usage + `}`),

		"/v1/audio/transcriptions": plain(`{"text":"` + answer + `","usage":{"type":"duration","seconds":6}}`),
	}
)

func plain(body string) []byte {
	return fmt.Appendf(nil, "HTTP/1.1 200 OK\r\ndate: Sat, 02 Jan 2027 12:54:35 GMT\r\nserver: uvicorn\r\n"+
		"content-length: %d\r\ncontent-type: application/json\r\n\r\n%s", len(body), body)
}

func embeddings(vectors int64) []byte {
	vector := `{"index":0,"object":"embedding","embedding":[` + strings.Repeat("-0.051342401653528214,", 1023) + `0.2]}`
	return plain(`{"id":"embd-1","object":"list","data":[` + strings.Repeat(vector+",", int(vectors)-1) + vector + `],` + usage + `}`)
}

func startEngine(t *testing.T) *engine {
	e := &engine{}
	e.address = serveTCP(t, e.serve)
	return e
}

func serveTCP(t *testing.T, serve func(net.Conn)) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go serve(conn)
		}
	}()
	return listener.Addr().String()
}

func (e *engine) serve(conn net.Conn) {
	defer conn.Close()
	reader := bufio.NewReaderSize(conn, 64<<10)
	var vectors int64
	var embedded []byte
	for {
		path, length, _, err := readHead(reader)
		if err != nil {
			return
		}
		var stream, counts bool
		if body, err := reader.Peek(length); length < 2048 && err == nil {
			stream, counts = bytes.Contains(body, []byte(`"stream":true`)), bytes.Contains(body, []byte("continuous_usage_stats"))
		}
		if _, err = reader.Discard(length); err != nil {
			return
		}
		switch {
		case stream:
			err = e.stream(conn, counts)
		case path == "/v1/embeddings":
			if n := max(e.vectors.Load(), 1); n != vectors {
				vectors, embedded = n, embeddings(n)
			}
			_, err = conn.Write(embedded)
		default:
			_, err = conn.Write(replies[path])
		}
		if err != nil {
			return
		}
	}
}

func (e *engine) stream(conn net.Conn, counts bool) error {
	out := []byte("HTTP/1.1 200 OK\r\ncontent-type: text/event-stream; charset=utf-8\r\ntransfer-encoding: chunked\r\n\r\n")
	var event []byte
	add := func(choice string, generated int64) {
		event = append(append(append(event[:0], chunkStart...), choice...), ']')
		if counts {
			event = fmt.Appendf(event, `,"usage":{"prompt_tokens":250,"total_tokens":%d,"completion_tokens":%d}`, 250+generated, generated)
		}
		out = fmt.Appendf(out, "%x\r\n%s}\n\n\r\n", len(event)+3, event)
	}
	chunks := e.streamChunks.Load()
	for i := range chunks {
		add(chunkToken, i+1)
		if _, err := conn.Write(out); err != nil {
			return err
		}
		out = out[:0]
		e.chunksSent.Add(1)
		// A real engine gives every stream its token at the same step.
		interval := time.Duration(e.chunkInterval.Load())
		time.Sleep(time.Until(time.Now().Truncate(interval).Add(interval)))
	}
	if counts {
		add("", chunks)
	}
	_, err := conn.Write(append(out, "e\r\ndata: [DONE]\n\n\r\n0\r\n\r\n"...))
	return err
}

// readHead reads the head of a request or a reply. Word is its first line's second: the path or the status.
func readHead(reader *bufio.Reader) (word string, length int, chunked bool, err error) {
	line, err := reader.ReadSlice('\n')
	if err != nil {
		return "", 0, false, err
	}
	_, rest, _ := bytes.Cut(line, []byte(" "))
	rest, _, _ = bytes.Cut(rest, []byte(" "))
	word = string(rest)
	for {
		if line, err = reader.ReadSlice('\n'); err != nil || len(line) <= 2 {
			return word, length, chunked, err
		}
		switch name, value, _ := bytes.Cut(line, []byte(":")); {
		case len(name) == 14 && bytes.EqualFold(name, []byte("content-length")):
			length, _ = strconv.Atoi(string(bytes.TrimSpace(value)))
		case len(name) == 17 && bytes.EqualFold(name, []byte("transfer-encoding")):
			chunked = true
		}
	}
}

// startDistant relays to an address, adding delay to each round trip.
func startDistant(t *testing.T, address string, delay time.Duration) string {
	return serveTCP(t, func(near net.Conn) {
		defer near.Close()
		far, err := net.Dial("tcp", address)
		if err != nil {
			return
		}
		defer far.Close()
		go func() { _, _ = io.Copy(far, near) }()
		buffer := make([]byte, 256<<10)
		for {
			n, err := far.Read(buffer)
			if err != nil {
				return
			}
			time.Sleep(delay)
			if _, err := near.Write(buffer[:n]); err != nil {
				return
			}
		}
	})
}
