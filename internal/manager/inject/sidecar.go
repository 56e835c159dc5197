package inject

import (
	"fmt"
	"math"
	"net"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tokenweir/tokenweir/internal/policy"
)

const (
	limiterPath      = "/limiter"
	policyVolumeName = "tokenweir-policy"
	policyDir        = "/etc/tokenweir"
	// AdminPortName names the sidecar's port for probes and metrics.
	AdminPortName = "tokenweir-admin"
	// imageUser is the user that the image runs as.
	imageUser = 65532
	// heapPercent of the memory limit is what the Go runtime aims to stay under.
	heapPercent = 80
)

var (
	defaultCPURequest    = resource.MustParse("100m")
	defaultMemoryRequest = resource.MustParse("64Mi")
	defaultMemoryLimit   = resource.MustParse("256Mi")
	// guaranteedCPU is not a whole number, so that the limiter takes no exclusive core.
	guaranteedCPU = resource.MustParse("500m")
)

func (p *plan) sidecar(opts Options) corev1.Container {
	resources := p.resources()
	return corev1.Container{
		Name:            ContainerName,
		Image:           opts.Image,
		ImagePullPolicy: opts.PullPolicy,
		RestartPolicy:   new(corev1.ContainerRestartPolicyAlways),
		Command:         []string{limiterPath},
		Args:            p.limiterArgs(),
		Env: append([]corev1.EnvVar{
			fieldVariable("POD_NAME", "metadata.name"),
			fieldVariable("POD_IP", "status.podIP"),
			{Name: "GOMEMLIMIT", Value: fmt.Sprintf("%dMiB", resources.Limits.Memory().Value()*heapPercent/100>>20)},
		}, p.keyVariables...),
		// The serving port stays declared on vLLM's container, where Services and probes look for its name.
		Ports:        []corev1.ContainerPort{{Name: AdminPortName, ContainerPort: int32(p.adminPort), Protocol: corev1.ProtocolTCP}},
		Resources:    resources,
		VolumeMounts: []corev1.VolumeMount{{Name: policyVolumeName, MountPath: policyDir, ReadOnly: true}},
		// vLLM starts only after the startup probe, which therefore waits for neither engine nor policy.
		StartupProbe:             p.adminProbe("/healthz", 1, 120),
		ReadinessProbe:           p.adminProbe("/readyz", 2, 3),
		LivenessProbe:            p.adminProbe("/healthz", 10, 6),
		SecurityContext:          p.securityContext(),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
}

func (p *plan) limiterArgs() []string {
	gpus := p.settings.gpus
	if gpus == 0 {
		gpus = p.engine.gpus(p.args)
	}
	args := []string{
		"--listen=" + net.JoinHostPort(p.listenHost, strconv.Itoa(p.port)),
		fmt.Sprintf("--admin=:%d", p.adminPort),
		fmt.Sprintf("--upstream=http://%s:%d", loopback, p.enginePort),
		"--policy-dir=" + policyDir,
		fmt.Sprintf("--gpus=%.4g", gpus),
	}
	for _, f := range []flag{flagMaxSeqs, flagBatchedTokens} {
		// vLLM applies both to each data-parallel rank.
		if n := p.args.count(f); n > 0 {
			args = append(args, fmt.Sprintf("%s=%d", f.name, min(n*p.args.ranks(), math.MaxInt32)))
		}
	}
	if root, _ := p.args.value(flagRootPath); root != "" && isKnown(root) {
		args = append(args, "--root-path="+escapeDollars(root))
	}
	if p.settings.logRequests {
		args = append(args, "--log-requests")
	}
	return args
}

// resources has no CPU limit, since throttling would delay every token, unless the pod would lose its Guaranteed
// class, and with it vLLM its pinned cores.
func (p *plan) resources() corev1.ResourceRequirements {
	limits := corev1.ResourceList{corev1.ResourceMemory: orDefault(p.settings.memory, defaultMemoryLimit)}
	if isGuaranteed(p.pod) {
		limits[corev1.ResourceCPU] = orDefault(p.settings.cpu, guaranteedCPU)
		return corev1.ResourceRequirements{Limits: limits, Requests: limits}
	}
	return corev1.ResourceRequirements{Limits: limits, Requests: corev1.ResourceList{
		corev1.ResourceCPU:    orDefault(p.settings.cpu, defaultCPURequest),
		corev1.ResourceMemory: defaultMemoryRequest,
	}}
}

func orDefault(given, fallback resource.Quantity) resource.Quantity {
	if given.IsZero() {
		return fallback
	}
	return given
}

func isGuaranteed(pod *corev1.Pod) bool {
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			limit := c.Resources.Limits[name]
			if request, given := c.Resources.Requests[name]; limit.IsZero() || given && !request.Equal(limit) {
				return false
			}
		}
	}
	return true
}

// securityContext meets PodSecurity "restricted". The user is left to the image, or to OpenShift, unless the pod
// would make it root.
func (p *plan) securityContext() *corev1.SecurityContext {
	context := &corev1.SecurityContext{
		RunAsNonRoot:             new(true),
		AllowPrivilegeEscalation: new(false),
		ReadOnlyRootFilesystem:   new(true),
		Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		SeccompProfile:           &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
	if pod := p.pod.Spec.SecurityContext; pod != nil && pod.RunAsUser != nil && *pod.RunAsUser == 0 {
		context.RunAsUser = new(int64(imageUser))
	}
	return context
}

func (p *plan) adminProbe(path string, period, failures int32) *corev1.Probe {
	return &corev1.Probe{
		ProbeHandler:     corev1.ProbeHandler{HTTPGet: httpGet(path, p.adminPort)},
		PeriodSeconds:    period,
		TimeoutSeconds:   probeTimeoutSeconds,
		FailureThreshold: failures,
	}
}

func httpGet(path string, port int) *corev1.HTTPGetAction {
	return &corev1.HTTPGetAction{Path: path, Port: intstr.FromInt(port)}
}

func fieldVariable(name, fieldPath string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: fieldPath}}}
}

// policyVolume is optional, so that a pod can start before its pool exists.
func policyVolume(pool string) corev1.Volume {
	return corev1.Volume{Name: policyVolumeName, VolumeSource: corev1.VolumeSource{
		Secret: &corev1.SecretVolumeSource{SecretName: policy.SecretName(pool), Optional: new(true)},
	}}
}
