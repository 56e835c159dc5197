package simengine

import "fmt"

// messages serves Anthropic's API, which later versions of vLLM have.
func (e *Engine) messages(c *call) {
	c.first("max_tokens")
	j := c.chatJob(c.conversation(c.fields["system"], nil, c.first("messages")), 1, c.bound("max_tokens"))
	stopReason := func() string {
		if j.sequences[0].reason == "length" {
			return `"stop_reason":"max_tokens","stop_sequence":null`
		}
		return `"stop_reason":"end_turn","stop_sequence":null`
	}
	head := fmt.Sprintf(`"id":"msg_%s","type":"message","role":"assistant","model":%s`, c.id, e.model)
	send := func(kind, fields string) { c.event(kind, `{"type":%q%s}`, kind, fields) }
	c.execute(j, dialect{
		whole: func(u usage) {
			c.reply(`{%s,"content":[{"type":"text","text":"%s"}],%s,"usage":%s}`, head, Text(u.output), stopReason(), u.anthropic())
		},
		tokens: func(_ int, seq *sequence, from, to int) {
			if from == 0 {
				u := usage{prompt: seq.prompt.length(), cached: seq.cached}
				send("message_start", `,"message":{`+head+`,"content":[],"stop_reason":null,"stop_sequence":null,"usage":`+u.anthropic()+`}`)
				send("content_block_start", `,"index":0,"content_block":{"type":"text","text":""}`)
			}
			send("content_block_delta", `,"index":0,"delta":{"type":"text_delta","text":"`+textBetween(from, to)+`"}`)
		},
		end: func(u usage) {
			send("content_block_stop", `,"index":0`)
			send("message_delta", `,"delta":{`+stopReason()+`},"usage":`+u.anthropic())
			send("message_stop", "")
		},
		fail: func(message string) { send("error", `,"error":{"type":"internal_error","message":`+quote(message)+`}`) },
	})
}

// anthropic leaves cached tokens out of input_tokens.
func (u usage) anthropic() string {
	return fmt.Sprintf(`{"input_tokens":%d,"output_tokens":%d,"cache_creation_input_tokens":0,"cache_read_input_tokens":%d}`, u.prompt-u.cached, u.output, u.cached)
}

func (e *Engine) countTokens(c *call) {
	if p := c.conversation(c.fields["system"], nil, c.first("messages")); !c.rejected() {
		c.reply(`{"input_tokens":%d}`, p.length())
	}
}
