package rollout

import (
	"maps"
	"time"
)

// retryDelays space the patches that follow a pod's first. Now and then the kubelet sees the patch before the
// Secret, and needs another. After the last, its own refresh comes within 90 s.
var retryDelays = []time.Duration{time.Second, time.Second, 2 * time.Second, 4 * time.Second, 8 * time.Second}

// startGrace is the time that a new pod gets to load the policy that it was mounted with.
const startGrace = 3 * time.Second

// Pod is an injected pod, as far as refreshing goes.
type Pod struct {
	Ready bool
	// Version is the policy that it last reported.
	Version string
}

// Refresher decides which pods to patch, so that the kubelet refreshes their policy.
// Its zero value is ready to use; it is not safe for concurrent use.
type Refresher struct {
	attempts map[string]*attempt
}

type attempt struct {
	pod     Pod
	retries int
	next    time.Time
}

// Published records that the Secret was just written, and that all the pods are being patched.
// That includes any that report the new version: they may be about to load one that came in between.
func (r *Refresher) Published(now time.Time, pods map[string]Pod) {
	r.attempts = make(map[string]*attempt, len(pods))
	for name, pod := range pods {
		r.attempts[name] = &attempt{pod: pod, next: now.Add(retryDelays[0])}
	}
}

// Due returns the pods to patch again now, and whether any may be due later.
func (r *Refresher) Due(now time.Time, version string, pods map[string]Pod) (due []string, waiting bool) {
	if r.attempts == nil {
		r.attempts = map[string]*attempt{}
	}
	maps.DeleteFunc(r.attempts, func(name string, _ *attempt) bool {
		pod, exists := pods[name]
		return !exists || pod.Version == version
	})
	for name, pod := range pods {
		if pod.Version == version {
			continue
		}
		a := r.attempts[name]
		switch {
		case a == nil && !pod.Ready:
			a = &attempt{next: now.Add(startGrace)}
		case a == nil || (a.pod != pod && a.retries == len(retryDelays)):
			a = &attempt{next: now.Add(retryDelays[0])}
		}
		a.pod, r.attempts[name] = pod, a
		if a.retries < len(retryDelays) && !now.Before(a.next) {
			due = append(due, name)
			if a.retries++; a.retries < len(retryDelays) {
				a.next = now.Add(retryDelays[a.retries])
			}
		}
		waiting = waiting || a.retries < len(retryDelays)
	}
	return due, waiting
}
