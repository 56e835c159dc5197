package llmapi

import (
	"bufio"
	"bytes"
	"mime"
	"net/textproto"
	"strconv"
	"strings"
)

const (
	maxPartHeaderBytes = 4096
	formIncludeUsage   = "stream_include_usage"
	formContinuous     = "stream_continuous_usage_stats"
)

// form is the multipart body of an audio request. It is split here rather than by mime/multipart
// so that the recording is never copied, and each part is sent on under a header of our own, so
// that the engine finds the parts that we found.
type form struct {
	delimiter string
	parts     []formPart
}

type formPart struct {
	name            string
	header, content []byte
}

func invalidForm(problem string) *Error {
	return badRequest("invalid_form", "", "The body must be multipart/form-data, but %s.", problem)
}

func (r *Request) readForm(contentType string, options *Options) *Error {
	mediaType, parameters, err := mime.ParseMediaType(contentType)
	boundary := parameters["boundary"]
	// Parsers differ on extended and escaped parameters, and the engine must find the same boundary.
	if err != nil || mediaType != "multipart/form-data" || boundary == "" || strings.ContainsAny(contentType, `*\`) {
		return invalidForm("its Content-Type names no such boundary")
	}
	r.form = &form{delimiter: "--" + boundary}
	if err := r.form.split(r.body); err != nil {
		return err
	}
	var prompt int64
	for _, part := range r.form.parts {
		value, isBool := wordAsBool(part.content)
		switch part.name {
		case "prompt":
			prompt = int64(len(part.content))
		case "stream":
			if r.Stream = value; !isBool {
				return invalidValue("stream", "true or false")
			}
		case formIncludeUsage:
			r.asked.final = value
		case formContinuous:
			r.asked.continuous = value
		}
		for _, guard := range &guards {
			if part.name == guard.field.String() && (value || !isBool) && !options.allows(guard.field) {
				return notAllowed(guard.field, part.name, guard.reason)
			}
		}
	}
	r.asked.continuous = r.asked.continuous && r.asked.final
	r.boundPrompt(&promptSize{shared: size{text: prompt, margin: specialTokens, media: 1}})
	return nil
}

func (f *form) split(body []byte) *Error {
	separator := []byte("\r\n" + f.delimiter)
	rest, ok := bytes.CutPrefix(body, separator[2:])
	if !ok {
		_, rest, ok = bytes.Cut(body, separator)
	}
	for ok && !bytes.HasPrefix(rest, []byte("--")) {
		if len(f.parts) == MaxFields {
			return invalidForm("it has more than " + strconv.Itoa(MaxFields) + " parts")
		}
		var raw []byte
		if raw, rest, ok = bytes.Cut(rest, separator); !ok {
			break
		}
		part, valid := f.readPart(raw)
		if !valid {
			return invalidForm("part " + strconv.Itoa(len(f.parts)+1) + " has no valid header")
		}
		f.parts = append(f.parts, part)
	}
	if !ok {
		return invalidForm("its closing boundary is missing")
	}
	return nil
}

func (f *form) readPart(raw []byte) (formPart, bool) {
	raw, ok := bytes.CutPrefix(raw, []byte("\r\n"))
	end := bytes.Index(raw[:min(len(raw), maxPartHeaderBytes)], []byte("\r\n\r\n"))
	if !ok || end < 0 {
		return formPart{}, false
	}
	end += len("\r\n\r\n")
	header, err := textproto.NewReader(bufio.NewReaderSize(bytes.NewReader(raw[:end]), end)).ReadMIMEHeader()
	if err != nil {
		return formPart{}, false
	}
	_, parameters, err := mime.ParseMediaType(header.Get("Content-Disposition"))
	name := parameters["name"]
	if err != nil || name == "" || plainName(name) != name {
		return formPart{}, false
	}
	filename, isFile := parameters["filename"]
	extra := ""
	if isFile {
		extra = `; filename="` + plainName(filename) + `"`
	}
	if contentType := header.Get("Content-Type"); isFile && contentType != "" {
		extra += "\r\nContent-Type: " + contentType
	}
	return formPart{name: name, header: f.partHeader(name, extra), content: raw[end:]}, true
}

// plainName replaces whatever two parsers could read differently inside a quoted parameter.
func plainName(name string) string {
	plain := []byte(name)
	for i, b := range plain {
		if b < ' ' || b > '~' || b == '"' || b == '\\' || b == ';' || b == '%' {
			plain[i] = '_'
		}
	}
	return string(plain)
}

func (f *form) partHeader(name, extra string) []byte {
	return []byte(f.delimiter + "\r\nContent-Disposition: form-data; name=\"" + name + `"` + extra + "\r\n\r\n")
}

func (f *form) encode(dst [][]byte, askUsage bool) [][]byte {
	lineEnd := []byte("\r\n")
	for _, part := range f.parts {
		if !askUsage || (part.name != formIncludeUsage && part.name != formContinuous) {
			dst = append(dst, part.header, part.content, lineEnd)
		}
	}
	if askUsage {
		yes := []byte("true\r\n")
		dst = append(dst, f.partHeader(formIncludeUsage, ""), yes, f.partHeader(formContinuous, ""), yes)
	}
	return append(dst, []byte(f.delimiter+"--\r\n"))
}
