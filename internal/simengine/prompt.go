package simengine

import (
	"cmp"
	"strconv"
	"strings"
)

// prompt is one sequence's input.
type prompt struct {
	tokens []int32
	// media is what the parts that are not text add once they are expanded, which /tokenize does not see.
	media int
	// text is what echo repeats.
	text string
}

func (p prompt) length() int { return len(p.tokens) + p.media }

// The chat template's special tokens.
const (
	beginToken int32 = iota
	endOfTurnToken
	turnToken
	mediaToken
)

func textPrompt(text string) prompt { return prompt{tokens: appendTokens(nil, text), text: text} }

// prompts reads a text, a list of token ids, or a list of either.
func (c *call) prompts(v any) []prompt {
	if text, ok := v.(string); ok {
		return []prompt{textPrompt(text)}
	}
	list, _ := v.([]any)
	if len(list) == 0 {
		c.reject("Input should be a string, a list of strings, or lists of token ids")
	}
	prompts := make([]prompt, 0, 1)
	for _, entry := range list {
		switch entry := entry.(type) {
		case string:
			prompts = append(prompts, textPrompt(entry))
		case []any:
			prompts = append(prompts, c.tokenIDs(entry))
		default:
			return []prompt{c.tokenIDs(list)}
		}
	}
	return prompts
}

func (c *call) tokenIDs(list []any) prompt {
	p := prompt{tokens: make([]int32, len(list))}
	for i, entry := range list {
		id, ok := entry.(float64)
		if text, isText := entry.(string); isText {
			number, err := strconv.Atoi(strings.TrimSpace(text))
			id, ok = float64(number), err == nil
		}
		if !ok || id < 0 {
			c.reject("Input should be a valid token id")
		}
		p.tokens[i] = int32(min(id, 1<<30))
	}
	return p
}

// conversation renders the chat template over a system text, tools, documents and messages. Any may be nil.
func (c *call) conversation(system, documents, messages any) prompt {
	kwargs, _ := c.fields["chat_template_kwargs"].(object)
	p := prompt{tokens: []int32{beginToken}}
	if system != nil {
		c.addTurn(&p, "system", system)
	}
	for _, data := range []any{either(kwargs["tools"], c.fields["tools"]), either(kwargs["documents"], documents)} {
		if list, _ := data.([]any); len(list) > 0 {
			c.addTurn(&p, "system", quote(list))
		}
	}
	switch messages := messages.(type) {
	case string:
		c.addTurn(&p, "user", messages)
	case []any:
		for _, entry := range messages {
			message, ok := entry.(object)
			if !ok {
				c.reject("messages: Input should be a valid dictionary")
			}
			role, _ := message["role"].(string)
			c.addTurn(&p, cmp.Or(role, "tool"), []any{message["content"], message["tool_calls"], message["arguments"], message["output"]})
		}
	default:
		c.reject("messages: Input should be a valid list")
	}
	p.tokens = appendTokens(append(p.tokens, turnToken), "assistant\n")
	return p
}

func either(preferred, other any) any {
	if preferred != nil {
		return preferred
	}
	return other
}

func (c *call) addTurn(p *prompt, role string, content any) {
	p.tokens = appendTokens(append(p.tokens, turnToken), role+"\n")
	c.addContent(p, content)
	p.tokens = append(p.tokens, endOfTurnToken)
}

func (c *call) addContent(p *prompt, content any) {
	switch content := content.(type) {
	case string:
		p.tokens = appendTokens(p.tokens, content)
	case []any:
		for _, part := range content {
			c.addContent(p, part)
		}
	case object:
		kind, _ := content["type"].(string)
		switch {
		case strings.Contains(kind, "image") || strings.Contains(kind, "audio") || strings.Contains(kind, "video"):
			p.tokens = append(p.tokens, mediaToken)
			p.media += c.engine.config.MediaTokens - 1
		case content["text"] != nil || content["content"] != nil:
			c.addContent(p, either(content["text"], content["content"]))
		default:
			p.tokens = appendTokens(p.tokens, quote(content))
		}
	}
}

// fit applies truncate_prompt_tokens, and rejects prompts that leave less than room tokens of the context.
func (c *call) fit(prompts []prompt, room int) {
	keep, _ := c.integer("truncate_prompt_tokens")
	limit := c.engine.config.MaxModelLen - room
	if keep < 0 {
		keep = limit
	}
	for i := range prompts {
		p := &prompts[i]
		if keep > 0 && len(p.tokens) > keep {
			p.tokens = p.tokens[len(p.tokens)-keep:]
		}
		if p.length() == 0 {
			c.reject("The decoder prompt cannot be empty")
		}
		if p.length() > limit {
			c.reject("This maximum context length is %d tokens. However, your request has %d input tokens. "+
				"Please reduce the length of the input messages.", limit, p.length())
		}
	}
}
