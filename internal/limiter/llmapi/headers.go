package llmapi

import (
	"net/http"
	"strconv"
	"time"
)

// Headroom is the state of one limit.
type Headroom struct {
	Limit, Remaining int64
	// Reset is the time until the limit is whole again.
	Reset time.Duration
}

// rateHeaders holds, by dialect, the limit, remaining and reset names for requests, then for tokens.
var rateHeaders = [...][6]string{
	OpenAI: {
		"X-Ratelimit-Limit-Requests", "X-Ratelimit-Remaining-Requests", "X-Ratelimit-Reset-Requests",
		"X-Ratelimit-Limit-Tokens", "X-Ratelimit-Remaining-Tokens", "X-Ratelimit-Reset-Tokens",
	},
	Anthropic: {
		"Anthropic-Ratelimit-Requests-Limit", "Anthropic-Ratelimit-Requests-Remaining", "Anthropic-Ratelimit-Requests-Reset",
		"Anthropic-Ratelimit-Tokens-Limit", "Anthropic-Ratelimit-Tokens-Remaining", "Anthropic-Ratelimit-Tokens-Reset",
	},
}

// SetRateHeaders sets the dialect's rate-limit headers. A nil Headroom sets none of its three.
func SetRateHeaders(h http.Header, dialect Dialect, now time.Time, requests, tokens *Headroom) {
	if requests == nil && tokens == nil {
		return
	}
	// All six values share one string and one slice.
	var buffer [128]byte
	var ends [7]int
	text := buffer[:0]
	for i, room := range [...]*Headroom{requests, tokens} {
		if room == nil {
			continue
		}
		text = strconv.AppendInt(text, room.Limit, 10)
		ends[3*i+1] = len(text)
		text = strconv.AppendInt(text, max(room.Remaining, 0), 10)
		ends[3*i+2] = len(text)
		text = appendReset(text, dialect, now, max(room.Reset, 0))
		ends[3*i+3] = len(text)
	}
	all, values := string(text), make([]string, 6)
	for i, name := range &rateHeaders[dialect] {
		if ends[i+1] != 0 {
			values[i] = all[ends[i]:ends[i+1]]
			h[name] = values[i : i+1 : i+1]
		}
	}
}

// appendReset rounds up, so that a client that waits this long is never early.
func appendReset(dst []byte, dialect Dialect, now time.Time, reset time.Duration) []byte {
	if dialect == Anthropic {
		return now.Add(reset+time.Second-1).UTC().AppendFormat(dst, time.RFC3339)
	}
	return append(dst, (reset + time.Millisecond - 1).Truncate(time.Millisecond).String()...)
}
