package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	yamltree "go.yaml.in/yaml/v3"
)

// A writtenField is a field or list item as it stands in the file.
type writtenField struct {
	path  string // such as spec.keys[0].name
	line  int
	value *yamltree.Node
}

func writtenFields(fields []writtenField, node *yamltree.Node, path string, linesBefore int) []writtenField {
	add := func(path string, line int, value *yamltree.Node) {
		// An alias stands for its value, but is not entered: what is inside is listed where it was written.
		fields = append(fields, writtenField{path, linesBefore + line, cmp.Or(value.Alias, value)})
		fields = writtenFields(fields, value, path, linesBefore)
	}
	if node.Kind == yamltree.SequenceNode {
		for i, item := range node.Content {
			add(path+"["+strconv.Itoa(i)+"]", item.Line, item)
		}
	}
	if node.Kind == yamltree.MappingNode {
		for pair := range slices.Chunk(node.Content, 2) {
			add(joinPath(path, pair[0].Value), pair[0].Line, pair[1])
		}
	}
	return fields
}

// joinPath brackets a name that has dots of its own, so that no two fields share a path.
func joinPath(parent, name string) string {
	switch {
	case strings.ContainsAny(name, ".["):
		return parent + "[" + name + "]"
	case parent == "":
		return name
	}
	return parent + "." + name
}

func (d Document) field(path string) *writtenField {
	for i := range d.fields {
		if d.fields[i].path == path {
			return &d.fields[i]
		}
	}
	return nil
}

// lineOf returns the line of the field, or of its nearest parent that was written.
func (d Document) lineOf(path string) int {
	for path != "" {
		if written := d.field(path); written != nil {
			return written.line
		}
		path = path[:max(0, strings.LastIndexAny(path, ".["))]
	}
	return d.Line
}

// Errorf returns an error that names the file, the line, the object and, unless path is empty, the field.
func (d Document) Errorf(path, format string, args ...any) error {
	return d.errorAt(d.lineOf(path), path, fmt.Sprintf(format, args...))
}

func (d Document) errorAt(line int, path, message string) error {
	name := d.Object.GetName()
	if namespace := d.Object.GetNamespace(); namespace != "" {
		name = namespace + "/" + name
	}
	if path != "" {
		message = path + ": " + message
	}
	message = fmt.Sprintf("%s %s: %s", d.Object.GetKind(), name, message)
	if d.File == "" {
		return errors.New(message)
	}
	return fmt.Errorf("%s:%d: %s", d.File, line, message)
}

func (d Document) duplicateFields() error {
	firstLine := make(map[string]int, len(d.fields))
	for _, field := range d.fields {
		first, seen := firstLine[field.path]
		if !seen {
			firstLine[field.path] = field.line
			continue
		}
		message := fmt.Sprintf("duplicate field, also on line %d", first)
		if field.path == "apiVersion" || field.path == "kind" {
			message += "; is a --- missing between two objects?"
		}
		return d.errorAt(field.line, field.path, message)
	}
	return nil
}

var (
	octal            = regexp.MustCompile(`^0[0-9]+$`)
	dottedThousands  = regexp.MustCompile(`^[1-9][0-9]{0,2}[.]000$`)
	ambiguousNumbers = []struct {
		spelling *regexp.Regexp
		advice   string
	}{
		{octal, "a leading zero makes a number octal in YAML; remove it"},
		{dottedThousands, "a dot is a decimal point here, not a thousands separator; write the number without it"},
	}
)

// misleadingValues finds what the API server accepts but reads otherwise than its writer meant.
func (d Document) misleadingValues() error {
	var errs []error
	for _, field := range d.fields {
		if !strings.HasPrefix(field.path, "spec") || field.value.Kind != yamltree.ScalarNode {
			continue
		}
		tag := field.value.ShortTag()
		if tag == "!!null" {
			errs = append(errs, d.errorAt(field.line, field.path, "has no value, and would be dropped; give it one, or remove the field"))
		}
		for _, number := range ambiguousNumbers {
			if (tag == "!!int" || tag == "!!float") && number.spelling.MatchString(field.value.Value) {
				errs = append(errs, d.errorAt(field.line, field.path, field.value.Value+": "+number.advice))
			}
		}
	}
	return errors.Join(errs...)
}
