package inject

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
)

// Labels that LeaderWorkerSet and KubeRay put on the pods they make.
const (
	WorkerIndexLabel = "leaderworkerset.sigs.k8s.io/worker-index"
	RayNodeTypeLabel = "ray.io/node-type"
	RayOriginLabel   = "ray.io/originated-from-crd"
	rayServeLabel    = "ray.io/serve"
)

const remedyEnginePort = "make the server listen on 127.0.0.1 and a spare port, and name that port in the annotation " +
	v1alpha1.EnginePortAnnotation

// findings are what a pod's containers run.
type findings struct {
	pod *corev1.Pod
	// commands has every container, or only the one that the annotation names. engines are those that serve.
	commands, engines []*command
}

func survey(pod *corev1.Pod, set settings) findings {
	found := findings{pod: pod}
	for i := range pod.Spec.Containers {
		c := &pod.Spec.Containers[i]
		if set.container != "" && c.Name != set.container {
			continue
		}
		cmd := readCommand(i, c, set.container != "" && set.enginePort == 0)
		found.commands = append(found.commands, cmd)
		if len(cmd.launches) > 0 {
			found.engines = append(found.engines, cmd)
		}
	}
	if slices.ContainsFunc(found.engines, func(c *command) bool { return !c.guessed }) {
		found.engines = slices.DeleteFunc(found.engines, func(c *command) bool { return c.guessed })
	}
	return found
}

// isWorker is true for a pod of a multi-node engine that serves no HTTP. In doubt it is false, which fails closed.
func (f findings) isWorker(set settings) bool {
	index, nodeType := f.pod.Labels[WorkerIndexLabel], f.pod.Labels[RayNodeTypeLabel]
	labelled := index != "" && index != "0" || nodeType == "worker"
	if len(f.engines) > 0 {
		// One script for leader and workers, with a branch for each.
		return labelled && f.engines[0].joins == joinsInBranch
	}
	if len(f.commands) == 0 || f.isRayServe() || index == "0" || nodeType == "head" {
		return false
	}
	main := cmp.Or(f.likelyEngine(), f.commands[0])
	probed := slices.ContainsFunc(f.commands, func(c *command) bool { return isProbedLikeEngine(c.container) })
	if labelled {
		return main.joins != joinsNever || !probed
	}
	return main.joins == joinsAlways && !probed && set.enginePort == 0
}

// isRayServe covers workers too, since Ray Serve runs an HTTP proxy on every node.
func (f findings) isRayServe() bool {
	return f.pod.Labels[RayOriginLabel] == "RayService" || f.pod.Labels[rayServeLabel] != ""
}

// engine picks the container that serves. Its launches are empty only if the user has moved the server to loopback.
func (f findings) engine(set settings) (*command, *Refusal) {
	likely := f.likelyEngine()
	switch {
	case len(f.engines) == 1:
		return f.engines[0], nil
	case len(f.engines) > 1:
		return nil, refuse(ReasonSeveralEngines,
			"run one engine in each pod, or name the one to protect in the annotation "+v1alpha1.ContainerAnnotation,
			"the containers %q and %q both start vLLM", f.engines[0].container.Name, f.engines[1].container.Name)
	case set.enginePort != 0 && len(f.commands) > 0:
		return cmp.Or(likely, f.commands[0]), nil
	case f.isRayServe():
		return nil, refuse(ReasonRayServe,
			"set http_options.host to 127.0.0.1 and http_options.port to a spare port in serveConfigV2, "+
				"and name that port in the annotation "+v1alpha1.EnginePortAnnotation,
			"Ray Serve owns the HTTP port, and there is no vLLM command to change")
	case likely != nil:
		return nil, hidden(likely)
	}
	return nil, refuse(ReasonNoEngine,
		"remove the pool label, or name vLLM's container in the annotation "+v1alpha1.ContainerAnnotation+", or "+remedyEnginePort,
		"no container appears to run vLLM")
}

func hidden(c *command) *Refusal {
	return refuse(ReasonHiddenCommand, "write `vllm serve` in the container's command, or "+remedyEnginePort,
		"the container %q has no vLLM command that flags can be added to", c.container.Name)
}

// likelyEngine goes by circumstance: GPUs first, then an engine's probes, then the image's name.
func (f findings) likelyEngine() *command {
	for _, hint := range []func(*corev1.Container) bool{
		func(c *corev1.Container) bool { return requestedGPUs(c) > 0 },
		isProbedLikeEngine,
		func(c *corev1.Container) bool { return strings.Contains(c.Image, "vllm") },
	} {
		if i := slices.IndexFunc(f.commands, func(c *command) bool { return hint(c.container) }); i >= 0 {
			return f.commands[i]
		}
	}
	return nil
}
