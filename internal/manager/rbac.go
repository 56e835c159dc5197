package manager

// The manager never writes a spec: patch on modelpools is for the finalizer.
// +kubebuilder:rbac:groups=tokenweir.io,resources=modelpools;tenantquotas;quotatiers;clusterquotas,verbs=list;watch
// +kubebuilder:rbac:groups=tokenweir.io,resources=modelpools,verbs=patch
// +kubebuilder:rbac:groups=tokenweir.io,resources=modelpools/finalizers,verbs=update
// +kubebuilder:rbac:groups=tokenweir.io,resources=modelpools/status;tenantquotas/status;quotatiers/status;clusterquotas/status,verbs=update

// Keys are read from, and policies written to, Secrets of any name in any namespace.
// +kubebuilder:rbac:groups="",resources=secrets,verbs=get;list;watch;create;update;delete

// A patched annotation makes the kubelet refresh a pod's policy at once.
// +kubebuilder:rbac:groups="",resources=pods,verbs=list;watch;patch
// +kubebuilder:rbac:groups="",resources=namespaces,verbs=list;watch
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

// Limiters check ServiceAccount tokens against the cluster's public keys.
// +kubebuilder:rbac:urls=/.well-known/openid-configuration;/openid/v1/jwks,verbs=get

// The metrics endpoint names tenants, so it checks who is asking.
// +kubebuilder:rbac:groups=authentication.k8s.io,resources=tokenreviews,verbs=create
// +kubebuilder:rbac:groups=authorization.k8s.io,resources=subjectaccessreviews,verbs=create

// Leader election.
// +kubebuilder:rbac:groups=coordination.k8s.io,namespace=tokenweir-system,resources=leases,verbs=get;create;update
// +kubebuilder:rbac:groups="",namespace=tokenweir-system,resources=events,verbs=create;patch
