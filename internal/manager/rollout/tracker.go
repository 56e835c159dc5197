// Package rollout follows a pool's policy from the compiler to its pods: which changes each pod
// has confirmed, and when to prod the kubelet again. It does no I/O.
package rollout

import (
	"maps"
	"reflect"
	"slices"

	"github.com/tokenweir/tokenweir/internal/policy"
)

// The parts of a policy that are not tenants. Tenants go by their ids, which have a slash.
const (
	// Whole changes with every version.
	Whole = "whole"
	// Cluster is the ClusterQuota's part.
	Cluster = "cluster"
)

// unknown is the step of a version that the tracker never saw, or no longer remembers.
const unknown = 0

// Tracker knows which parts of one pool's policy are in force. A part waits only for a version that holds its
// latest change, so an edit of one tenant leaves the others alone, and a stream of edits starves none of them.
// Its zero value is ready to use; it is not safe for concurrent use.
type Tracker struct {
	policy *policy.Policy
	// Each declared version is one step.
	step  int
	steps map[string]int
	// pending has the step that each unconfirmed part waits for.
	pending map[string]int
	// running has the step of each ready pod.
	running map[string]int
}

// Resume starts from the policy that an earlier manager published. Its parts count as in force, unless Await says otherwise.
func (t *Tracker) Resume(published *policy.Policy) {
	t.Declare(published)
	clear(t.pending)
}

// Declare makes p, whose Version is set, the policy to roll out.
func (t *Tracker) Declare(p *policy.Policy) {
	old := t.policy
	t.policy = p
	if old == nil {
		old, t.steps, t.pending = &policy.Policy{}, map[string]int{}, map[string]int{}
	}
	if old.Version == p.Version {
		return
	}
	t.step++
	t.steps[p.Version] = t.step
	if !reflect.DeepEqual(old.Cluster, p.Cluster) {
		t.Await(Cluster)
	}
	gone := make(map[string]*policy.Tenant, len(old.Tenants))
	for i := range old.Tenants {
		gone[old.Tenants[i].ID] = &old.Tenants[i]
	}
	for i := range p.Tenants {
		tenant := &p.Tenants[i]
		if !reflect.DeepEqual(gone[tenant.ID], tenant) {
			t.Await(tenant.ID)
		}
		delete(gone, tenant.ID)
	}
	for id := range gone {
		t.Await(id)
	}
	t.Await(Whole)
}

// Await makes a part wait for the current version.
func (t *Tracker) Await(part string) { t.pending[part] = t.step }

// Observe records the version that is in the Secret, and the one that each ready pod runs ("" if it has not said).
// It returns the parts for which Progress may now answer differently.
func (t *Tracker) Observe(published string, ready map[string]string) []string {
	running := make(map[string]int, len(ready))
	reached := t.steps[published]
	for pod, version := range ready {
		running[pod] = t.steps[version]
		reached = min(reached, running[pod])
	}
	if reached < t.step {
		// The pool is Ready only while all of its pods are current. Tenants stay confirmed when a pod joins.
		t.Await(Whole)
	}
	moved := !maps.Equal(running, t.running)
	t.running = running

	var affected []string
	for part, step := range t.pending {
		if step <= reached {
			delete(t.pending, part)
		}
		if step <= reached || moved {
			affected = append(affected, part)
		}
	}
	if reached != unknown {
		maps.DeleteFunc(t.steps, func(_ string, step int) bool { return step < reached })
	}
	return affected
}

// Progress reports whether all the parts are in force, and if not, which ready pods lack any of them.
func (t *Tracker) Progress(parts ...string) (inForce bool, unconfirmed []string) {
	needed := unknown
	for _, part := range parts {
		needed = max(needed, t.pending[part])
	}
	for pod, step := range t.running {
		if step < needed {
			unconfirmed = append(unconfirmed, pod)
		}
	}
	slices.Sort(unconfirmed)
	return needed == unknown, unconfirmed
}
