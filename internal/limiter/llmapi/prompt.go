package llmapi

// A token covers at least one byte, so the bytes of a prompt bound its tokens. These margins, in
// tokens, cover what the engine adds around them.
const (
	// specialTokens covers the markers at the ends of a plain text.
	specialTokens = 4
	// templateTokens covers a chat template's preamble, such as a default system prompt.
	templateTokens = 256
	// toolTemplateTokens covers a template's instructions on using tools or documents.
	toolTemplateTokens = 512
	// turnTokens covers a message's markers, together with the JSON around its text.
	turnTokens = 8
	// pairTokens covers a reranker's template, which is repeated for each pair.
	pairTokens = 96
	// exponentTokens covers a number such as 1e15, which a template writes out in full.
	exponentTokens = 20

	// bytesPerToken is typical of English, and is used only for estimates.
	bytesPerToken = 4
)

// size is the measure of some part of a prompt.
type size struct {
	// text counts bytes of text, ids token ids, and margin the tokens that may be added to them.
	text, ids, margin int64
	media             int64
}

func (s *size) add(other size) {
	s.text += other.text
	s.ids += other.ids
	s.margin += other.margin
	s.media += other.media
}

func (s size) times(n int64) size { return size{s.text * n, s.ids * n, s.margin * n, s.media * n} }

func (s size) bound(perMedia int64) int64 { return s.text + s.ids + s.margin + s.media*perMedia }

func (s size) estimate(perMedia int64) int64 {
	return (s.text+bytesPerToken-1)/bytesPerToken + s.ids + s.media*perMedia
}

// list is the measure of a value that holds one prompt or several.
type list struct {
	count int64
	total size
	// longest is the largest prompt without its media, and mostMedia the most items in any one.
	longest, mostMedia int64
}

func (l *list) add(item size) {
	l.count++
	l.total.add(item)
	l.longest = max(l.longest, item.bound(0))
	l.mostMedia = max(l.mostMedia, item.media)
}

// promptSize collects the measures of a body's fields. Of a repeated list the last counts, as
// in the engine. Other repeats add up, which can only raise the bound.
type promptSize struct {
	// shared is in every prompt: a conversation, a suffix, a reranker's instruction.
	shared size
	// prompts are the separate prompts. A score request pairs each with one of the queries.
	prompts, queries list
	templated, tools bool
}

// measure crosses the value of one top-level field.
func (p *promptSize) measure(c *cursor, s shape, f field) {
	switch roleOf(s, f) {
	case turnsRole:
		p.templated = true
		p.shared.add(measureTurns(c, s == messageShape))
	case renderedRole:
		p.tools = p.tools || f == toolsField || f == documentsField
		p.shared.add(measureRendered(c))
	case sharedRole:
		p.shared.text += int64(len(c.value()))
	case promptsRole:
		p.prompts = list{}
		p.prompts.measure(c)
	case queriesRole:
		p.queries = list{}
		p.queries.measure(c)
	default:
		c.skip()
	}
}

// role is the part that a field plays in a prompt.
type role uint8

const (
	noRole role = iota
	turnsRole
	renderedRole
	sharedRole
	promptsRole
	queriesRole
)

func roleOf(s shape, f field) role {
	const templated = chatShape | responseShape | messageShape | poolingShape
	var (
		shapes shape
		r      role
	)
	switch f {
	case messagesField:
		shapes, r = chatShape|messageShape|poolingShape, turnsRole
	case systemField:
		shapes, r = messageShape, turnsRole
	case instructionsField, previousMessagesField:
		shapes, r = responseShape, turnsRole
	case inputField:
		if s == responseShape {
			return turnsRole
		}
		shapes, r = poolingShape, promptsRole
	case documentsField:
		if s == scoreShape {
			return promptsRole
		}
		shapes, r = templated, renderedRole
	case toolsField, templateArgumentsField, responseFormatField, chatTemplateField:
		shapes, r = templated|scoreShape, renderedRole
	case promptField:
		shapes, r = completionShape, promptsRole
	case dataField:
		shapes, r = poolingShape, sharedRole
	case suffixField:
		shapes, r = completionShape, sharedRole
	case instructionField:
		shapes, r = scoreShape|poolingShape, sharedRole
	case queryField, queriesField, text1Field, data1Field:
		shapes, r = scoreShape, queriesRole
	case itemsField, text2Field, data2Field:
		shapes, r = scoreShape, promptsRole
	}
	if s&shapes == 0 {
		return noRole
	}
	return r
}

// measureRendered measures JSON that a template writes out again, with its own spacing and escapes.
func measureRendered(c *cursor) size {
	values, exponents := c.values, c.exponents
	text := int64(len(c.value()))
	return size{text: text, margin: text + 2*(c.values-values) + exponentTokens*(c.exponents-exponents)}
}

// measureTurns measures a conversation: a text, or a list of messages. All of its JSON counts as
// text, but for the data of media.
func measureTurns(c *cursor, anthropic bool) size {
	t := turns{anthropic: anthropic}
	start := c.pos
	t.walk(c, false)
	t.text += int64(c.pos - start)
	return t.size
}

type turns struct {
	size
	anthropic bool
}

// walk crosses messages or, inside them, content parts.
func (t *turns) walk(c *cursor, parts bool) {
	switch c.peek() {
	case '[':
		for more := c.enter(']'); more; more = c.next(']') {
			t.walk(c, parts)
		}
	case '{':
		t.walkObject(c, parts)
	default:
		c.skip()
	}
}

func (t *turns) walkObject(c *cursor, part bool) {
	var data int64
	var typedAsMedia, holdsMedia bool
	t.margin += turnTokens
	for more := c.enter('}'); more; more = c.next('}') {
		switch name := c.key(); string(name) {
		case "role", "text":
			c.skip()
		case "type":
			typedAsMedia = isMediaType(unquote(c.value()))
		case "content", "output":
			t.walk(c, true)
		case "tool_calls", "function_call", "arguments", "input", "tools":
			t.margin += measureCall(c)
		default:
			if length := int64(len(c.value())); part && holdsMediaData(name, t.anthropic) {
				data, holdsMedia = data+length, true
			}
		}
	}
	// OpenAI's parts may leave out their type. Anthropic's source is text unless it is an image's.
	if part && (typedAsMedia || holdsMedia && !t.anthropic) {
		t.media++
		t.text -= data
	}
}

// measureCall returns the margin for a tool call. Its arguments are JSON inside a string, which the
// engine parses and the template writes out again.
func measureCall(c *cursor) int64 {
	start := c.pos
	rendered := measureRendered(c)
	return rendered.margin + exponentMargin(c.data[start:c.pos])
}

// exponentMargin covers the numbers with an exponent in JSON that has not been parsed.
func exponentMargin(text []byte) (margin int64) {
	for i := 1; i < len(text); i++ {
		if text[i-1]-'0' <= 9 && text[i]|0x20 == 'e' {
			margin += exponentTokens
		}
	}
	return margin
}

func isMediaType(name []byte) bool {
	switch string(name) {
	case "image", "image_url", "input_image", "image_embeds", "image_pil", "audio_url", "input_audio",
		"audio_embeds", "video_url", "input_video":
		return true
	}
	return false
}

func holdsMediaData(name []byte, anthropic bool) bool {
	if anthropic {
		return string(name) == "source"
	}
	return string(name) != "image" && isMediaType(name)
}

// measure crosses a text, a list of token ids, or a list of either.
func (l *list) measure(c *cursor) {
	switch c.peek() {
	case '[':
		l.measureArray(c)
	case '{':
		// A reranker takes each part of {"content": [...]} as one item.
		for more := c.enter('}'); more; more = c.next('}') {
			if string(c.key()) != "content" {
				c.skip()
				continue
			}
			*l = list{}
			for more := c.enterArray(); more; more = c.next(']') {
				l.add(measureItem(c))
			}
		}
	default:
		l.add(measureItem(c))
	}
}

func (l *list) measureArray(c *cursor) {
	var items list
	var ids int64
	for more := c.enter(']'); more; more = c.next(']') {
		ids += c.skipIDs()
		if b := c.peek(); b == '"' || b == '[' || b == '{' {
			items.add(measureItem(c))
		} else {
			c.skip()
			ids++
		}
	}
	if ids > 0 {
		// One number makes the whole list token ids: [10,"11"] is a single prompt.
		items.total.ids += ids
		l.add(items.total)
		return
	}
	*l = items
}

func measureItem(c *cursor) size {
	switch c.peek() {
	case '[':
		var inner list
		inner.measureArray(c)
		return inner.total
	case '{':
		var t turns
		start := c.pos
		t.walkObject(c, true)
		t.text += int64(c.pos - start)
		t.margin += templateTokens
		return t.size
	default:
		return size{text: max(int64(len(c.value()))-2, 0), margin: specialTokens}
	}
}

// boundPrompt sets the request's prompt figures from its measures.
func (r *Request) boundPrompt(p *promptSize) {
	if p.templated {
		p.shared.margin += templateTokens
	}
	if p.tools {
		p.shared.margin += toolTemplateTokens
	}
	r.Prompts = max(p.prompts.count, p.queries.count, 1)
	// Beyond this the request is refused; the cap only keeps the products in range.
	prompts := min(r.Prompts, MaxSequences+1)
	total := p.prompts.total
	if r.route.shape == scoreShape {
		p.shared.margin += pairTokens
		// A lone text on either side is run once for each text on the other.
		if p.prompts.count == 1 {
			total = total.times(prompts)
		}
		if p.queries.count == 1 {
			p.queries.total = p.queries.total.times(prompts)
		}
		total.add(p.queries.total)
	}
	total.add(p.shared.times(prompts))

	perMedia := r.tokensPerMediaItem
	r.MediaTokens = total.media * perMedia
	r.PromptBound = total.bound(perMedia)
	r.PromptEstimate = min(max(total.estimate(perMedia), prompts), r.PromptBound)
	r.LongestPromptBound = p.shared.bound(perMedia) + p.prompts.longest + p.queries.longest +
		(p.prompts.mostMedia+p.queries.mostMedia)*perMedia
	r.PromptExact = total == size{ids: total.ids} && !r.has(promptEmbedsField)
}

// listField returns the field that holds the prompts or the queries. The engine's versions give
// these several names, and would not agree with us on which counts if a body had two.
func (r *Request) listField(want role) (field, *Error) {
	found := otherField
	for i := range r.members {
		f := r.members[i].field
		if f == found || roleOf(r.route.shape, f) != want {
			continue
		}
		if found != otherField {
			return found, badRequest("invalid_value", f.String(), "Give either %s or %s, not both.", found, f)
		}
		found = f
	}
	return found, nil
}
