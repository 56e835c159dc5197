package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/cli/cluster"
	"github.com/tokenweir/tokenweir/internal/cli/top"
	"github.com/tokenweir/tokenweir/internal/testkit/kubetest"
)

// setStatus plays the manager. The fields are in YAML's flow style.
func (s *apiServer) setStatus(t *testing.T, kind, name, fields string) {
	t.Helper()
	var target unstructured.Unstructured
	target.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind))
	target.SetNamespace(s.namespace)
	target.SetName(name)
	patch, err := yaml.YAMLToJSON([]byte("status: {" + fields + "}"))
	kubetest.Must(t, err)
	kubetest.Must(t, s.Status().Patch(t.Context(), &target, client.RawPatch(types.MergePatchType, patch)))
}

func topReadsStatus(t *testing.T, s *apiServer) {
	_, stderr, err := run(t, s.args("top")...)
	kubetest.Must(t, err)
	expectText(t, stderr, "No pools or tenants found in namespace "+s.namespace)

	s.MustApply(t, s.namespace, object("ModelPool", "chat", "")+object("TenantQuota", "idle", "")+object("TenantQuota", "tight", ""))
	s.setStatus(t, "ModelPool", "chat", "readyPods: 2, capacity: {concurrency: 64, latencySeconds: 2, fillRate: 24}, load: {busySlots: 5, queued: 1}")
	s.setStatus(t, "TenantQuota", "tight", `limits: [{scope: tenant, name: usdPerDay, limit: 1, used: 0.9}],
  today: {date: '2027-01-15', refusals: 4, refusedBy: {tenant/usdPerDay: 4}}, keys: [{name: web, today: {date: '2027-01-15', requests: 12}}]`)

	var plain string
	kubetest.Eventually(t, func() error { // the API server's cache may lag
		if plain = mustRun(t, s.args("top")...); !strings.Contains(plain, "usdPerDay") {
			return errors.New(plain)
		}
		return nil
	})
	expectText(t, plain, "chat 2 24/s 2s 5/64 1", "\ntight usdPerDay 10% $0.90/$1 - - 4 Pending\nidle ")
	if strings.ContainsAny(plain, "\x1b■") {
		t.Errorf("a pipe got %q", plain)
	}
	expectText(t, mustRun(t, s.args("top -A -n default")...), s.namespace+"/tight usdPerDay")
	expectText(t, mustRun(t, s.args("top tight")...), "tight web 12")
	expectText(t, mustRun(t, s.args("top -n default "+s.namespace+"/tight")...), "tight web 12")
	expectFailure(t, `no TenantQuota "tight" in namespace default`, s.args("top tight -n default")...)
	expectFailure(t, "use one of table, json", s.args("top -o yaml")...)

	var summary top.Summary
	kubetest.Must(t, json.Unmarshal([]byte(mustRun(t, s.args("top -o json")...)), &summary))
	if len(summary.Tenants) != 2 || summary.Tenants[0].Limits[0].Used != 0.9 || summary.Pools[0].Capacity.FillRate != 24 {
		t.Errorf("got %+v", summary)
	}
}

func topNeedsOnlyANamespace(t *testing.T, s *apiServer) {
	s.MustApply(t, s.namespace, object("TenantQuota", "mine", "")+`---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: reader}
rules: [{apiGroups: [tokenweir.io], resources: [modelpools, tenantquotas], verbs: [list, watch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: reader}
subjects: [{kind: User, name: ada}]
`)
	kubetest.Eventually(t, func() error {
		_, _, err := run(t, s.args("top mine --as ada")...)
		return err
	})
	expectFailure(t, "forbidden", s.args("top -A --as ada")...)
}

func topFollowsChanges(t *testing.T, s *apiServer) {
	s.MustApply(t, s.namespace, object("TenantQuota", "first", ""))
	c, err := cluster.Connect(s.Config)
	kubetest.Must(t, err)
	kubetest.Must(t, c.WatchTenants(t.Context(), s.namespace))
	o := topOptions{client: c, namespace: s.namespace}
	_, err = o.read(t.Context())
	kubetest.Must(t, err)
	s.MustApply(t, s.namespace, object("TenantQuota", "second", ""))
	kubetest.Eventually(t, func() error {
		if summary, err := o.read(t.Context()); err != nil || len(summary.Tenants) != 2 {
			return fmt.Errorf("got %+v: %w", summary, err)
		}
		return nil
	})
}
