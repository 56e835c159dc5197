package inject

import (
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Text that is known only at run time is written as a variable's name between two private-use characters.
// The name is empty where no variable of the container accounts for the text, as with a command's output.
const (
	unknownOpen  = "\uE000"
	unknownClose = "\uE001"
	unknownText  = unknownOpen + unknownClose
)

// substitutionBudget bounds the bytes that variables may add to one container's text.
// Variables that each repeat the one before would otherwise grow without end.
const substitutionBudget = 256 << 10

var (
	unknownPattern   = regexp.MustCompile(unknownOpen + "([^" + unknownOpen + unknownClose + "]*)" + unknownClose)
	referencePattern = regexp.MustCompile(`\$\$|\$\([A-Za-z_][-.\w]*\)`)
)

func unknown(name string) string { return unknownOpen + name + unknownClose }

func isKnown(text string) bool { return !strings.Contains(text, unknownOpen) }

// environment is what the pod spec tells of one container's variables.
type environment struct {
	container *corev1.Container
	values    map[string]string
	budget    int
}

func newEnvironment(c *corev1.Container) *environment {
	env := &environment{container: c, values: make(map[string]string, len(c.Env)), budget: substitutionBudget}
	for _, v := range c.Env {
		if v.ValueFrom != nil {
			env.values[v.Name] = unknown(v.Name)
		} else {
			env.values[v.Name] = env.expand(v.Value)
		}
	}
	return env
}

// lookup reports whether a variable is set, or may be set by envFrom.
func (e *environment) lookup(name string) (value string, set bool) {
	if value, ok := e.values[name]; ok {
		return value, true
	}
	return unknown(name), len(e.sources(name)) > 0
}

// sources lists where a variable without a literal value may come from. The last that exists wins.
func (e *environment) sources(name string) []*corev1.EnvVarSource {
	var found []*corev1.EnvVarSource
	for _, v := range e.container.Env {
		if v.Name == name && v.ValueFrom != nil {
			found = []*corev1.EnvVarSource{v.ValueFrom}
		}
	}
	if found != nil {
		return found
	}
	for _, from := range e.container.EnvFrom {
		key, ok := strings.CutPrefix(name, from.Prefix)
		switch {
		case !ok || key == "":
		case from.SecretRef != nil:
			found = append(found, &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{
				LocalObjectReference: from.SecretRef.LocalObjectReference, Key: key, Optional: new(true),
			}})
		case from.ConfigMapRef != nil:
			found = append(found, &corev1.EnvVarSource{ConfigMapKeyRef: &corev1.ConfigMapKeySelector{
				LocalObjectReference: from.ConfigMapRef.LocalObjectReference, Key: key, Optional: new(true),
			}})
		}
	}
	return found
}

// spend returns a variable's value while the budget lasts.
func (e *environment) spend(value string) string {
	if e.budget -= len(value); e.budget < 0 {
		return unknownText
	}
	return value
}

// expand replaces $(NAME) and $$ as the kubelet does.
func (e *environment) expand(text string) string {
	if !strings.Contains(text, "$") {
		return text
	}
	return referencePattern.ReplaceAllStringFunc(text, e.substitute)
}

func (e *environment) substitute(reference string) string {
	if reference == "$$" {
		return "$"
	}
	name := reference[2 : len(reference)-1]
	if value, ok := e.values[name]; ok {
		return e.spend(value)
	}
	// envFrom or another webhook may define $(NAME), whereas $(nproc) is meant for a shell.
	if name == strings.ToUpper(name) {
		return unknown(name)
	}
	return reference
}

// sourceOffset maps an offset in expand(text) back to text. It fails inside a variable's value.
func (e *environment) sourceOffset(text string, offset int) (int, bool) {
	for _, span := range referencePattern.FindAllStringIndex(text, -1) {
		if offset <= span[0] {
			break
		}
		reference := text[span[0]:span[1]]
		value := e.substitute(reference)
		if value != reference && offset < span[0]+len(value) {
			return 0, false
		}
		offset += len(reference) - len(value)
	}
	return offset, offset <= len(text)
}
