package llmapi

import (
	"bytes"
	"encoding/binary"
	"math/bits"

	"github.com/go-json-experiment/json/jsontext"
)

// MaxDepth is how deeply a request's JSON may nest.
const MaxDepth = 128

// cursor walks JSON in one pass without allocating. It checks the grammar but not the inside of
// strings, which it crosses at the speed of a byte search: a bad escape or invalid UTF-8 does not
// move a string's end, and the engine rejects it before any work.
//
// After a fault the cursor stands at the end of the input, so every loop over it stops.
type cursor struct {
	data  []byte
	pos   int
	depth int

	// values and exponents count what skip has crossed, and the numbers with an exponent among it.
	values, exponents int64

	fault   fault
	faultAt int
}

type fault uint8

const (
	noFault fault = iota
	malformed
	tooDeep
)

func (c *cursor) fail(f fault) {
	if c.fault == noFault {
		c.fault, c.faultAt = f, c.pos
	}
	c.pos = len(c.data)
}

// peek skips white space and returns the next byte, or 0 at the end.
func (c *cursor) peek() byte {
	for c.pos < len(c.data) {
		b := c.data[c.pos]
		if b > ' ' || (b != ' ' && b != '\n' && b != '\t' && b != '\r') {
			return b
		}
		c.pos++
	}
	return 0
}

// enter steps into the object or array that peek has found, and reports whether it has an element:
//
//	for more := c.enter('}'); more; more = c.next('}') { key := c.key(); c.skip() }
func (c *cursor) enter(closer byte) bool {
	if c.depth == MaxDepth {
		c.fail(tooDeep)
		return false
	}
	c.pos++
	if c.peek() == closer {
		c.pos++
		return false
	}
	c.depth++
	return true
}

// next steps to the following element, or out of the container.
func (c *cursor) next(closer byte) bool {
	switch c.peek() {
	case ',':
		c.pos++
		return true
	case closer:
		c.pos++
	default:
		c.fail(malformed)
	}
	c.depth--
	return false
}

// enterObject is enter for a value that should be an object. Any other value is skipped.
func (c *cursor) enterObject() bool {
	if c.peek() != '{' {
		c.skip()
		return false
	}
	return c.enter('}')
}

// enterArray is enter for a value that should be an array. Any other value is skipped.
func (c *cursor) enterArray() bool {
	if c.peek() != '[' {
		c.skip()
		return false
	}
	return c.enter(']')
}

// key reads a member's name, decoded, and the colon after it.
func (c *cursor) key() []byte {
	if end := c.plainKeyEnd(); end > 0 {
		name := c.data[c.pos+1 : end]
		c.pos = end + len(`":`)
		return name
	}
	return unquote(c.rawKey())
}

// plainKeyEnd finds the closing quote of a name such as nearly all are: short, with no escape, and with its colon
// right after it. It is 0 for any other.
func (c *cursor) plainKeyEnd() int {
	if c.peek() != '"' {
		return 0
	}
	if end := shortStringEnd(c.data, c.pos+1); end > 0 && end+1 < len(c.data) && c.data[end+1] == ':' {
		return end
	}
	return 0
}

func (c *cursor) rawKey() []byte {
	if c.peek() != '"' {
		c.fail(malformed)
		return nil
	}
	start := c.pos
	c.skipString()
	name := c.data[start:c.pos]
	if c.peek() != ':' {
		c.fail(malformed)
		return nil
	}
	c.pos++
	return name
}

// value crosses one value and returns its text, which is empty after a fault.
func (c *cursor) value() []byte {
	c.peek()
	start := c.pos
	c.skip()
	if c.fault != noFault {
		return nil
	}
	return c.data[start:c.pos]
}

// skip crosses one value.
func (c *cursor) skip() {
	c.values++
	switch c.peek() {
	case '"':
		c.skipString()
	case '{':
		for more := c.enter('}'); more; more = c.next('}') {
			if end := c.plainKeyEnd(); end > 0 {
				c.pos = end + len(`":`)
			} else {
				c.rawKey()
			}
			c.skip()
		}
	case '[':
		for more := c.enter(']'); more; more = c.next(']') {
			c.skip()
		}
	case 't':
		c.skipWord("true")
	case 'f':
		c.skipWord("false")
	case 'n':
		c.skipWord("null")
	default:
		c.skipNumber()
	}
}

func (c *cursor) skipString() {
	end := closingQuote(c.data, c.pos+1)
	if end < 0 {
		c.fail(malformed)
		return
	}
	c.pos = end + 1
}

func (c *cursor) skipWord(word string) {
	if end := c.pos + len(word); end <= len(c.data) && string(c.data[c.pos:end]) == word {
		c.pos = end
		return
	}
	c.fail(malformed)
}

func (c *cursor) skipNumber() {
	c.accept('-')
	if !c.accept('0') {
		c.skipDigits()
	}
	if c.accept('.') {
		c.skipDigits()
	}
	if c.accept('e') || c.accept('E') {
		c.exponents++
		if !c.accept('+') {
			c.accept('-')
		}
		c.skipDigits()
	}
}

// skipIDs crosses a list's whole numbers of up to seven digits, each with its comma, and counts them.
func (c *cursor) skipIDs() (n int64) {
	data, pos := c.data, c.pos
	for ; pos+len("1234567, ") <= len(data); n++ {
		word := binary.LittleEndian.Uint64(data[pos:]) ^ '0'*eachByte
		digits := bits.TrailingZeros64((word|(word+0x76*eachByte))&(0x80*eachByte)) / 8
		if digits == 0 || digits == 8 || data[pos+digits] != ',' || (digits > 1 && data[pos] == '0') {
			break
		}
		if pos += digits + 1; data[pos] == ' ' {
			pos++
		}
	}
	c.pos, c.values = pos, c.values+n
	return n
}

func (c *cursor) accept(b byte) bool {
	if c.pos < len(c.data) && c.data[c.pos] == b {
		c.pos++
		return true
	}
	return false
}

func (c *cursor) skipDigits() {
	end := c.pos
	for end < len(c.data) && c.data[end]-'0' <= 9 {
		end++
	}
	if end == c.pos {
		c.fail(malformed)
		return
	}
	c.pos = end
}

// maxNameBytes is longer than any word that we look for, even with every letter escaped.
const maxNameBytes = 1024

// unquote decodes a short JSON string. For any other value it returns nil.
func unquote(raw []byte) []byte {
	if len(raw) < 2 || raw[0] != '"' || len(raw) > maxNameBytes {
		return nil
	}
	text := raw[1 : len(raw)-1]
	if bytes.IndexByte(text, '\\') >= 0 {
		// A lone surrogate is an error here but legal in Python. It has become U+FFFD, which
		// is in none of our words.
		text, _ = jsontext.AppendUnquote(nil, raw)
	}
	return text
}

// isAbsent reports whether a field is missing or null.
func isAbsent(raw []byte) bool { return len(raw) == 0 || raw[0] == 'n' }
