package llmapi

import "strconv"

const (
	includeUsage    = "include_usage"
	continuousUsage = "continuous_usage_stats"
)

// Rewrite is what the limiter changes in a request.
type Rewrite struct {
	// MaxOutput lowers the output bound. Zero keeps the client's.
	MaxOutput int64
	// VLLM allows the options that only vLLM understands.
	VLLM bool
}

var comma, openBrace = []byte(","), []byte("{")

// Encode appends the body to send upstream, as pieces that alias the original and are valid until
// the next Encode. The fields that set cost appear once, in plain form, so that the engine cannot
// read them otherwise than we did. Call it before NewReply.
func (r *Request) Encode(dst [][]byte, rewrite Rewrite) [][]byte {
	r.vllm = rewrite.VLLM
	if r.form != nil {
		return r.form.encode(dst, r.Stream && r.vllm)
	}
	first := len(dst)
	for i := 0; i < len(r.members); i++ {
		if !r.keeps(i) {
			continue
		}
		start := r.members[i].start
		if i == 0 {
			start = 0
		} else if len(dst) == first {
			dst = append(dst, openBrace)
		} else {
			dst = append(dst, comma)
		}
		for i+1 < len(r.members) && r.keeps(i+1) {
			i++
		}
		dst = append(dst, r.body[start:r.members[i].end])
	}
	tail := append(r.appendCostFields(r.tailSpace[:0], rewrite.MaxOutput), '}')
	if len(dst) == first {
		dst = append(dst, openBrace)
		if tail[0] == ',' {
			tail = tail[1:]
		}
	}
	return append(dst, tail)
}

// keeps reports whether a member goes upstream as the client wrote it.
func (r *Request) keeps(i int) bool {
	m := &r.members[i]
	switch {
	case m.field == otherField:
		return !m.lookalike
	case int(r.last[m.field]) != i+1:
		return false
	case m.field == streamOptionsField:
		return !r.addsUsage()
	default:
		return !r.route.Generates || m.field > streamIntervalField
	}
}

// addsUsage reports whether the stream must be asked for its usage.
func (r *Request) addsUsage() bool {
	return r.Stream && r.route.shape&(chatShape|completionShape|audioShape) != 0
}

// appendCostFields writes each field after a comma.
func (r *Request) appendCostFields(dst []byte, ceiling int64) []byte {
	if !r.route.Generates {
		return dst
	}
	bound := r.MaxOutput
	if ceiling > 0 && (bound == 0 || ceiling < bound) {
		bound = ceiling
	}
	minOutput := r.minOutput
	if bound != r.MaxOutput {
		minOutput = min(minOutput, bound) // or our bound would turn the request into a 400
	}
	if r.echoOnly {
		dst = appendInteger(dst, r.boundField, 0)
	} else if bound > 0 {
		dst = appendInteger(dst, r.boundField, bound)
	}
	if minOutput > 0 {
		dst = appendInteger(dst, minTokensField, minOutput)
	}
	if r.replyChoices > 1 {
		dst = appendInteger(dst, choicesField, r.replyChoices)
	}
	if r.Stream {
		dst = append(dst, `,"stream":true`...)
	} else if r.has(streamField) {
		dst = append(dst, `,"stream":false`...) // some servers stream by default
	}
	if r.addsUsage() {
		dst = r.appendStreamOptions(dst)
	}
	return dst
}

func (r *Request) appendStreamOptions(dst []byte) []byte {
	dst = append(dst, `,"stream_options":{"`+includeUsage+`":true`...)
	if r.countsEachChunk() {
		dst = append(dst, `,"`+continuousUsage+`":true`...)
	}
	if raw := r.raw(streamOptionsField); !isAbsent(raw) {
		c := cursor{data: raw}
		for more := c.enter('}'); more; more = c.next('}') {
			start := c.pos
			name := c.key()
			c.skip()
			if !equalFold(name, includeUsage) && !equalFold(name, continuousUsage) {
				dst = append(append(dst, ','), raw[start:c.pos]...)
			}
		}
	}
	return append(dst, '}')
}

// countsEachChunk reports whether the stream was asked for a running count.
func (r *Request) countsEachChunk() bool { return r.addsUsage() && (r.vllm || r.asked.continuous) }

func appendInteger(dst []byte, f field, n int64) []byte {
	dst = append(append(append(dst, `,"`...), f.String()...), `":`...)
	return strconv.AppendInt(dst, n, 10)
}
