package v1alpha1

// Limits caps use. A limit that is absent does not apply, and 0 allows nothing.
// A request must fit every limit that applies to it.
//
// +kubebuilder:validation:MinProperties=1
type Limits struct {
	// requestsPerMinute is the rate at which the request bucket refills.
	// +optional
	RequestsPerMinute *Count `json:"requestsPerMinute,omitempty"`

	// tokensPerMinute is the rate at which the bucket of input plus output tokens refills.
	// +optional
	TokensPerMinute *Count `json:"tokensPerMinute,omitempty"`

	// inputTokensPerMinute is the rate at which the bucket of prompt tokens refills.
	// +optional
	InputTokensPerMinute *Count `json:"inputTokensPerMinute,omitempty"`

	// outputTokensPerMinute is the rate at which the bucket of generated tokens refills.
	// +optional
	OutputTokensPerMinute *Count `json:"outputTokensPerMinute,omitempty"`

	// requestBurst is the size of the request bucket. It needs requestsPerMinute,
	// and defaults to one minute's worth.
	// +optional
	RequestBurst *Count `json:"requestBurst,omitempty"`

	// tokenBurst is the size of the tokensPerMinute bucket, and so the largest request
	// that can be served. It needs tokensPerMinute, and defaults to one minute's worth.
	// +optional
	TokenBurst *Count `json:"tokenBurst,omitempty"`

	// concurrency is the most requests open at once, over all pods.
	// +optional
	Concurrency *Count `json:"concurrency,omitempty"`

	// requestsPerDay is a budget of requests that resets at local midnight.
	// +optional
	RequestsPerDay *Count `json:"requestsPerDay,omitempty"`

	// tokensPerDay is a budget of input plus output tokens that resets at local midnight.
	// +optional
	TokensPerDay *Count `json:"tokensPerDay,omitempty"`

	// usdPerDay is a budget of dollars that resets at local midnight. The pool needs pricing.
	// +optional
	USDPerDay *USD `json:"usdPerDay,omitempty"`

	// usdPerMonth is a budget of dollars that resets at local midnight on the first
	// of the month. The pool needs pricing.
	// +optional
	USDPerMonth *USD `json:"usdPerMonth,omitempty"`

	// gpuSecondsPerDay is a budget of GPU time that resets at local midnight. Requests
	// that run together share the time. It stops new requests; running ones finish.
	// +optional
	GPUSecondsPerDay *Count `json:"gpuSecondsPerDay,omitempty"`
}

// Mode says whether limits are enforced or only counted.
// +kubebuilder:validation:Enum=Enforce;Observe
type Mode string

const (
	// ModeEnforce delays, bounds and refuses requests.
	ModeEnforce Mode = "Enforce"
	// ModeObserve serves everything, and counts what Enforce would have done.
	ModeObserve Mode = "Observe"
)

// ObjectName is the name of a Kubernetes object.
// +kubebuilder:validation:MaxLength=253
// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
type ObjectName string

// NamespaceName is the name of a namespace.
// +kubebuilder:validation:MaxLength=63
// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
type NamespaceName string
