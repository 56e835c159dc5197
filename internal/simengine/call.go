package simengine

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"mime"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

const maxBodyBytes = 256 << 20

// object is a JSON object as Python reads it: names are case-sensitive, and the last of a repeated one wins.
type object = map[string]any

// call is one POST. Its readers note the first problem and return something harmless, so a route reads all that it
// needs and then checks once.
type call struct {
	engine  *Engine
	w       http.ResponseWriter
	r       *http.Request
	fields  object
	problem string
	id      string
	created int64
}

func (e *Engine) post(read func(*http.Request, []byte) (object, error), serve func(*call)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var fields object
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
		if err == nil {
			if e.config.OnRequest != nil {
				e.config.OnRequest(r, body)
			}
			fields, err = read(r, body)
		}
		if err != nil {
			writeError(w, http.StatusBadRequest, err.Error())
			return
		}
		if model, _ := fields["model"].(string); model != "" && model != e.config.Model {
			writeError(w, http.StatusNotFound, fmt.Sprintf("The model `%s` does not exist.", model))
			return
		}
		id := fmt.Sprintf("%016x%016x", rand.Uint64(), rand.Uint64()) //nolint:gosec // not a secret
		serve(&call{engine: e, w: w, r: r, fields: fields, id: id, created: time.Now().Unix()})
	}
}

func readJSON(r *http.Request, body []byte) (object, error) {
	if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind != "application/json" {
		return nil, errors.New("unsupported media type: only 'application/json' is allowed")
	}
	if !utf8.Valid(body) {
		return nil, errors.New("the body is not UTF-8")
	}
	var fields object
	if err := json.Unmarshal(bytes.TrimPrefix(body, []byte("\xef\xbb\xbf")), &fields); err != nil {
		return nil, fmt.Errorf("JSON decode error: %w", err)
	}
	return fields, nil
}

func (c *call) reject(format string, args ...any) {
	if c.problem == "" {
		c.problem = fmt.Sprintf(format, args...)
	}
}

// rejected answers with the problem, if there is one.
func (c *call) rejected() bool {
	if c.problem != "" {
		writeError(c.w, http.StatusBadRequest, c.problem)
	}
	return c.problem != ""
}

var integerText = regexp.MustCompile(`^[+-]?[0-9]+(_[0-9]+)*(\.0*)?$`)

// integer reads a field as pydantic does, taking whole floats, booleans and numbers in strings. Null is absent.
func (c *call) integer(name string) (value int, present bool) {
	number := math.NaN()
	switch v := c.fields[name].(type) {
	case nil:
		return 0, false
	case float64:
		number = v
	case bool:
		if number = 0; v {
			number = 1
		}
	case string:
		if v = strings.TrimSpace(v); integerText.MatchString(v) {
			number, _ = strconv.ParseFloat(strings.ReplaceAll(v, "_", ""), 64) // too large is caught below
		}
	}
	if number != math.Trunc(number) || math.Abs(number) > 1<<62 {
		c.reject("%s: Input should be a valid integer", name)
		return 0, false
	}
	return int(number), true
}

// boolean reads a field of in as pydantic does.
func (c *call) boolean(in object, name string, absent bool) bool {
	if in[name] == nil {
		return absent
	}
	switch strings.ToLower(fmt.Sprint(in[name])) {
	case "true", "1", "yes", "on", "t", "y":
		return true
	case "false", "0", "no", "off", "f", "n":
	default:
		c.reject("%s: Input should be a valid boolean", name)
	}
	return false
}

// first returns the first of the named fields that is present.
func (c *call) first(names ...string) any {
	for _, name := range names {
		if v := c.fields[name]; v != nil {
			return v
		}
	}
	c.reject("%s: Field required", names[0])
	return nil
}

func writeJSON(w http.ResponseWriter, status int, body string) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_, _ = io.WriteString(w, body) // the client may have gone
}

func (c *call) reply(format string, args ...any) {
	writeJSON(c.w, http.StatusOK, fmt.Sprintf(format, args...))
}

func writeError(w http.ResponseWriter, status int, message string) {
	kind := "InternalServerError"
	switch {
	case status == http.StatusNotFound:
		kind = "NotFoundError"
	case status < http.StatusInternalServerError:
		kind = "BadRequestError"
	}
	writeJSON(w, status, fmt.Sprintf(`{"error":{"message":%s,"type":%q,"param":null,"code":%d}}`, quote(message), kind, status))
}
