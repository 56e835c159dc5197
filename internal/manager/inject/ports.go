package inject

import (
	"regexp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const (
	defaultPort = 8000
	// The first ports tried lie below the ephemeral range, and clear of meshes, Ray and vLLM's side channels.
	firstEnginePort = 28000
	firstAdminPort  = 28090
)

var (
	highPortPattern = regexp.MustCompile(`\b2[89]\d{3}\b`)
	routerTarget    = []flag{{name: "--vllm-port", alias: "-vllm-port"}, {name: "--model-server-port", alias: "-model-server-port"}}
)

// portSet holds the ports that a pod may be using.
type portSet map[int]bool

// portsIn counts a number anywhere in a command or variable, since many pods do not declare their ports.
func portsIn(pod *corev1.Pod) portSet {
	taken := portSet{}
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, p := range c.Ports {
			taken[int(p.ContainerPort)] = true
		}
		texts := slices.Concat(c.Command, c.Args)
		for _, v := range c.Env {
			texts = append(texts, v.Value)
		}
		for _, text := range texts {
			for _, number := range highPortPattern.FindAllString(text, -1) {
				port, _ := strconv.Atoi(number)
				taken[port] = true
			}
		}
	}
	return taken
}

func (s portSet) take(port int) int {
	for s[port] {
		port++
	}
	s[port] = true
	return port
}

// port is where vLLM listens before it is moved, or 0 if the pod spec does not tell.
func (c *command) port() int {
	ports := make([]int, len(c.launches))
	for i, l := range c.launches {
		if text, given := l.args.value(flagPort); given {
			ports[i], _ = parsePort(text)
		} else if !l.args.mayHideFlags() {
			ports[i] = defaultPort
		}
	}
	if ports = slices.Compact(ports); len(ports) == 1 && ports[0] != 0 {
		return ports[0]
	}
	return probedPort(c.container)
}

// isPrivate is true if every launch already listens on loopback alone.
func (c *command) isPrivate() bool {
	return len(c.launches) > 0 && !slices.ContainsFunc(c.launches, func(l launch) bool {
		host, _ := l.args.value(flagHost)
		return host != loopback && host != "localhost"
	})
}

// routerIn names a container that forwards to the engine, as llm-d's routing sidecar does.
func routerIn(pod *corev1.Pod, engine *corev1.Container) (string, bool) {
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		routes := c.Name == "routing-proxy" || c.Name == "llm-d-routing-sidecar" ||
			arguments(slices.Concat(c.Command, c.Args)).has(routerTarget...)
		if routes && c.Name != engine.Name {
			return c.Name, true
		}
	}
	return "", false
}

type namedProbe struct {
	field string
	*corev1.Probe
}

func probesOf(c *corev1.Container) []namedProbe {
	all := []namedProbe{{"startupProbe", c.StartupProbe}, {"readinessProbe", c.ReadinessProbe}, {"livenessProbe", c.LivenessProbe}}
	return slices.DeleteFunc(all, func(p namedProbe) bool { return p.Probe == nil })
}

// port is 0 for a probe that has none.
func (p namedProbe) port(c *corev1.Container) int {
	var port intstr.IntOrString
	switch {
	case p.HTTPGet != nil:
		port = p.HTTPGet.Port
	case p.TCPSocket != nil:
		port = p.TCPSocket.Port
	}
	for _, declared := range c.Ports {
		if port.Type == intstr.String && declared.Name == port.StrVal {
			return int(declared.ContainerPort)
		}
	}
	return port.IntValue()
}

// probedPort is the one port that a container's probes agree on, or 0.
func probedPort(c *corev1.Container) int {
	agreed := 0
	for _, probe := range probesOf(c) {
		port := probe.port(c)
		if port != 0 && agreed != 0 && port != agreed {
			return 0
		}
		agreed = max(agreed, port)
	}
	return agreed
}

func isProbedLikeEngine(c *corev1.Container) bool {
	return slices.ContainsFunc(probesOf(c), func(p namedProbe) bool {
		return p.HTTPGet != nil && (p.HTTPGet.Path == "/health" || p.HTTPGet.Path == "/v1/models")
	})
}
