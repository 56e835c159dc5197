package simengine_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tokenweir/tokenweir/internal/simengine"
)

// Each captured request is replayed. The reply must have real vLLM's status, content type, fields and types,
// the same kinds of event, and the same count of output tokens.
func TestRepliesMatchCaptures(t *testing.T) {
	requests, _ := filepath.Glob("../../test/captures/*.request.json")
	if len(requests) < 40 {
		t.Fatalf("found only %d captures", len(requests))
	}
	for _, path := range requests {
		name := strings.TrimSuffix(filepath.Base(path), ".request.json")
		if name == "error_embeddings_unsupported" {
			continue // the simulated model serves every route
		}
		t.Run(name, func(t *testing.T) {
			var request struct {
				Method, Path string
				Body         json.RawMessage
			}
			if err := json.Unmarshal(readFile(t, path), &request); err != nil {
				t.Fatal(err)
			}
			want, err := http.ReadResponse(bufio.NewReader(bytes.NewReader(readFile(t, strings.Replace(path, "request.json", "response.http", 1)))), nil)
			if err != nil {
				t.Fatal(err)
			}
			defer want.Body.Close()
			wantBody, _ := io.ReadAll(want.Body)

			config := simengine.Config{Instant: true, PrefixCache: true, OutputTokens: 1000}
			if name == "error_unauthorized" {
				config.APIKey = "secret"
			}
			if name == "error_context_too_long" {
				config.MaxModelLen = 10_000 // the real tokenizer makes three tokens of each character
			}
			engine := simengine.New(config)
			body := string(request.Body)
			switch {
			case name == "error_engine_died_in_stream":
				engine.Inject(simengine.Fault{FailAfter: 4})
			case strings.HasSuffix(name, "cached_tokens"):
				body = strings.Replace(body, "Hello", "Hello"+simengine.Text(16), 1)
				send(engine, request.Method, request.Path, body)
			}
			got := send(engine, request.Method, request.Path, body)

			if got.Code != want.StatusCode || got.Header().Get("Content-Type") != want.Header.Get("Content-Type") {
				t.Fatalf("got %d %v, want %d %v\n%s", got.Code, got.Header(), want.StatusCode, want.Header, got.Body)
			}
			gotShapes, gotOutput := shapes(t, got.Body.String())
			wantShapes, wantOutput := shapes(t, string(wantBody))
			if strings.Count(string(wantBody), "\n") < strings.Count(got.Body.String(), "\n") {
				// vLLM put several tokens in one event, so the capture may have no event from the middle of an answer.
				gotShapes = slices.DeleteFunc(gotShapes, func(s string) bool {
					return strings.Contains(s, "finish_reason:<nil>") && !slices.Contains(wantShapes, s)
				})
			}
			if !slices.Equal(gotShapes, wantShapes) {
				t.Errorf("got\n%s\nwant\n%s", strings.Join(gotShapes, "\n"), strings.Join(wantShapes, "\n"))
			}
			if gotOutput != wantOutput {
				t.Errorf("%v output tokens, want %v", gotOutput, wantOutput)
			}
		})
	}
}

// shapes returns the distinct shapes among a body's events, and the last output count in it.
func shapes(t *testing.T, body string) (distinct []string, output any) {
	t.Helper()
	for line := range strings.SplitSeq(body, "\n") {
		line = strings.TrimPrefix(line, "data: ")
		if strings.HasPrefix(line, "{") {
			var value map[string]any
			if err := json.Unmarshal([]byte(line), &value); err != nil {
				t.Fatalf("%v in %s", err, line)
			}
			if usage, ok := value["usage"].(map[string]any); ok {
				output = usage["completion_tokens"]
			}
			line = shape(value)
		}
		distinct = append(distinct, line)
	}
	slices.Sort(distinct)
	return slices.Compact(distinct), output
}

func shape(value any) string {
	var parts []string
	switch value := value.(type) {
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			parts = append(parts, name+":"+shape(value[name]))
		}
		return "{" + strings.Join(parts, " ") + "}"
	case []any:
		for _, entry := range value {
			if _, isNumber := entry.(float64); isNumber {
				return "[numbers]"
			}
			parts = append(parts, shape(entry))
		}
		return fmt.Sprint(parts)
	}
	return fmt.Sprintf("%T", value)
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func newRequest(method, path, body string) *http.Request {
	r := httptest.NewRequest(method, path, strings.NewReader(body))
	r.Header.Set("Content-Type", "application/json")
	return r
}

func send(engine *simengine.Engine, method, path, body string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	engine.ServeHTTP(w, newRequest(method, path, body))
	return w
}
