package inject

import (
	"fmt"
	"slices"
	"strconv"

	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
)

const (
	// graceSeconds lets a long stream finish. An idle pod does not wait for it.
	graceSeconds        = 120
	probeTimeoutSeconds = 5
	// lowPortSysctl lets the limiter, which has no capabilities, take a port such as 80. PodSecurity allows it.
	lowPortSysctl     = "net.ipv4.ip_unprivileged_port_start"
	firstOrdinaryPort = 1024
)

func (p *plan) patch(pool string, opts Options) []jsonpatch.Operation {
	spec := &p.pod.Spec
	var pullSecrets []corev1.LocalObjectReference
	for _, name := range opts.PullSecrets {
		if secret := (corev1.LocalObjectReference{Name: name}); !slices.Contains(spec.ImagePullSecrets, secret) {
			pullSecrets = append(pullSecrets, secret)
		}
	}
	return slices.Concat(
		p.rewrite,
		p.probePatch(),
		p.drainPatch(),
		p.lowPortPatch(),
		// Native sidecars stop in reverse order, so the last one can still reach Redis through a mesh's proxy.
		appendTo("/spec/initContainers", spec.InitContainers, p.sidecar(opts)),
		appendTo("/spec/volumes", spec.Volumes, policyVolume(pool)),
		appendTo("/spec/imagePullSecrets", spec.ImagePullSecrets, pullSecrets...),
	)
}

// probePatch keeps probes meaning what they meant. A TCP probe would pass as soon as the limiter listens,
// and the kubelet cannot reach a loopback port.
func (p *plan) probePatch() []jsonpatch.Operation {
	var ops []jsonpatch.Operation
	c, oldPort := p.engine.container, p.engine.port()
	for _, probe := range probesOf(c) {
		port, path := probe.port(c), containerPath(p.engine.index, probe.field)
		moved := port != p.port && (port == p.enginePort || port == oldPort && len(p.engine.launches) > 0)
		switch {
		case probe.TCPSocket != nil && (port == p.port || moved):
			ops = append(ops,
				jsonpatch.NewOperation("remove", path+"/tcpSocket", nil),
				add(path+"/httpGet", httpGet("/health", p.port)),
				add(path+"/timeoutSeconds", max(probe.TimeoutSeconds, probeTimeoutSeconds)))
		case probe.HTTPGet != nil && moved:
			ops = append(ops, add(path+"/httpGet/port", p.port))
		}
	}
	return ops
}

// drainPatch delays vLLM's SIGTERM, which aborts its requests, until the limiter has none left.
func (p *plan) drainPatch() []jsonpatch.Operation {
	if p.hasOwnPreStop() {
		return nil
	}
	hook := &corev1.LifecycleHandler{HTTPGet: httpGet("/drain", p.adminPort)}
	ops := []jsonpatch.Operation{add(containerPath(p.engine.index, "lifecycle/preStop"), hook)}
	if p.engine.container.Lifecycle == nil {
		ops[0] = add(containerPath(p.engine.index, "lifecycle"), corev1.Lifecycle{PreStop: hook})
	}
	// The API server fills in its default before admission, so only another value shows a choice.
	if grace := p.pod.Spec.TerminationGracePeriodSeconds; grace == nil || *grace == corev1.DefaultTerminationGracePeriodSeconds {
		ops = append(ops, add("/spec/terminationGracePeriodSeconds", graceSeconds))
	}
	return ops
}

func (p *plan) lowPortPatch() []jsonpatch.Operation {
	sysctl := corev1.Sysctl{Name: lowPortSysctl, Value: strconv.Itoa(p.port)}
	context := p.pod.Spec.SecurityContext
	switch {
	case p.port >= firstOrdinaryPort:
		return nil
	case context == nil:
		return []jsonpatch.Operation{add("/spec/securityContext", corev1.PodSecurityContext{Sysctls: []corev1.Sysctl{sysctl}})}
	case slices.ContainsFunc(context.Sysctls, func(s corev1.Sysctl) bool { return s.Name == lowPortSysctl }):
		return nil
	}
	return appendTo("/spec/securityContext/sysctls", context.Sysctls, sysctl)
}

// repair mends a pod that has the sidecar already: an older webhook may have dropped restartPolicy,
// and a copy of an injected pod may have been given another pool.
func repair(pod *corev1.Pod, pool string) []jsonpatch.Operation {
	var ops []jsonpatch.Operation
	if i := sidecarIndex(pod); pod.Spec.InitContainers[i].RestartPolicy == nil {
		ops = append(ops, add(fmt.Sprintf("/spec/initContainers/%d/restartPolicy", i), corev1.ContainerRestartPolicyAlways))
	}
	if i := policyVolumeIndex(pod); i >= 0 && !mountsPool(pod.Spec.Volumes[i], pool) {
		ops = append(ops, replace(fmt.Sprintf("/spec/volumes/%d", i), policyVolume(pool)))
	}
	return ops
}

// appendTo adds items to a list without restating those it has.
func appendTo[T any](path string, existing []T, items ...T) []jsonpatch.Operation {
	if len(existing) == 0 && len(items) > 0 {
		return []jsonpatch.Operation{add(path, items)}
	}
	ops := make([]jsonpatch.Operation, len(items))
	for i, item := range items {
		ops[i] = add(path+"/-", item)
	}
	return ops
}

func add(path string, value any) jsonpatch.Operation {
	return jsonpatch.NewOperation("add", path, value)
}

func replace(path string, value any) jsonpatch.Operation {
	return jsonpatch.NewOperation("replace", path, value)
}

func containerPath(index int, field string) string {
	return fmt.Sprintf("/spec/containers/%d/%s", index, field)
}
