// Package layout guards the rules on which packages may import which.
package layout

import (
	"os/exec"
	"strings"
	"testing"
)

const module = "github.com/tokenweir/tokenweir/"

func TestImports(t *testing.T) {
	kubernetes := []string{"k8s.io/", "sigs.k8s.io/"}
	for _, rule := range []struct {
		packages, forbidden []string
	}{
		{[]string{"cmd/limiter", "internal/limiter/..."}, append(kubernetes, module+"internal/manager", module+"api")},
		{[]string{"cmd/manager", "internal/manager/..."}, []string{module + "internal/limiter"}},
		{[]string{"api/..."}, []string{module + "internal", "k8s.io/client-go"}},
		// The simulator is the independent count that the limiter is checked against.
		{[]string{"internal/simengine/..."}, []string{module + "internal/limiter"}},
		{[]string{"cmd/..."}, []string{module + "internal/testkit"}},
	} {
		args := []string{"list", "-deps"}
		for _, name := range rule.packages {
			args = append(args, module+name)
		}
		output, err := exec.CommandContext(t.Context(), "go", args...).CombinedOutput()
		if err != nil {
			t.Fatalf("go list: %v\n%s", err, output)
		}
		for dependency := range strings.FieldsSeq(string(output)) {
			for _, prefix := range rule.forbidden {
				if strings.HasPrefix(dependency, prefix) {
					t.Errorf("%v depend on %s", rule.packages, dependency)
				}
			}
		}
	}
}
