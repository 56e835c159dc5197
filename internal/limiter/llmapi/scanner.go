package llmapi

// maxValueBytes is the longest name or value that the scanner keeps. Usage objects are far smaller.
const maxValueBytes = 4096

// document is what one JSON document of a reply says: a whole body, or one event.
type document struct {
	usage Usage
	// hasUsage is true if usage holds a count.
	hasUsage bool
	// choices counts the entries of the list of choices, and index is the last one's.
	choices int
	index   int64
	kind    eventKind
	failed  bool
}

type eventKind uint8

const (
	// contentEvent carries generated text.
	contentEvent eventKind = iota + 1
	// openingEvent comes before the engine's totals, even if it has usage.
	openingEvent
)

// target is a member whose value the scanner reads.
type target uint8

const (
	noTarget target = iota
	usageTarget
	nestedUsageTarget
	indexTarget
	typeTarget
	errorTarget
)

// section is the top-level member that the scanner is inside.
type section uint8

const (
	otherSection section = iota
	choicesSection
	// envelopeSection holds the response or message that an event describes.
	envelopeSection
)

// scanner finds usage in a JSON document that arrives in pieces. It follows strings and nesting, so
// generated text, echoed tools and tool calls cannot pose as usage. It keeps only offsets into the
// caller's buffer, which must keep all from keepFrom on and report what it drops to shift.
type scanner struct {
	document
	tokensPerMediaItem int64
	inEvent            bool

	pos      int
	depth    int
	inString bool
	done     bool
	section  section

	// member is where the current top-level member starts, at the comma before it if it has one.
	// It is -1 once the member is known not to be usage.
	member int
	// name and nameEnd locate the last string, which is a name if a colon follows. name is -1
	// when there is none.
	name, nameEnd int

	target      target
	targetDepth int
	// value is where the target's value starts, or -1 if it grew too long.
	value int

	// cut locates the top-level usage member and one comma, once it is complete.
	cut struct{ start, value, valueEnd, end int }
}

func (s *scanner) reset(pos int) {
	*s = scanner{tokensPerMediaItem: s.tokensPerMediaItem, inEvent: s.inEvent, pos: pos, member: -1, name: -1, value: -1}
}

var structural = [256]bool{'"': true, '{': true, '}': true, '[': true, ']': true, ',': true, ':': true}

// nesting leaves out the bytes that do not matter where no member is of interest, such as the
// commas of an embedding.
var nesting = [256]bool{'"': true, '{': true, '}': true, '[': true, ']': true}

// scan advances through data. It returns true, to be called again, when it has filled cut.
func (s *scanner) scan(data []byte) bool {
	pos := s.pos
	for pos < len(data) && !s.done {
		if s.inString {
			end := closingQuote(data, pos)
			if end < 0 {
				// Stay before a final backslash, whose meaning depends on the next piece.
				if s.pos = len(data); endsInEscape(data[pos:]) {
					s.pos--
				}
				return false
			}
			s.inString, s.nameEnd, pos = false, end, end+1
			continue
		}
		stops := &nesting
		if s.watching() {
			stops = &structural
		}
		for pos < len(data) && !stops[data[pos]] {
			pos++
		}
		if pos == len(data) {
			break
		}
		b := data[pos]
		pos++
		if b == '"' {
			s.inString, s.name = true, pos
		} else if s.punctuation(data, pos-1) {
			s.pos = pos
			return true
		}
	}
	s.pos = len(data)
	return false
}

// watching reports whether a member of interest can begin or end at this depth.
func (s *scanner) watching() bool {
	return s.depth == 1 || s.depth == 2 && s.section == envelopeSection || s.depth == 3 && s.section == choicesSection
}

func (s *scanner) punctuation(data []byte, at int) (cut bool) {
	switch b := data[at]; b {
	case ':':
		if s.target == noTarget {
			s.beginMember(data, at)
		}
	case '{', '[':
		s.depth++
		if s.depth == 1 {
			s.member, s.done = at+1, b == '['
		} else if s.depth == 3 && s.section == choicesSection {
			s.choices++
		}
	default:
		if s.target != noTarget && s.depth == s.targetDepth {
			cut = s.endMember(data, at)
		}
		if s.depth == 1 {
			s.section, s.member = otherSection, at
			if b != ',' {
				s.member = -1
			} else if cut && s.cut.end > at {
				s.member = at + 1
			}
		}
		if b != ',' {
			s.depth--
			s.done = s.depth <= 0
		}
	}
	s.name = -1
	return cut
}

func (s *scanner) beginMember(data []byte, colon int) {
	var name []byte
	if s.name >= 0 {
		name = data[s.name:s.nameEnd]
	}
	switch s.depth {
	case 1:
		s.beginTopMember(name)
	case 2:
		if string(name) == "usage" {
			s.target = nestedUsageTarget
		}
	default:
		if string(name) == "index" {
			s.target = indexTarget
		}
	}
	if s.target != noTarget {
		s.targetDepth, s.value = s.depth, colon+1
	}
}

func (s *scanner) beginTopMember(name []byte) {
	switch string(name) {
	case "usage":
		s.target = usageTarget
		return
	case "type", "object":
		s.target = typeTarget
	case "error":
		s.target = errorTarget
	case "choices":
		s.section = choicesSection
	case "response", "message":
		if s.inEvent {
			s.section = envelopeSection
		}
	}
	s.member = -1
}

func (s *scanner) endMember(data []byte, end int) (cut bool) {
	target, start := s.target, s.value
	s.target, s.value = noTarget, -1
	if start < 0 || end-start > maxValueBytes {
		s.failed = s.failed || target == errorTarget
		return false
	}
	c := cursor{data: data[:end], pos: start}
	c.peek()
	value := data[c.pos:end]
	switch target {
	case usageTarget, nestedUsageTarget:
		if usage, ok := readUsage(value, s.tokensPerMediaItem); ok {
			s.usage, s.hasUsage = usage, true
		}
	case indexTarget:
		s.index, _ = readCount(c.value())
	case typeTarget:
		s.readType(unquote(c.value()))
	case errorTarget:
		s.failed = s.failed || !isAbsent(value)
	}
	if target != usageTarget || s.member < 0 {
		return false
	}
	s.cut.start, s.cut.value, s.cut.valueEnd, s.cut.end = s.member, start, end, end
	if data[s.member] != ',' && data[end] == ',' {
		s.cut.end++ // the first member gives up the comma after it
	}
	return true
}

func (s *scanner) readType(name []byte) {
	const delta = ".delta"
	switch string(name) {
	case "error", "response.failed":
		s.failed = true
	case "message_start", "response.created", "response.queued", "response.in_progress":
		s.kind = openingEvent
	case "content_block_delta":
		s.kind = contentEvent
	default:
		if len(name) > len(delta) && string(name[len(name)-len(delta):]) == delta {
			s.kind = contentEvent
		}
	}
}

// keepFrom returns the first offset that the scanner still needs. It forgets whatever has grown
// too long to matter, which is what bounds the caller's buffer.
func (s *scanner) keepFrom() int {
	from := s.pos
	for _, mark := range [...]*int{&s.member, &s.name, &s.value} {
		if s.pos-*mark > 2*maxValueBytes {
			*mark = -1
		}
		if *mark >= 0 {
			from = min(from, *mark)
		}
	}
	return from
}

// shift accounts for the first n bytes of the buffer being dropped.
func (s *scanner) shift(n int) {
	s.pos -= n
	s.nameEnd -= n
	for _, mark := range [...]*int{&s.member, &s.name, &s.value} {
		if *mark >= 0 {
			*mark -= n
		}
	}
}
