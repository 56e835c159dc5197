package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ClusterQuota limits all tenants on all pools together. There is one, named "cluster".
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,categories=tokenweir
// +kubebuilder:validation:XValidation:rule="self.metadata.name == 'cluster'",message="a ClusterQuota must be named cluster"
// +kubebuilder:printcolumn:name="Headroom",type=string,JSONPath=`.status.headroom`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type ClusterQuota struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is the cluster's limits. It may be empty, for an object that only carries the brake.
	// +optional
	// +kubebuilder:default={}
	Spec ClusterQuotaSpec `json:"spec,omitzero"`

	// status is what the manager last saw.
	// +optional
	// +kubebuilder:default={"observedGeneration":-1}
	Status ClusterQuotaStatus `json:"status,omitzero"`
}

// ClusterQuotaList is a list of ClusterQuotas.
// +kubebuilder:object:root=true
type ClusterQuotaList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ClusterQuota `json:"items"`
}

// ClusterQuotaSpec is the cluster's limits.
type ClusterQuotaSpec struct {
	// limits applies to all pools together. Days and months begin in UTC.
	// +kubebuilder:validation:XValidation:rule="!has(self.requestBurst) || has(self.requestsPerMinute)",message="requestBurst needs requestsPerMinute"
	// +kubebuilder:validation:XValidation:rule="!has(self.tokenBurst) || has(self.tokensPerMinute)",message="tokenBurst needs tokensPerMinute"
	// +optional
	Limits *Limits `json:"limits,omitempty"`

	// suspend answers every metered request to every pool with 503.
	// +optional
	Suspend bool `json:"suspend,omitempty"`
}
