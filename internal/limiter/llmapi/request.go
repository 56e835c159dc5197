package llmapi

import (
	"bytes"
	"math"
	"strconv"
)

const (
	// MaxFields is how many top-level fields, or form parts, a request may have.
	MaxFields = 256
	// MaxSequences is how many prompts, times choices, a request may have.
	MaxSequences = 16384

	// completionDefault is what /v1/completions generates when no bound is named.
	completionDefault = 16
)

// Options are the pool's settings that bear on reading a request.
type Options struct {
	// AllowedFields names the fields that are let through although they hide cost.
	AllowedFields []string
	// TokensPerMediaItem is held for each image, sound or video.
	TokensPerMediaItem int64
}

// Request is what a body can cost, read as the engine will read it. It aliases the body.
type Request struct {
	Stream bool
	// User is the end user that the body names, if any.
	User string
	// Prompts times Choices is the number of sequences. Both are at least 1.
	Prompts, Choices int64
	// PromptBound is an upper bound on the input tokens of all prompts, media included.
	PromptBound int64
	// PromptEstimate is the likely number of input tokens. It is never above PromptBound.
	PromptEstimate int64
	// LongestPromptBound is an upper bound on the largest single prompt.
	LongestPromptBound int64
	// MediaTokens is the part of the bounds and the estimate that stands for media.
	MediaTokens int64
	// PromptExact is true when the prompts are token ids, so that the bounds are counts.
	PromptExact bool
	// MaxOutput bounds each sequence's output, the route's default included. On a route that
	// generates, 0 means no bound.
	MaxOutput int64

	route *Route
	body  []byte
	// members lists the top-level members in order. last[f] is the place in it, from 1, of the
	// one that counts for field f: the last of that name.
	members []member
	last    [fieldCount]uint16
	form    *form

	boundField         field // the name under which the output bound is sent
	echoOnly           bool  // a bound of zero: score the prompt and generate nothing
	minOutput          int64
	replyChoices       int64
	tokensPerMediaItem int64
	asked              usageOptions
	// vllm is true once the request has been encoded for vLLM.
	vllm bool

	memberSpace [10]member
	tailSpace   [128]byte
}

// member locates one name and value in the body.
type member struct {
	start, value, end int32
	field             field
	lookalike         bool
}

// usageOptions are the client's own stream_options.
type usageOptions struct{ final, continuous bool }

var byteOrderMark = []byte("\xef\xbb\xbf")

// ParseRequest reads the body of a Metered or Counted route.
func ParseRequest(route *Route, contentType string, body []byte, options Options) (*Request, *Error) {
	if len(body) > math.MaxInt32 {
		return nil, badRequest("invalid_json", "", "The body is larger than 2 GiB.")
	}
	r := &Request{
		Prompts: 1, Choices: 1, replyChoices: 1,
		route: route, body: body, tokensPerMediaItem: options.TokensPerMediaItem,
	}
	var err *Error
	if route.shape == audioShape {
		err = r.readForm(contentType, &options)
	} else {
		err = r.readJSON(&options)
	}
	if err != nil {
		return nil, err
	}
	return r, nil
}

func (r *Request) readJSON(options *Options) *Error {
	r.body = bytes.TrimPrefix(r.body, byteOrderMark)
	var prompt promptSize
	if err := r.readMembers(&prompt); err != nil {
		return err
	}
	if err := r.checkGuards(options); err != nil {
		return err
	}
	if err := r.readUser(); err != nil {
		return err
	}
	if r.route.Class != Metered {
		return nil
	}
	if r.route.shape == scoreShape {
		for _, side := range [...]role{queriesRole, promptsRole} {
			if _, err := r.listField(side); err != nil {
				return err
			}
		}
	}
	r.boundPrompt(&prompt)
	if r.route.Generates {
		if err := r.readGeneration(options); err != nil {
			return err
		}
	}
	if sequences := r.Prompts * r.Choices; sequences > MaxSequences {
		return badRequest("too_many_sequences", "",
			"The request has %d sequences (prompts times choices), and at most %d are allowed.", sequences, MaxSequences)
	}
	return nil
}

// readMembers is the one pass over the body: it checks the syntax, locates the members and
// measures the prompt.
func (r *Request) readMembers(prompt *promptSize) *Error {
	c := cursor{data: r.body}
	if bytes.IndexByte(r.body[:min(len(r.body), 4)], 0) >= 0 {
		return badRequest("invalid_json", "", "The body must be JSON in UTF-8, not in UTF-16 or UTF-32, and not compressed.")
	}
	if c.peek() != '{' {
		return badRequest("invalid_json", "", "The body must be a JSON object.")
	}
	r.members = r.memberSpace[:0]
	for more := c.enter('}'); more; more = c.next('}') {
		if len(r.members) == MaxFields {
			return badRequest("too_many_fields", "", "The body has more than %d top-level fields.", MaxFields)
		}
		c.peek()
		m := member{start: int32(c.pos)}
		name := c.key()
		m.field = fieldNamed(name)
		m.lookalike = m.field == otherField && isLookalike(name)
		c.peek()
		m.value = int32(c.pos)
		prompt.measure(&c, r.route.shape, m.field)
		m.end = int32(c.pos)
		r.members = append(r.members, m)
		r.last[m.field] = uint16(len(r.members))
	}
	if c.peek(); c.pos < len(c.data) {
		c.fail(malformed)
	}
	switch c.fault {
	case malformed:
		return badRequest("invalid_json", "", "The body is not valid JSON at byte %d.", c.faultAt)
	case tooDeep:
		return badRequest("invalid_json", "", "The body's JSON is nested more than %d levels deep.", MaxDepth)
	default:
		return nil
	}
}

func (r *Request) has(f field) bool { return r.last[f] != 0 }

// raw returns the text of a field's value, or nil.
func (r *Request) raw(f field) []byte {
	if !r.has(f) {
		return nil
	}
	m := &r.members[r.last[f]-1]
	return r.body[m.value:m.end]
}

// integer reads a field that must be at least lowest. A missing or null field gives fallback.
func (r *Request) integer(f field, lowest, fallback int64) (int64, *Error) {
	raw := r.raw(f)
	if isAbsent(raw) {
		return fallback, nil
	}
	n, ok := asInteger(raw)
	if !ok || n < lowest {
		return 0, invalidValue(f.String(), "a whole number from "+strconv.FormatInt(lowest, 10)+" to "+strconv.Itoa(maxInteger))
	}
	return n, nil
}

func (r *Request) readUser() *Error {
	raw, name := r.raw(userField), "user"
	if r.route.Dialect == Anthropic && r.has(metadataField) {
		c := cursor{data: r.raw(metadataField)}
		for more := c.enterObject(); more; more = c.next('}') {
			if key, value := c.key(), c.value(); string(key) == "user_id" {
				raw, name = value, "metadata.user_id"
			}
		}
	}
	if len(raw) > maxNameBytes {
		return invalidValue(name, "shorter than "+strconv.Itoa(maxNameBytes)+" bytes")
	}
	r.User = string(unquote(raw))
	return nil
}

func (r *Request) readGeneration(options *Options) *Error {
	var ok bool
	if r.Stream, ok = asBool(r.raw(streamField)); !ok {
		return invalidValue("stream", "true or false")
	}
	if options.allows(streamIntervalField) && r.has(streamIntervalField) {
		r.members[r.last[streamIntervalField]-1].field = otherField
	}
	if err := r.readOutputBound(); err != nil {
		return err
	}
	if r.route.shape&(chatShape|completionShape) == 0 {
		return nil
	}
	if err := r.readChoices(options); err != nil {
		return err
	}
	return r.readStreamOptions()
}

func (r *Request) readOutputBound() (err *Error) {
	if r.minOutput, err = r.integer(minTokensField, 0, 0); err != nil {
		return err
	}
	r.boundField = maxTokensField
	lowest, fallback := int64(1), int64(0)
	switch r.route.shape {
	case responseShape:
		r.boundField = maxOutputTokensField
	case completionShape:
		fallback = completionDefault
		if echo, _ := asBool(r.raw(echoField)); echo {
			lowest = 0
		}
	}
	if r.route.shape&(chatShape|completionShape) != 0 {
		// max_completion_tokens beats max_tokens, even on /v1/completions, unless it is zero.
		if r.MaxOutput, err = r.integer(maxCompletionTokensField, 0, 0); err != nil || r.MaxOutput > 0 {
			if r.route.shape == chatShape {
				r.boundField = maxCompletionTokensField
			}
			return err
		}
	}
	r.MaxOutput, err = r.integer(r.boundField, lowest, fallback)
	if r.MaxOutput == 0 && lowest == 0 {
		r.echoOnly, r.MaxOutput = true, 1 // the engine still samples, and reports, one token
	}
	return err
}

func (r *Request) readChoices(options *Options) (err *Error) {
	if r.replyChoices, err = r.integer(choicesField, 1, 1); err != nil {
		return err
	}
	candidates, err := r.integer(bestOfField, 1, 1)
	if err != nil {
		return err
	}
	if candidates > r.replyChoices && !options.allows(bestOfField) {
		return notAllowed(bestOfField, "best_of", hidesWork)
	}
	r.Choices = max(r.replyChoices, candidates)
	return nil
}

func (r *Request) readStreamOptions() *Error {
	raw := r.raw(streamOptionsField)
	if !r.Stream || isAbsent(raw) {
		return nil
	}
	if raw[0] != '{' || len(raw) > maxNameBytes {
		return invalidValue("stream_options", "an object of at most "+strconv.Itoa(maxNameBytes)+" bytes")
	}
	final, continuous := []byte(nil), []byte(nil)
	c := cursor{data: raw}
	for more := c.enter('}'); more; more = c.next('}') {
		switch name, value := c.key(), c.value(); string(name) {
		case includeUsage:
			final = value
		case continuousUsage:
			continuous = value
		}
	}
	if final == nil {
		final = continuous
	}
	var finalOK, continuousOK bool
	r.asked.final, finalOK = asBool(final)
	r.asked.continuous, continuousOK = asBool(continuous)
	if !finalOK || !continuousOK {
		return invalidValue("stream_options", "an object whose usage options are true or false")
	}
	r.asked.continuous = r.asked.continuous && r.asked.final
	return nil
}
