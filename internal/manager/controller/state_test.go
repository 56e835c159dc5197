package controller

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/compiler"
	"github.com/tokenweir/tokenweir/internal/manager/status"
	"github.com/tokenweir/tokenweir/internal/policy"
)

var chat = compiler.Ref{Kind: v1alpha1.KindModelPool, Namespace: "n", Name: "chat"}

func tenantRef(i int) compiler.Ref {
	return compiler.Ref{Kind: v1alpha1.KindTenantQuota, Namespace: "n", Name: fmt.Sprintf("t%03d", i)}
}

func input(tenants, keysEach int) compiler.Input {
	in := compiler.Input{Pools: []v1alpha1.ModelPool{{ObjectMeta: metav1.ObjectMeta{Namespace: "n", Name: "chat"}}}}
	for i := range tenants {
		tenant := v1alpha1.TenantQuota{ObjectMeta: metav1.ObjectMeta{Namespace: "n", Name: tenantRef(i).Name}}
		for k := range keysEach {
			tenant.Spec.Keys = append(tenant.Spec.Keys, v1alpha1.Key{Name: fmt.Sprint(k), SHA256: fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, i, k)))})
		}
		in.Tenants = append(in.Tenants, tenant)
	}
	return in
}

func compiled(t testing.TB, in compiler.Input, previous *snapshot) *snapshot {
	t.Helper()
	s, err := newSnapshot(in, previous)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestAFullSecretStillCarriesARevocation(t *testing.T) {
	const tenants = 220
	in := input(tenants, 256)
	in.Tenants[0].Spec.Keys = nil
	s := compiled(t, in, &snapshot{})

	publication := s.objects[chat].pool
	published, err := policy.Decode(publication.encoded)
	if err != nil || len(publication.encoded) > compiler.MaxPolicyBytes || len(published.Tenants[0].Keys) != 0 {
		t.Fatalf("%d bytes, %v", len(publication.encoded), err)
	}
	tooLarge := func(ref compiler.Ref) bool {
		return slices.ContainsFunc(s.objects[ref].problems, func(p compiler.Problem) bool { return p.Reason == v1alpha1.ReasonPolicyTooLarge })
	}
	if !tooLarge(chat) || len(published.Tenants) == tenants {
		t.Errorf("the pool has %d tenants and the problems %v", len(published.Tenants), s.objects[chat].problems)
	}
	for i := range tenants {
		leftOut := i >= len(published.Tenants)
		if o := s.objects[tenantRef(i)]; tooLarge(tenantRef(i)) != leftOut || (len(o.tenant.Grants) == 0) != leftOut {
			t.Errorf("tenant %d has the grants %v and the problems %v", i, o.tenant.Grants, o.problems)
		}
	}
}

func TestAnEditIsWrittenAheadOfNewTenantsAndUse(t *testing.T) {
	s := newState()
	defer s.poolQueue.ShutDown()
	defer s.statusQueue.ShutDown()
	const tenants = 50
	s.statusQueue.AddWithOpts(priorityqueue.AddOpts{Priority: new(urgencyUsage)}, tenantRef(tenants))
	in := input(tenants, 1)
	s.adopt(compiled(t, in, s.current()), map[compiler.Ref]*poolState{chat: {}})
	in.Tenants[30].Generation, in.Tenants[30].Spec.Suspend = 2, true
	s.adopt(compiled(t, in, s.current()), nil)
	s.observe(chat, s.current().objects[chat].pool.policy.Version, nil, &status.Fleet{}, nil)

	order := make([]compiler.Ref, s.statusQueue.Len())
	for i := range order {
		order[i], _ = s.statusQueue.Get()
	}
	if len(order) != tenants+2 || !slices.Contains(order[:2], tenantRef(30)) || !slices.Contains(order[:2], chat) || order[tenants+1] != tenantRef(tenants) {
		t.Errorf("written in the order %v", order)
	}
}

func BenchmarkOneEditAmongTenThousandTenants(b *testing.B) {
	s := newState()
	defer s.poolQueue.ShutDown()
	defer s.statusQueue.ShutDown()
	in := input(10000, 2)
	for i := range in.Tenants {
		in.Tenants[i].Spec.Limits = &v1alpha1.Limits{
			RequestsPerMinute: new(v1alpha1.Count(20)), TokensPerMinute: new(v1alpha1.Count(40000)), TokensPerDay: new(v1alpha1.Count(i % 20)),
		}
	}
	s.adopt(compiled(b, in, s.current()), map[compiler.Ref]*poolState{chat: {}})
	for b.Loop() {
		in.Tenants[0].Spec.Suspend = !in.Tenants[0].Spec.Suspend
		s.adopt(compiled(b, in, s.current()), nil)
	}
}
