package demo

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/tokenweir/tokenweir/internal/simengine"
)

// chat is a chat completion whose prompt and answer have known lengths.
type chat struct {
	url, key                string
	promptTokens, maxTokens int
}

// answer is what a client sees of a whole response.
type answer struct {
	status int
	header http.Header
	took   time.Duration
	Error  struct{ Code, Message string }
}

func (a *answer) limit() string { return a.header.Get("X-Tokenweir-Limit") }

func (a *answer) String() string {
	return strings.TrimSpace(fmt.Sprintf("%d %s", a.status, a.Error.Message))
}

func (s *system) open(ctx context.Context, method, url, key string, body io.Reader) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if key != "" {
		request.Header.Set("Authorization", "Bearer "+key)
	}
	return s.client.Do(request)
}

func (s *system) openChat(ctx context.Context, c chat, stream bool) (*http.Response, error) {
	body, err := json.Marshal(map[string]any{
		"model": model, "stream": stream, "max_tokens": c.maxTokens, "ignore_eos": true,
		"messages": []map[string]string{{"role": "user", "content": simengine.Text(c.promptTokens)}},
	})
	if err != nil {
		return nil, err
	}
	return s.open(ctx, http.MethodPost, c.url+"/v1/chat/completions", c.key, bytes.NewReader(body))
}

func (s *system) send(ctx context.Context, c chat) (*answer, error) {
	started := time.Now()
	response, err := s.openChat(ctx, c, false)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	a := &answer{status: response.StatusCode, header: response.Header}
	body, err := io.ReadAll(response.Body)
	a.took = time.Since(started)
	_ = json.Unmarshal(body, a) // the engine's own errors have another shape, and show as a bare status
	return a, err
}

// stream is an answer that is still being generated.
type stream struct {
	header http.Header
	body   io.Closer
}

func (st *stream) hangUp() { _ = st.body.Close() }

// startStream returns once it has read so many tokens.
func (s *system) startStream(ctx context.Context, c chat, tokens int) (*stream, error) {
	response, err := s.openChat(ctx, c, true) //nolint:bodyclose // hangUp closes it
	if err != nil {
		return nil, err
	}
	st := &stream{header: response.Header, body: response.Body}
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		var event struct {
			Choices []struct{ Delta struct{ Content string } }
		}
		data := bytes.TrimPrefix(lines.Bytes(), []byte("data: "))
		if json.Unmarshal(data, &event) != nil || len(event.Choices) == 0 || event.Choices[0].Delta.Content == "" {
			continue
		}
		if tokens--; tokens == 0 {
			return st, nil
		}
	}
	st.hangUp()
	return nil, fmt.Errorf("a stream ended early, with status %d", response.StatusCode)
}

// quota is the answer to GET /v1/quota.
type quota struct {
	Limits []struct {
		Name             string
		Limit, Remaining float64
	}
	Today struct {
		OutputTokens    int64
		USD, GPUSeconds float64
	}
}

// idle tells whether all of the tenant's requests have been settled.
func (q *quota) idle() bool {
	for _, limit := range q.Limits {
		if limit.Name == "concurrency" && limit.Remaining < limit.Limit {
			return false
		}
	}
	return true
}

// settledQuota reads a tenant's own view of its use, once none of its requests is open.
func (s *system) settledQuota(ctx context.Context, tenant string) (*quota, error) {
	var q quota
	return &q, await(ctx, tenant+"'s requests to end", func() (bool, error) {
		response, err := s.open(ctx, http.MethodGet, s.pods[0].url+"/v1/quota", s.keys[tenant], nil)
		if err != nil {
			return false, err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return false, fmt.Errorf("GET /v1/quota: %s", response.Status)
		}
		err = json.NewDecoder(response.Body).Decode(&q)
		return q.idle() && s.engineCounters().Open == 0, err
	})
}
