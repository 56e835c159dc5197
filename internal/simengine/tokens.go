package simengine

import (
	"strings"
	"unicode/utf8"
)

const (
	vocabulary = 128_000
	blockSize  = 16
	longestRun = 6 // letters or digits in one token

	fnvOffset = 14695981039346656037
	fnvPrime  = 1099511628211
)

// words are one token and four bytes each, which is about the density of English.
var words = [...]string{" the", " old", " fox", " ran", " far", " and", " saw", " one", " red", " hen", " lay", " low"}

// Text returns a text that the engine counts as exactly so many tokens. A chat template adds its own.
func Text(tokens int) string { return textBetween(0, tokens) }

func textBetween(from, to int) string {
	var text strings.Builder
	text.Grow(4 * max(to-from, 0))
	for i := from; i < to; i++ {
		text.WriteString(words[i%len(words)])
	}
	return text.String()
}

// CountTokens is the engine's count of a text.
func CountTokens(text string) int { return len(appendTokens(nil, text)) }

// appendTokens splits text into tokens: an optional space, then a short run of letters and digits or one other character.
func appendTokens(tokens []int32, text string) []int32 {
	for i := 0; i < len(text); {
		start := i
		if text[i] == ' ' && i+1 < len(text) {
			i++
		}
		run := i
		for i < len(text) && i-run < longestRun && isAlphanumeric(text[i]) {
			i++
		}
		if i == run {
			_, size := utf8.DecodeRuneInString(text[i:])
			i += size
		}
		hash := uint64(fnvOffset)
		for _, b := range []byte(text[start:i]) {
			hash = (hash ^ uint64(b)) * fnvPrime
		}
		tokens = append(tokens, int32(hash%vocabulary))
	}
	return tokens
}

func isAlphanumeric(b byte) bool { return 'a' <= b|0x20 && b|0x20 <= 'z' || '0' <= b && b <= '9' }

// prefixCache holds a hash of each prompt prefix that ends on a block boundary.
type prefixCache map[uint64]struct{}

// use returns how many of a prompt's tokens were cached, and caches the rest. The last token is always computed.
// A full cache is emptied.
func (c *prefixCache) use(tokens []int32, capacity int) (cached int) {
	if *c == nil || len(*c)*blockSize > capacity {
		*c = prefixCache{}
	}
	hash := uint64(fnvOffset)
	for i, token := range tokens {
		hash = (hash ^ uint64(token)) * fnvPrime //nolint:gosec // ids are not negative
		if end := i + 1; end%blockSize == 0 {
			if _, hit := (*c)[hash]; hit && end < len(tokens) {
				cached = end
			}
			(*c)[hash] = struct{}{}
		}
	}
	return cached
}
