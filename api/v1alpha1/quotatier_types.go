package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// QuotaTier is a plan that the tenants of a namespace share by naming it in tierName.
// Each tenant gets the limits for itself, and may override them field by field.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=qt,categories=tokenweir
// +kubebuilder:printcolumn:name="Tenants",type=integer,JSONPath=`.status.tenants`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type QuotaTier struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is what the tier's tenants get, unless they say otherwise.
	// +kubebuilder:validation:Type=object
	// +kubebuilder:validation:MinProperties=1
	// +required
	Spec Plan `json:"spec"`

	// status is what the manager last saw.
	// +optional
	// +kubebuilder:default={"observedGeneration":-1}
	Status QuotaTierStatus `json:"status,omitzero"`
}

// QuotaTierList is a list of QuotaTiers.
// +kubebuilder:object:root=true
type QuotaTierList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []QuotaTier `json:"items"`
}
