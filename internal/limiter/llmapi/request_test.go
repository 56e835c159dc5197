package llmapi

import (
	"bytes"
	"encoding/json"
	"net/http"
	"reflect"
	"strings"
	"testing"
)

const (
	chatPath        = "/v1/chat/completions"
	completionsPath = "/v1/completions"
	responsesPath   = "/v1/responses"
	messagesPath    = "/v1/messages"
	embeddingsPath  = "/v1/embeddings"
	perMedia        = 2048
)

func tryParse(path, body string, allowed ...string) (*Request, *Error) {
	return ParseRequest(Lookup(http.MethodPost, path), "application/json", []byte(body),
		Options{AllowedFields: allowed, TokensPerMediaItem: perMedia})
}

func parse(t testing.TB, path, body string, allowed ...string) *Request {
	t.Helper()
	r, err := tryParse(path, body, allowed...)
	if err != nil {
		t.Fatalf("%.200s: %v", body, err)
	}
	return r
}

func encoded(r *Request, rewrite Rewrite) string {
	return string(bytes.Join(r.Encode(nil, rewrite), nil))
}

func TestOnlyListedRoutesAreAllowed(t *testing.T) {
	for _, path := range []string{
		"/invocations", "/v1/chat/completions/batch", "/v1/completions\n", "/v1/completions/", "//v1/completions",
		"/V1/completions", "/v2/embed", "/generative_scoring", "/inference/v1/generate", "/v1/realtime",
		"/metrics/x", "/v1/responses/resp_1", "/sleep", "/v1/load_lora_adapter", "",
	} {
		for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodOptions} {
			if route := Lookup(method, path); route != nil {
				t.Errorf("%s %q is allowed as %s", method, path, route.Name)
			}
		}
	}
	for _, test := range []struct {
		method, path string
		want         Class
	}{
		{http.MethodPost, "/v2/rerank", Metered}, {http.MethodPost, "/tokenize", Counted},
		{http.MethodGet, "/health", Open}, {http.MethodOptions, chatPath, Open}, {http.MethodGet, "/v1/quota", Quota},
	} {
		if route := Lookup(test.method, test.path); route == nil || route.Class != test.want || route.Path != test.path {
			t.Errorf("%s %s = %+v", test.method, test.path, route)
		}
	}
	if Lookup(http.MethodGet, chatPath) != nil || Lookup(http.MethodPut, chatPath) != nil {
		t.Error("chat is allowed with a method other than POST")
	}
}

func TestTheEngineSeesWhatWasMetered(t *testing.T) {
	const usage = `"stream":true,"stream_options":{"include_usage":true,"continuous_usage_stats":true}`
	for _, test := range []struct {
		name, path, body string
		ceiling          int64
		want             string
		output, choices  int64
	}{
		{"nothing", chatPath, ` { } `, 0, `{}`, 0, 1},
		{"other fields stay", chatPath, `{"a": 1, "max_tokens":5, "b":[ ]}`, 0, `{"a": 1,"b":[ ],"max_tokens":5}`, 5, 1},
		{"byte order mark", chatPath, "\ufeff" + `{"a":1}`, 0, `{"a":1}`, 0, 1},
		{"string", chatPath, `{"max_tokens":" +5_0.0 ","n":"3"}`, 0, `{"max_tokens":50,"n":3}`, 50, 3},
		{"float", chatPath, `{"max_tokens":5e1,"n":3.0}`, 0, `{"max_tokens":50,"n":3}`, 50, 3},
		{"boolean", chatPath, `{"max_tokens":true,"n":null}`, 0, `{"max_tokens":1}`, 1, 1},
		{"repeat", chatPath, `{"max_tokens":1,"max\u005ftokens":900}`, 0, `{"max_tokens":900}`, 900, 1},
		{"repeated prompt", completionsPath, `{"prompt":["a","b"],"prompt":"c"}`, 0, `{"prompt":"c","max_tokens":16}`, 16, 1},
		{"case", chatPath, `{"max_tokens":1,"MAX_TOKENS":900,"N":9,"\u017ftream":true}`, 0, `{"max_tokens":1}`, 1, 1},
		{"rival", chatPath, `{"max_tokens":2,"max_completion_tokens":500}`, 0, `{"max_completion_tokens":500}`, 500, 1},
		{"smaller rival", chatPath, `{"max_completion_tokens":2,"max_tokens":500}`, 0, `{"max_completion_tokens":2}`, 2, 1},
		{"zero rival", chatPath, `{"max_tokens":7,"max_completion_tokens":0}`, 0, `{"max_tokens":7}`, 7, 1},
		{"zero rival alone", chatPath, `{"max_completion_tokens":0}`, 0, `{}`, 0, 1},
		{"rival on completions", completionsPath, `{"max_tokens":2,"max_completion_tokens":500}`, 0, `{"max_tokens":500}`, 500, 1},
		{"null on completions", completionsPath, `{"max_tokens":null}`, 0, `{"max_tokens":16}`, 16, 1},
		{"echo only", completionsPath, `{"echo":true,"max_tokens":0}`, 9, `{"echo":true,"max_tokens":0}`, 1, 1},
		{"responses", responsesPath, `{"max_tokens":1,"n":5}`, 0, `{}`, 0, 1},
		{"responses bounded", responsesPath, `{"max_output_tokens":"90"}`, 40, `{"max_output_tokens":40}`, 90, 1},
		{"messages", messagesPath, `{"max_tokens":9,"stream":1}`, 0, `{"max_tokens":9,"stream":true}`, 9, 1},
		{"ceiling on no bound", chatPath, `{"min_tokens":90}`, 40, `{"max_tokens":40,"min_tokens":40}`, 0, 1},
		{"ceiling never raises", completionsPath, `{}`, 40, `{"max_tokens":16}`, 16, 1},
		{"stream by word", chatPath, `{"stream":"Y","stream_interval":9999}`, 0, `{` + usage + `}`, 0, 1},
		{"usage turned off", chatPath, `{"stream":1.0,"stream_options":{"include_usage":false}}`, 0, `{` + usage + `}`, 0, 1},
		{"other stream option", chatPath, `{"stream":true,"stream_options":{"x":1}}`, 0, `{` + usage[:len(usage)-1] + `,"x":1}}`, 0, 1},
		{"no stream", chatPath, `{"stream":"no"}`, 0, `{"stream":false}`, 0, 1},
		{"embeddings", embeddingsPath, `{"input":"a","n":5}`, 40, `{"input":"a","n":5}`, 0, 1},
	} {
		t.Run(test.name, func(t *testing.T) {
			r := parse(t, test.path, test.body)
			if got := encoded(r, Rewrite{MaxOutput: test.ceiling, VLLM: true}); got != test.want {
				t.Errorf("sent %s, want %s", got, test.want)
			}
			if r.MaxOutput != test.output || r.Choices != test.choices {
				t.Errorf("bound %d x %d, want %d x %d", r.MaxOutput, r.Choices, test.output, test.choices)
			}
		})
	}
}

func TestOtherServersGetNoVLLMOption(t *testing.T) {
	got := encoded(parse(t, chatPath, `{"stream":true}`), Rewrite{})
	if want := `{"stream":true,"stream_options":{"include_usage":true}}`; got != want {
		t.Errorf("sent %s", got)
	}
}

func TestBadBodiesNameTheirCause(t *testing.T) {
	for _, test := range []struct{ path, body, want string }{
		{chatPath, ``, "JSON object"},
		{chatPath, `[]`, "JSON object"},
		{chatPath, "{\x00}\x00", "UTF-8"},
		{chatPath, "\xff\xfe{\x00}\x00", "UTF-8"},
		{chatPath, "\x1f\x8b\x08\x00", "compressed"},
		{chatPath, `{"a":1} x`, "at byte 8"},
		{chatPath, `{"a":1,}`, "not valid JSON"},
		{chatPath, `{"a":NaN}`, "not valid JSON"},
		{chatPath, `{"a":"x\"}`, "not valid JSON"},
		{chatPath, `{"messages":` + strings.Repeat("[", 1<<20), "nested"},
		{chatPath, `{"a":1` + strings.Repeat(`,"a":1`, MaxFields) + `}`, "top-level fields"},
		{chatPath, `{"max_tokens":0}`, "max_tokens must"},
		{chatPath, `{"max_tokens":-1}`, "max_tokens must"},
		{chatPath, `{"max_tokens":50.5}`, "max_tokens must"},
		{chatPath, `{"max_tokens":"5e1"}`, "max_tokens must"},
		{chatPath, `{"max_tokens":[5]}`, "max_tokens must"},
		{chatPath, `{"max_completion_tokens":1e30}`, "max_completion_tokens must"},
		{chatPath, `{"n":0}`, "n must"},
		{chatPath, `{"n":20000}`, "sequences"},
		{completionsPath, `{"prompt":["a","b"],"n":10000}`, "sequences"},
		{chatPath, `{"stream":2}`, "stream must"},
		{chatPath, `{"stream":""}`, "stream must"},
		{chatPath, `{"stream":true,"stream_options":7}`, "stream_options must"},
		{chatPath, `{"user":"` + strings.Repeat("u", 2000) + `"}`, "user must"},
		{"/score", `{"text_1":"a","queries":["b","c"],"text_2":"d"}`, "not both"},
	} {
		_, err := tryParse(test.path, test.body)
		if err == nil || err.Status != http.StatusBadRequest || !strings.Contains(err.Message, test.want) {
			t.Errorf("%.60q: got %v, want a 400 with %q", test.body, err, test.want)
		}
	}
}

func TestFieldsThatHideCostNeedPermission(t *testing.T) {
	for _, test := range []struct{ path, body, name string }{
		{chatPath, `{"chat_template":"{{ 'a' * 9999 }}"}`, "chat_template"},
		{chatPath, `{"chat_template":null,"chat\u005ftemplate":"x"}`, "chat_template"},
		{chatPath, `{"chat_template_kwargs":{"chat\u005ftemplate":"x"}}`, "chat_template"},
		{chatPath, `{"chat_template_kwargs":{"tokenize":true,"padding":"max_length"}}`, "chat_template"},
		{"/tokenize", `{"chat_template":"x"}`, "chat_template"},
		{embeddingsPath, `{"chat_template":"x"}`, "chat_template"},
		{messagesPath, `{"kv_transfer_params":{"prompt_token_ids":[1]}}`, "kv_transfer_params"},
		{completionsPath, `{"prompt_embeds":"AAAA"}`, "prompt_embeds"},
		{completionsPath, `{"use_beam_search":"yes"}`, "use_beam_search"},
		{completionsPath, `{"best_of":4}`, "best_of"},
		{chatPath, `{"priority":-5}`, "priority"},
		{chatPath, `{"mm_processor_kwargs":{"max_pixels":99999999}}`, "mm_processor_kwargs"},
		{chatPath, `{"media_io_kwargs":{"video":{"num_frames":9999}}}`, "media_io_kwargs"},
		{responsesPath, `{"background":1}`, "background"},
		{responsesPath, `{"previous_response_id":"r"}`, "previous_response_id"},
		{responsesPath, `{"conversation":"c"}`, "conversation"},
		{responsesPath, `{"prompt":{"id":"p"}}`, "prompt"},
		{responsesPath, `{"tools":[{"type":"function"},{"type":"code_interpreter"}]}`, "tools"},
	} {
		_, err := tryParse(test.path, test.body)
		if err == nil || err.Param != test.name || !strings.Contains(err.Message, "allowedFields") {
			t.Errorf("%s: got %v", test.body, err)
		}
		if sent := encoded(parse(t, test.path, test.body, test.name), Rewrite{}); len(sent) < len(test.name) {
			t.Errorf("%s: allowed, but sent %s", test.body, sent)
		}
	}
	parse(t, responsesPath, `{"background":false,"priority":0,"previous_response_id":null,"kv_transfer_params":{ },`+
		`"chat_template_kwargs":{"enable_thinking":false},"tools":[{"type":"function","parameters":{"type":"object"}}]}`)
	if sent := encoded(parse(t, chatPath, `{"stream_interval":4}`, "stream_interval"), Rewrite{}); sent != `{"stream_interval":4}` {
		t.Errorf("an allowed stream_interval became %s", sent)
	}
}

func TestUser(t *testing.T) {
	for body, want := range map[string]string{`{"user":"a\u00e9"}`: "aé", `{"user":7}`: "", `{"metadata":{"user_id":"b"}}`: "b"} {
		if got := parse(t, messagesPath, body).User; got != want {
			t.Errorf("%s: user %q, want %q", body, got, want)
		}
	}
}

var fuzzPaths = []string{chatPath, completionsPath, responsesPath, messagesPath, embeddingsPath, "/score", "/rerank", "/tokenize"}

// FuzzParseRequest checks the reader against encoding/json: they agree on what is valid, the body
// sent on says what we metered and keeps all else, and what goes to /tokenize is JSON.
func FuzzParseRequest(f *testing.F) {
	for i, seed := range []string{
		`{"messages":[{"role":"user","content":[{"type":"text","text":"a\"b"},{"image_url":{"url":"x"}}]}],"n":"2","max_tokens":5e1}`,
		`{"prompt":[[1,2],[3]],"stream":"yes","stream_options":{"include_usage":1,"x":[]},"max_completion_tokens":0,"echo":true}`,
		`{"input":[{"type":"function_call","arguments":"{\"a\":1e9}"}],"instructions":"i","tools":[{"type":"function","name":"f"}]}`,
		`{"system":"s","messages":[{"content":[{"type":"image","source":{"data":"x"}},{"input":{"a":-0.5}}]}],"tools":[{"input_schema":{}}]}`,
		`{"input":["a","b","c","d","e","f","g","h","i"],"truncate_prompt_tokens":2,"MAX_TOKENS":1}`,
		`{"text_1":"q","text_2":{"content":[{"type":"text","text":"d"}]},"chat_template_kwargs":{"a":null}}`,
		`{"query":"q","documents":["a","\\"],"instruction":"i","user":"\u00e9"}`,
	} {
		f.Add(uint8(i), []byte(seed), uint16(i))
	}
	f.Fuzz(func(t *testing.T, route uint8, body []byte, ceiling uint16) {
		path := fuzzPaths[int(route)%len(fuzzPaths)]
		r, err := tryParse(path, string(body))
		var in map[string]json.RawMessage
		valid := json.Unmarshal(bytes.TrimPrefix(body, byteOrderMark), &in) == nil && in != nil
		if err != nil {
			if valid && err.Code == "invalid_json" && !strings.Contains(err.Message, "nested") {
				t.Fatalf("valid JSON refused: %v", err)
			}
			return
		}
		if !valid {
			if json.Valid(blankStrings(bytes.TrimPrefix(body, byteOrderMark))) {
				return // only the inside of a string is at fault, which is the engine's to find
			}
			t.Fatal("invalid JSON accepted")
		}
		checkEncoding(t, path, r, in, int64(ceiling))
		checkBounds(t, r)
	})
}

func checkEncoding(t *testing.T, path string, r *Request, in map[string]json.RawMessage, ceiling int64) {
	t.Helper()
	sent := encoded(r, Rewrite{MaxOutput: ceiling, VLLM: true})
	var out map[string]json.RawMessage
	if err := json.Unmarshal([]byte(sent), &out); err != nil {
		t.Fatalf("sent %s: %v", sent, err)
	}
	for name, value := range in {
		f := fieldNamed([]byte(name))
		if (f > streamIntervalField || f == otherField && !isLookalike([]byte(name))) && !reflect.DeepEqual(out[name], value) {
			t.Fatalf("sent %s, which changes %q", sent, name)
		}
	}
	if !r.route.Generates {
		return
	}
	want := r.MaxOutput
	if ceiling > 0 && (want == 0 || ceiling < want) {
		want = ceiling
	}
	var engine struct {
		Max        int64 `json:"max_tokens"`
		Completion int64 `json:"max_completion_tokens"`
		Output     int64 `json:"max_output_tokens"`
		N          int64 `json:"n"`
		Stream     bool  `json:"stream"`
	}
	if err := json.Unmarshal([]byte(sent), &engine); err != nil {
		t.Fatalf("sent %s: %v", sent, err)
	}
	if bound := engine.Max + engine.Completion + engine.Output; bound != want && !r.echoOnly || engine.N > r.Choices || engine.Stream != r.Stream {
		t.Fatalf("sent %s on %s, but metered %d x %d", sent, path, want, r.Choices)
	}
}

func checkBounds(t *testing.T, r *Request) {
	t.Helper()
	if r.route.Class != Metered {
		return
	}
	if r.PromptEstimate < 0 || r.PromptEstimate > r.PromptBound || r.LongestPromptBound > r.PromptBound+r.MediaTokens {
		t.Fatalf("estimate %d, longest %d, bound %d", r.PromptEstimate, r.LongestPromptBound, r.PromptBound)
	}
	calls := 0
	_, _, _ = r.CountPrompt(func(pieces [][]byte) (int64, error) {
		if calls++; calls > 2*maxTokenizeCalls || !json.Valid(bytes.Join(pieces, nil)) {
			t.Fatalf("call %d to /tokenize: %s", calls, bytes.Join(pieces, nil))
		}
		return 1, nil
	})
}

// blankStrings empties every string of a JSON text.
func blankStrings(text []byte) (out []byte) {
	inside := false
	for i := 0; i < len(text); i++ {
		switch {
		case text[i] == '"':
			inside = !inside
			out = append(out, '"')
		case !inside:
			out = append(out, text[i])
		case text[i] == '\\':
			i++
		}
	}
	return out
}
