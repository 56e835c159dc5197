package llmapi

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
)

// BenchmarkRequest reads and encodes each body, beside encoding/json merely validating it.
func BenchmarkRequest(b *testing.B) {
	chat := func(messages, more string) string {
		return `{"model":"tiny","messages":[` + messages + `],"max_tokens":256,"stream":true` + more + `}`
	}
	user := func(text string, times int) string {
		return `{"role":"user","content":"` + strings.Repeat(text, times) + `"}`
	}
	const tool = `{"type":"function","function":{"name":"weather","description":"The weather in a city, by day",` +
		`"parameters":{"type":"object","properties":{"city":{"type":"string"},"days":{"type":"integer"}},"required":["city"]}}}`
	const prose = `It was a bright cold day, and the clocks were all \"striking\" at once, or so it seemed to those who listened.\n`
	for _, test := range []struct{ name, body string }{
		{"1KB", chat(user(prose, 8), "")},
		{"200KB", chat(user(prose, 1800), "")},
		{"code", chat(user(`\tif (a[\"k\"] == \"v\") { print(\"x\\n\"); }\n`, 4000), "")},
		{"chinese", chat(user("你好世界", 17000), "")},
		{"escapes", chat(user(`\u4f60\u597d`, 17000), "")},
		{"messages", chat(strings.Repeat(user("a short turn", 1)+",", 999)+user("end", 1), "")},
		{"tools", chat(user("hi", 1), `,"tools":[`+strings.Repeat(tool+",", 99)+tool+`]`)},
		{"ids", `{"prompt":[` + strings.Repeat("31337,7,262,1004,50256,", 2000) + `1]}`},
		{"image", chat(`{"role":"user","content":[{"type":"image_url","image_url":{"url":"`+strings.Repeat("A", 10<<20)+`"}}]}`, "")},
	} {
		body, route := []byte(test.body), Lookup(http.MethodPost, chatPath)
		if test.name == "ids" {
			route = Lookup(http.MethodPost, "/v1/completions")
		}
		b.Run(test.name, func(b *testing.B) {
			b.SetBytes(int64(len(body)))
			b.ReportAllocs()
			var pieces [][]byte
			for b.Loop() {
				r, err := ParseRequest(route, "", body, Options{})
				if err != nil {
					b.Fatal(err)
				}
				pieces = r.Encode(pieces[:0], Rewrite{VLLM: true})
			}
		})
		b.Run(test.name+"_json.Valid", func(b *testing.B) {
			b.SetBytes(int64(len(body)))
			for b.Loop() {
				json.Valid(body)
			}
		})
	}
}

func BenchmarkStreamChunk(b *testing.B) {
	chunk := []byte(strings.SplitAfter(capture(b, "chat_stream_continuous.body.sse"), "\n\n")[1])
	reply := exchange{path: chatPath, request: plainStream}.reader(b)
	b.ReportAllocs()
	var out []byte
	for b.Loop() {
		out = reply.Feed(out[:0], chunk)
	}
}

func BenchmarkPlainReply(b *testing.B) {
	vector := `{"index":0,"embedding":[` + strings.Repeat("0.21284830570220947,", 1023) + `0]},`
	for name, body := range map[string]string{
		"chat":       capture(b, "chat.response.http"),
		"embeddings": `{"data":[` + strings.Repeat(vector, 256) + `{}],"usage":{"prompt_tokens":9}}`,
	} {
		b.Run(name, func(b *testing.B) {
			request, data := parse(b, embeddingsPath, `{}`), []byte(body)
			b.SetBytes(int64(len(data)))
			b.ReportAllocs()
			for b.Loop() {
				reply := request.NewReply(false)
				for rest := data; len(rest) > 0; rest = rest[min(len(rest), 32<<10):] {
					reply.Feed(nil, rest[:min(len(rest), 32<<10)])
				}
			}
		})
	}
}
