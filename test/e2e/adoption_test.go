//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// TestAdoption follows docs/adopting.md, then the upgrade and uninstall in docs/install.md.
func TestAdoption(t *testing.T) {
	ensureUninstalled(t)
	s := newNamespace(t)
	s.kubectl("create", "secret", "generic", "vllm", "--from-literal=key="+s.key("engine"))
	// Like any Deployment that rolls without errors, it waits to leave its Service before it stops.
	s.deploy([]string{`{"spec": {"template": {"spec": {"containers": [{"name": "vllm",
		"env": [{"name": "VLLM_API_KEY", "valueFrom": {"secretKeyRef": {"name": "vllm", "key": "key"}}}],
		"lifecycle": {"preStop": {"sleep": {"seconds": 8}}}}]}}}}`})
	s.awaitEngines()
	service := s.service()
	client := func(owner string) func() int {
		return startLoad(t, "the client with the key of "+owner, 1, func() error {
			return chat{key: s.key(owner), output: 20, stream: true}.completes(service)
		})
	}
	stopOld := client("engine")
	stopWrong := startLoad(t, "the client with a wrong key", 1, func() error { return chat{key: s.key("wrong")}.to(service).is(401, "") })
	step := func(name string) { t.Logf("%s %s", time.Now().Format(time.StampMilli), name) }

	step("install")
	ensureInstalled(t)

	step("observe")
	s.apply(poolManifest("mode: Observe, defaultTenant: legacy") + tenantManifest("legacy", "limits: {requestsPerMinute: 6k}"))
	s.awaitReady(pool, "tenantquota/legacy")

	step("label and roll")
	s.patch(engines, joinPool)
	s.awaitEngines()
	s.awaitField(pool, "{.status.readyPods} {.status.unprotectedPods}", "2 0")

	step("hand out keys")
	s.apply(s.tenant("team", "limits: {requestsPerMinute: 6k}") + s.tenant("blocked", "limits: {requestsPerDay: 0}"))
	s.awaitReady("tenantquotas", "--all")
	stopNew := client("team")
	must(t, chat{key: s.key("blocked")}.completes(service))

	step("enforce")
	s.patch(pool, `{"spec": {"mode": "Enforce"}}`)
	s.awaitReady(pool)
	must(t, chat{key: s.key("blocked")}.to(service).is(429, "tenant/requestsPerDay"))

	step("helm upgrade, and roll to the new limiter")
	helmUpgrade(t, *imageTag+"-next")
	s.awaitField(pool, "{.status.outdatedPods}", "2")
	s.kubectl("rollout", "restart", engines)
	s.awaitEngines()
	s.awaitField(pool, "{.status.outdatedPods}", "0")
	must(t, chat{key: s.key("blocked")}.to(service).is(429, "tenant/requestsPerDay"))
	if s.field("tenantquota/legacy", "{.status.today.requests}") == "" {
		t.Error("the old client was not charged to the default tenant")
	}
	s.checkNothingLeaked()

	step("uninstall")
	withTenantKey := stopNew()
	s.patch(engines, strings.Replace(joinPool, `"chat"`, "null", 1))
	s.awaitEngines()
	uninstall(t)
	if left := s.kubectl("get", "crds,clusterroles,clusterrolebindings,mutatingwebhookconfigurations,secrets", "--output=name"); strings.Contains(left, "tokenweir") {
		t.Errorf("uninstalling left something behind:\n%s", left)
	}
	t.Logf("served %d requests with the engine's key and %d with a tenant's; refused %d with a wrong key", stopOld(), withTenantKey, stopWrong())
}

// TestApplyWithoutHelm installs as a GitOps tool does, by applying rendered manifests.
func TestApplyWithoutHelm(t *testing.T) {
	ensureUninstalled(t)
	prepareSystem(t)
	file, err := os.ReadFile(filepath.Join(*artifacts, "install.yaml"))
	must(t, err)
	installYAML := strings.Replace(string(file), "redis:8.8.0", "redis:local", 1)
	chart := helm(t, *imageTag, "template")
	ours := system(t)
	t.Cleanup(func() {
		ours.kubectl("delete", "namespaces", "--selector="+testNamespaces, timeoutFlag)
		run(t, chart+"\n---\n"+installYAML, "kubectl", "delete", "--filename=-", "--ignore-not-found", timeoutFlag)
	})
	s := newNamespace(t)

	for i, manifests := range []string{installYAML, chart} {
		ours.apply(manifests, "--server-side")
		ours.awaitRollout(managerDeployment, managerPods)
		ours.awaitRollout(redisSet, redisPods)
		if i == 0 {
			s.create(poolManifest("") + s.tenant("team", "") + s.tenant("spent", "limits: {requestsPerDay: 0}"))
		}
		s.quotasHold()

		// By now the manager has written the certificates and the password, which a sync must leave alone.
		versions := func() string {
			return run(t, manifests, "kubectl", "get", "--filename=-", `--output=jsonpath={range .items[*]}{.kind}/{.metadata.name}@{.metadata.resourceVersion} {end}`)
		}
		before := versions()
		ours.apply(manifests, "--server-side")
		if after := versions(); after != before {
			t.Errorf("a second apply changed objects:\n%s\n%s", before, after)
		}
		t.Logf("%d objects were applied twice", len(strings.Fields(before)))
	}
}
