package inject

import "fmt"

// Reason names a kind of pod that cannot be protected.
type Reason string

// The reasons for a refusal.
const (
	ReasonInvalidPool       Reason = "InvalidPool"
	ReasonInvalidAnnotation Reason = "InvalidAnnotation"
	ReasonNoEngine          Reason = "NoEngine"
	ReasonHiddenCommand     Reason = "HiddenCommand"
	ReasonRayServe          Reason = "RayServe"
	ReasonSeveralEngines    Reason = "SeveralEngines"
	ReasonRouterInFront     Reason = "RouterInFront"
	ReasonHostNetwork       Reason = "HostNetwork"
	ReasonUnsupportedServer Reason = "UnsupportedServer"
	ReasonUnknownPort       Reason = "UnknownPort"
	ReasonUnknownAPIKey     Reason = "UnknownAPIKey"
	ReasonEngineExposed     Reason = "EngineExposed"
	ReasonNameTaken         Reason = "NameTaken"
)

// Refusal says why a pod cannot be protected, and what to change. It never quotes a command, which may hold a key.
type Refusal struct {
	Reason Reason
	Cause  string
	Remedy string
}

// String gives the refusal as one line.
func (r *Refusal) String() string {
	return fmt.Sprintf("%s: %s. To fix it, %s.", r.Reason, r.Cause, r.Remedy)
}

func refuse(reason Reason, remedy, causeFormat string, args ...any) *Refusal {
	return &Refusal{Reason: reason, Cause: fmt.Sprintf(causeFormat, args...), Remedy: remedy}
}
