//go:build conformance

// Package conformance checks the limiter against real vLLM, whose own counters are the reference.
package conformance

import (
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tokenweir/tokenweir/internal/policy"
	"github.com/tokenweir/tokenweir/internal/testkit/redistest"
	"github.com/tokenweir/tokenweir/internal/testkit/rig"
	"github.com/tokenweir/tokenweir/internal/testkit/vllmtest"
)

const (
	chatPath        = "/v1/chat/completions"
	completionsPath = "/v1/completions"
	responsesPath   = "/v1/responses"
)

// vllm is the URL of a running server.
type vllm string

func TestGeneration(t *testing.T) {
	v := vllm(vllmtest.Start(t, 10*time.Millisecond, "--enable-prompt-tokens-details"))
	t.Run("Routes", v.testRoutes)
	t.Run("SameFields", v.testSameFields)
	t.Run("Evasions", v.testEvasions)
	t.Run("LateRejection", v.testLateRejection)
	t.Run("CutStreams", v.testCutStreams)
	t.Run("PromptsThatFit", v.testPromptsThatFit)
	t.Run("NoBound", v.testNoBound)
	t.Run("PythonClient", v.testPythonClient)
	t.Run("Trace", v.testTrace)
}

func TestPooling(t *testing.T) {
	v := vllm(vllmtest.Start(t, 0, "--runner", "pooling", "--convert", "embed"))
	many := quote(strings.Fields(strings.Repeat("weather 天气 1,2;3 😀 ", 10)))
	for _, call := range []rig.Call{
		post("/v1/embeddings", `{"input":"Hello world"}`),
		post("/v1/embeddings", `{"input":[[5,6,7],[8]],"encoding_format":"base64"}`),
		post("/v1/embeddings", `{"input":`+many+`}`),
		post("/v1/embeddings", `{"messages":[{"role":"user","content":"Hello world"}]}`),
		post("/v1/embeddings", `{"input":"Hello world, write a short story","truncate_prompt_tokens":3}`),
		post("/score", `{"text_1":"the weather","text_2":"Hello world"}`),
		post("/v1/rerank", `{"query":"the weather","documents":["Hello world"]}`),
	} {
		v.chargedExactly(t, call)
	}
	// The engine embeds a query once, but its usage counts it for each document, and that is the charge.
	for _, call := range []rig.Call{
		post("/v1/score", `{"text_1":"the weather","text_2":["Hello world","the city"]}`),
		post("/v2/rerank", `{"query":"the weather in the city","documents":`+many+`,"top_n":1}`),
	} {
		var reply struct {
			Usage struct {
				Total int64 `json:"total_tokens"`
			}
		}
		r := v.limit(t, nil)
		answer := served(t, r.Do(call))
		if err := json.Unmarshal([]byte(answer.Body), &reply); err != nil || r.Bill("a").InputTokens != reply.Usage.Total {
			t.Errorf("charged %+v for %s", r.Bill("a"), answer.Body)
		}
		v.neverOverspends(t, call, reply.Usage.Total)
	}
	// This model has neither route, which vLLM says with an error under status 200.
	r := v.limit(t, nil)
	for _, path := range []string{"/pooling", "/classify"} {
		if answer := r.Do(post(path, `{"input":"Hello world"}`)); answer.Problem().Message == "" || r.Bill("a").NanoUSD != 0 {
			t.Errorf("%s: charged %+v for %d %s", path, r.Bill("a"), answer.Status, answer.Body)
		}
	}
}

// limit starts two limiters, on a Redis of their own, in front of the server.
func (v vllm) limit(t *testing.T, limits policy.Limits) *rig.Rig {
	t.Helper()
	return v.limitWith(t, rig.Patient("a", limits))
}

func (v vllm) limitWith(t *testing.T, tenant policy.Tenant) *rig.Rig {
	t.Helper()
	return rig.Start(t, rig.Policy(tenant), rig.Config{Limiters: 2, Redis: redistest.Start(t), Upstream: string(v)})
}

// direct calls the server with no limiter.
func (v vllm) direct(t *testing.T, call rig.Call) string {
	t.Helper()
	method := http.MethodPost
	if call.Body == "" {
		method = http.MethodGet
	}
	request, err := http.NewRequestWithContext(t.Context(), method, string(v)+call.Path, strings.NewReader(call.Body))
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Content-Type", "application/json")
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		t.Fatalf("%.200s: %s %.500s %v", call.Body, response.Status, body, err)
	}
	return string(body)
}

type tokens struct{ input, output int64 }

// counters returns the server's own totals, once they have stopped moving.
func (v vllm) counters(t *testing.T) tokens {
	t.Helper()
	for last := (tokens{-1, -1}); ; time.Sleep(300 * time.Millisecond) {
		var now tokens
		for line := range strings.Lines(v.direct(t, rig.Call{Path: "/metrics"})) {
			name, _, _ := strings.Cut(line, "{")
			value, _ := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' ')+1:]), 64)
			switch name {
			case "vllm:prompt_tokens_total":
				now.input += int64(value)
			case "vllm:generation_tokens_total":
				now.output += int64(value)
			}
		}
		if now == last {
			return now
		}
		last = now
	}
}

// measure returns what work was charged, and what the server counted meanwhile.
func (v vllm) measure(t *testing.T, r *rig.Rig, work func()) (charged, counted tokens) {
	t.Helper()
	before := v.counters(t)
	work()
	bill, after := r.Bill("a"), v.counters(t)
	return tokens{bill.InputTokens, bill.OutputTokens}, tokens{after.input - before.input, after.output - before.output}
}

func (v vllm) chargedExactly(t *testing.T, call rig.Call) {
	t.Helper()
	r := v.limit(t, nil)
	charged, counted := v.measure(t, r, func() { served(t, r.Do(call)) })
	if charged != counted || counted.input == 0 {
		t.Errorf("%s %.200s: charged %+v, and vLLM counts %+v", call.Path, call.Body, charged, counted)
	}
	v.neverOverspends(t, call, counted.input+counted.output)
}

// neverOverspends checks that a call of a known cost is not served whole on a budget one token short.
func (v vllm) neverOverspends(t *testing.T, call rig.Call, cost int64) {
	t.Helper()
	r := v.limit(t, policy.Limits{policy.TokensPerDay: cost - 1})
	answer := r.Do(call)
	if bill := r.Bill("a"); bill.InputTokens+bill.OutputTokens >= cost {
		t.Errorf("%s %.200s: status %d, and %+v on a budget of %d", call.Path, call.Body, answer.Status, bill, cost-1)
	}
}

func post(path, body string) rig.Call { return rig.Call{Path: path, Body: body}.As("a") }

func quote(value any) string {
	text, _ := json.Marshal(value) // only strings and lists of them
	return string(text)
}

func served(t *testing.T, answer rig.Answer) rig.Answer {
	t.Helper()
	if answer.Status != http.StatusOK || answer.Err != nil || answer.Problem().Message != "" {
		t.Fatalf("not served: %d %.500s %v", answer.Status, answer.Body, answer.Err)
	}
	return answer
}
