//go:build bench

package cli

import (
	"fmt"
	"testing"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/testkit/kubetest"
)

func busyTenant(namespace string, i int) *v1alpha1.TenantQuota {
	now := metav1.Now()
	today := &v1alpha1.DayUsage{Date: "2027-01-15", Requests: 100, InputTokens: 90_000, Refusals: 3, RefusedBy: map[string]int64{"tenant/concurrency": 3}}
	tenant := &v1alpha1.TenantQuota{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: tenantName(i)}}
	tenant.Status.Today, tenant.Status.Keys = today, []v1alpha1.KeyStatus{{Name: "web", LastUsed: &now, Today: today}}
	for _, name := range []string{"requestsPerMinute", "tokensPerMinute", "concurrency", "usdPerDay", "gpuSecondsPerDay"} {
		limit := v1alpha1.LimitStatus{Scope: "tenant", Name: name, Limit: 1000, Used: float64(i % 1000), Since: &now, ResetAt: &now}
		tenant.Status.Limits = append(tenant.Status.Limits, limit)
	}
	return tenant
}

func TestTopAndBrake(t *testing.T) {
	cluster := kubetest.Start(t)
	namespace := cluster.Namespace(t)
	config, err := cluster.User(t, "admin").KubeConfig()
	kubetest.Must(t, err)
	cluster.MustApply(t, namespace, `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: admin},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}, subjects: [{kind: User, name: admin}]}`)
	aim := []string{"--kubeconfig", writeFile(t, "kubeconfig", config), "-n", namespace}

	created := 0
	for _, tenants := range tenantCounts {
		var writers errgroup.Group
		writers.SetLimit(16)
		for ; created < tenants; created++ {
			tenant := busyTenant(namespace, created)
			writers.Go(func() error {
				status := *tenant.Status.DeepCopy()
				if err := cluster.Create(t.Context(), tenant); err != nil {
					return err
				}
				tenant.Status = status
				return cluster.Status().Update(t.Context(), tenant)
			})
		}
		kubetest.Must(t, writers.Wait())
		last := tenantName(tenants - 1)
		timeCommand(t, fmt.Sprintf("top, %d tenants", tenants), last, append(aim, "top")...)
		timeCommand(t, fmt.Sprintf("top -o json, %d tenants", tenants), last, append(aim, "top", "-o", "json")...)
		timeCommand(t, fmt.Sprintf("top TENANT, %d tenants", tenants), last, append(aim, "top", last)...)
		timeCommand(t, fmt.Sprintf("brake --timeout 0, %d tenants", tenants), last, append(aim, "brake", "on", "--tenant", last, "--timeout", "0")...)
	}
}
