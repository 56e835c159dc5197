package load

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"time"
)

const (
	maxEventBytes = 32 << 20 // vLLM's first event repeats the prompt's ids
	maxErrorBytes = 400
)

// ErrNoFirstToken is the error of a request that outlasted the client's Patience.
var ErrNoFirstToken = errors.New("no first token in time")

// Client calls /v1/completions with vLLM's ignore_eos, so that answers have the length asked for.
type Client struct {
	HTTP *http.Client
	// URL is the server's base, without /v1. Key and Model may be empty.
	URL, Key, Model string
	// Plain asks for whole replies instead of streams.
	Plain bool
	// Text makes a prompt of so many tokens. Without it, prompts are random token ids, which have exactly
	// that length for any model and share no cached prefix.
	Text func(tokens int) string
	// Patience, if set, is how long to wait for a first token.
	Patience time.Duration
}

// Result is how one request went.
type Result struct {
	Size
	Sent time.Time
	// FirstToken and Latency count from Sent. Where no token came, or the reply came whole, they are equal.
	FirstToken, Latency time.Duration
	// Status is 0, and Header nil, if there was no answer.
	Status int
	Header http.Header
	// Err is nil only for a complete answer.
	Err error
}

// Ended is when the last byte came.
func (r Result) Ended() time.Time { return r.Sent.Add(r.Latency) }

// Do sends one request and reads its answer.
func (c Client) Do(ctx context.Context, size Size) Result {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	body := c.body(size)
	result := Result{Size: size, Sent: time.Now()}
	started := func() bool { return true }
	if c.Patience > 0 {
		started = time.AfterFunc(c.Patience, func() { cancel(ErrNoFirstToken) }).Stop
		defer started()
	}
	response, err := c.request(ctx, http.MethodPost, "/v1/completions", body)
	if err == nil {
		defer response.Body.Close()
		result.Status, result.Header = response.StatusCode, response.Header
		err = c.read(response, func() {
			started()
			result.FirstToken = time.Since(result.Sent)
		})
	}
	if result.Err = err; err != nil && ctx.Err() != nil {
		result.Err = context.Cause(ctx)
	}
	if result.Latency = time.Since(result.Sent); result.FirstToken == 0 {
		result.FirstToken = result.Latency
	}
	return result
}

// FirstModel returns the first model that the server lists, and its context length, or 0 if it gives none.
func (c Client) FirstModel(ctx context.Context) (name string, contextLength int, err error) {
	response, err := c.request(ctx, http.MethodGet, "/v1/models", nil)
	if err != nil {
		return "", 0, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", 0, statusError(response)
	}
	var list struct {
		Data []struct {
			ID          string `json:"id"`
			MaxModelLen int    `json:"max_model_len"`
		} `json:"data"`
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, maxEventBytes)).Decode(&list); err != nil || len(list.Data) == 0 {
		return "", 0, errors.New("the answer is not a list of models")
	}
	return list.Data[0].ID, list.Data[0].MaxModelLen, nil
}

func (c Client) request(ctx context.Context, method, path string, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.URL+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if c.Key != "" {
		request.Header.Set("Authorization", "Bearer "+c.Key)
	}
	return c.HTTP.Do(request)
}

func (c Client) body(size Size) []byte {
	fields := map[string]any{"model": c.Model, "max_tokens": size.Output, "ignore_eos": true, "stream": !c.Plain}
	if c.Text != nil {
		fields["prompt"] = c.Text(size.Prompt)
	} else {
		ids := make([]int, size.Prompt)
		for i := range ids {
			ids[i] = 110 + rand.IntN(400) //nolint:gosec // any ids that every vocabulary has will do
		}
		fields["prompt"] = ids
	}
	body, _ := json.Marshal(fields) // strings, numbers and booleans
	return body
}

func (c Client) read(response *http.Response, firstToken func()) error {
	if response.StatusCode != http.StatusOK {
		return statusError(response)
	}
	if c.Plain {
		_, err := io.Copy(io.Discard, response.Body)
		return err
	}
	lines := bufio.NewScanner(response.Body)
	lines.Buffer(nil, maxEventBytes)
	started, complete := false, false
	for lines.Scan() {
		data, isEvent := bytes.CutPrefix(lines.Bytes(), []byte("data:"))
		switch data = bytes.TrimSpace(data); {
		case !isEvent:
		case bytes.HasPrefix(data, []byte(`{"error"`)):
			return fmt.Errorf("the stream failed: %.*q", maxErrorBytes, data)
		case string(data) == "[DONE]":
			complete = true
		case !started:
			started = true
			firstToken()
		}
	}
	if lines.Err() == nil && (!started || !complete) {
		return errors.New("the answer is not a complete stream of tokens")
	}
	return lines.Err()
}

// statusError quotes the server's words, so that they cannot drive a terminal.
func statusError(response *http.Response) error {
	body, _ := io.ReadAll(io.LimitReader(response.Body, 1<<16)) // as much as came
	var shaped struct {
		Error struct{ Message string }
	}
	if json.Unmarshal(body, &shaped) == nil && shaped.Error.Message != "" {
		body = []byte(shaped.Error.Message)
	}
	return fmt.Errorf("status %d: %.*q", response.StatusCode, maxErrorBytes, bytes.TrimSpace(body))
}
