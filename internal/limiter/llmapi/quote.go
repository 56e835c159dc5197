package llmapi

import (
	"bytes"
	"encoding/binary"
	"math/bits"
)

// This file finds the ends of JSON strings, eight bytes at a time.

// eachByte times a byte repeats it through a word.
const eachByte = 0x0101010101010101

// matches has the high bit set in each byte of word that is b.
func matches(word, b uint64) uint64 {
	const low = 0x7f * eachByte
	word ^= b * eachByte
	return ^(word&low + low | word | low)
}

// shortStringEnd returns the index of the quote that ends a short string with no escape, or 0. Most strings are such,
// and a few words are searched in less time than a call takes.
func shortStringEnd(data []byte, from int) int {
	for at, end := from, min(from+32, len(data)-7); at < end; at += 8 {
		word := binary.LittleEndian.Uint64(data[at:])
		if found := matches(word, '"') | matches(word, '\\'); found != 0 {
			if at += bits.TrailingZeros64(found) / 8; data[at] == '"' {
				return at
			}
			break
		}
	}
	return 0
}

// closingQuote returns the index of the quote that ends a string, or -1. data[from] must not be
// the second byte of an escape.
func closingQuote(data []byte, from int) int {
	if end := shortStringEnd(data, from); end > 0 {
		return end
	}
	for at := from; ; at = pastEscapedQuotes(data, at+1) {
		n := bytes.IndexByte(data[at:], '"')
		if n < 0 {
			return -1
		}
		if at += n; !endsInEscape(data[from:at]) {
			return at
		}
	}
}

// pastEscapedQuotes goes on from just after an escaped quote, for as long as more follow closely, as they do in code.
// It never passes the string's end.
func pastEscapedQuotes(data []byte, at int) int {
	for quiet := 0; quiet < 3 && at+8 <= len(data); at += 8 {
		quotes := matches(binary.LittleEndian.Uint64(data[at:]), '"')
		if quiet++; quotes == 0 {
			continue
		}
		escaped := matches(binary.LittleEndian.Uint64(data[at-1:]), '\\') &^ matches(binary.LittleEndian.Uint64(data[at-2:]), '\\')
		if unsure := quotes &^ escaped; unsure != 0 {
			return at + bits.TrailingZeros64(unsure)/8
		}
		quiet = 0
	}
	return at
}

// endsInEscape reports whether text ends in an odd number of backslashes.
func endsInEscape(text []byte) bool {
	odd := false
	for i := len(text) - 1; i >= 0 && text[i] == '\\'; i-- {
		odd = !odd
	}
	return odd
}
