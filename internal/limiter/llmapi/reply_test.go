package llmapi

import (
	"bytes"
	"encoding/json"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"
)

const (
	plainStream      = `{"stream":true}`
	totalsStream     = `{"stream":true,"stream_options":{"include_usage":true}}`
	continuousStream = `{"stream":true,"stream_options":{"include_usage":true,"continuous_usage_stats":true}}`
)

// capture returns the body of a reply recorded from vLLM 0.10.2, with its id blanked.
func capture(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile("../../../test/captures/" + name)
	if err != nil {
		t.Fatal(err)
	}
	if strings.HasSuffix(name, ".http") {
		_, data, _ = bytes.Cut(data, []byte("\r\n\r\n"))
	}
	return regexp.MustCompile(`cmpl-[0-9a-f]+`).ReplaceAllString(string(data), "cmpl-"+strings.Repeat("0", 32))
}

type exchange struct {
	path, request string
	notVLLM       bool
}

func (e exchange) reader(t testing.TB) *Reply {
	r := parse(t, e.path, e.request)
	r.Encode(nil, Rewrite{VLLM: !e.notVLLM})
	return r.NewReply(r.Stream)
}

type outcome struct {
	sent                            string
	usage                           Usage
	final, failed, started, counted bool
	events                          int64
}

// relay feeds the reply in pieces of one size, through buffers that are reused as a proxy's are.
func (e exchange) relay(t testing.TB, body string, piece int) outcome {
	t.Helper()
	reply := e.reader(t)
	var sent, in []byte
	for rest := body; rest != ""; rest = rest[len(in):] {
		in = append(in[:0], rest[:min(piece, len(rest))]...)
		sent = append(sent, reply.Feed(nil, in)...)
		clear(in)
		if held := len(reply.kept) + len(reply.stream.held); held > 5*maxValueBytes {
			t.Fatalf("%d bytes held", held)
		}
	}
	sent = reply.Flush(sent)
	return outcome{string(sent), reply.Usage(), reply.Final(), reply.Failed(), reply.Started(), reply.Counted(), reply.Events()}
}

// relayAll checks that the outcome does not depend on how the reply is split.
func (e exchange) relayAll(t *testing.T, body string) outcome {
	t.Helper()
	whole := e.relay(t, body, len(body))
	for _, piece := range []int{1, 2, 3, 7, 64, 301, 4096} {
		if got := e.relay(t, body, piece); got != whole {
			t.Fatalf("in pieces of %d: %.900v\nwhole: %.900v", piece, got, whole)
		}
	}
	return whole
}

func TestPlainRepliesGiveTheirUsage(t *testing.T) {
	decoy := `{"prompt_tokens":1,"completion_tokens":1}`
	for body, want := range map[string]Usage{
		capture(t, "chat.response.http"):               {19, 0, 5},
		capture(t, "chat_cached_tokens.response.http"): {19, 16, 2},
		capture(t, "rerank.response.http"):             {35, 0, 0},
		capture(t, "score.response.http"):              {35, 0, 0},
		capture(t, "responses.response.http"):          {13, 0, 5},

		`{"usage":{"input_tokens":7000,"output_tokens":3000}}`:                                                                      {7000, 0, 3000},
		`{"usage":{"input_tokens":5,"cache_read_input_tokens":90,"cache_creation_input_tokens":5,"output_tokens":3}}`:               {100, 90, 3},
		"{\n  \"usage\" : {\n \"prompt_tokens\": 4.0, \"completion_tokens\": 2, \"total_tokens\": 50 }\n}":                          {4, 0, 46},
		`{"text":"hi","usage":{"type":"duration","seconds":60}}`:                                                                    {2 * perMedia, 0, 0},
		`{"usage":{"prompt_tokens":9},"a":"\\","b":"\",\"usage\":{}","message":{"usage":` + decoy + `},"x\"usage":{}}`:              {9, 0, 0},
		`{"data":[` + strings.Repeat(`{"usage":`+decoy+`},"`+strings.Repeat("y", 30000)+`",`, 3) + `0],"usage":{"total_tokens":8}}`: {8, 0, 0},
	} {
		got := exchange{path: chatPath, request: `{}`}.relayAll(t, body)
		if got.usage != want || !got.final || got.failed || got.sent != body {
			t.Errorf("%.200s: %+v, final %v, failed %v", body, got.usage, got.final, got.failed)
		}
	}
}

func TestErrorsUnderStatus200(t *testing.T) {
	for body, request := range map[string]string{
		capture(t, "error_embeddings_unsupported.response.http"):       `{}`,
		`{"object":"error","message":"old shape"}`:                     `{}`,
		`{"error":{"message":"` + strings.Repeat("long", 9000) + `"}}`: `{}`,
		capture(t, "error_in_stream.body.sse"):                         plainStream,
		capture(t, "error_engine_died_in_stream.body.sse"):             continuousStream,
		"event: error\ndata: {\"type\":\"error\"}\n\n":                 plainStream,
	} {
		if got := (exchange{path: chatPath, request: request}).relayAll(t, body); !got.failed || got.final || got.sent != body {
			t.Errorf("%.100s: %.500v", body, got)
		}
	}
}

func TestClientGetsOnlyTheUsageItAskedFor(t *testing.T) {
	engine := capture(t, "chat_stream_continuous.body.sse")
	for request, want := range map[string]string{
		plainStream: capture(t, "chat_stream.body.sse"),
		`{"stream":true,"stream_options":{"include_usage":false,"continuous_usage_stats":true}}`: capture(t, "chat_stream.body.sse"),
		totalsStream:     capture(t, "chat_stream_usage.body.sse"),
		continuousStream: engine,
	} {
		got := exchange{path: chatPath, request: request}.relayAll(t, engine)
		if got.sent != want || got.usage != (Usage{19, 0, 5}) || !got.final {
			t.Errorf("%s: %+v", request, got)
		}
	}
	got := exchange{path: completionsPath, request: `{"prompt":["a","b"],"n":2,"stream":true}`}.
		relayAll(t, capture(t, "completions_prompt_array_stream_continuous_n2.body.sse"))
	if strings.Count(got.sent, `}],"usage":null}`) != 8 || strings.Contains(got.sent, "total_tokens") || got.usage != (Usage{11, 0, 8}) {
		t.Errorf("completions: %+v", got)
	}
}

func TestCutStreamsAddUpTheirChoices(t *testing.T) {
	e := exchange{path: completionsPath, request: `{"prompt":["a","b"],"n":2,"stream":true}`}
	reply := e.reader(t)
	events := strings.SplitAfter(capture(t, "completions_prompt_array_stream_continuous_n2.body.sse"), "\n\n")
	for i, event := range events[:8] {
		reply.Feed(nil, []byte(event))
		want := Usage{Input: 11, Output: int64(i + 1)}
		if i == 0 {
			want.Input = 3
		}
		if reply.Usage() != want || reply.Final() || !reply.Counted() || !reply.Started() || reply.InputKnown() != (i > 0) {
			t.Errorf("after event %d: %+v, final %v, input known %v", i, reply.Usage(), reply.Final(), reply.InputKnown())
		}
	}
}

func TestEachEventIsPassedOnAtOnce(t *testing.T) {
	reply := exchange{path: chatPath, request: plainStream}.reader(t)
	want := strings.SplitAfter(capture(t, "chat_stream.body.sse"), "\n\n")
	for i, event := range strings.SplitAfter(capture(t, "chat_stream_continuous.body.sse"), "\n\n")[:6] {
		if got := string(reply.Feed(nil, []byte(event))); got != want[i] {
			t.Errorf("event %d: %q", i, got)
		}
	}
}

func TestStreamsOfOtherShapes(t *testing.T) {
	const (
		text   = `"choices":[{"index":0,"delta":{"content":"a"}}]`
		count  = `"usage":{"prompt_tokens":7,"completion_tokens":3}`
		done   = "data: [DONE]\n\n"
		filter = "data: {\"choices\":[],\"prompt_filter_results\":[]}\n\n"
		start  = "event: message_start\ndata: {\"message\":{\"usage\":{\"input_tokens\":7,\"output_tokens\":1}},\"type\":\"message_start\"}\n\n" +
			"event: content_block_delta\ndata: {\"type\":\"content_block_delta\",\"delta\":{\"text\":\"a\"}}\n\n"
	)
	other := exchange{chatPath, plainStream, true}
	long := `"choices":[{"logprobs":[` + strings.Repeat(`{"usage":"\\"},`, 20000) + `0],"index":0}]`
	for name, test := range map[string]struct {
		exchange
		body, sent string
		usage      Usage
		final      bool
	}{
		"null on every chunk": {
			other, filter + `data: {` + text + `,"usage":null}` + "\n\n" + `data: {"choices":[],` + count + "}\n\n" + done,
			filter + `data: {` + text + "}\n\n" + done, Usage{7, 0, 3}, true,
		},
		"first, on the last chunk": {other, `data:{` + count + `,` + text + "}\r\n\r\n: ping\r\n\r\n" + done, `data:{` + text + "}\r\n\r\n: ping\r\n\r\n" + done, Usage{7, 0, 3}, true},
		"no newline at the end":    {other, `data: {` + count + `}`, "", Usage{7, 0, 3}, true},
		"a long line":              {exchange{chatPath, plainStream, false}, `data: {` + long + `,` + count + "}\n\n", `data: {` + long + "}\n\n", Usage{7, 0, 3}, false},
		"messages, cut":            {exchange{path: messagesPath, request: plainStream}, start, "same", Usage{7, 0, 1}, false},
		"messages": {
			exchange{path: messagesPath, request: plainStream},
			start + "event: message_delta\ndata: {\"type\":\"message_delta\",\"usage\":{\"output_tokens\":3}}\n\n", "same", Usage{7, 0, 3}, true,
		},
		"responses": {exchange{path: responsesPath, request: plainStream}, capture(t, "responses_stream.body.sse"), "same", Usage{13, 0, 5}, true},
		"cached":    {exchange{path: chatPath, request: continuousStream}, capture(t, "chat_stream_continuous_cached_tokens.body.sse"), "same", Usage{19, 16, 2}, true},
		"two choices": {
			exchange{path: chatPath, request: `{"n":2,` + continuousStream[1:]}, capture(t, "chat_stream_continuous_n2.body.sse"), "same", Usage{19, 0, 6}, true,
		},
	} {
		if test.sent == "same" {
			test.sent = test.body
		}
		if got := test.relayAll(t, test.body); got.sent != test.sent || got.usage != test.usage || got.final != test.final || got.failed {
			t.Errorf("%s: %.600v", name, got)
		}
	}
}

func TestAResponseStartsAtItsFirstToken(t *testing.T) {
	reply := exchange{path: responsesPath, request: plainStream}.reader(t)
	for i, event := range strings.SplitAfter(capture(t, "responses_stream.body.sse"), "\n\n")[:9] {
		reply.Feed(nil, []byte(event))
		if reply.Started() != (i >= 4) || reply.Final() || reply.Counted() {
			t.Errorf("after event %d: started %v, final %v", i, reply.Started(), reply.Final())
		}
	}
	if reply.Events() != 2 {
		t.Errorf("%d events", reply.Events())
	}
}

// FuzzReply checks that splitting changes nothing, that unfiltered replies pass unchanged, and,
// against encoding/json, that filtering a chunk removes its usage and nothing else.
func FuzzReply(f *testing.F) {
	const chunk = `{"choices":[{"index":1,"text":"\\\""}],"usage":{"prompt_tokens":2,"completion_tokens":1},"a":0}`
	for mode := range uint8(6) {
		f.Add(mode, chunk, mode)
		f.Add(mode, "event: x\ndata: "+chunk+"\r\n\r\ndata: {\"choices\":[],\"usage\":{\"total_tokens\":3}}\n\ndata: [DONE]\n\n", mode)
		f.Add(mode, `data: {"type":"a.delta","error":null,"response":{"usage":{"input_tokens_details":{"cached_tokens":1},"seconds":1}}}`, mode)
	}
	exchanges := []exchange{
		{chatPath, `{"n":2,"stream":true}`, false}, {completionsPath, totalsStream, false}, {chatPath, plainStream, true},
		{chatPath, continuousStream, false}, {responsesPath, plainStream, false}, {chatPath, `{}`, false},
	}
	f.Fuzz(func(t *testing.T, mode uint8, body string, piece uint8) {
		if len(body) > maxValueBytes {
			t.Skip("beyond this, what is held back may depend on the pieces")
		}
		e := exchanges[int(mode)%len(exchanges)]
		whole := e.relay(t, body, len(body))
		if split := e.relay(t, body, int(piece)+1); split != whole {
			t.Fatalf("split: %+v\nwhole: %+v", split, whole)
		}
		if u := whole.usage; u.Cached < 0 || u.Cached > u.Input || u.Output < 0 || !e.reader(t).stream.dropRunning && whole.sent != body {
			t.Fatalf("%+v", whole)
		}
		checkFilter(t, exchanges[0], body)
	})
}

func checkFilter(t *testing.T, e exchange, chunk string) {
	t.Helper()
	var want, got map[string]json.RawMessage
	if json.Unmarshal([]byte(chunk), &want) != nil || want == nil || strings.Contains(chunk, "\n") || strings.Contains(chunk, `\u`) {
		return
	}
	sent := e.relay(t, "data: "+chunk+"\n", 5).sent
	if sent == "" {
		if want["usage"] == nil && want["response"] == nil && want["message"] == nil {
			t.Fatal("dropped an event without usage")
		}
		return
	}
	if err := json.Unmarshal([]byte(sent[len("data: "):]), &got); err != nil {
		t.Fatalf("sent %q: %v", sent, err)
	}
	delete(want, "usage")
	for name, value := range want {
		if !bytes.Equal(got[name], value) {
			t.Fatalf("sent %q, which changes %q", sent, name)
		}
	}
	if len(got) != len(want) {
		t.Fatalf("sent %q", sent)
	}
}

func TestErrorBodies(t *testing.T) {
	e := &Error{Status: http.StatusTooManyRequests, Type: "tokens", Code: "rate_limit_exceeded", Message: "a \"b\"\n\xff"}
	for dialect, want := range map[Dialect]string{
		OpenAI:    `{"error":{"message":"a \"b\"\n` + "\ufffd" + `","type":"tokens","param":null,"code":"rate_limit_exceeded"}}`,
		Anthropic: `{"type":"error","error":{"type":"rate_limit_error","message":"a \"b\"\n` + "\ufffd" + `"}}`,
	} {
		if got := string(e.AppendBody(nil, dialect)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestRateHeaders(t *testing.T) {
	now := time.Date(2027, 1, 2, 3, 4, 5, 0, time.UTC)
	requests, tokens := &Headroom{20, 19, 1500*time.Millisecond + 1}, &Headroom{40000, -3, 6 * time.Minute}
	h := http.Header{}
	SetRateHeaders(h, OpenAI, now, requests, tokens)
	SetRateHeaders(h, Anthropic, now, nil, &Headroom{9, 8, time.Millisecond})
	want := map[string]string{
		"x-ratelimit-limit-requests": "20", "x-ratelimit-remaining-requests": "19", "x-ratelimit-reset-requests": "1.501s",
		"x-ratelimit-limit-tokens": "40000", "x-ratelimit-remaining-tokens": "0", "x-ratelimit-reset-tokens": "6m0s",
		"anthropic-ratelimit-tokens-limit": "9", "anthropic-ratelimit-tokens-remaining": "8",
		"anthropic-ratelimit-tokens-reset": "2027-01-02T03:04:06Z",
	}
	for name, value := range want {
		if h.Get(name) != value || len(h) != len(want) {
			t.Errorf("%s is %q, want %q, among %d headers", name, h.Get(name), value, len(h))
		}
	}
}
