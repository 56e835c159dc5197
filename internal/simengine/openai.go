package simengine

import (
	"fmt"
	"net/http"
)

// chunks writes the events that chat, completions and audio streams have in common.
type chunks struct {
	*call
	head                string // the fields before "choices"
	total, onEveryChunk bool
}

func (c *call) chunks(idPrefix, kind string) chunks {
	options, _ := c.fields["stream_options"].(object)
	if len(options) > 0 && !c.boolean(c.fields, "stream", false) {
		c.reject("Stream options can only be defined when `stream=True`.")
	}
	if c.engine.config.Hosted && options["continuous_usage_stats"] != nil {
		c.reject("Unknown parameter: 'stream_options.continuous_usage_stats'.")
	}
	total := options != nil && c.boolean(options, "include_usage", true)
	return chunks{c, c.head(idPrefix, kind), total, total && c.boolean(options, "continuous_usage_stats", false)}
}

func (c *call) head(idPrefix, kind string) string {
	return fmt.Sprintf(`"id":"%s-%s","object":%q,"created":%d,"model":%s`, idPrefix, c.id, kind, c.created, c.engine.model)
}

func (s chunks) end(u usage) {
	if s.total {
		s.event("", `{%s,"choices":[],"usage":%s}`, s.head, u.openAI(false))
	}
	s.event("", "[DONE]")
}

func (s chunks) fail(message string) {
	s.event("", `{"error": {"message": %s, "type": "BadRequestError", "param": null, "code": 400}}`, quote(message))
	s.event("", "[DONE]")
}

// usageField is a chunk's count for its own choice, or absent if that was not asked for.
func (s chunks) usageField(seq *sequence, generated int, withNulls bool, absent string) string {
	if !s.onEveryChunk {
		return absent
	}
	return `,"usage":` + usage{prompt: seq.prompt.length(), output: generated}.openAI(withNulls)
}

func (u usage) openAI(withNulls bool) string {
	details := ""
	if u.cached > 0 {
		details = fmt.Sprintf(`,"prompt_tokens_details":{"cached_tokens":%d}`, u.cached)
	} else if withNulls {
		details = `,"prompt_tokens_details":null`
	}
	return fmt.Sprintf(`{"prompt_tokens":%d,"total_tokens":%d,"completion_tokens":%d%s}`, u.prompt, u.prompt+u.output, u.output, details)
}

// finishReason is JSON: null until the sequence has generated its last token.
func (s *sequence) finishReason(generated int) string {
	if generated < s.length || s.reason == "" {
		return "null"
	}
	return `"` + s.reason + `"`
}

func (c *call) choices() int {
	if bestOf, _ := c.integer("best_of"); bestOf > 1 {
		c.reject("vLLM V1 does not yet support best_of.")
	}
	if n, present := c.integer("n"); present {
		return n
	}
	return 1
}

// chatJob rejects a bound that the context has no room for.
func (c *call) chatJob(p prompt, choices, bound int) *job {
	prompts, context := []prompt{p}, c.engine.config.MaxModelLen
	c.fit(prompts, 1)
	if length := prompts[0].length(); bound > context-length {
		c.reject("'max_tokens' or 'max_completion_tokens' is too large: %d. This model's maximum context length is %d tokens "+
			"and your request has %d input tokens (%[1]d > %[2]d - %[3]d). None", bound, context, length)
	}
	return c.newJob(prompts, choices, bound)
}

func (e *Engine) chat(c *call) {
	p := c.conversation(nil, c.fields["documents"], c.first("messages"))
	j := c.chatJob(p, c.choices(), c.bound("max_completion_tokens", "max_tokens"))
	s := c.chunks("chatcmpl", "chat.completion.chunk")
	opened := false
	c.execute(j, dialect{
		end: s.end, fail: s.fail,
		tokens: func(index int, seq *sequence, from, to int) {
			for i := 0; !opened && i < len(j.sequences); i++ {
				c.event("", `{%s,"choices":[{"index":%d,"delta":{"role":"assistant","content":""},"logprobs":null,"finish_reason":null}]%s,"prompt_token_ids":null}`,
					s.head, i, s.usageField(seq, 0, false, ""))
			}
			opened = true
			reason := seq.finishReason(to)
			if reason != "null" {
				reason += `,"stop_reason":null`
			}
			c.event("", `{%s,"choices":[{"index":%d,"delta":{"content":"%s"},"logprobs":null,"finish_reason":%s,"token_ids":null}]%s}`,
				s.head, index, textBetween(from, to), reason, s.usageField(seq, to, false, ""))
		},
		whole: func(u usage) {
			choices := joined(len(j.sequences), func(i int) string {
				return fmt.Sprintf(`{"index":%d,"message":{"role":"assistant","content":"%s","refusal":null,"annotations":null,"audio":null,`+
					`"function_call":null,"tool_calls":[],"reasoning_content":null},"logprobs":null,"finish_reason":%q,"stop_reason":null,"token_ids":null}`,
					i, Text(j.sequences[i].length), j.sequences[i].reason)
			})
			c.reply(`{%s,"choices":[%s],"service_tier":null,"system_fingerprint":null,"usage":%s,"prompt_logprobs":null,"prompt_token_ids":null,"kv_transfer_params":null}`,
				c.head("chatcmpl", "chat.completion"), choices, u.openAI(true))
		},
	})
}

// completionBound returns 0 for "max_tokens": null, which runs to the end of the context.
func (c *call) completionBound(echo bool) int {
	if value, present := c.integer("max_tokens"); echo && present && value == 0 {
		return 1
	}
	bound := c.bound("max_completion_tokens", "max_tokens")
	if _, named := c.fields["max_tokens"]; bound == 0 && !named {
		return 16
	}
	return bound
}

func (e *Engine) completions(c *call) {
	echo := c.boolean(c.fields, "echo", false)
	prompts, bound := c.prompts(c.first("prompt")), c.completionBound(echo)
	c.fit(prompts, max(bound, 1))
	j := c.newJob(prompts, c.choices(), bound)
	s := c.chunks("cmpl", "text_completion")
	text := func(seq *sequence, from, to int) string {
		if echo && from == 0 {
			return quote(seq.prompt.text + Text(to))
		}
		return `"` + textBetween(from, to) + `"`
	}
	c.execute(j, dialect{
		end: s.end, fail: s.fail,
		tokens: func(index int, seq *sequence, from, to int) {
			ids := "null"
			if from == 0 {
				ids = quote(seq.prompt.tokens)
			}
			c.event("", `{%s,"choices":[{"index":%d,"text":%s,"logprobs":null,"finish_reason":%s,"stop_reason":null,"prompt_token_ids":%s,"token_ids":null}]%s}`,
				s.head, index, text(seq, from, to), seq.finishReason(to), ids, s.usageField(seq, to, true, `,"usage":null`))
		},
		whole: func(u usage) {
			if bound == 0 { // vLLM does all the work first
				writeError(c.w, http.StatusInternalServerError, "Internal Server Error")
				return
			}
			choices := joined(len(j.sequences), func(i int) string {
				seq := j.sequences[i]
				return fmt.Sprintf(`{"index":%d,"text":%s,"logprobs":null,"finish_reason":%q,"stop_reason":null,"token_ids":null,"prompt_logprobs":null,"prompt_token_ids":null}`,
					i, text(seq, 0, seq.length), seq.reason)
			})
			c.reply(`{%s,"choices":[%s],"service_tier":null,"system_fingerprint":null,"usage":%s,"kv_transfer_params":null}`, s.head, choices, u.openAI(true))
		},
	})
}
