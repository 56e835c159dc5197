package cli

import (
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/testkit/kubetest"
)

func (s *apiServer) brakeIs(t *testing.T, target client.Object, name, want string) error {
	if err := s.Get(t.Context(), client.ObjectKey{Namespace: s.namespace, Name: name}, target); err != nil {
		return err
	}
	if got, present := target.GetAnnotations()[v1alpha1.BrakeAnnotation]; got != want || present != (want != "") {
		return fmt.Errorf("the brake of %s is %q, want %q", name, got, want)
	}
	return nil
}

func brakeKeepsOtherBrakes(t *testing.T, s *apiServer) {
	tenant := object("TenantQuota", "free", "keys: ["+keyEntry("web", "1")+", "+keyEntry("ci", "2")+"]")
	s.MustApply(t, s.namespace, tenant)
	for _, step := range []struct{ line, annotation, says string }{
		{"on --key web", "web=on", "Brake set to on for key web of tenant " + s.namespace + "/free."},
		{"on --key ci --abort", "ci=abort,web=on", "abort"},
		{"on", "on,ci=abort,web=on", "on for tenant"},
		{"off --key ci", "on,web=on", "other brakes stay: on,web=on"},
		{"off", "web=on", "other brakes stay: web=on"},
		{"off --key web", "", "off for key web"},
	} {
		expectText(t, mustRun(t, s.args("brake --tenant free --timeout 0 "+step.line)...), step.says)
		s.MustApply(t, s.namespace, tenant)
		kubetest.Must(t, s.brakeIs(t, &v1alpha1.TenantQuota{}, "free", step.annotation))
	}
	expectFailure(t, `no key "wbe"; its keys are ["web" "ci"]`, s.args("brake on --tenant free --key wbe")...)
	expectFailure(t, `"fre" not found in namespace `+s.namespace, s.args("brake on --tenant fre")...)
}

func brakeWaitsForPods(t *testing.T, s *apiServer) {
	s.MustApply(t, s.namespace, object("ModelPool", "chat", ""))
	s.setStatus(t, "ModelPool", "chat", "observedGeneration: 1, inForce: true, unprotectedPods: 3")
	waitsFor := func(want string) {
		kubetest.Eventually(t, func() error {
			_, stderr, err := run(t, s.args("brake on --pool chat --timeout 300ms")...)
			if err == nil {
				t.Fatal("an unconfirmed brake was reported as confirmed")
			}
			if !strings.Contains(stderr, want) {
				return err
			}
			expectText(t, stderr, "pods without a limiter (3)")
			return nil
		})
	}
	waitsFor("the manager has not picked it up")
	s.setStatus(t, "ModelPool", "chat", "observedBrake: 'on', inForce: false, unconfirmedPods: [ns/vllm-1, ns/vllm-2]")
	waitsFor("have not confirmed:\n  ns/vllm-1\n  ns/vllm-2")

	result := make(chan error)
	go func() {
		_, _, err := run(t, s.args("brake on --pool chat --abort --timeout 5m")...)
		result <- err
	}()
	kubetest.Eventually(t, func() error { return s.brakeIs(t, &v1alpha1.ModelPool{}, "chat", "abort") })
	s.setStatus(t, "ModelPool", "chat", "observedBrake: abort, inForce: true, unconfirmedPods: null")
	kubetest.Must(t, <-result)
}

func brakeStopsTheCluster(t *testing.T, s *apiServer) {
	mustRun(t, s.args("brake off")...)
	if err := s.brakeIs(t, &v1alpha1.ClusterQuota{}, "cluster", ""); err == nil {
		t.Error("releasing the brake made a ClusterQuota")
	}
	expectText(t, mustRun(t, s.args("brake on --timeout 0")...), "the whole cluster")
	quota := &v1alpha1.ClusterQuota{}
	kubetest.Must(t, s.brakeIs(t, quota, "cluster", "on"))
	mustRun(t, s.args("brake off --timeout 0")...)
	kubetest.Must(t, s.brakeIs(t, &v1alpha1.ClusterQuota{}, "cluster", ""))
	kubetest.Must(t, s.Delete(t.Context(), quota))
}

func TestASlipNeverWidensTheBrake(t *testing.T) {
	for line, want := range map[string]string{
		"on --tenant=":           "--tenant is empty",
		"on --tenant a --key=":   "--key is empty",
		"on --key web":           "--key needs --tenant",
		"on -n inference":        "a namespace has no brake",
		"on free":                "accepts 1 arg",
		"free":                   `invalid argument "free"`,
		"on --pool p --tenant a": "none of the others",
		"off --pool p --abort":   "--abort goes with on",
	} {
		expectFailure(t, want, strings.Fields("brake --kubeconfig absent "+line)...)
	}
}
