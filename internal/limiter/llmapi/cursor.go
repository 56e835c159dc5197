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
func (c *cursor) key() []byte { return unquote(c.rawKey()) }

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
			c.rawKey()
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

// closingQuote returns the index of the quote that ends a string, or -1. data[from] must not be
// the second byte of an escape.
func closingQuote(data []byte, from int) int {
	const ones, quotes, highBits = 0x0101010101010101, 0x2222222222222222, 0x8080808080808080
	for at := from; ; at++ {
		// Most strings are short, and a few words are searched in less time than a call takes.
		var found uint64
		for end := min(at+24, len(data)-7); at < end; at += 8 {
			word := binary.LittleEndian.Uint64(data[at:]) ^ quotes
			if found = (word - ones) &^ word & highBits; found != 0 {
				at += bits.TrailingZeros64(found) / 8
				break
			}
		}
		if found == 0 {
			n := bytes.IndexByte(data[at:], '"')
			if n < 0 {
				return -1
			}
			at += n
		}
		if !endsInEscape(data[from:at]) {
			return at
		}
	}
}

// endsInEscape reports whether text ends in an odd number of backslashes.
func endsInEscape(text []byte) bool {
	odd := false
	for i := len(text) - 1; i >= 0 && text[i] == '\\'; i-- {
		odd = !odd
	}
	return odd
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
