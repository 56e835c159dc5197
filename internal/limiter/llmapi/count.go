package llmapi

import "bytes"

const (
	// maxTokenizeCalls is how many texts of one list are counted one by one. More are counted as
	// one text, with a margin for each seam.
	maxTokenizeCalls = 8
	// seamTokens covers a text's own markers, and the tokens that form across a seam.
	seamTokens = 4
	// countedTurnTokens covers the markers of a message or part that was counted as bare text.
	countedTurnTokens = 12
	// countedPairTokens covers the separators that a reranker puts between two texts.
	countedPairTokens = 4
)

// Tokenizer posts a body to the engine's /tokenize and returns the count.
type Tokenizer = func(body [][]byte) (int64, error)

// CountPrompt returns the tokens of all prompts and of the longest, by at most 16 calls to
// tokenize. The count is exact for chat and for up to 8 plain texts. For other requests it is a
// close upper bound. Media keep their flat allowance.
func (r *Request) CountPrompt(tokenize Tokenizer) (total, longest int64, err error) {
	// Counting makes the engine load media, which is not worth it for a little text.
	if r.PromptExact || r.form != nil || r.PromptBound <= 2*r.MediaTokens {
		return r.PromptBound, r.LongestPromptBound, nil
	}
	shape := r.route.shape
	switch {
	case shape == chatShape, shape == poolingShape && r.has(messagesField) && !r.has(inputField):
		total, err = tokenize(r.chatBody())
		longest = total
	case shape == responseShape, shape == messageShape:
		body, margin := r.flattenedBody()
		total, err = tokenize(body)
		total = min(total+margin, r.PromptBound-r.MediaTokens)
		longest = total
	case r.has(messagesField) || r.has(dataField):
		return r.PromptBound, r.LongestPromptBound, nil
	default:
		total, longest, err = r.countLists(tokenize)
	}
	if err != nil {
		return 0, 0, err
	}
	total, longest = total+r.MediaTokens, longest+r.MediaTokens
	// Some tokenizers leave a conversation whole, so only plain texts are trusted to be truncated.
	plain := shape&(completionShape|poolingShape|scoreShape) != 0 && !r.has(messagesField) && r.MediaTokens == 0
	if limit, ok := asInteger(r.raw(truncateField)); ok && limit > 0 && plain {
		// A bi-encoder truncates the two sides of a pair separately.
		if shape == scoreShape {
			limit *= 2
		}
		total, longest = min(total, limit*r.Prompts), min(longest, limit)
	}
	return total, longest, nil
}

// pieces builds a body that aliases large values and copies small ones.
type pieces struct {
	done [][]byte
	open []byte
}

func (p *pieces) text(s string) { p.open = append(p.open, s...) }

func (p *pieces) raw(b []byte) {
	if len(b) < 256 {
		p.open = append(p.open, b...)
		return
	}
	p.done = append(p.done, p.open, b)
	p.open = p.open[len(p.open):]
}

// member writes a name and a value, then a comma. An absent value writes nothing.
func (p *pieces) member(name string, value []byte) {
	if !isAbsent(value) {
		p.text(`"` + name + `":`)
		p.raw(value)
		p.text(",")
	}
}

func (p *pieces) finish(s string) [][]byte { return append(p.done, append(p.open, s...)) }

// openBody starts a /tokenize body with the given fields of the request.
func (r *Request) openBody(fields ...field) *pieces {
	p := &pieces{open: append(make([]byte, 0, 512), '{')}
	for _, f := range fields {
		p.member(f.String(), r.raw(f))
	}
	return p
}

// finishChat ends a /tokenize body with the template's arguments. /tokenize ignores documents and
// reasoning_effort anywhere else. The client's own arguments come last and win, as in the engine.
func (r *Request) finishChat(p *pieces) [][]byte {
	p.text(`"chat_template_kwargs":{`)
	p.member("documents", r.raw(documentsField))
	p.member("reasoning_effort", r.raw(reasoningEffortField))
	if arguments := r.raw(templateArgumentsField); isSet(arguments) && arguments[0] == '{' {
		p.raw(arguments[1:])
		return p.finish("}")
	}
	p.open = bytes.TrimSuffix(p.open, comma)
	return p.finish("}}")
}

func (r *Request) chatBody() [][]byte {
	return r.finishChat(r.openBody(modelField, messagesField, toolsField, chatTemplateField,
		generationPromptField, continueMessageField, specialTokensField))
}

// flattenedBody recasts a conversation that /tokenize does not understand as a chat with the same
// tools and one message that holds all of its text. The margin covers the markers left out.
func (r *Request) flattenedBody() (body [][]byte, margin int64) {
	flat := flattener{pieces: r.openBody(modelField, chatTemplateField), anthropic: r.route.shape == messageShape}
	flat.text(`"messages":[{"role":"user","content":"`)
	for f := range fieldCount {
		if r.has(f) && roleOf(r.route.shape, f) == turnsRole {
			flat.margin += countedTurnTokens
			flat.walk(&cursor{data: r.raw(f)}, false)
		}
	}
	flat.text(`"}],`)
	if isSet(r.raw(toolsField)) {
		flat.tools(&cursor{data: r.raw(toolsField)})
	}
	return r.finishChat(flat.pieces), flat.margin
}

type flattener struct {
	*pieces
	anthropic bool
	margin    int64
}

func (f *flattener) line(quoted []byte) {
	if len(quoted) >= 2 {
		f.raw(quoted[1 : len(quoted)-1])
		f.text(`\n`)
	}
}

// walk writes out a value's text. A rendered value is one that the template writes as JSON, so
// its names and punctuation count too.
func (f *flattener) walk(c *cursor, rendered bool) {
	if rendered {
		f.margin += seamTokens
	}
	switch c.peek() {
	case '"':
		f.line(c.value())
	case '[':
		for more := c.enter(']'); more; more = c.next(']') {
			f.walk(c, rendered)
		}
	case '{':
		f.object(c, rendered)
	default:
		exponents := c.exponents
		f.margin += int64(len(c.value())) + exponentTokens*(c.exponents-exponents)
	}
}

func (f *flattener) object(c *cursor, rendered bool) {
	if rendered {
		for more := c.enter('}'); more; more = c.next('}') {
			f.line(c.rawKey())
			f.walk(c, true)
		}
		return
	}
	f.margin += countedTurnTokens
	// Only an image's source is not text, and the type may come after it.
	var source []byte
	var image bool
	for more := c.enter('}'); more; more = c.next('}') {
		switch name := c.key(); {
		case string(name) == "type":
			image = isMediaType(unquote(c.value()))
		case holdsMediaData(name, f.anthropic):
			source = c.value()
		case string(name) == "arguments" && c.peek() == '"':
			arguments := c.value()
			f.line(arguments)
			f.margin += countedTurnTokens + int64(bytes.Count(arguments, comma)+bytes.Count(arguments, []byte(":"))) +
				exponentMargin(arguments)
		default:
			f.walk(c, string(name) == "input" || string(name) == "tool_calls")
		}
	}
	if f.anthropic && source != nil && !image {
		f.walk(&cursor{data: source}, true)
	}
}

// tools writes the tools in chat's form, so that the template renders them as it will for real.
func (f *flattener) tools(c *cursor) {
	f.text(`"tools":[`)
	for more := c.enterArray(); more; more = c.next(']') {
		f.text(`{"function":{"name":"tool",`)
		for more := c.enterObject(); more; more = c.next('}') {
			switch name, value := c.key(), c.value(); string(name) {
			case "name", "description", "parameters":
				f.member(string(name), value)
			case "input_schema":
				f.member("parameters", value)
			case "type", "cache_control":
			default:
				f.margin += seamTokens + int64(len(name)) + measureRendered(&cursor{data: value}).bound(0)
			}
		}
		f.open = bytes.TrimSuffix(f.open, comma)
		f.text(`},"type":"function"},`)
	}
	f.open = bytes.TrimSuffix(f.open, comma)
	f.text("],")
}

// countLists counts plain texts: prompts, inputs to embed, or the two sides of a score request.
func (r *Request) countLists(tokenize Tokenizer) (total, longest int64, err error) {
	var shared int64
	for f := range fieldCount {
		if role := roleOf(r.route.shape, f); r.has(f) && (role == sharedRole || role == renderedRole) {
			shared += int64(len(r.raw(f)))
		}
	}
	if r.route.shape == scoreShape {
		shared += countedPairTokens
	}
	total, longest = shared*r.Prompts, shared
	for _, side := range [...]role{queriesRole, promptsRole} {
		f, _ := r.listField(side)
		if f == otherField {
			continue
		}
		texts, ok := plainTexts(r.raw(f))
		if !ok {
			return r.PromptBound - r.MediaTokens, max(r.LongestPromptBound-r.MediaTokens, 0), nil
		}
		sum, most, err := r.countTexts(texts, tokenize)
		if err != nil {
			return 0, 0, err
		}
		if len(texts) == 1 {
			sum *= r.Prompts
		}
		total, longest = total+sum, longest+most
	}
	return total, longest, nil
}

// plainTexts returns the quoted texts of a value that is a text or a list of texts.
func plainTexts(raw []byte) (texts [][]byte, ok bool) {
	c := cursor{data: raw}
	if c.peek() != '[' {
		return [][]byte{raw}, c.peek() == '"'
	}
	for more := c.enter(']'); more; more = c.next(']') {
		if c.peek() != '"' {
			return nil, false
		}
		texts = append(texts, c.value())
	}
	return texts, true
}

func (r *Request) countTexts(texts [][]byte, tokenize Tokenizer) (total, longest int64, err error) {
	if len(texts) <= maxTokenizeCalls {
		for _, text := range texts {
			p := r.openBody(modelField, specialTokensField)
			p.text(`"prompt":`)
			p.raw(text)
			count, err := tokenize(p.finish("}"))
			if err != nil {
				return 0, 0, err
			}
			total, longest = total+count, max(longest, count)
		}
		return total, longest, nil
	}
	joined := flattener{pieces: r.openBody(modelField)}
	joined.text(`"prompt":"`)
	var bound int64
	for _, text := range texts {
		joined.line(text)
		length := int64(len(text)) - 2 + specialTokens
		bound, longest = bound+length, max(longest, length)
	}
	total, err = tokenize(joined.finish(`"}`))
	total = min(total+seamTokens*int64(len(texts)), bound)
	return total, min(longest, total), err
}
