package inject

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// upstreamKeyVariable gives the limiter vLLM's own key. Set on vLLM's container, it overrides what is detected.
const upstreamKeyVariable = "TOKENWEIR_UPSTREAM_KEY"

// keyVariables gives the sidecar vLLM's key from wherever vLLM gets it. A reference stays a reference, to that one
// entry of the Secret; a literal is repeated only if this pod's spec already shows it.
func (c *command) keyVariables() ([]corev1.EnvVar, *Refusal) {
	key, ok := c.key()
	if !ok {
		return nil, c.unknownKey()
	}
	if key == "" {
		return nil, nil
	}
	var variables []corev1.EnvVar
	var value strings.Builder
	end := 0
	for i, span := range unknownPattern.FindAllStringSubmatchIndex(key, -1) {
		sources := c.env.sources(key[span[2]:span[3]])
		if len(sources) == 0 {
			return nil, c.unknownKey()
		}
		if span[0] == 0 && span[1] == len(key) {
			return fromSources(upstreamKeyVariable, sources), nil
		}
		part := fmt.Sprintf("%s_%d", upstreamKeyVariable, i)
		variables = append(variables, fromSources(part, sources)...)
		value.WriteString(escapeDollars(key[end:span[0]]) + "$(" + part + ")")
		end = span[1]
	}
	value.WriteString(escapeDollars(key[end:]))
	return append(variables, corev1.EnvVar{Name: upstreamKeyVariable, Value: value.String()}), nil
}

// key is empty if vLLM has none. It fails if the launches disagree.
func (c *command) key() (string, bool) {
	if key, given := c.env.values[upstreamKeyVariable]; given {
		return key, true
	}
	var key string
	if variable, set := c.env.lookup(keyVariable); set {
		key = variable
	}
	for i, l := range c.launches {
		used, given := l.args.value(flagAPIKey)
		if !given {
			used = l.keyVariable
		}
		if i > 0 && used != key {
			return "", false
		}
		key = used
	}
	return key, true
}

func (c *command) unknownKey() *Refusal {
	return refuse(ReasonUnknownAPIKey,
		"also give that container the variable "+upstreamKeyVariable+", from a Secret that holds the key",
		"the container %q works out vLLM's API key at run time, so the limiter cannot be given it", c.container.Name)
}

// fromSources repeats the name for each source. The kubelet skips an optional one that is missing, as envFrom would.
func fromSources(name string, sources []*corev1.EnvVarSource) []corev1.EnvVar {
	variables := make([]corev1.EnvVar, len(sources))
	for i, source := range sources {
		variables[i] = corev1.EnvVar{Name: name, ValueFrom: source}
	}
	return variables
}

// escapeDollars keeps the kubelet from expanding text a second time.
func escapeDollars(text string) string { return strings.ReplaceAll(text, "$", "$$") }
