package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// TenantQuota says who a tenant's callers are, and how much they may use.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=tq,categories=tokenweir
// +kubebuilder:printcolumn:name="Tier",type=string,JSONPath=`.spec.tierName`
// +kubebuilder:printcolumn:name="Headroom",type=string,JSONPath=`.status.headroom`
// +kubebuilder:printcolumn:name="USD Today",type=number,JSONPath=`.status.today.usd`
// +kubebuilder:printcolumn:name="Requests",type=integer,JSONPath=`.status.today.requests`,priority=1
// +kubebuilder:printcolumn:name="Refused",type=integer,JSONPath=`.status.today.refusals`,priority=1
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type TenantQuota struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is the tenant's identities and limits.
	// +optional
	// +kubebuilder:default={}
	Spec TenantQuotaSpec `json:"spec,omitzero"`

	// status is what the manager last saw.
	// +optional
	// +kubebuilder:default={"observedGeneration":-1}
	Status TenantQuotaStatus `json:"status,omitzero"`
}

// TenantQuotaList is a list of TenantQuotas.
// +kubebuilder:object:root=true
type TenantQuotaList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []TenantQuota `json:"items"`
}

// TenantQuotaSpec is a tenant's identities and limits.
type TenantQuotaSpec struct {
	// tierName names a QuotaTier in this namespace that supplies the fields left out here.
	// While it does not exist, the tenant is refused.
	// +optional
	TierName ObjectName `json:"tierName,omitempty"`

	Plan `json:",inline"`

	// keys are the API keys that identify this tenant.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=256
	// +optional
	Keys []Key `json:"keys,omitempty"`

	// serviceAccounts identify this tenant by projected tokens with the audience "tokenweir".
	// They are in the tenant's namespace.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=64
	// +optional
	ServiceAccounts []ServiceAccountReference `json:"serviceAccounts,omitempty"`

	// users are the people whom a front end's key (see keys.actsFor) charges to this tenant.
	// +listType=set
	// +kubebuilder:validation:MaxItems=1024
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=254
	// +optional
	Users []string `json:"users,omitempty"`

	// suspend answers every request of this tenant with 403.
	// +optional
	Suspend bool `json:"suspend,omitempty"`
}

// Plan is what tenants can share through a QuotaTier: all but their identities.
type Plan struct {
	// limits applies to the tenant as a whole, over all keys and pools.
	// +optional
	Limits *Limits `json:"limits,omitempty"`

	// pools are the ModelPools that the tenant may use. The default is every pool in
	// its namespace. A tenant's list replaces its tier's.
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	// +optional
	Pools []PoolGrant `json:"pools,omitempty"`

	// perUser limits each end user, as named by X-User-Id, X-OpenWebUI-User-Email or
	// the request's user field.
	// +optional
	PerUser *PerUser `json:"perUser,omitempty"`

	// perSession limits each conversation or agent run, as named by X-Session-Id or the
	// session headers of common clients.
	// +optional
	PerSession *PerSession `json:"perSession,omitempty"`

	// maxOutputTokens lowers a request's output bound when that is larger or absent.
	// The smaller of this and the pool's applies. By default there is no such cap.
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self > 0 : !self.matches('^[0.]+[kMG]?$')",message="must be at least 1"
	// +optional
	MaxOutputTokens *Count `json:"maxOutputTokens,omitempty"`

	// weight is the tenant's share of a busy pod, relative to other waiting tenants
	// of the same priority. The default is 1.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000
	// +optional
	Weight *int32 `json:"weight,omitempty"`

	// priority orders waiting requests: Critical, then Standard (the default), then Batch.
	// +optional
	Priority Priority `json:"priority,omitempty"`

	// maxWait is the longest that a request waits for quota or capacity before it gets 429.
	// 0s refuses at once. The default is the pool's queue.maxWait, and the most is 1h.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Pattern=`^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,3}$`
	// +kubebuilder:validation:XValidation:rule="duration(self) <= duration('1h')",message="must be at most 1h"
	// +optional
	MaxWait *metav1.Duration `json:"maxWait,omitempty"`

	// timeZone is where the tenant's days and months begin, as an IANA name such as
	// Europe/Paris. The default is UTC.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Pattern=`^[A-Z][-+_A-Za-z0-9]*(/[A-Z][-+_A-Za-z0-9]*){0,2}$`
	// +optional
	TimeZone string `json:"timeZone,omitempty"`

	// mode is Enforce, the default, or Observe, which serves everything and counts
	// what Enforce would have done.
	// +optional
	Mode Mode `json:"mode,omitempty"`
}

// Key is one API key.
// +kubebuilder:validation:XValidation:rule="has(self.secretRef) != has(self.sha256)",message="set exactly one of secretRef and sha256"
type Key struct {
	// name identifies the key in status, logs and bills.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9]([-._A-Za-z0-9]*[A-Za-z0-9])?$`
	// +required
	Name string `json:"name"`

	// secretRef finds the key in a Secret of this namespace. White space around it is ignored.
	// +optional
	SecretRef *SecretKeyReference `json:"secretRef,omitempty"`

	// sha256 is the key's SHA-256 in hex, as `tokenweir key new` prints it.
	// For a random key it is safe to keep in Git.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Pattern=`^[0-9a-fA-F]{64}$`
	// +optional
	SHA256 string `json:"sha256,omitempty"`

	// limits applies to this key alone, on top of the tenant's.
	// +kubebuilder:validation:XValidation:rule="!has(self.requestBurst) || has(self.requestsPerMinute)",message="requestBurst needs requestsPerMinute"
	// +kubebuilder:validation:XValidation:rule="!has(self.tokenBurst) || has(self.tokensPerMinute)",message="tokenBurst needs tokensPerMinute"
	// +optional
	Limits *Limits `json:"limits,omitempty"`

	// expiresAt is when the key stops working, such as "2027-06-01T00:00:00Z".
	// When absent, it never does.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^2[0-9]{3}-[0-9]{2}-[0-9]{2}T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](Z|[-+](0[0-9]|1[0-4]):[0-5][0-9])$`
	// +optional
	ExpiresAt *metav1.Time `json:"expiresAt,omitempty"`

	// actsFor makes this the key of a shared front end. It selects, by label, the tenants of
	// this namespace that the key may charge: the one that X-Tokenweir-Tenant names, or that
	// lists the request's user. Other requests are charged to the key's own tenant.
	// +optional
	ActsFor *metav1.LabelSelector `json:"actsFor,omitempty"`
}

// SecretKeyReference names one value of a Secret.
type SecretKeyReference struct {
	// name is the Secret's name.
	// +required
	Name ObjectName `json:"name"`

	// key is the entry of the Secret that holds the API key.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[-._A-Za-z0-9]+$`
	// +required
	Key string `json:"key"`
}

// ServiceAccountReference names a ServiceAccount.
type ServiceAccountReference struct {
	// name is the ServiceAccount's name.
	// +required
	Name ObjectName `json:"name"`
}

// PoolGrant lets a tenant use a pool.
type PoolGrant struct {
	// name is the ModelPool's name.
	// +required
	Name ObjectName `json:"name"`

	// namespace is the ModelPool's namespace. The default is the tenant's own. A pool
	// elsewhere must admit the tenant through its tenantNamespaceSelector.
	// +optional
	Namespace NamespaceName `json:"namespace,omitempty"`

	// limits applies to the tenant's use of this pool, on top of the tenant's own.
	// +kubebuilder:validation:XValidation:rule="!has(self.requestBurst) || has(self.requestsPerMinute)",message="requestBurst needs requestsPerMinute"
	// +kubebuilder:validation:XValidation:rule="!has(self.tokenBurst) || has(self.tokensPerMinute)",message="tokenBurst needs tokensPerMinute"
	// +optional
	Limits *Limits `json:"limits,omitempty"`
}

// PerUser limits each end user. Clients choose user names, so this only narrows a tenant's limits.
type PerUser struct {
	// limits applies to each user.
	// +required
	Limits Limits `json:"limits"`
}

// PerSession limits each session. Clients choose session ids, so this only narrows a tenant's limits.
// +kubebuilder:validation:MinProperties=1
type PerSession struct {
	// maxRequests is the most requests in one session. When absent, there is no limit.
	// +optional
	MaxRequests *Count `json:"maxRequests,omitempty"`

	// maxTokens is the most input plus output tokens in one session. When absent, there is no limit.
	// +optional
	MaxTokens *Count `json:"maxTokens,omitempty"`

	// maxUSD is the most dollars that one session costs. The pool needs pricing.
	// When absent, there is no limit.
	// +optional
	MaxUSD *USD `json:"maxUSD,omitempty"`

	// concurrency is the most requests that one session has open at once.
	// When absent, there is no limit.
	// +optional
	Concurrency *Count `json:"concurrency,omitempty"`

	// idleTimeout is how long after its last request a session is forgotten,
	// from 1s to 168h. The default is 1h.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Pattern=`^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,3}$`
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s') && duration(self) <= duration('168h')",message="must be from 1s to 168h"
	// +optional
	IdleTimeout *metav1.Duration `json:"idleTimeout,omitempty"`

	// required refuses requests that name no session. The default is false.
	// +optional
	Required *bool `json:"required,omitempty"`
}

// Priority orders waiting requests.
// +kubebuilder:validation:Enum=Critical;Standard;Batch
type Priority string

const (
	// PriorityCritical goes first.
	PriorityCritical Priority = "Critical"
	// PriorityStandard is the default.
	PriorityStandard Priority = "Standard"
	// PriorityBatch fills what is idle.
	PriorityBatch Priority = "Batch"
)
