package llmapi

import (
	"fmt"
	"net/http"

	"github.com/go-json-experiment/json/jsontext"
)

// Error is a refusal in a form that either vendor's clients understand.
type Error struct {
	Status int
	// Type, Code and Param are OpenAI's. Anthropic's type follows from Status.
	Type, Code, Param string
	Message           string
}

func (e *Error) Error() string { return e.Message }

// AppendBody appends the JSON body of the error.
func (e *Error) AppendBody(dst []byte, dialect Dialect) []byte {
	if dialect == Anthropic {
		dst = append(dst, `{"type":"error","error":{"type":"`...)
		dst = append(dst, anthropicType(e.Status)...)
		dst = appendQuoted(append(dst, `","message":`...), e.Message)
		return append(dst, "}}"...)
	}
	dst = appendQuoted(append(dst, `{"error":{"message":`...), e.Message)
	dst = appendQuoted(append(dst, `,"type":`...), e.Type)
	dst = appendNullable(append(dst, `,"param":`...), e.Param)
	dst = appendNullable(append(dst, `,"code":`...), e.Code)
	return append(dst, "}}"...)
}

func anthropicType(status int) string {
	switch status {
	case http.StatusUnauthorized:
		return "authentication_error"
	case http.StatusForbidden:
		return "permission_error"
	case http.StatusNotFound:
		return "not_found_error"
	case http.StatusRequestEntityTooLarge:
		return "request_too_large"
	case http.StatusTooManyRequests:
		return "rate_limit_error"
	}
	if status >= http.StatusInternalServerError {
		return "api_error"
	}
	return "invalid_request_error"
}

func appendQuoted(dst []byte, text string) []byte {
	// The only error is invalid UTF-8, which AppendQuote has already replaced.
	dst, _ = jsontext.AppendQuote(dst, text)
	return dst
}

func appendNullable(dst []byte, text string) []byte {
	if text == "" {
		return append(dst, "null"...)
	}
	return appendQuoted(dst, text)
}

// badRequest builds a 400. Its messages are logged, so they never quote the client's text.
func badRequest(code, param, format string, args ...any) *Error {
	return &Error{
		Status:  http.StatusBadRequest,
		Type:    "invalid_request_error",
		Code:    code,
		Param:   param,
		Message: fmt.Sprintf(format, args...),
	}
}

func invalidValue(param, want string) *Error {
	return badRequest("invalid_value", param, "%s must be %s.", param, want)
}
