package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ModelPool is a set of engine pods that serve one model. Pods join it with the
// label tokenweir.io/pool, whose value is the pool's name.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=mp,categories=tokenweir
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 63",message="the name is used as a label value, so it may have at most 63 characters"
// +kubebuilder:printcolumn:name="Pods",type=integer,JSONPath=`.status.readyPods`
// +kubebuilder:printcolumn:name="Slots",type=integer,JSONPath=`.status.capacity.concurrency`
// +kubebuilder:printcolumn:name="P95",type=number,JSONPath=`.status.capacity.latencySeconds`
// +kubebuilder:printcolumn:name="Fill Rate",type=number,JSONPath=`.status.capacity.fillRate`
// +kubebuilder:printcolumn:name="Queued",type=integer,JSONPath=`.status.load.queued`
// +kubebuilder:printcolumn:name="Headroom",type=string,JSONPath=`.status.headroom`
// +kubebuilder:printcolumn:name="Tenants",type=integer,JSONPath=`.status.tenants`,priority=1
// +kubebuilder:printcolumn:name="Unprotected",type=integer,JSONPath=`.status.unprotectedPods`,priority=1
// +kubebuilder:printcolumn:name="Outdated",type=integer,JSONPath=`.status.outdatedPods`,priority=1
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type ModelPool struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec configures the pool. Every field is optional.
	// +optional
	// +kubebuilder:default={}
	Spec ModelPoolSpec `json:"spec,omitzero"`

	// status is what the manager last saw.
	// +optional
	// +kubebuilder:default={"observedGeneration":-1}
	Status ModelPoolStatus `json:"status,omitzero"`
}

// ModelPoolList is a list of ModelPools.
// +kubebuilder:object:root=true
type ModelPoolList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ModelPool `json:"items"`
}

// ModelPoolSpec configures a pool.
// +kubebuilder:validation:XValidation:rule="has(self.pricing) || !has(self.limits) || !(has(self.limits.usdPerDay) || has(self.limits.usdPerMonth))",message="a dollar limit needs pricing"
type ModelPoolSpec struct {
	// capacity tunes how fast requests are let through to the engines.
	// +optional
	Capacity *Capacity `json:"capacity,omitempty"`

	// queue bounds the requests that wait in each pod for capacity.
	// +optional
	Queue *Queue `json:"queue,omitempty"`

	// pricing turns use into dollars. When absent, use is free, and a tenant with
	// a dollar limit is refused on this pool.
	// +optional
	Pricing *Pricing `json:"pricing,omitempty"`

	// limits applies to all tenants together. Days and months begin in UTC.
	// +kubebuilder:validation:XValidation:rule="!has(self.requestBurst) || has(self.requestsPerMinute)",message="requestBurst needs requestsPerMinute"
	// +kubebuilder:validation:XValidation:rule="!has(self.tokenBurst) || has(self.tokensPerMinute)",message="tokenBurst needs tokensPerMinute"
	// +optional
	Limits *Limits `json:"limits,omitempty"`

	// maxOutputTokens lowers a request's output bound when that is larger or absent.
	// By default there is no such cap.
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self > 0 : !self.matches('^[0.]+[kMG]?$')",message="must be at least 1"
	// +optional
	MaxOutputTokens *Count `json:"maxOutputTokens,omitempty"`

	// cachedInputPercent is how much of the input that the engine found in its prefix
	// cache counts towards token limits. The default is 100.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	// +optional
	CachedInputPercent *int32 `json:"cachedInputPercent,omitempty"`

	// tokensPerMediaItem is held for each image, audio or video part of a prompt, until
	// the engine reports the true count. The default is 2048.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000000
	// +optional
	TokensPerMediaItem *int32 `json:"tokensPerMediaItem,omitempty"`

	// defaultTenant names the TenantQuota in this namespace that pays for callers with
	// no known key. Their credential goes to the engine unchanged. When absent, they get 401.
	// +optional
	DefaultTenant ObjectName `json:"defaultTenant,omitempty"`

	// tenantNamespaceSelector admits tenants of other namespaces, by the namespace's labels.
	// The pool's own namespace is always admitted. When absent, no other is; {} admits all.
	// +optional
	TenantNamespaceSelector *metav1.LabelSelector `json:"tenantNamespaceSelector,omitempty"`

	// passthroughPaths are exact paths that are forwarded as they are, with no key checked
	// and nothing metered. By default, a path that tokenweir does not know gets 403.
	// +listType=set
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=256
	// +kubebuilder:validation:items:Pattern=`^/[-A-Za-z0-9._~/:@]*$`
	// +optional
	PassthroughPaths []string `json:"passthroughPaths,omitempty"`

	// allowedFields are request fields that are accepted although they can hide cost or jump
	// the queue, such as chat_template, prompt_embeds, previous_response_id, use_beam_search
	// or priority. By default each of them gets a 400 that names it.
	// +listType=set
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=64
	// +kubebuilder:validation:items:Pattern=`^[a-z][a-z0-9_]*$`
	// +optional
	AllowedFields []string `json:"allowedFields,omitempty"`

	// maxBodyBytes is the largest request body, such as 512Ki or 32Mi. Larger ones get 413.
	// The default is 32Mi.
	// +optional
	MaxBodyBytes *ByteSize `json:"maxBodyBytes,omitempty"`

	// onStoreOutage is what pods do while Redis is away. Degrade, the default, serves from
	// a share of each limit kept in memory. Refuse answers 503.
	// +optional
	OnStoreOutage OutagePolicy `json:"onStoreOutage,omitempty"`

	// mode is Enforce, the default, or Observe, which serves everything and counts
	// what Enforce would have done.
	// +optional
	Mode Mode `json:"mode,omitempty"`

	// suspend answers every metered request to this pool with 503.
	// +optional
	Suspend bool `json:"suspend,omitempty"`
}

// Capacity tunes the rule: fill rate = safetyPercent × C ÷ T and burst = burstPercent × C,
// where C is the ready pods' concurrency and T their p95 latency.
type Capacity struct {
	// concurrencyPerReplica is the number of requests that one engine runs at once.
	// The default is the pod's --max-num-seqs, or else 256.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100000
	// +optional
	ConcurrencyPerReplica *int32 `json:"concurrencyPerReplica,omitempty"`

	// safetyPercent is the share of C ÷ T that becomes the fill rate. The default is 75.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100
	// +optional
	SafetyPercent *int32 `json:"safetyPercent,omitempty"`

	// burstPercent is the size of the pool's bucket, as a share of C. The default is 125.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000
	// +optional
	BurstPercent *int32 `json:"burstPercent,omitempty"`

	// borrowBelowPercent lets a pod exceed the fill rate while fewer than this share of its
	// slots are busy. 0 never borrows; 100 gives the most throughput. The default is 25, and more,
	// up to safetyPercent, for as long as the engine keeps half of its best speed.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	// +optional
	BorrowBelowPercent *int32 `json:"borrowBelowPercent,omitempty"`

	// maxRequestsPerSecondPerReplica is a ceiling on each pod's rate, such as
	// `tokenweir calibrate` suggests. By default there is none.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000
	// +kubebuilder:validation:XValidation:rule="self >= 0.001",message="must be at least 0.001; leave it out for no ceiling"
	// +optional
	MaxRequestsPerSecondPerReplica *float64 `json:"maxRequestsPerSecondPerReplica,omitempty"`
}

// Queue bounds the requests that wait in a pod.
type Queue struct {
	// maxWait is the longest that a request waits before it gets 429, unless its tenant
	// sets another. 0s refuses at once. The default is 10s and the most is 1h.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Pattern=`^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,3}$`
	// +kubebuilder:validation:XValidation:rule="duration(self) <= duration('1h')",message="must be at most 1h"
	// +optional
	MaxWait *metav1.Duration `json:"maxWait,omitempty"`

	// maxLength is the most requests that wait in one pod. A full queue sheds from the
	// tenant that has most in it. The default is 1024.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100000
	// +optional
	MaxLength *int32 `json:"maxLength,omitempty"`
}

// Pricing is a price list in US dollars. A request costs the sum of its parts.
// +kubebuilder:validation:MinProperties=1
type Pricing struct {
	// inputPerMillion is the price of a million prompt tokens. The default is 0.
	// +optional
	InputPerMillion *USD `json:"inputPerMillion,omitempty"`

	// cachedInputPerMillion is the price of a million prompt tokens that the engine found in
	// its prefix cache. The default is inputPerMillion.
	// +optional
	CachedInputPerMillion *USD `json:"cachedInputPerMillion,omitempty"`

	// outputPerMillion is the price of a million generated tokens. The default is 0.
	// +optional
	OutputPerMillion *USD `json:"outputPerMillion,omitempty"`

	// perGPUHour is the price of an hour of one GPU. The default is 0.
	// +optional
	PerGPUHour *USD `json:"perGPUHour,omitempty"`
}

// OutagePolicy says what pods do while Redis is away.
// +kubebuilder:validation:Enum=Degrade;Refuse
type OutagePolicy string

const (
	// OutageDegrade serves from a share of each limit, kept in memory.
	OutageDegrade OutagePolicy = "Degrade"
	// OutageRefuse answers 503.
	OutageRefuse OutagePolicy = "Refuse"
)
