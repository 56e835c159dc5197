package simengine

import (
	"fmt"
	"net/http"
)

// responseWriter writes the objects and events of /v1/responses.
type responseWriter struct {
	*call
	bound, events, parts int
}

func (e *Engine) responses(c *call) {
	if c.boolean(c.fields, "background", false) {
		c.reject("This vLLM engine does not support `store=True` and therefore does not support the background mode.")
	}
	if id := c.fields["previous_response_id"]; id != nil {
		writeError(c.w, http.StatusNotFound, fmt.Sprintf("Response with id '%v' not found.", id))
		return
	}
	prompts := []prompt{c.conversation(c.fields["instructions"], nil, c.first("input"))}
	c.fit(prompts, 1)
	r := &responseWriter{call: c, bound: e.config.MaxModelLen - prompts[0].length()}
	if bound := c.bound("max_output_tokens"); bound > 0 {
		r.bound = min(r.bound, bound)
	}
	c.execute(c.newJob(prompts, 1, r.bound), dialect{
		whole: r.whole, begin: r.begin, tokens: r.tokens, end: r.end,
		fail: func(string) { panic(http.ErrAbortHandler) }, // vLLM sends no closing event
	})
}

const (
	responseSettings = `"parallel_tool_calls":true,"temperature":1.0,"tool_choice":"auto","tools":[],"top_p":1.0,"background":false`
	outputText       = `{"annotations":[],"text":"%s","type":"output_text","logprobs":null}`
)

func (r *responseWriter) whole(u usage) {
	r.reply("%s", r.response("completed", r.item(u, ""), u.responses(), ""))
}

func (r *responseWriter) response(status, output, usage, extra string) string {
	return fmt.Sprintf(`{"id":"resp_%s","created_at":%d,"instructions":null,"metadata":null,"model":%s,"object":"response","output":[%s],%s,`+
		`"max_output_tokens":%d,"max_tool_calls":null,"previous_response_id":null,"prompt":null,"reasoning":null,"service_tier":"auto",`+
		`"status":%q,"text":null,"top_logprobs":null,"truncation":"disabled","usage":%s,"user":null%s}`,
		r.id, r.created, r.engine.model, output, responseSettings, r.bound, status, usage, extra)
}

// snapshot is the response as events carry it.
func (r *responseWriter) snapshot(status, output, usage string) string {
	return `"response":` + r.response(status, output, usage,
		`,"error":null,"incomplete_details":null,"completed_at":null,"conversation":null,"prompt_cache_key":null,"prompt_cache_retention":null,"safety_identifier":null`)
}

func (r *responseWriter) item(u usage, extra string) string {
	return fmt.Sprintf(`{"id":"msg_%s","content":[`+outputText+`],"role":"assistant","status":"completed","type":"message","phase":null%s}`, r.id, Text(u.output), extra)
}

func (u usage) responses() string {
	return fmt.Sprintf(`{"input_tokens":%d,"input_tokens_details":{"cached_tokens":%d},"output_tokens":%d,`+
		`"output_tokens_details":{"reasoning_tokens":0,"tool_output_tokens":0},"total_tokens":%d}`, u.prompt, u.cached, u.output, u.prompt+u.output)
}

func (r *responseWriter) send(kind, fields string) {
	r.event("response."+kind, `{%s,"sequence_number":%d,"type":"response.%s"}`, fields, r.events, kind)
	r.events++
}

func (r *responseWriter) sendPart(kind, fields string) {
	r.send(kind, fmt.Sprintf(`"content_index":%d,"item_id":"msg_%s","output_index":0,%s`, r.parts, r.id, fields))
	r.parts++
}

func (r *responseWriter) begin() {
	r.send("created", r.snapshot("in_progress", "", "null"))
	r.send("in_progress", r.snapshot("in_progress", "", "null"))
}

func (r *responseWriter) tokens(_ int, _ *sequence, from, to int) {
	if from == 0 {
		r.send("output_item.added", `"item":{"id":"msg_`+r.id+`","content":[],"role":"assistant","status":"in_progress","type":"message","phase":null},"output_index":0`)
		r.sendPart("content_part.added", `"part":{"annotations":[],"text":"","type":"output_text","logprobs":[]}`)
	}
	r.sendPart("output_text.delta", `"delta":"`+textBetween(from, to)+`","logprobs":[]`)
}

func (r *responseWriter) end(u usage) {
	r.sendPart("output_text.done", `"logprobs":[],"text":"`+Text(u.output)+`"`)
	r.sendPart("content_part.done", `"part":`+fmt.Sprintf(outputText, Text(u.output)))
	r.send("output_item.done", `"item":`+r.item(u, `,"summary":[]`)+`,"output_index":0`)
	r.send("completed", r.snapshot("completed", r.item(u, ""), u.responses()))
}
