package proxy

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/tokenweir/tokenweir/internal/limiter/llmapi"
	"github.com/tokenweir/tokenweir/internal/limiter/queue"
	"github.com/tokenweir/tokenweir/internal/limiter/quota"
	"github.com/tokenweir/tokenweir/internal/meter"
	"github.com/tokenweir/tokenweir/internal/policy"
)

// The causes of refusal that are not a limit's scope/field.
const (
	causeAuth      = "auth"
	causeForbidden = "forbidden"
	causeStopped   = "stopped"
	causeInvalid   = "invalid"
	causeEngine    = "engine"
	causePolicy    = "policy"
	causeCapacity  = "pool/capacity"
)

const (
	stoppedRetry = 30 * time.Second
	outageRetry  = 2 * time.Second
)

// problem is an answer of the limiter's own. It does not change once made.
type problem struct {
	answer llmapi.Error
	cause  string
	// retryAfter is 0 where no time can be named. Final tells clients not to retry by themselves.
	retryAfter time.Duration
	final      bool
	// hangUp closes the connection, so that the retry is balanced anew.
	hangUp bool
	// aborts marks a stop that also cuts running requests.
	aborts bool
	quota  *quota.Refusal
}

func (p *problem) Error() string { return p.answer.Message }

func newProblem(cause string, status int, kind, code, message string) *problem {
	return &problem{cause: cause, answer: llmapi.Error{Status: status, Type: kind, Code: code, Message: message}}
}

func (p *problem) aborting(stops ...policy.Stop) *problem {
	p.aborts = slices.Contains(stops, policy.Aborted)
	return p
}

var (
	unknownKey = newProblem(causeAuth, http.StatusUnauthorized, "invalid_request_error", "invalid_api_key",
		"The API key is missing or unknown; send it as 'Authorization: Bearer KEY' or 'x-api-key: KEY'.")
	expiredKey = newProblem(causeAuth, http.StatusUnauthorized, "invalid_request_error", "invalid_api_key",
		"The API key or token has expired.")
	unlistedRoute = forbidden(
		"This method and path are not metered, so they are closed; an administrator can list the path in the ModelPool's passthroughPaths.")
	noSession = invalid(http.StatusBadRequest,
		"This tenant requires a session id (perSession.required); send one in the X-Session-Id header.")
	noPolicy     = unavailable(causePolicy, "This pod has no quota policy yet; its ModelPool may not exist.", outageRetry)
	engineDown   = unavailable(causeEngine, "The engine cannot be reached; retry in a few seconds.", outageRetry)
	engineBroke  = unavailable(causeEngine, "The engine failed before it answered; retry in a few seconds.", outageRetry)
	quotaUnread  = unavailable("store", "The quota store is unavailable; retry in a few seconds.", outageRetry)
	shuttingDown = unavailable(causeStopped, "This pod is shutting down; retry.", time.Second)
)

func forbidden(message string) *problem {
	return newProblem(causeForbidden, http.StatusForbidden, "permission_error", "", message)
}

func invalid(status int, message string) *problem {
	return newProblem(causeInvalid, status, "invalid_request_error", "", message)
}

func unavailable(cause, message string, retryAfter time.Duration) *problem {
	p := newProblem(cause, http.StatusServiceUnavailable, "server_error", "", message)
	p.retryAfter = retryAfter
	return p
}

func podIsFull(refusal *queue.Refusal) *problem {
	p := newProblem(causeCapacity, http.StatusTooManyRequests, "capacity", "rate_limit_exceeded",
		fmt.Sprintf("Limit %s is reached: %s; retry in %s.", causeCapacity, refusal.Reason, refusal.RetryAfter.Round(time.Millisecond)))
	p.retryAfter, p.hangUp = refusal.RetryAfter, true
	return p
}

func overQuota(refusal *quota.Refusal, now time.Time) *problem {
	kind, code := "tokens", "rate_limit_exceeded"
	if refusal.Meter.Shape == meter.Slots {
		kind = "concurrency"
	} else if refusal.Meter.Unit == meter.Requests {
		kind = "requests"
	}
	status := http.StatusTooManyRequests
	switch refusal.Reason {
	case quota.Busy, quota.Rate:
	case quota.TooLarge:
		code = "request_too_large"
	case quota.Spent:
		kind, code = "insufficient_quota", "insufficient_quota"
	case quota.Unavailable:
		status, kind, code = http.StatusServiceUnavailable, "server_error", ""
	}
	p := newProblem(refusal.Cause, status, kind, code, refusal.Message)
	p.quota, p.final = refusal, refusal.Reason == quota.TooLarge || refusal.Reason == quota.Spent
	if !refusal.RetryAt.IsZero() {
		p.retryAfter = max(refusal.RetryAt.Sub(now), time.Millisecond)
	}
	return p
}
