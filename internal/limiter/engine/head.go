package engine

import (
	"bufio"
	"errors"
	"net/http"
	"net/textproto"
	"strconv"
	"strings"
)

const maxHeadBytes = 64 << 10

var errMalformedHead = errors.New("the engine's reply is not HTTP/1")

// Head is the start of a reply. It is read here rather than by http.ReadResponse, whose map
// of fields would only be copied into another, at a twentieth of a whole request's cost.
type Head struct {
	Status int
	// Length is the body's, or -1.
	Length      int64
	EventStream bool

	chunked, closes bool
	// fields has names and values by turns, of the fields that are to be passed on.
	fields []string
}

// readHead reads a reply's head into scratch, which it returns for another use.
func readHead(reader *bufio.Reader, scratch []byte) (Head, []byte, error) {
	scratch = scratch[:0]
	for lines, lineStart := 0, 0; ; {
		piece, err := reader.ReadSlice('\n')
		if scratch = append(scratch, piece...); len(scratch) > maxHeadBytes {
			return Head{}, nil, errMalformedHead
		}
		switch line := scratch[lineStart:]; {
		case errors.Is(err, bufio.ErrBufferFull):
		case err != nil:
			return Head{}, scratch, err
		case string(line) == "\r\n" || string(line) == "\n":
			head, err := parseHead(string(scratch[:lineStart]), lines)
			return head, scratch, err
		default:
			lines, lineStart = lines+1, len(scratch)
		}
	}
}

func parseHead(text string, lines int) (Head, error) {
	const version, statusEnd = len("HTTP/1.1"), len("HTTP/1.1 200")
	first, text, _ := strings.Cut(text, "\n")
	if len(first) < statusEnd || (first[:version+1] != "HTTP/1.1 " && first[:version+1] != "HTTP/1.0 ") {
		return Head{}, errMalformedHead
	}
	status, err := strconv.Atoi(first[version+1 : statusEnd])
	if err != nil || status < http.StatusContinue {
		return Head{}, errMalformedHead
	}
	head := Head{Status: status, Length: -1, closes: first[version-1] == '0', fields: make([]string, 0, 2*(lines-1))}
	for line := range strings.Lines(text) {
		name, value, found := strings.Cut(line, ":")
		if !found || !head.add(textproto.CanonicalMIMEHeaderKey(name), textproto.TrimString(value)) {
			return Head{}, errMalformedHead
		}
	}
	switch {
	case status == http.StatusNoContent || status == http.StatusNotModified:
		head.Length, head.chunked = 0, false
	case head.chunked:
		head.Length = -1
	case head.Length < 0:
		head.closes = true
	}
	return head, nil
}

func (h *Head) add(name, value string) bool {
	switch name {
	case "Content-Length":
		length, err := strconv.ParseUint(value, 10, 63)
		if err != nil || (h.Length >= 0 && h.Length != int64(length)) {
			return false
		}
		h.Length = int64(length)
	case "Transfer-Encoding":
		h.chunked = strings.EqualFold(value, "chunked")
		return h.chunked
	case "Connection":
		h.closes = h.closes || strings.Contains(strings.ToLower(value), "close")
	case "Content-Type":
		h.EventStream = strings.HasPrefix(value, "text/event-stream")
	case "Date", "Server":
		// These describe whoever answers the client.
		return true
	}
	if !hopByHop(name) {
		h.fields = append(h.fields, name, value)
	}
	return true
}

// CopyTo adds the reply's fields to a header. An event stream's length is left out, since it may be filtered.
func (h *Head) CopyTo(header http.Header) {
	for i := 0; i < len(h.fields); i += 2 {
		switch name, value := h.fields[i], h.fields[i+1:i+2:i+2]; {
		case name == "Content-Length":
			if h.Length >= 0 && !h.EventStream {
				header[name] = value
			}
		case header[name] == nil:
			header[name] = value
		default:
			header[name] = append(header[name], value...)
		}
	}
}

// hopByHop reports whether a canonical header name concerns one connection only.
func hopByHop(name string) bool {
	switch name {
	case "Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection",
		"Te", "Trailer", "Transfer-Encoding", "Upgrade":
		return true
	}
	return false
}
