//go:build e2e

package e2e

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tokenweir/tokenweir/internal/simengine"
)

// client opens a connection for each request, so that the Service balances every one.
var client = &http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true}}

type reply struct {
	status int
	header http.Header
	body   string
	err    error
}

// is checks the status, and for a refusal the X-Tokenweir-Limit header when limit is not empty.
func (r reply) is(status int, limit string) error {
	named := r.header.Get("X-Tokenweir-Limit")
	if r.err == nil && (r.status != status || limit != "" && named != limit) {
		return fmt.Errorf("got %d %s, want %d %s: %.400s", r.status, named, status, limit, r.body)
	}
	return r.err
}

func send(method, url, key, body string, header http.Header) (*http.Response, error) {
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	if header != nil {
		request.Header = header.Clone()
	}
	request.Header.Set("Content-Type", "application/json")
	if key != "" {
		request.Header.Set("Authorization", "Bearer "+key)
	}
	return client.Do(request)
}

func read(response *http.Response, err error) reply {
	if err != nil {
		return reply{err: err}
	}
	body, err := io.ReadAll(response.Body)
	return reply{response.StatusCode, response.Header, string(body), errors.Join(err, response.Body.Close())}
}

func get(url, key string) reply { return read(send(http.MethodGet, url, key, "", nil)) }

// A chat is a request that generates exactly output tokens, 1 by default.
type chat struct {
	key            string
	prompt, output int
	stream         bool
	header         http.Header
}

func (c chat) body() string {
	return fmt.Sprintf(`{"model": "tiny", "messages": [{"role": "user", "content": %q}], "max_tokens": %d, "ignore_eos": true, "stream": %t}`,
		promptMarker+simengine.Text(c.prompt), max(c.output, 1), c.stream)
}

func (c chat) start(url string) (*http.Response, error) {
	return send(http.MethodPost, url+"/v1/chat/completions", c.key, c.body(), c.header)
}

func (c chat) to(url string) reply { return read(c.start(url)) }

// completes checks that the chat is served to its end.
func (c chat) completes(url string) error {
	r := c.to(url)
	if err := r.is(200, ""); err != nil {
		return err
	}
	if !strings.Contains(strings.ReplaceAll(r.body, " ", ""), `"finish_reason":"length"`) || c.stream && !strings.Contains(r.body, "data: [DONE]") {
		return fmt.Errorf("the answer was cut: %s", r.body[max(0, len(r.body)-300):])
	}
	return nil
}

// openStream starts a stream of 4,096 tokens and reads so many of them.
func openStream(t *testing.T, url, key string, tokens int) (header http.Header, hangUp func()) {
	t.Helper()
	response, err := chat{key: key, output: 4096, stream: true}.start(url)
	if err != nil || response.StatusCode != http.StatusOK {
		t.Fatal(read(response, err).is(200, ""))
	}
	hangUp = func() { _ = response.Body.Close() }
	t.Cleanup(hangUp)
	for lines := bufio.NewScanner(response.Body); tokens > 0; {
		if !lines.Scan() {
			t.Fatalf("the stream ended %d tokens early: %v", tokens, lines.Err())
		}
		var event struct {
			Choices []struct{ Delta struct{ Content string } }
		}
		data := strings.TrimPrefix(lines.Text(), "data: ")
		if json.Unmarshal([]byte(data), &event) == nil && len(event.Choices) > 0 && event.Choices[0].Delta.Content != "" {
			tokens--
		}
	}
	return response.Header, hangUp
}

type usage struct {
	Requests, InputTokens, OutputTokens int64
	USD, GPUSeconds                     float64
}

type quotaLimit struct {
	Scope, Name            string
	Limit, Remaining, Held float64
}

// quota is the answer to GET /v1/quota.
type quota struct {
	Limits []quotaLimit
	Today  usage
}

func (q quota) limit(name string) quotaLimit {
	for _, l := range q.Limits {
		if l.Scope == "tenant" && l.Name == name {
			return l
		}
	}
	return quotaLimit{}
}

// quotaOf retries, since a limiter that cannot reach Redis in time has no answer to give.
func quotaOf(t *testing.T, url, key string) quota {
	t.Helper()
	var r reply
	eventually(t, "/v1/quota", func() error {
		r = get(url+"/v1/quota", key)
		return r.is(200, "")
	})
	return decode[quota](t, r.body)
}

// metric sums a metric's series over the /metrics of several servers.
func metric(t *testing.T, name string, urls ...string) (sum float64) {
	t.Helper()
	for _, url := range urls {
		r := get(url+"/metrics", "")
		must(t, r.is(200, ""))
		if !strings.Contains(r.body, "\n"+name) {
			t.Fatalf("%s has no metric %s", url, name)
		}
		for line := range strings.Lines(r.body) {
			if strings.HasPrefix(line, name+"{") || strings.HasPrefix(line, name+" ") {
				value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
				must(t, err)
				sum += value
			}
		}
	}
	return sum
}

// engineTokens is the engines' own count of what they have read and generated.
func engineTokens(t *testing.T, pods []string) (input, output int64) {
	t.Helper()
	return int64(metric(t, "vllm:prompt_tokens_total", pods...)), int64(metric(t, "vllm:generation_tokens_total", pods...))
}

// maxCalls bounds each client of a load, should a test never stop it.
const maxCalls = 10_000

// startLoad has several clients repeat call, and fails the test if any call does. stop returns how many were made.
func startLoad(t *testing.T, what string, clients int, call func() error) (stop func() int) {
	var (
		running  sync.WaitGroup
		mu       sync.Mutex
		calls    int
		failures []error
	)
	stopped := make(chan struct{})
	for range clients {
		running.Go(func() {
			for range maxCalls {
				err := call()
				mu.Lock()
				calls++
				if err != nil {
					failures = append(failures, fmt.Errorf("%s: %w", time.Now().Format(time.StampMilli), err))
				}
				mu.Unlock()
				select {
				case <-stopped:
					return
				case <-time.After(100 * time.Millisecond):
				}
			}
		})
	}
	stop = sync.OnceValue(func() int {
		close(stopped)
		running.Wait()
		if len(failures) > 0 {
			t.Errorf("%s: %d of %d calls failed, first:\n%v", what, len(failures), calls, errors.Join(failures[:min(len(failures), 5)]...))
		}
		return calls
	})
	t.Cleanup(func() { stop() })
	return stop
}
