//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

const (
	managerDeployment = "deployment/tokenweir-manager"
	managerPods       = "app.kubernetes.io/component=manager"
	redisSet          = "statefulset/tokenweir-redis"
	redisPods         = "app.kubernetes.io/component=redis"
	testNamespaces    = "e2e.tokenweir.io/test"
)

// release is the Helm release that most tests share.
var release struct {
	sync.Mutex
	installed bool
}

func system(t *testing.T) namespace { return namespace{t, "tokenweir-system"} }

// helm runs a command, such as install, on the packaged chart.
func helm(t *testing.T, tag string, command ...string) string {
	t.Helper()
	charts, err := filepath.Glob(filepath.Join(*artifacts, "tokenweir-*.tgz"))
	must(t, err)
	values := "--set-string=image.repository=tokenweir,redis.image.tag=local,image.tag=" + tag
	return run(t, "", *helmPath, slices.Concat(command, []string{"tokenweir"}, charts, system(t).args(values, "--set=networkPolicy.enabled=true"))...)
}

func helmUpgrade(t *testing.T, tag string) {
	t.Helper()
	helm(t, tag, "upgrade", "--install", "--wait", timeoutFlag)
	system(t).awaitRollout(managerDeployment, managerPods)
}

func ensureInstalled(t *testing.T) {
	t.Helper()
	release.Lock()
	defer release.Unlock()
	if !release.installed {
		prepareSystem(t)
		helmUpgrade(t, *imageTag)
		release.installed = true
	}
}

// prepareSystem makes the release's namespace, and a volume for its Redis to claim.
func prepareSystem(t *testing.T) {
	t.Helper()
	system(t).apply(`{apiVersion: v1, kind: Namespace, metadata: {name: tokenweir-system, labels: {pod-security.kubernetes.io/enforce: restricted}}}`, "--server-side")
	provideVolume(t)
}

// provideVolume stands in for a storage class.
func provideVolume(t *testing.T) {
	t.Helper()
	dir, err := os.MkdirTemp("/var/lib", "tokenweir-e2e-")
	must(t, err)
	system(t).apply(fmt.Sprintf(`
apiVersion: v1
kind: PersistentVolume
metadata: {name: %s}
spec:
  capacity: {storage: 4Gi}
  accessModes: [ReadWriteOnce]
  local: {path: %s}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/os, operator: Exists}]}]}}
`, filepath.Base(dir), dir))
}

// uninstall takes the last steps in docs/install.md, once no workload has the label.
func uninstall(t *testing.T) {
	t.Helper()
	s := system(t)
	release.installed = false
	run(t, "", "kubectl", "delete", "modelpools", "--all", "--all-namespaces", timeoutFlag)
	run(t, "", *helmPath, s.args("uninstall", "tokenweir", "--wait", timeoutFlag)...)
	s.kubectl("delete", "crd", "clusterquotas.tokenweir.io", "modelpools.tokenweir.io", "quotatiers.tokenweir.io", "tenantquotas.tokenweir.io", timeoutFlag)
	s.kubectl("delete", "namespace", s.name, timeoutFlag)
}

// ensureUninstalled clears what earlier tests, or an earlier run on a kept cluster, installed.
func ensureUninstalled(t *testing.T) {
	t.Helper()
	if strings.Contains(run(t, "", *helmPath, system(t).args("list", "--short")...), "tokenweir") {
		system(t).kubectl("delete", "namespaces", "--selector="+testNamespaces, timeoutFlag)
		uninstall(t)
	}
}
