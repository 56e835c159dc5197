package llmapi

import "bytes"

const (
	dataPrefix = "data:"
	// maxHeldBytes is how much of an unfinished event is held back, in case it has to be dropped.
	// An event that has only usage is much shorter.
	maxHeldBytes = 8192
)

type lineState uint8

const (
	atLineStart lineState = iota
	inData
	inOtherLine
)

// stream is the state of a server-sent event stream. Its offsets, like the scanner's, point into
// the kept bytes followed by the newest chunk.
type stream struct {
	// dropRunning removes usage from the chunks, or sets it to null if leaveNull is true.
	// dropTotals removes the event that has only usage.
	dropRunning, leaveNull, dropTotals bool

	state lineState
	// sent is how far the input has been passed on or cut.
	sent int
	// held is the filtered start of an unfinished line, and released is true once part of that
	// line has gone out, so that it can no longer be dropped.
	held     []byte
	released bool
	// dropBlank is true after a dropped line, whose blank line goes with it.
	dropBlank bool
}

// readEvents consumes data. It returns the output, if the stream is filtered, and the offset from
// which data must be kept.
func (r *Reply) readEvents(dst, data []byte) (out []byte, keepFrom int) {
	s, scanner := &r.stream, &r.scanner
	lineStart := len(dst)
	dst, s.held = append(dst, s.held...), s.held[:0]
	for scanner.pos < len(data) {
		end, complete := len(data), false
		if n := bytes.IndexByte(data[scanner.pos:], '\n'); n >= 0 {
			end, complete = scanner.pos+n+1, true
		}
		if s.state == atLineStart {
			line := data[scanner.pos:end]
			if !complete && len(line) < len(dataPrefix+" [DONE]") {
				break
			}
			r.beginLine(line)
		}
		if s.state == inData {
			dst = r.filterData(dst, data[:end])
		} else {
			scanner.pos = end
		}
		if !complete {
			break
		}
		dst = r.endLine(s.pass(dst, data, end), lineStart)
		lineStart = len(dst)
		scanner.reset(end)
	}

	keepFrom = scanner.keepFrom()
	dst = s.pass(dst, data, keepFrom)
	s.sent -= keepFrom
	if unfinished := dst[lineStart:]; !s.released && len(unfinished) <= maxHeldBytes {
		dst, s.held = dst[:lineStart], append(s.held, unfinished...)
	} else {
		s.released = true
	}
	return dst, keepFrom
}

// pass copies the input up to end, unless the stream is not filtered.
func (s *stream) pass(dst, data []byte, end int) []byte {
	if end <= s.sent {
		return dst
	}
	if s.dropRunning {
		dst = append(dst, data[s.sent:end]...)
	}
	s.sent = end
	return dst
}

func (r *Reply) beginLine(line []byte) {
	s := &r.stream
	s.state = inOtherLine
	if payload, ok := bytes.CutPrefix(line, []byte(dataPrefix)); ok {
		if bytes.HasPrefix(bytes.TrimPrefix(payload, []byte(" ")), []byte("[DONE]")) {
			// Without a closing count, the last one of a stream that ended well is the total.
			r.final = r.final || r.counted && !r.failed
		} else {
			s.state = inData
			r.scanner.pos += len(dataPrefix)
		}
	}
	s.dropBlank = s.dropBlank && (string(line) == "\n" || string(line) == "\r\n")
}

// filterData scans a data line as far as it has arrived, and cuts the usage out of chunks.
func (r *Reply) filterData(dst, data []byte) []byte {
	s, scanner := &r.stream, &r.scanner
	for scanner.scan(data) {
		// The totals come after an empty list of choices.
		if !s.dropRunning || !s.dropTotals && scanner.choices == 0 {
			continue
		}
		if cut := scanner.cut; s.leaveNull {
			dst = append(s.pass(dst, data, cut.value), "null"...)
			s.sent = cut.valueEnd
		} else {
			dst = s.pass(dst, data, cut.start)
			s.sent = cut.end
		}
	}
	return dst
}

// endLine records a finished line, which is dst from lineStart on, and drops it if it is unwanted.
func (r *Reply) endLine(dst []byte, lineStart int) []byte {
	s, event := &r.stream, &r.scanner.document
	drop := s.dropBlank
	s.dropBlank = false
	if s.state == inData {
		r.record(event)
		drop = s.dropTotals && event.hasUsage && event.choices == 0 && !event.failed && !s.released
		s.dropBlank = drop
	}
	s.state, s.released = atLineStart, false
	if drop {
		return dst[:lineStart]
	}
	return dst
}

// flushEvent ends a stream, whose last line may lack its newline.
func (r *Reply) flushEvent(dst, data []byte) []byte {
	s := &r.stream
	lineStart := len(dst)
	dst, s.held = append(dst, s.held...), nil
	if s.state == atLineStart {
		r.beginLine(data)
	}
	if !r.scanner.done {
		s.state = inOtherLine // half an event says nothing certain
	}
	dst = r.endLine(s.pass(dst, data, len(data)), lineStart)
	s.sent = 0
	return dst
}
