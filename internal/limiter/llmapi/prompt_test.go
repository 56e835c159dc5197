package llmapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"mime/multipart"
	"net/http"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestPromptsAreCounted(t *testing.T) {
	text := `"` + strings.Repeat("x", 1000) + `"`
	for _, test := range []struct {
		name, path, body  string
		prompts, low, top int64
		exact             bool
	}{
		{"ids", completionsPath, `{"prompt":[10,11.0,12]}`, 1, 3, 3, true},
		{"lists of ids", embeddingsPath, `{"input":[[1,2],[3]]}`, 2, 3, 3, true},
		{"ids with a string", completionsPath, `{"prompt":[10,"11"]}`, 1, 2, 10, false},
		{"texts", completionsPath, `{"prompt":["10","11"]}`, 2, 6, 20, false},
		{"suffix", completionsPath, `{"prompt":["a","b"],"suffix":` + text + `}`, 2, 2000, 2100, false},
		{"chat", chatPath, `{"messages":[{"role":` + text + `,"name":` + text + `}]}`, 1, 2000, 2400, false},
		{"documents", chatPath, `{"documents":[{"text":` + text + `}]}`, 1, 1000, 3000, false},
		{"template arguments", chatPath, `{"chat_template_kwargs":{"documents":` + text + `}}`, 1, 1000, 3000, false},
		{"responses", responsesPath, `{"instructions":` + text + `,"input":` + text + `}`, 1, 2000, 2400, false},
		{"messages", messagesPath, `{"system":[{"text":` + text + `}],"messages":[{"content":[{"type":"document","source":` + text + `}]}]}`, 1, 2000, 2400, false},
		{"chat to embed", embeddingsPath, `{"messages":[{"content":` + text + `}]}`, 1, 1000, 1400, false},
		{"query for each document", "/rerank", `{"query":` + text + `,"documents":["a","b","c"],"top_n":1}`, 3, 3000, 3400, false},
		{"document for each query", "/score", `{"text_1":["a","b","c"],"text_2":` + text + `}`, 3, 3000, 3400, false},
		{"pairs", "/score", `{"data_1":[` + text + `,"b"],"data_2":["c","d"]}`, 2, 1000, 1300, false},
		{"instruction", "/score", `{"queries":"q","items":["a","b"],"instruction":` + text + `}`, 2, 2000, 2300, false},
	} {
		r := parse(t, test.path, test.body)
		if r.Prompts != test.prompts || r.PromptBound < test.low || r.PromptBound > test.top || r.PromptExact != test.exact {
			t.Errorf("%s: %d prompts, bound %d, exact %v", test.name, r.Prompts, r.PromptBound, r.PromptExact)
		}
	}
}

func TestMediaCostAFlatAllowance(t *testing.T) {
	data := `"` + strings.Repeat("A", 1<<20) + `"`
	for path, body := range map[string]string{
		chatPath:      `{"messages":[{"content":[{"type":"image_url","image_url":{"url":` + data + `}},{"audio\u005furl":"http://a"}]}]}`,
		responsesPath: `{"input":[{"content":[{"image_url":` + data + `,"type":"input_image"}]},{"output":[{"type":"input_image"}]}]}`,
		messagesPath: `{"messages":[{"content":[{"source":{"data":` + data + `},"type":"image"},` +
			`{"type":"tool_result","content":[{"type":"image","source":{}}]}]}]}`,
		"/score": `{"text_1":"q","text_2":{"content":[{"image_url":` + data + `},{"video_url":"v"}]}}`,
	} {
		r := parse(t, path, body)
		if r.MediaTokens != 2*perMedia || r.PromptBound > 2*perMedia+1000 || r.PromptEstimate < 2*perMedia {
			t.Errorf("%s: media %d, bound %d, estimate %d", path, r.MediaTokens, r.PromptBound, r.PromptEstimate)
		}
	}
	// A message is not a content part, and a template may print any of its members.
	if r := parse(t, chatPath, `{"messages":[{"type":"image","image_url":`+data+`}]}`); r.PromptBound < 1<<20 {
		t.Errorf("text passed for media: bound %d", r.PromptBound)
	}
}

// The worst tokenizer gives a token for each byte, and a template writes JSON with spaces.
func TestBoundCoversToolsWrittenOutAgain(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.SliceOfN(rapid.SampledFrom([][2]string{
			{`1`, `1`}, {`1e15`, `1000000000000000.0`}, {`""`, `""`}, {`[]`, `[]`}, {`{"a":1}`, `{"a": 1}`}, {`"字"`, `"\u5b57"`},
		}), 1, 50).Draw(t, "values")
		var sent, rendered []string
		for range 100 {
			for _, v := range values {
				sent, rendered = append(sent, v[0]), append(rendered, v[1])
			}
		}
		list, want := "["+strings.Join(sent, ",")+"]", int64(len(strings.Join(rendered, ", ")))
		arguments, _ := json.Marshal(list)
		for _, body := range []string{
			`{"tools":[{"function":{"parameters":{"enum":` + list + `}}}]}`,
			`{"messages":[{"tool_calls":[{"function":{"arguments":` + string(arguments) + `}}]}]}`,
		} {
			if r, err := tryParse(chatPath, body); err != nil || r.PromptBound < want {
				t.Fatalf("bound is below the %d bytes rendered: %+v, %v", want, r, err)
			}
		}
	})
}

func TestCountPromptAsksTheEngine(t *testing.T) {
	for _, test := range []struct {
		name, path, body string
		asks             []string
		total, longest   int64
	}{
		{"ids", completionsPath, `{"prompt":[[1,2],[3]]}`, nil, 3, 2},
		{
			"chat", chatPath, `{"model":"m","n":2,"messages":[],"documents":[{}],"chat_template_kwargs":{"a":1}}`,
			[]string{`{"model":"m","messages":[],"chat_template_kwargs":{"documents":[{}],"a":1}}`}, 10, 10,
		},
		{"texts", embeddingsPath, `{"input":["a","b"]}`, []string{`{"prompt":"a"}`, `{"prompt":"b"}`}, 20, 10},
		{"truncated", embeddingsPath, `{"input":"a","truncate_prompt_tokens":4}`, []string{`{"prompt":"a"}`}, 4, 4},
		{
			"many texts", embeddingsPath, `{"input":["aaa","b","c","d","e","f","g","h","i"]}`,
			[]string{`{"prompt":"aaa\nb\nc\nd\ne\nf\ng\nh\ni\n"}`}, 10 + 9*seamTokens, 3 + specialTokens,
		},
		{
			"rerank", "/rerank", `{"query":"q","documents":["a","b"]}`,
			[]string{`{"prompt":"q"}`, `{"prompt":"a"}`, `{"prompt":"b"}`}, 2 * (20 + countedPairTokens), 20 + countedPairTokens,
		},
		{
			"messages", messagesPath, `{"system":"s","messages":[{"role":"user","content":"u"}],"tools":[{"name":"f","input_schema":{}}]}`,
			[]string{`{"messages":[{"role":"user","content":"user\nu\ns\n"}],` +
				`"tools":[{"function":{"name":"tool","name":"f","parameters":{}},"type":"function"}],"chat_template_kwargs":{}}`},
			10 + 3*countedTurnTokens, 10 + 3*countedTurnTokens,
		},
	} {
		var asked []string
		total, longest, err := parse(t, test.path, test.body).CountPrompt(func(body [][]byte) (int64, error) {
			asked = append(asked, string(bytes.Join(body, nil)))
			return 10, nil
		})
		if err != nil || total != test.total || longest != test.longest || strings.Join(asked, " ") != strings.Join(test.asks, " ") {
			t.Errorf("%s: total %d, longest %d, error %v, asked %s", test.name, total, longest, err, asked)
		}
	}
	down := errors.New("down")
	if _, _, err := parse(t, chatPath, `{"messages":[]}`).CountPrompt(func([][]byte) (int64, error) { return 0, down }); !errors.Is(err, down) {
		t.Errorf("error %v", err)
	}
}

func parseForm(body []byte) (*Request, *Error) {
	return ParseRequest(Lookup(http.MethodPost, "/v1/audio/transcriptions"), "multipart/form-data; boundary=b", body,
		Options{TokensPerMediaItem: perMedia})
}

func audioForm(fields ...string) []byte {
	var body bytes.Buffer
	w := multipart.NewWriter(&body)
	_ = w.SetBoundary("b")
	for i := 0; i < len(fields); i += 2 {
		_ = w.WriteField(fields[i], fields[i+1])
	}
	file, _ := w.CreateFormFile("file", `a "b".wav`)
	_, _ = io.WriteString(file, "RIFF\r\n\r\n--")
	_ = w.Close()
	return body.Bytes()
}

func TestAudioForm(t *testing.T) {
	r, refusal := parseForm(audioForm("prompt", "hello", "stream", "True", formIncludeUsage, "false"))
	if refusal != nil || !r.Stream || r.PromptBound != perMedia+5+specialTokens {
		t.Fatalf("%+v, %v", r, refusal)
	}
	sent, err := multipart.NewReader(strings.NewReader(encoded(r, Rewrite{VLLM: true})), "b").ReadForm(1 << 20)
	if err != nil {
		t.Fatal(err)
	}
	if file := sent.File["file"][0]; file.Size != 10 || file.Filename != "a _b_.wav" || sent.Value["prompt"][0] != "hello" {
		t.Errorf("sent %v and %+v", sent.Value, file)
	}
	if got := sent.Value[formIncludeUsage]; len(got) != 1 || got[0] != "true" {
		t.Errorf("usage option sent as %q", got)
	}
	whole := audioForm()
	if _, err := ParseRequest(r.route, "multipart/form-data; boundary=c; boundary*=utf-8''b", whole, Options{}); err == nil {
		t.Error("a form with two boundaries was accepted")
	}
	for want, body := range map[string][]byte{
		"allowedFields":    audioForm("use_beam_search", "1"),
		"stream must":      audioForm("stream", "maybe"),
		"closing boundary": whole[:len(whole)-9],
		"no valid header":  []byte("--b\r\nContent-Disposition: form-data; name=a; name=use_beam_search\r\n\r\n1\r\n--b--"),
	} {
		if _, err := parseForm(body); err == nil || !strings.Contains(err.Message, want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// FuzzAudioForm checks that mime/multipart finds in what we send the very parts that we read.
func FuzzAudioForm(f *testing.F) {
	f.Add(audioForm("prompt", "x", "stream", "1"))
	f.Fuzz(func(t *testing.T, body []byte) {
		r, refusal := parseForm(body)
		if refusal != nil {
			return
		}
		sent := multipart.NewReader(strings.NewReader(encoded(r, Rewrite{})), "b")
		for _, want := range r.form.parts {
			part, err := sent.NextRawPart()
			if err != nil {
				t.Fatal(err)
			}
			if content, _ := io.ReadAll(part); part.FormName() != want.name || !bytes.Equal(content, want.content) {
				t.Fatalf("part %q holds %q, but we read %q in %q", part.FormName(), content, want.content, want.name)
			}
		}
		if _, err := sent.NextRawPart(); !errors.Is(err, io.EOF) {
			t.Fatalf("after the last part: %v", err)
		}
	})
}
