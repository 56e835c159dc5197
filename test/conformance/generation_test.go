//go:build conformance

package conformance

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/tokenweir/tokenweir/internal/limiter/llmapi"
	"github.com/tokenweir/tokenweir/internal/policy"
	"github.com/tokenweir/tokenweir/internal/testkit/rig"
)

const (
	hello    = `"messages":[{"role":"user","content":"Write a short story about the weather."}]`
	fixed    = `"ignore_eos":true,"seed":1,`
	streamed = `"stream":true,`
)

// generating is a call to each route that generates, with more fields in front.
func generating(more string) []rig.Call {
	return []rig.Call{
		post(chatPath, `{`+more+fixed+hello+`,"max_tokens":12}`),
		post(completionsPath, `{`+more+fixed+`"prompt":["Hello world","The weather in the city"],"max_tokens":12}`),
		post(responsesPath, `{`+more+`"input":"Hello world","instructions":"Write a story.","temperature":0,"max_output_tokens":12}`),
	}
}

func (v vllm) testRoutes(t *testing.T) {
	for _, call := range slices.Concat(generating(""), generating(streamed)) {
		v.chargedExactly(t, call)
	}
	v.chargedExactly(t, post(completionsPath, `{`+fixed+`"prompt":"Hello world, write a short story","truncate_prompt_tokens":3}`))
	// The engine reads a prompt once for each choice, but its usage, and so the charge, has it once.
	r := v.limit(t, nil)
	charged, counted := v.measure(t, r, func() { served(t, r.Do(generating(streamed + `"n":3,`)[1])) })
	if charged.output != counted.output || 3*charged.input != counted.input {
		t.Errorf("with three choices: charged %+v, and vLLM counts %+v", charged, counted)
	}

	long := post(chatPath, `{"stream":true,"max_tokens":1,"messages":[{"role":"user","content":"`+strings.Repeat("the same words ", 200)+`"}]}`)
	r = v.limit(t, nil)
	served(t, r.Do(long))
	served(t, r.Do(long))
	if bill := r.Bill("a"); bill.CachedTokens < bill.InputTokens/2-16 {
		t.Errorf("a repeated prompt was not charged as cached: %+v", bill)
	}
}

func (v vllm) testSameFields(t *testing.T) {
	r := v.limit(t, policy.Limits{policy.USDPerDay: rig.Dollar})
	for _, more := range []string{
		"", streamed, streamed + `"n":2,"logprobs":true,`, streamed + `"stream_options":{"include_usage":true},`,
		streamed + `"stream_options":{"continuous_usage_stats":true},`, streamed + `"stream_options":{"include_usage":false},`,
	} {
		for _, call := range generating(more) {
			v.direct(t, call) // so that both calls below find the prompt cached
			if direct, ours := fields(v.direct(t, call)), fields(served(t, r.Do(call)).Body); !slices.Equal(direct, ours) {
				t.Errorf("%s %s:\ndirectly %v\nthrough us %v", call.Path, more, direct, ours)
			}
		}
	}
}

// fields lists the paths in a reply, or in the events of a stream, with the types found there.
func fields(reply string) []string {
	found := map[string]bool{}
	var walk func(path string, value any)
	walk = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for name, member := range value {
				walk(path+"."+name, member)
			}
		case []any:
			found[fmt.Sprint(path, ":empty=", len(value) == 0)] = true
			for _, element := range value {
				walk(path+"[]", element)
			}
		default:
			// What is inside log probabilities depends on the tokens drawn.
			path, _, _ = strings.Cut(path, "logprobs")
			found[fmt.Sprintf("%s:%T", path, value)] = true
		}
	}
	for line := range strings.Lines(reply) {
		var value any
		if json.Unmarshal([]byte(strings.TrimPrefix(line, "data: ")), &value) != nil {
			found[line] = true
		}
		walk("", value)
	}
	return slices.Sorted(maps.Keys(found))
}

func (v vllm) testEvasions(t *testing.T) {
	for _, trick := range []string{
		`"max_tokens":2,"max_completion_tokens":500`, `"max_tokens":"5_00"`, `"max_tokens":2,"max\u005ftokens":5e2`,
		`"max_tokens":null`, `"max_completion_tokens":0`, `"max_tokens":50,"n":"10"`, `"n":40`, `"max_tokens":50,"stream":"yes"`,
		`"max_tokens":2,"chat_template_kwargs":{"chat_template":"{{ 'a ' * 999 }}"}`, `"max_tokens":9,"n":9,"use_beam_search":1`,
		`"max_tokens":2,"chat_template_kwargs":{"tokenize":true,"padding":"max_length","max_length":999}`,
	} {
		r := v.limit(t, policy.Limits{policy.TokensPerDay: 200})
		charged, counted := v.measure(t, r, func() {
			for path, prompt := range map[string]string{chatPath: hello, completionsPath: `"prompt":"a"`, "/invocations": hello} {
				if answer := r.Do(post(path, `{"ignore_eos":true,`+prompt+`,`+trick+`}`)); answer.Status == 0 || answer.Status >= 500 {
					t.Errorf("%s %s: %+v", path, trick, answer)
				}
			}
		})
		if charged.output != counted.output || charged.input+charged.output > 200 {
			t.Errorf("%s: charged %+v, and vLLM counts %+v", trick, charged, counted)
		}
	}
}

// vLLM parses a forced tool call after generating it, and answers 400 if the bound has cut it short.
func (v vllm) testLateRejection(t *testing.T) {
	const tool = `{"type":"function","function":{"name":"f","parameters":{"type":"object","required":["a"],` +
		`"properties":{"a":{"type":"array","minItems":900,"items":{"type":"integer"}}}}}}`
	r := v.limit(t, nil)
	var answer rig.Answer
	charged, counted := v.measure(t, r, func() {
		answer = r.Do(post(chatPath, `{`+hello+`,"max_tokens":400,"tool_choice":"required","tools":[`+tool+`]}`))
	})
	t.Logf("status %d: charged %+v, and vLLM counts %+v", answer.Status, charged, counted)
	if answer.Status != http.StatusBadRequest || counted.output == 0 || charged.output == 0 || charged.input != counted.input {
		t.Errorf("want a 400 after generation, and a charge for it: %.300s", answer.Body)
	}
}

func (v vllm) testCutStreams(t *testing.T) {
	for _, call := range generating(streamed) {
		call.Body = strings.ReplaceAll(call.Body, `tokens":12`, `tokens":4096`)
		r := v.limit(t, policy.Limits{policy.USDPerDay: rig.Dollar})
		charged, counted := v.measure(t, r, func() { served(t, r.Until(t.Context(), call, rig.AfterEvents(40))) })
		t.Logf("%s, cut after 40 events: charged %+v, and vLLM counts %+v", call.Path, charged, counted)
		missed := counted.output - charged.output
		if call.Path != responsesPath && (charged.input != counted.input || missed < 0 || missed > 10) {
			t.Error("the charge is not within 10 tokens")
		}
		if charged.input < counted.input {
			t.Error("part of the prompt was not charged")
		}
		if counted.output > 1000 {
			t.Error("the engine was not stopped")
		}
	}
}

func (v vllm) testPromptsThatFit(t *testing.T) {
	tool := `{"name":"weather","description":"The weather in a city","parameters":{"type":"object","properties":{"day":{"enum":[` +
		strings.Repeat("1,2e9,", 100) + `3]}}}}`
	chatTools := `"tool_choice":"none","tools":[` + strings.Repeat(`{"type":"function","function":`+tool+`},`, 2) + `{"type":"function","function":` + tool + `}],`
	calls := map[string]rig.Call{
		"tools":     post(chatPath, `{`+chatTools+hello+`}`),
		"documents": post(chatPath, `{"documents":[{"text":"`+strings.Repeat("the city ", 500)+`"}],`+hello+`}`),
		"tool calls": post(chatPath, `{"messages":[{"role":"assistant","tool_calls":[{"id":"1","type":"function","function":{"name":"f","arguments":"{\"a\":[`+
			strings.Repeat("1e15,", 200)+`1]}"}}]},{"role":"tool","tool_call_id":"1","content":"ok"}]}`),
		"turns": post(chatPath, `{"messages":[`+strings.Repeat(`{"role":"user","content":""},`, 300)+`{"role":"user","content":"a"}]}`),
	}
	for name, text := range map[string]string{
		"English": quote(strings.Repeat("Write a short story about the weather in the city. ", 200)),
		"Chinese": quote(strings.Repeat("请写一个关于城市天气的短篇故事。", 60)),
		"escapes": `"` + strings.Repeat(`\u5929\u6c14`, 400) + `"`,
		"code":    quote(strings.Repeat("for (i = 0; i < n; i++) {\n\tprintf(\"%d\\n\", a[i]);\n}\n", 60)),
		"emoji":   quote(strings.Repeat("👩‍🚀🌧️", 150)),
	} {
		calls[name] = post(chatPath, `{"messages":[{"role":"user","content":`+text+`}]}`)
		calls[name+" completion"] = post(completionsPath, `{"prompt":`+text+`}`)
		calls[name+" response"] = post(responsesPath, `{"input":`+text+`}`)
	}
	for name, call := range calls {
		call.Body = `{"max_tokens":1,"max_output_tokens":1,` + call.Body[1:]
		var reply struct {
			Usage struct {
				Total int64 `json:"total_tokens"`
			}
		}
		if err := json.Unmarshal([]byte(v.direct(t, call)), &reply); err != nil {
			t.Fatal(err)
		}
		// A response is counted as a chat, with a small margin.
		cost, margin := reply.Usage.Total, map[string]int64{responsesPath: 16}[call.Path]
		if answer := v.limit(t, policy.Limits{policy.TokensPerMinute: cost + margin}).Do(call); answer.Status != http.StatusOK {
			t.Errorf("%s costs %d tokens: %d %s", name, cost, answer.Status, answer.Body)
		}
		v.neverOverspends(t, call, cost)

		request, refusal := llmapi.ParseRequest(llmapi.Lookup(http.MethodPost, call.Path), "", []byte(call.Body), llmapi.Options{})
		if refusal != nil || request.PromptBound < cost-1 {
			t.Fatalf("%s has %d tokens, over its bound: %+v, %v", name, cost-1, request, refusal)
		}
		t.Logf("%s: %d tokens, bound %d, estimate %d", name, cost-1, request.PromptBound, request.PromptEstimate)
	}
}

func (v vllm) testNoBound(t *testing.T) {
	const context = 32768
	r := v.limit(t, policy.Limits{policy.USDPerDay: 10 * rig.Dollar, policy.TokensPerMinute: 40_000})
	prompt := strings.Repeat(" the", context-150)
	answer := served(t, r.Do(post(chatPath, `{`+fixed+`"messages":[{"role":"user","content":"`+prompt+`"}]}`)))
	if bill := r.Bill("a"); bill.InputTokens+bill.OutputTokens != context || answer.Header.Get("X-Tokenweir-Max-Tokens") != "" {
		t.Errorf("did not run to the end of the context: %+v, %v", bill, answer.Header)
	}

	// A bound that we do write must fit beside the prompt.
	tenant := rig.Patient("a", nil)
	tenant.MaxOutputTokens = 4096
	served(t, v.limitWith(t, tenant).Do(post(chatPath, `{"messages":[{"role":"user","content":"`+prompt+`"}]}`)))
}
