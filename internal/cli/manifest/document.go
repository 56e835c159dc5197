package manifest

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"runtime"
	"strings"

	yamltree "go.yaml.in/yaml/v3"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"
)

// Document is one Kubernetes object, read as kubectl reads it, and where it was written.
type Document struct {
	File   string
	Line   int
	Object *unstructured.Unstructured

	// fields keeps what conversion to JSON loses: lines, and how each value was spelt.
	fields []writtenField
}

// ReadDocuments reads every object in the paths, which are as for ReadFiles. Lists are opened.
func ReadDocuments(paths []string, stdin io.Reader) ([]Document, error) {
	files, err := ReadFiles(paths, stdin)
	if err != nil {
		return nil, err
	}
	return collect(split(files), section.parse)
}

// collect runs convert on all cores, and keeps results and errors in the order of the input.
func collect[In, Out any](inputs []In, convert func(In) ([]Out, error)) ([]Out, error) {
	parts, errs := make([][]Out, len(inputs)), make([]error, len(inputs))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, input := range inputs {
		group.Go(func() error {
			parts[i], errs[i] = convert(input)
			return nil
		})
	}
	_ = group.Wait()
	var all []Out
	for _, part := range parts {
		all = append(all, part...)
	}
	return all, errors.Join(errs...)
}

// A section is the text between two --- lines.
type section struct {
	file        string
	linesBefore int
	text        string
}

var separator = regexp.MustCompile(`^---[ \t]*(#.*)?\r?\n?$`)

func split(files []File) []section {
	var sections []section
	for _, file := range files {
		var start, startLine, offset, lines int
		for line := range strings.Lines(file.Text) {
			lines++
			if strings.HasPrefix(line, "---") && separator.MatchString(line) {
				sections = append(sections, section{file.Name, startLine, file.Text[start:offset]})
				start, startLine = offset+len(line), lines
			}
			offset += len(line)
		}
		sections = append(sections, section{file.Name, startLine, file.Text[start:]})
	}
	return sections
}

func (s section) parse() ([]Document, error) {
	root, err := parseTree(s.text)
	if err != nil {
		// Parse again at the right offset, so that the parser's line numbers are the file's.
		_, err = parseTree(strings.Repeat("\n", s.linesBefore) + s.text)
		return nil, fmt.Errorf("%s: %w%s", s.file, err, s.syntaxHint())
	}
	if root == nil {
		return nil, nil
	}
	// The values come from kubectl's own converter, which differs from the tree's on words such as "yes".
	var value any
	data, err := yaml.YAMLToJSON([]byte(s.text))
	if err == nil {
		err = json.Unmarshal(data, &value)
	}
	if err != nil {
		return nil, fmt.Errorf("%s:%d: %w", s.file, s.linesBefore+root.Line, err)
	}
	if value == nil {
		return nil, nil
	}
	return s.documents(root, value)
}

// hardToSee are mistakes that come with pasted text, and that the parser's message does not name.
var hardToSee = []struct {
	pattern *regexp.Regexp
	what    string
}{
	{regexp.MustCompile(`^ *\t+[^\s#]`), "is indented with a tab; use spaces"},
	{regexp.MustCompile(`^[^#]*\x{a0}`), "has a no-break space; use a plain one"},
	{regexp.MustCompile("^```"), "is a Markdown fence; remove it"},
	{regexp.MustCompile(`^[^#]*{{`), "looks like a template; render it first"},
}

// syntaxHint never quotes the line, which may hold a key.
func (s section) syntaxHint() string {
	for i, line := range strings.Split(s.text, "\n") {
		for _, mistake := range hardToSee {
			if mistake.pattern.MatchString(line) {
				return fmt.Sprintf(" (line %d %s)", s.linesBefore+i+1, mistake.what)
			}
		}
	}
	return ""
}

func parseTree(text string) (*yamltree.Node, error) {
	decoder := yamltree.NewDecoder(strings.NewReader(text))
	var first, second yamltree.Node
	if err := decoder.Decode(&first); errors.Is(err, io.EOF) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if err := decoder.Decode(&second); err == nil {
		return nil, fmt.Errorf("line %d: kubectl would drop what follows; separate objects with --- on a line of its own", second.Line)
	} else if !errors.Is(err, io.EOF) {
		return nil, err
	}
	return first.Content[0], nil
}

func (s section) documents(node *yamltree.Node, value any) ([]Document, error) {
	content, _ := value.(map[string]any)
	document := Document{File: s.file, Line: s.linesBefore + node.Line, Object: &unstructured.Unstructured{Object: content}}
	if document.Object.GetAPIVersion() == "" || document.Object.GetKind() == "" {
		return nil, fmt.Errorf("%s:%d: not a Kubernetes object: it needs apiVersion and kind", s.file, document.Line)
	}
	document.fields = writtenFields(nil, node, "", s.linesBefore)
	if err := document.duplicateFields(); err != nil {
		return nil, err
	}
	if !document.Object.IsList() || !strings.HasSuffix(document.Object.GetKind(), "List") {
		return []Document{document}, nil
	}
	var documents []Document
	items, _ := content["items"].([]any)
	for i, item := range items {
		itemNode := node
		if written := document.field(fmt.Sprintf("items[%d]", i)); written != nil {
			itemNode = written.value
		}
		found, err := s.documents(itemNode, item)
		if err != nil {
			return nil, err
		}
		documents = append(documents, found...)
	}
	return documents, nil
}
