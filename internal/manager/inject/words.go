package inject

import (
	"regexp"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// fieldBreak marks where expansion splits a word. No argument or variable can hold it.
const fieldBreak = "\x00"

var (
	bareEscape   = regexp.MustCompile(`(?s)\\(.)`)
	quotedEscape = regexp.MustCompile("\\\\([$`\"\\\\])")
	splitOnSpace = strings.NewReplacer(" ", fieldBreak, "\t", fieldBreak, "\n", fieldBreak)
)

// fields expands a word into arguments. Unlike a shell it drops empty ones only where nothing is quoted.
func (s *shell) fields(word *syntax.Word) []string {
	fields := strings.FieldsFunc(s.join(word.Parts, false, true), func(r rune) bool { return r == 0 })
	if len(fields) == 0 && len(word.Parts) == 1 {
		if _, bare := word.Parts[0].(*syntax.ParamExp); !bare {
			return []string{""}
		}
	}
	return fields
}

// text expands a word without splitting it, as in an assignment.
func (s *shell) text(word *syntax.Word) string {
	if word == nil {
		return ""
	}
	return strings.ReplaceAll(s.join(word.Parts, false, false), fieldBreak, " ")
}

func (s *shell) join(parts []syntax.WordPart, quoted, split bool) string {
	var out strings.Builder
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			out.WriteString(unescape(part.Value, quoted))
		case *syntax.SglQuoted:
			if part.Dollar && strings.Contains(part.Value, `\`) {
				out.WriteString(unknownText)
			} else {
				out.WriteString(part.Value)
			}
		case *syntax.DblQuoted:
			out.WriteString(s.join(part.Parts, true, false))
		case *syntax.ParamExp:
			value := s.env.spend(s.parameter(part))
			if split {
				value = splitOnSpace.Replace(value)
			}
			out.WriteString(value)
		default:
			out.WriteString(unknownText)
		}
	}
	return out.String()
}

func unescape(text string, quoted bool) string {
	switch {
	case !strings.Contains(text, `\`):
		return text
	case quoted:
		return quotedEscape.ReplaceAllString(text, "$1")
	}
	return bareEscape.ReplaceAllString(text, "$1")
}

// parameter expands $NAME, ${NAME:-default} and ${NAME:?message}. Any other form is unknown.
func (s *shell) parameter(p *syntax.ParamExp) string {
	if p.Param == nil || p.Excl || p.Length || p.Slice != nil || p.Repl != nil {
		return unknownText
	}
	if p.Index != nil {
		return unknown("array arguments")
	}
	value, set := s.lookup(p.Param.Value)
	if p.Exp == nil {
		return value
	}
	switch p.Exp.Op {
	case syntax.DefaultUnsetOrNull, syntax.AssignUnsetOrNull:
		set = set && value != ""
	case syntax.DefaultUnset, syntax.AssignUnset:
	case syntax.ErrorUnset, syntax.ErrorUnsetOrNull:
		return value
	default:
		return unknownText
	}
	if !set {
		return s.text(p.Exp.Word)
	}
	return value
}

func (s *shell) lookup(name string) (value string, set bool) {
	position, err := strconv.Atoi(name)
	all := name == "@" || name == "*"
	switch {
	case err != nil && !all:
		if value, ok := s.assigned[name]; ok {
			return value, true
		}
		return s.env.lookup(name)
	case s.functions > 0:
		return unknown("function arguments"), true
	case all && len(s.parameters) > 1:
		return strings.Join(s.parameters[1:], fieldBreak), true
	case !all && position >= 0 && position < len(s.parameters):
		return s.parameters[position], true
	}
	return "", false
}
