package simengine

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// Any file is taken for 16 kHz, 16-bit mono sound.
const (
	audioBytesPerSecond   = 32_000
	audioTokensPerSecond  = 25
	spokenTokensPerSecond = 3
)

func readForm(r *http.Request, body []byte) (object, error) {
	r.Body = io.NopCloser(bytes.NewReader(body))
	parts, err := r.MultipartReader()
	if err != nil {
		return nil, err
	}
	fields := object{}
	for {
		part, err := parts.NextPart()
		if errors.Is(err, io.EOF) {
			return fields, nil
		} else if err != nil {
			return nil, err
		}
		value, err := io.ReadAll(part)
		if err != nil {
			return nil, err
		}
		fields[part.FormName()] = string(value)
	}
}

// audio reports tokens only in a stream. A whole transcription reports seconds, and a translation nothing.
func (e *Engine) audio(c *call) {
	file, _ := c.first("file").(string)
	seconds := len(file)/audioBytesPerSecond + 1
	hint, _ := c.fields["prompt"].(string)
	prompts := []prompt{{tokens: appendTokens([]int32{beginToken}, hint), media: seconds * audioTokensPerSecond}}
	c.fit(prompts, 1)
	bound := seconds * spokenTokensPerSecond
	if asked := c.bound("max_completion_tokens"); asked > 0 {
		bound = min(bound, asked)
	}
	kind := strings.TrimSuffix(strings.TrimPrefix(c.r.URL.Path, "/v1/audio/"), "s")
	total := c.boolean(c.fields, "stream_include_usage", false)
	s := chunks{c, c.head("trsc", kind+".chunk"), total, total && c.boolean(c.fields, "stream_continuous_usage_stats", false)}
	c.execute(c.newJob(prompts, 1, bound), dialect{
		end: s.end, fail: s.fail,
		tokens: func(_ int, seq *sequence, from, to int) {
			c.event("", `{%s,"choices":[{"delta":{"content":"%s"},"finish_reason":%s}]%s}`, s.head, textBetween(from, to), seq.finishReason(to), s.usageField(seq, to, false, ""))
		},
		whole: func(u usage) {
			duration := ""
			if kind == "transcription" {
				duration = fmt.Sprintf(`,"usage":{"type":"duration","seconds":%d}`, seconds)
			}
			c.reply(`{"text":"%s"%s}`, Text(u.output), duration)
		},
	})
}
