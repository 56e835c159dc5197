package v1alpha1

// Condition types. Ready always exists; the others exist only while true.
const (
	// ConditionReady means that the object has no problem, and that every ready pod
	// which it concerns has confirmed a policy that holds it.
	ConditionReady = "Ready"
	// ConditionReconciling means that a change is on its way to the pods.
	ConditionReconciling = "Reconciling"
	// ConditionStalled means that someone must change something.
	ConditionStalled = "Stalled"
	// ConditionDegraded, on a pool, means that the policy is in force but the pool needs attention.
	ConditionDegraded = "Degraded"
)

// Reasons for Ready being true.
const (
	ReasonEnforcing = "Enforcing"
	ReasonObserving = "Observing"
	ReasonSuspended = "Suspended"
	ReasonBraked    = "Braked"
	// ReasonInForce is a tier's reason.
	ReasonInForce = "InForce"
)

// Reasons for Reconciling.
const (
	ReasonAwaitingPods  = "AwaitingPods"
	ReasonPublishFailed = "PublishFailed"
	ReasonDeleting      = "Deleting"
)

// Reasons for Stalled.
const (
	ReasonTierNotFound          = "TierNotFound"
	ReasonKeyUnavailable        = "KeyUnavailable"
	ReasonDuplicateIdentity     = "DuplicateIdentity"
	ReasonPoolNotFound          = "PoolNotFound"
	ReasonNamespaceNotAdmitted  = "NamespaceNotAdmitted"
	ReasonPricingMissing        = "PricingMissing"
	ReasonDefaultTenantNotFound = "DefaultTenantNotFound"
	ReasonInvalidSpec           = "InvalidSpec"
	ReasonInvalidBrake          = "InvalidBrake"
	ReasonFieldDropped          = "FieldDropped"
	ReasonPolicyTooLarge        = "PolicyTooLarge"
	ReasonPolicyUnreadable      = "PolicyUnreadable"
)

// Reasons for Degraded.
const (
	ReasonUnprotectedPods  = "UnprotectedPods"
	ReasonEngineExposed    = "EngineExposed"
	ReasonStoreUnavailable = "StoreUnavailable"
)

// Reasons for Events, beside those for Stalled and Degraded.
const (
	ReasonBudgetNearlySpent = "BudgetNearlySpent"
	ReasonBudgetSpent       = "BudgetSpent"
	ReasonLimitRemoved      = "LimitRemoved"
	ReasonSpendRestored     = "SpendRestored"
)
