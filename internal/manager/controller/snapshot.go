package controller

import (
	"fmt"
	"reflect"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/compiler"
	"github.com/tokenweir/tokenweir/internal/manager/usage"
	"github.com/tokenweir/tokenweir/internal/policy"
)

// snapshot is one compilation of all objects. It does not change once it is shared.
type snapshot struct {
	objects map[compiler.Ref]*object
	cluster policy.Cluster
	// blocked, if set, is why no policy may be published.
	blocked error
}

// object is what was compiled from one API object.
type object struct {
	revision revision
	problems []compiler.Problem
	tenant   *compiler.Tenant
	pool     *publication
	// members are the ids of a tier's tenants.
	members []string
}

// revision is what a person changes when they edit an object.
type revision struct {
	uid        types.UID
	generation int64
	brake      string
	// applied is kubectl's copy of the manifest, which can change while the spec does not.
	applied string
}

func revisionOf(object metav1.Object) revision {
	annotations := object.GetAnnotations()
	return revision{object.GetUID(), object.GetGeneration(), annotations[v1alpha1.BrakeAnnotation], annotations[corev1.LastAppliedConfigAnnotation]}
}

// publication is a pool's policy, ready for its Secret.
type publication struct {
	// whole is what was compiled, and policy is as much of it as fits.
	whole, policy *policy.Policy
	encoded       []byte
}

func refOf(kind string, object metav1.Object) compiler.Ref {
	return compiler.Ref{Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName()}
}

// newSnapshot compiles the input. It encodes only the policies that differ from the previous snapshot's.
func newSnapshot(in compiler.Input, previous *snapshot) (*snapshot, error) {
	out := compiler.Compile(in)
	s := &snapshot{objects: make(map[compiler.Ref]*object, len(in.Tenants)), cluster: out.Cluster}
	add := func(kind string, source metav1.Object) *object {
		o := &object{revision: revisionOf(source)}
		s.objects[refOf(kind, source)] = o
		return o
	}
	if in.Cluster != nil {
		add(v1alpha1.KindClusterQuota, in.Cluster)
	}
	for i := range in.Tiers {
		add(v1alpha1.KindQuotaTier, &in.Tiers[i])
	}
	for i := range in.Tenants {
		source := &in.Tenants[i]
		tenant := out.Tenants[compiler.ID(source.Namespace, source.Name)]
		if tenant == nil {
			continue
		}
		o := add(v1alpha1.KindTenantQuota, source)
		o.tenant = tenant
		if tier := s.objects[compiler.Ref{Kind: v1alpha1.KindQuotaTier, Namespace: source.Namespace, Name: string(source.Spec.TierName)}]; tier != nil {
			tier.members = append(tier.members, tenant.ID)
		}
		if len(tenant.ServiceAccounts) > 0 && in.Tokens == nil {
			o.report("spec.serviceAccounts", v1alpha1.ReasonKeyUnavailable,
				"tokens cannot be checked, because the manager cannot read the cluster's signing keys; see its log")
		}
	}

	var encodings errgroup.Group
	encodings.SetLimit(runtime.GOMAXPROCS(0))
	for i := range in.Pools {
		ref := refOf(v1alpha1.KindModelPool, &in.Pools[i])
		o := add(ref.Kind, &in.Pools[i])
		encodings.Go(func() (err error) {
			o.pool, err = publish(out.Policies[ref.ID()], previous.objects[ref])
			return err
		})
	}
	if err := encodings.Wait(); err != nil {
		return nil, err
	}
	for _, problem := range out.Problems {
		o := s.objects[problem.Object]
		o.problems = append(o.problems, problem)
	}
	s.reportOverflow()
	return s, nil
}

func publish(whole *policy.Policy, previous *object) (*publication, error) {
	if previous != nil && reflect.DeepEqual(previous.pool.whole, whole) {
		return previous.pool, nil
	}
	fitted, encoded, err := compiler.Fit(whole, compiler.MaxPolicyBytes)
	return &publication{whole: whole, policy: fitted, encoded: encoded}, err
}

func (o *object) report(field, reason, message string) {
	o.problems = append(o.problems, compiler.Problem{Field: field, Reason: reason, Message: message})
}

// reportOverflow tells the tenants that did not fit in a policy, and their pools.
func (s *snapshot) reportOverflow() {
	for _, ref := range s.pools() {
		pool := s.objects[ref]
		kept, leftOut := pool.pool.policy.Tenants, 0
		for _, tenant := range pool.pool.whole.Tenants {
			if len(kept) > 0 && kept[0].ID == tenant.ID {
				kept = kept[1:]
			} else if tenant.Denied == "" {
				leftOut++
				o := s.objects[compiler.RefOf(v1alpha1.KindTenantQuota, tenant.ID)]
				o.tenant.Grants = slices.DeleteFunc(o.tenant.Grants, func(g compiler.Grant) bool { return g.Pool == ref.ID() })
				o.report("spec.pools", v1alpha1.ReasonPolicyTooLarge, fmt.Sprintf(
					"the policy of the pool %s is full, so this tenant's keys are unknown there; remove tenants or keys, or split the pool", ref.ID()))
			}
		}
		if leftOut > 0 {
			pool.report("spec", v1alpha1.ReasonPolicyTooLarge, fmt.Sprintf(
				"the policy does not fit in a Secret, so the %d newest tenants are left out; remove tenants or keys, or split the pool", leftOut))
		}
	}
}

// pools lists the pools in a steady order.
func (s *snapshot) pools() []compiler.Ref {
	var refs []compiler.Ref
	for ref, o := range s.objects {
		if o.pool != nil {
			refs = append(refs, ref)
		}
	}
	slices.SortFunc(refs, compiler.Ref.Compare)
	return refs
}

// subject returns what is metered for a tenant, a pool or the cluster.
func (s *snapshot) subject(ref compiler.Ref) usage.Subject {
	switch o := s.objects[ref]; {
	case o.tenant != nil:
		return usage.OfTenant(o.tenant)
	case o.pool != nil:
		return usage.OfPool(&o.pool.policy.Pool)
	default:
		return usage.OfCluster(&s.cluster)
	}
}
