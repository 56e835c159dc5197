package proxy

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/tokenweir/tokenweir/internal/limiter/llmapi"
	"github.com/tokenweir/tokenweir/internal/limiter/quota"
)

const (
	// A refused body is read and dropped, within these bounds, since many clients
	// finish sending before they look at the answer, and would see only a broken connection.
	discardTimeout = 10 * time.Second
	discardBytes   = 256 << 20
	// Below this, net/http drops an unread body itself.
	smallBody    = 64 << 10
	quotaTimeout = 2 * time.Second
)

var (
	jsonType  = []string{"application/json"}
	anyOrigin = []string{"*"}
	noRetry   = []string{"false"}
)

// refuseUnlessObserving reports whether the request goes on, which it does only in Observe mode.
func (x *exchange) refuseUnlessObserving(p *problem) bool {
	if !x.observe {
		x.refuse(p)
		return false
	}
	x.record(p, true)
	return true
}

// refuse answers with a problem.
func (x *exchange) refuse(p *problem) {
	x.record(p, false)
	h := x.w.Header()
	h["X-Request-Id"] = []string{x.requestID()}
	if strings.Contains(p.cause, "/") {
		h["X-Tokenweir-Limit"] = []string{p.cause}
	}
	if p.retryAfter > 0 {
		h["Retry-After"] = []string{ceiling(p.retryAfter, time.Second)}
		if !p.final {
			h["Retry-After-Ms"] = []string{ceiling(p.retryAfter, time.Millisecond)}
		}
	}
	if p.final {
		h["X-Should-Retry"] = noRetry
	}
	if p.hangUp {
		h.Set("Connection", "close")
	}
	if p.quota != nil {
		x.setRateHeaders(&p.quota.Headroom)
	} else {
		x.setRateHeaders(&x.grant.Headroom)
	}
	x.answer(p.answer.Status, p.answer.AppendBody(make([]byte, 0, len(p.answer.Message)+128), x.dialect()))
}

func ceiling(d, unit time.Duration) string { return strconv.FormatInt(int64((d+unit-1)/unit), 10) }

func (x *exchange) dialect() llmapi.Dialect {
	if x.route == nil {
		return llmapi.OpenAI
	}
	return x.route.Dialect
}

func (x *exchange) setRateHeaders(headroom *quota.Headroom) {
	if !headroom.Requests.Known && !headroom.Tokens.Known {
		return
	}
	now := time.Now()
	convert := func(level quota.Level, into *llmapi.Headroom) *llmapi.Headroom {
		if !level.Known {
			return nil
		}
		*into = llmapi.Headroom{Limit: level.Limit, Remaining: level.Remaining, Reset: max(time.UnixMilli(level.ResetAt).Sub(now), 0)}
		return into
	}
	var requests, tokens llmapi.Headroom
	llmapi.SetRateHeaders(x.w.Header(), x.dialect(), now, convert(headroom.Requests, &requests), convert(headroom.Tokens, &tokens))
}

// answer writes a JSON body of the limiter's own.
func (x *exchange) answer(status int, body []byte) {
	h := x.w.Header()
	h["Content-Type"], h["Content-Length"] = jsonType, []string{strconv.Itoa(len(body))}
	if len(x.r.Header["Origin"]) > 0 {
		// Without these a browser hides the reason from the page.
		h["Access-Control-Allow-Origin"], h["Access-Control-Expose-Headers"] = anyOrigin, anyOrigin
	}
	control := http.NewResponseController(x.w)
	unsent := !x.bodyTouched && len(x.r.Header["Expect"]) > 0
	discard := !x.bodyRead && !unsent && (x.r.ContentLength < 0 || x.r.ContentLength > smallBody)
	if discard {
		h.Set("Connection", "close")
		_ = control.EnableFullDuplex()
	}
	if !x.bodyRead && x.r.ContentLength != 0 {
		_ = control.SetReadDeadline(time.Now().Add(discardTimeout))
	}
	x.w.WriteHeader(status)
	_, _ = x.w.Write(body)
	if discard && control.Flush() == nil {
		_, _ = io.CopyN(io.Discard, x.r.Body, discardBytes)
	}
}

func (x *exchange) serveQuota() {
	ctx, cancel := context.WithTimeout(x.r.Context(), quotaTimeout)
	defer cancel()
	state, err := x.terms.State(ctx, x.start)
	if err != nil {
		x.refuse(quotaUnread)
		return
	}
	body, _ := json.Marshal(state) // plain strings and finite numbers
	x.w.Header().Set("Cache-Control", "no-store")
	x.answer(http.StatusOK, body)
}
