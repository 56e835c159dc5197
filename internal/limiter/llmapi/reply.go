package llmapi

// Reply reads the engine's usage from a reply as it passes, and removes the usage that only we asked
// for. It keeps a few kilobytes at most, however long the body or its lines. It is not safe for
// concurrent use.
type Reply struct {
	// eachChunk is true if chunks carry a running count for their own choice.
	eachChunk bool
	scanner   scanner
	// kept is the end of the input so far, which the scanner or the filter still needs.
	kept   []byte
	stream stream
	tally  tally

	usage                           Usage
	events                          int64
	started, counted, final, failed bool
}

// NewReply returns a reader for the reply to this request, which must have been encoded.
// eventStream says whether the reply's Content-Type is text/event-stream. The reader keeps no
// reference to the request or its body.
func (r *Request) NewReply(eventStream bool) *Reply {
	reply := &Reply{eachChunk: r.countsEachChunk(), tally: tally{prompts: r.Prompts, choices: r.replyChoices}}
	reply.scanner.tokensPerMediaItem, reply.scanner.inEvent = r.tokensPerMediaItem, eventStream
	reply.scanner.reset(0)
	if eventStream && r.addsUsage() && (r.form == nil || r.vllm) {
		reply.stream.dropTotals = !r.asked.final
		reply.stream.dropRunning = !r.asked.final || r.vllm && !r.asked.continuous
		// Unasked, vLLM leaves the member out of chat chunks but has it null in completions.
		reply.stream.leaveNull = r.vllm && r.route.shape == completionShape
	}
	return reply
}

// Feed reads the next bytes of the reply and returns those to send on. They are chunk itself if the
// reply needs no filtering, and otherwise appended to dst; part of an event may be held back.
func (r *Reply) Feed(dst, chunk []byte) []byte {
	data := chunk
	if len(r.kept) > 0 {
		r.kept = append(r.kept, chunk...)
		data = r.kept
	}
	var from int
	if r.scanner.inEvent {
		dst, from = r.readEvents(dst, data)
	} else {
		from = r.readBody(data)
	}
	r.scanner.shift(from)
	if rest := data[from:]; cap(r.kept) > maxValueBytes && len(rest) < maxValueBytes/2 {
		r.kept = append([]byte(nil), rest...) // an idle stream does not sit on a large buffer
	} else {
		r.kept = append(r.kept[:0], rest...)
	}
	if r.stream.dropRunning {
		return dst
	}
	return chunk
}

// Flush appends what Feed has held back. Call it when the reply has ended, before reading Usage.
func (r *Reply) Flush(dst []byte) []byte {
	if r.scanner.inEvent {
		dst = r.flushEvent(dst, r.kept)
	}
	r.kept = nil
	r.scanner.reset(0)
	r.scanner.done = true
	return dst
}

func (r *Reply) readBody(data []byte) (keepFrom int) {
	r.started = r.started || len(data) > 0
	for r.scanner.scan(data) {
		// Nothing is cut from a plain body.
	}
	if r.scanner.hasUsage {
		r.usage, r.final = r.scanner.usage, true
	}
	r.failed = r.failed || r.scanner.failed
	return r.scanner.keepFrom()
}

// record takes in one whole event.
func (r *Reply) record(event *document) {
	r.failed = r.failed || event.failed
	if event.choices > 0 || event.kind == contentEvent {
		r.started = true
		r.events++
	}
	if event.usage == (Usage{}) {
		return
	}
	switch {
	case event.choices == 1 && r.eachChunk:
		if !r.final {
			r.tally.add(&r.usage, event.index, event.usage)
			r.counted = true
		}
	case event.choices > 0:
		// Other servers put the request's count so far on a chunk, most often on the last.
		r.usage, r.counted = event.usage, true
	case event.kind == openingEvent:
		r.usage = event.usage
	case event.usage.Input == 0:
		// Anthropic's closing event need not repeat the input.
		r.usage.Output, r.final = event.usage.Output, true
	default:
		r.usage, r.final = event.usage, true
	}
}

// Usage returns the engine's latest count, which is zero until it gives one.
func (r *Reply) Usage() Usage { return r.usage }

// Final reports whether Usage is the engine's total for the request.
func (r *Reply) Final() bool { return r.final }

// Counted reports whether Usage follows the output as it is generated. If neither this nor Final
// is true, the output has to be estimated.
func (r *Reply) Counted() bool { return r.counted }

// InputKnown reports whether Usage has the input of every prompt.
func (r *Reply) InputKnown() bool {
	return r.final || r.usage.Input > 0 && (r.tally.output == nil || r.tally.promptsSeen == r.tally.prompts)
}

// Started reports whether the engine has produced its first token.
func (r *Reply) Started() bool { return r.started }

// Failed reports whether the reply is an error or holds an error event. vLLM sends some with status 200.
func (r *Reply) Failed() bool { return r.failed }

// Events returns the number of events that carried content. Each holds one token or more, but for
// the one that opens a choice.
func (r *Reply) Events() int64 { return r.events }
