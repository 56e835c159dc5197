package inject

import (
	"errors"
	"io"
	"path"
	"runtime"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

const (
	// maxScriptBytes bounds the text parsed for one container.
	maxScriptBytes = 64 << 10
	// maxStackFrames allows a few hundred levels of nesting.
	maxStackFrames = 2000
	keyVariable    = "VLLM_API_KEY"
)

// wrappers run the command that follows them. Other programs, such as echo or pgrep, only mention it.
var wrappers = []string{
	"exec", "command", "env", "nohup", "setsid", "nice", "timeout", "stdbuf", "sudo", "gosu", "tini", "dumb-init",
	"numactl", "taskset", "uv", "uvx", "poetry", "conda", "micromamba", "nsys", "opentelemetry-instrument", "ddtrace-run",
}

// shell follows a script far enough to find where it starts vLLM, and with what. It runs nothing.
type shell struct {
	env        *environment
	assigned   map[string]string
	parameters []string
	parsed     int
	// branches and functions count the enclosing constructs that may not run, and those with their own parameters.
	branches, functions int
	nested              bool

	launches           []launch
	joins              joining
	launchedParameters bool
}

func newShell(env *environment) *shell {
	return &shell{env: env, assigned: map[string]string{}}
}

// shallowReader stops feeding a parser that has recursed too far. The parser has no limit of its own,
// and a script of nothing but opening brackets would take it hundreds of megabytes of stack.
type shallowReader struct{ io.Reader }

func (r shallowReader) Read(into []byte) (int, error) {
	if runtime.Callers(maxStackFrames, make([]uintptr, 1)) > 0 {
		return 0, errors.New("nested too deeply")
	}
	return r.Reader.Read(into)
}

// read finds no launch in a script that is too long, too deep or does not parse.
func (s *shell) read(script string) {
	if s.parsed += len(script); s.parsed > maxScriptBytes {
		return
	}
	file, err := syntax.NewParser().Parse(shallowReader{strings.NewReader(script)}, "")
	if err != nil {
		return
	}
	var open []syntax.Node
	syntax.Walk(file, func(node syntax.Node) bool {
		switch node := node.(type) {
		case nil:
			s.count(open[len(open)-1], -1)
			open = open[:len(open)-1]
			return true
		case *syntax.Word:
			return false
		case *syntax.WordIter:
			s.assigned[node.Name.Value] = unknownText
		case *syntax.DeclClause:
			s.assign(node.Args)
		case *syntax.CallExpr:
			s.call(node)
			return false
		}
		// A long pipeline parses in a loop, but makes a tree as deep.
		if len(open) > maxStackFrames {
			return false
		}
		s.count(node, +1)
		open = append(open, node)
		return true
	})
}

func (s *shell) count(node syntax.Node, step int) {
	switch node := node.(type) {
	case *syntax.FuncDecl:
		s.functions += step
		s.branches += step
	case *syntax.IfClause, *syntax.CaseClause, *syntax.WhileClause, *syntax.ForClause, *syntax.Subshell:
		s.branches += step
	case *syntax.BinaryCmd:
		if node.Op == syntax.OrStmt || node.Op == syntax.AndStmt && isTest(node.X.Cmd) {
			s.branches += step
		}
	}
}

// isTest tells `[ -n "$X" ] && PORT=1`, which is a branch, from `cd /app && PORT=1`, which is a sequence.
func isTest(cmd syntax.Command) bool {
	if call, ok := cmd.(*syntax.CallExpr); ok && len(call.Args) > 0 {
		return call.Args[0].Lit() == "[" || call.Args[0].Lit() == "test"
	}
	_, isClause := cmd.(*syntax.TestClause)
	return isClause
}

func (s *shell) assign(assignments []*syntax.Assign) {
	for _, a := range assignments {
		switch {
		case a.Name == nil || a.Naked:
		case s.branches > 0 || a.Append || a.Array != nil || a.Index != nil:
			s.assigned[a.Name.Value] = unknownText
		default:
			s.assigned[a.Name.Value] = s.text(a.Value)
		}
	}
}

func (s *shell) call(call *syntax.CallExpr) {
	if len(call.Args) == 0 {
		s.assign(call.Assigns)
		return
	}
	// Assignments before a command mean what they mean to env.
	words := []string{"env"}
	for _, a := range call.Assigns {
		if a.Name != nil {
			words = append(words, a.Name.Value+"="+s.text(a.Value))
		}
	}
	start := len(words)
	for _, word := range call.Args {
		words = append(words, s.fields(word)...)
	}
	called, end := words[start:], int(call.Args[len(call.Args)-1].End().Offset())
	if len(called) == 0 {
		return
	}
	switch name := path.Base(called[0]); {
	case name == "eval":
		s.readNested(strings.Join(called[1:], " "), end)
	case name == "read":
		for _, variable := range called[1:] {
			s.assigned[variable] = unknownText
		}
	case !runsArguments(name):
	case scriptIndex(called) == len(called)-1:
		s.readNested(called[len(called)-1], end)
	default:
		if s.readWords(words, end) {
			_, at := findLaunch(s.parameters)
			s.launchedParameters = at >= 0
		}
	}
}

func runsArguments(name string) bool {
	return name == "vllm" || isProgram(name) || slices.Contains(wrappers, name) || !isKnown(name)
}

// readNested reads a string that the script hands to eval or to another shell. Flags can only go at its end.
func (s *shell) readNested(script string, end int) {
	if s.nested {
		return
	}
	before := len(s.launches)
	s.nested = true
	s.read(script)
	s.nested = false
	for i := before; i < len(s.launches); i++ {
		s.launches[i].offset, s.launches[i].quoted = end, true
	}
}

// readWords reports whether a simple command, which ends at the offset given, starts vLLM.
func (s *shell) readWords(words []string, end int) bool {
	if joinsRay(words) {
		s.markWorker()
	}
	found, at := findLaunch(words)
	if at < 0 {
		return false
	}
	found.offset = end
	s.addLaunch(found, words[:at])
	return true
}

func (s *shell) addLaunch(found launch, prefix []string) {
	if key, set := s.lookup(keyVariable); set {
		found.keyVariable = key
	}
	for _, word := range prefix {
		if key, ok := strings.CutPrefix(word, keyVariable+"="); ok {
			found.keyVariable = key
		}
	}
	switch {
	case found.args.has(flagHelp):
	case found.args.has(flagHeadless):
		s.markWorker()
	default:
		s.launches = append(s.launches, found)
	}
}

func (s *shell) markWorker() {
	s.joins = joinsAlways
	if s.branches > 0 {
		s.joins = joinsInBranch
	}
}
