package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	probeTimeout    = 5 * time.Second
	probeInterval   = time.Second
	tokenizeTimeout = 10 * time.Second
	maxModelsBytes  = 8 << 20
)

// Info is what an engine says of itself. The zero Info assumes nothing.
type Info struct {
	// VLLM means that options and routes peculiar to vLLM may be used.
	VLLM bool
	// ContextLength is 0 if unknown.
	ContextLength int64
}

// Info returns what the last probe learnt, probing first if none has had an answer.
func (c *Client) Info(ctx context.Context) Info {
	if info := c.info.Load(); info != nil {
		return *info
	}
	select {
	case c.probing <- struct{}{}:
		if c.info.Load() == nil && time.Now().After(c.probeAfter) {
			// A refused connection costs nothing to repeat, and the engine may be about to start.
			if err := c.Probe(ctx); errors.Is(err, context.DeadlineExceeded) {
				c.probeAfter = time.Now().Add(probeInterval)
			}
		}
		<-c.probing
	case <-ctx.Done():
	}
	if info := c.info.Load(); info != nil {
		return *info
	}
	return Info{}
}

// Probe asks the engine for its models, and remembers what they reveal.
func (c *Client) Probe(ctx context.Context) error {
	var list struct {
		Data []struct {
			OwnedBy     string `json:"owned_by"`
			MaxModelLen int64  `json:"max_model_len"`
		} `json:"data"`
	}
	status, body, err := c.get(ctx, "/v1/models")
	if err != nil {
		return err
	}
	if status >= http.StatusInternalServerError || status == http.StatusTooManyRequests {
		return fmt.Errorf("/v1/models answered %d", status)
	}
	var info Info
	if json.Unmarshal(body, &list) == nil {
		for _, model := range list.Data {
			info.VLLM = info.VLLM || model.OwnedBy == "vllm"
			info.ContextLength = max(info.ContextLength, model.MaxModelLen)
		}
	}
	c.info.Store(&info)
	return nil
}

// Healthy asks vLLM's /health. The error is for an engine that gave no answer at all.
func (c *Client) Healthy(ctx context.Context) (bool, error) {
	status, _, err := c.get(ctx, "/health")
	return err == nil && status < http.StatusInternalServerError, err
}

func (c *Client) get(ctx context.Context, path string) (int, []byte, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.base.JoinPath(path).String(), nil)
	if err != nil {
		return 0, nil, err
	}
	c.Authorize(request.Header)
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return 0, nil, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxModelsBytes))
	return response.StatusCode, body, err
}

// AnswersOn reports whether the engine's port is open on another address of this host.
func (c *Client) AnswersOn(ctx context.Context, ip string) bool {
	_, port, _ := net.SplitHostPort(c.address)
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	link, err := c.dial(ctx, "tcp", net.JoinHostPort(ip, port))
	if err == nil {
		_ = link.Close()
	}
	return err == nil
}

// ErrNoTokenize means that the engine has no /tokenize.
var ErrNoTokenize = errors.New("the engine has no /tokenize")

var jsonHeader = http.Header{"Content-Type": {"application/json"}}

// Tokenize posts a body to /tokenize and returns its count.
func (c *Client) Tokenize(ctx context.Context, body [][]byte) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, tokenizeTimeout)
	defer cancel()
	var call Call
	defer context.AfterFunc(ctx, call.Abort)()
	if err := c.Send(ctx, &call, &Request{Path: "/tokenize", Header: jsonHeader, Authorize: true, Body: body}); err != nil {
		return 0, err
	}
	defer call.Close()
	head, err := call.Receive()
	if err != nil {
		return 0, err
	}
	if head.Status == http.StatusNotFound && !strings.Contains(readStart(&call), `"error"`) {
		return 0, ErrNoTokenize
	}
	if head.Status != http.StatusOK {
		return 0, fmt.Errorf("/tokenize answered %d", head.Status)
	}
	count, err := readCount(&call)
	// The token ids that follow are of no use, but reading them keeps the connection.
	_, _ = io.Copy(io.Discard, &call)
	return count, err
}

// readStart tells a missing route from a missing model, which vLLM reports as an "error".
func readStart(r io.Reader) string {
	start, _ := io.ReadAll(io.LimitReader(r, 64))
	return string(start)
}

// readCount reads an object as far as its "count", so that a reply with millions of ids is never held.
func readCount(r io.Reader) (int64, error) {
	decoder := json.NewDecoder(r)
	if _, err := decoder.Token(); err != nil {
		return 0, err
	}
	for decoder.More() {
		name, err := decoder.Token()
		if err != nil {
			return 0, err
		}
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			return 0, err
		}
		if name == "count" {
			count, err := strconv.ParseUint(string(value), 10, 40)
			return int64(count), err
		}
	}
	return 0, errors.New("/tokenize gave no count")
}
