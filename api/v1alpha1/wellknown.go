package v1alpha1

// Labels and annotations that users set on pods.
const (
	// PoolLabel joins a pod to the ModelPool of that name in its namespace.
	PoolLabel = "tokenweir.io/pool"
	// ContainerAnnotation names the engine's container.
	ContainerAnnotation = "tokenweir.io/container"
	// PortAnnotation is the port that clients call.
	PortAnnotation = "tokenweir.io/port"
	// EnginePortAnnotation is the loopback port of an engine whose command cannot be rewritten.
	EnginePortAnnotation = "tokenweir.io/engine-port"
	// GPUsAnnotation is the number of GPUs behind the pod's engine.
	GPUsAnnotation = "tokenweir.io/gpus"
	// LimiterCPUAnnotation is the sidecar's CPU request.
	LimiterCPUAnnotation = "tokenweir.io/limiter-cpu"
	// LimiterMemoryAnnotation is the sidecar's memory limit.
	LimiterMemoryAnnotation = "tokenweir.io/limiter-memory"
	// LogRequestsAnnotation, when "true", makes the sidecar log every request, not only refusals.
	LogRequestsAnnotation = "tokenweir.io/log-requests"
)

const (
	// BrakeAnnotation stops a tenant, some of its keys, a pool or the cluster
	// without a change of spec, which GitOps would revert. See ParseBrake.
	BrakeAnnotation = "tokenweir.io/brake"
	// RefreshAnnotation is changed on pods by the manager, to make the kubelet
	// refresh the mounted policy at once.
	RefreshAnnotation = "tokenweir.io/policy-refresh"
	// PoolFinalizer keeps a deleted ModelPool enforcing until its injected pods are gone.
	PoolFinalizer = "tokenweir.io/protect-pods"
	// ClusterQuotaName is the only name that a ClusterQuota may have.
	ClusterQuotaName = "cluster"
)
