// Package v1alpha1 is the tokenweir.io/v1alpha1 API: ModelPool, TenantQuota,
// QuotaTier and ClusterQuota.
//
// No field of a spec has a schema default: it would show as drift in GitOps tools and
// hide a tier's value, so the compiler applies them all. An optional spec itself defaults
// to {}, or a server-side apply that removes its last field would be rejected as null.
//
// +kubebuilder:object:generate=true
// +groupName=tokenweir.io
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The kinds of this API.
const (
	KindModelPool    = "ModelPool"
	KindTenantQuota  = "TenantQuota"
	KindQuotaTier    = "QuotaTier"
	KindClusterQuota = "ClusterQuota"
)

// GroupVersion names this API.
var GroupVersion = schema.GroupVersion{Group: "tokenweir.io", Version: "v1alpha1"}

// AddToScheme registers this API's kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion,
		&ModelPool{}, &ModelPoolList{},
		&TenantQuota{}, &TenantQuotaList{},
		&QuotaTier{}, &QuotaTierList{},
		&ClusterQuota{}, &ClusterQuotaList{},
	)
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
