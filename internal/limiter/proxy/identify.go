package proxy

import (
	"fmt"
	"net/http"
	"time"

	"github.com/tokenweir/tokenweir/internal/limiter/identity"
	"github.com/tokenweir/tokenweir/internal/limiter/llmapi"
	"github.com/tokenweir/tokenweir/internal/policy"
)

// identify decides who pays. It is false if it has refused the request. In Observe mode a
// request may go on with nobody to pay; the engine's own key then guards it.
func (x *exchange) identify(s *snapshot, credential *identity.Credential) bool {
	x.observe = s.pool.Observe
	if x.standing == identity.Foreign {
		credential = s.directory.Default
	}
	if credential == nil {
		problem := unknownKey
		if x.standing == identity.Barred {
			problem = expiredKey
		}
		if x.route.Class == llmapi.Quota {
			x.refuse(problem)
			return false
		}
		return x.refuseUnlessObserving(problem)
	}
	return x.charge(s, s.directory.Resolve(credential, x.r.Header, ""))
}

// identifyAgain treats a request that holds nothing yet as a new one, under the policy now in force.
func (x *exchange) identifyAgain() bool {
	s := x.proxy.current.Load()
	credential, standing := s.directory.Authenticate(x.r.Header, time.Now())
	x.mu.Lock()
	x.pool, x.standing, x.terms = s.pool, standing, nil
	x.mu.Unlock()
	return x.identify(s, credential) && x.completeCaller(s)
}

// charge makes caller the one who pays. It is false if it has refused the request.
func (x *exchange) charge(s *snapshot, caller identity.Caller) bool {
	terms := s.rules.Terms(caller, x.route.Class == llmapi.Counted)
	x.mu.Lock()
	x.terms = terms
	x.mu.Unlock()
	// A front end's tenant is not known for certain until the body is read, so only its pool can be lenient.
	x.observe = s.pool.Observe || (terms.Observe && !caller.Credential.ActsForOthers())
	if problem := callerStopped(caller); problem != nil {
		x.refuse(problem)
		return false
	}
	denied := caller.Credential.Owner.Denied
	if denied == "" {
		denied = caller.Tenant.Denied
	}
	if denied == "" {
		return true
	}
	if !s.pool.Observe || x.route.Class == llmapi.Quota {
		x.refuse(forbidden(denied))
		return false
	}
	// Observe must not hand the engine's key to a tenant that was never granted the pool.
	x.refuseUnlessObserving(forbidden(denied))
	x.mu.Lock()
	x.terms = nil
	x.mu.Unlock()
	if x.standing == identity.Valid {
		x.standing = identity.Barred
	}
	return true
}

// barred reports whether a credential's tenant may not use the pool, and so must not be lent the engine's key.
func barred(credential *identity.Credential) bool {
	return credential.Owner.Denied != "" || callerStopped(identity.Caller{Credential: credential, Tenant: credential.Owner}) != nil
}

// serveUnlisted answers a route that is not on the allow-list.
func (x *exchange) serveUnlisted(s *snapshot, credential *identity.Credential) {
	if credential != nil {
		if problem := callerStopped(identity.Caller{Credential: credential, Tenant: credential.Owner}); problem != nil {
			x.refuse(problem)
			return
		}
		if credential.Owner.Denied != "" {
			x.standing = identity.Barred
		}
	}
	if x.observe = s.pool.Observe; x.refuseUnlessObserving(unlistedRoute) {
		x.forward(x.r)
	}
}

func (s *snapshot) stopped() *problem {
	switch {
	case s.cluster != policy.Running:
		return unavailable(causeStopped, stopMessage("Every pool", s.cluster), stoppedRetry).aborting(s.cluster, s.pool.Stop)
	case s.pool.Stop != policy.Running:
		return unavailable(causeStopped, stopMessage("Pool "+s.pool.ID, s.pool.Stop), stoppedRetry).aborting(s.pool.Stop)
	}
	return nil
}

func callerStopped(caller identity.Caller) *problem {
	owner, keyStop := caller.Credential.Owner, policy.Running
	if key := caller.Credential.Key; key != nil {
		keyStop = key.Stop
	}
	var message string
	switch {
	case caller.Tenant.Stop != policy.Running:
		message = stopMessage("Tenant "+caller.Tenant.ID, caller.Tenant.Stop)
	case owner.Stop != policy.Running:
		message = stopMessage("Tenant "+owner.ID, owner.Stop)
	case keyStop != policy.Running:
		message = stopMessage(fmt.Sprintf("Key %s of tenant %s", caller.Credential.Name, owner.ID), keyStop)
	default:
		return nil
	}
	stopped := newProblem(causeStopped, http.StatusForbidden, "permission_error", "", message)
	return stopped.aborting(caller.Tenant.Stop, owner.Stop, keyStop)
}

func stopMessage(subject string, stop policy.Stop) string {
	if stop == policy.Suspended {
		return subject + " is suspended; its status says why."
	}
	return subject + " is stopped by the emergency brake."
}

// review applies a new policy to a request under way. One that still waits is refused if its caller is stopped or gone;
// one that is running is cut only by a brake that aborts.
func (x *exchange) review(s *snapshot) {
	x.mu.Lock()
	terms, running := x.terms, x.running
	x.mu.Unlock()
	verdict := s.stopped()
	if terms != nil && (verdict == nil || !verdict.aborts) {
		if caller, exists := s.directory.Current(terms.Caller); !exists {
			if caller.Tenant != nil && caller.Tenant.Stop == policy.Aborted {
				verdict = callerStopped(identity.Caller{Credential: terms.Credential, Tenant: caller.Tenant})
			} else if !s.pool.Observe {
				verdict = unknownKey
			}
		} else if stopped := callerStopped(caller); stopped != nil {
			verdict = stopped
		} else if caller.Tenant.Denied != "" && !s.pool.Observe {
			verdict = forbidden(caller.Tenant.Denied)
		}
	}
	if verdict != nil && (!running || verdict.aborts) {
		x.cancel(verdict)
	}
}
