package llmapi

import (
	"bytes"
	"math"
	"strconv"
	"strings"
)

// maxInteger keeps products of a request's numbers far from overflow.
const maxInteger = 1_000_000_000

// asInteger reads a JSON value as vLLM's validation does, which takes 50.0, "50", " 5_0 " and true.
// The engine is sent our encoding of the result, so a difference cannot hide cost.
func asInteger(raw []byte) (int64, bool) {
	if n, ok := plainDigits(raw); ok {
		return n, n <= maxInteger
	}
	var text string
	switch {
	case string(raw) == "true":
		return 1, true
	case string(raw) == "false":
		return 0, true
	case len(raw) == 0 || len(raw) > maxNameBytes:
		return 0, false
	case raw[0] == '"':
		text = strings.ReplaceAll(string(bytes.TrimSpace(unquote(raw))), "_", "")
		if strings.Trim(text, "+-.0123456789") != "" || strings.ContainsAny(text, "eExX") {
			return 0, false
		}
	default:
		text = string(raw)
	}
	n, err := strconv.ParseFloat(text, 64)
	if err != nil || n != math.Trunc(n) || math.Abs(n) > maxInteger {
		return 0, false
	}
	return int64(n), true
}

func plainDigits(raw []byte) (n int64, ok bool) {
	if len(raw) == 0 || len(raw) > 12 {
		return 0, false
	}
	for _, b := range raw {
		if b-'0' > 9 {
			return 0, false
		}
		n = n*10 + int64(b-'0')
	}
	return n, true
}

// asBool reads a JSON value as vLLM's validation does, which takes "yes", "on", "t" and 1.0.
// A missing or null value is false.
func asBool(raw []byte) (value, ok bool) {
	switch {
	case isAbsent(raw) || raw[0] == 'f':
		return false, true
	case raw[0] == 't':
		return true, true
	case raw[0] == '"':
		return wordAsBool(unquote(raw))
	}
	n, ok := asInteger(raw)
	return n == 1, ok && (n == 0 || n == 1)
}

func wordAsBool(word []byte) (value, ok bool) {
	if len(word) > len("false") {
		return false, false
	}
	switch strings.ToLower(string(word)) {
	case "1", "t", "true", "y", "yes", "on":
		return true, true
	case "0", "f", "false", "n", "no", "off":
		return false, true
	}
	return false, false
}

// isSet reports whether a value asks for anything: whether it is not null, false, zero or an empty
// object or list.
func isSet(raw []byte) bool {
	if value, ok := asBool(raw); ok && raw != nil && raw[0] != '"' {
		return value
	}
	if len(raw) > 0 && (raw[0] == '{' || raw[0] == '[') {
		return len(bytes.TrimSpace(raw[1:len(raw)-1])) > 0
	}
	return len(raw) > 0
}
