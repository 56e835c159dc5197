//go:build e2e

package e2e

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	pool       = "modelpool/chat"
	engines    = "deployment/vllm"
	enginePods = "app=vllm"
	joinPool   = `{"spec": {"template": {"metadata": {"labels": {"tokenweir.io/pool": "chat"}}}}}`
)

// A site is one test's namespace, with a pool named chat and a vLLM Deployment and Service.
type site struct{ namespace }

// newSite is for tests that need tokenweir installed, and leave it so. They all end with the check for leaks.
func newSite(t *testing.T) site {
	t.Helper()
	ensureInstalled(t)
	s := newNamespace(t)
	t.Cleanup(s.checkNothingLeaked)
	return s
}

func newNamespace(t *testing.T) site {
	t.Helper()
	s := site{namespace{t, "e2e-" + strings.ToLower(rand.Text()[:8])}}
	s.apply(fmt.Sprintf(`{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {%s: %q}}}`, s.name, testNamespaces, t.Name()))
	t.Cleanup(func() {
		if t.Failed() {
			s.describe()
			system(t).describe()
		}
		s.kubectl("delete", "namespace", s.name, "--wait=false")
	})
	return s
}

// in returns the site for use in a subtest.
func (s site) in(t *testing.T) site { return site{namespace{t, s.name}} }

func sample(t *testing.T, name string) string {
	t.Helper()
	manifest, err := os.ReadFile("config/samples/" + name + ".yaml")
	must(t, err)
	return "---\n" + string(manifest)
}

func poolManifest(spec string) string {
	return "---\n{apiVersion: tokenweir.io/v1alpha1, kind: ModelPool, metadata: {name: chat}, spec: {" + spec + "}}\n"
}

// tenant is a TenantQuota's manifest. Its one key is named main, and is s.key(name).
func (s site) tenant(name, spec string) string {
	return tenantManifest(name, "keys: [{"+s.keyEntry("main", name)+"}], "+spec)
}

func tenantManifest(name, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: tokenweir.io/v1alpha1, kind: TenantQuota, metadata: {name: %s}, spec: {timeZone: %s, %s}}\n", name, middayZone, spec)
}

// middayZone is where it is about noon, so that no budget resets during a run.
var middayZone = fmt.Sprintf("Etc/GMT%+d", time.Now().UTC().Hour()-12)

func (s site) key(owner string) string { return keyMarker + "-" + s.name + "-" + owner }

func (s site) keyEntry(name, owner string) string {
	return fmt.Sprintf(`name: %s, sha256: "%x"`, name, sha256.Sum256([]byte(s.key(owner))))
}

// create applies quotas, starts two engines in the pool, and waits until all is in force.
func (s site) create(quotas string, engineFlags ...string) {
	s.t.Helper()
	s.apply(quotas)
	s.deploy([]string{joinPool}, engineFlags...)
	s.awaitEngines()
	s.awaitReady("modelpools,tenantquotas", "--all")
}

// deploy applies testdata/vllm.yaml, changed by strategic merge patches.
func (s site) deploy(patches []string, engineFlags ...string) {
	s.t.Helper()
	node := strings.TrimSpace(s.kubectl("get", "nodes", "--output=name"))
	s.kubectl("patch", node, "--subresource=status", "--type=merge", `--patch={"status": {"capacity": {"nvidia.com/gpu": "64"}, "allocatable": {"nvidia.com/gpu": "64"}}}`)

	file, err := os.ReadFile("test/e2e/testdata/vllm.yaml")
	must(s.t, err)
	deployment := strings.NewReplacer("IMAGE_TAG", *imageTag, "MORE_FLAGS", strings.Join(engineFlags, ", ")).Replace(string(file))
	for _, patch := range patches {
		deployment = run(s.t, deployment, "kubectl", "patch", "--local", "--filename=-", "--output=yaml", "--patch="+patch)
	}
	s.apply(deployment + "---\n{apiVersion: v1, kind: Service, metadata: {name: vllm}, spec: {selector: {app: vllm}, ports: [{port: 80, targetPort: http}]}}")
}

func (s site) awaitEngines() {
	s.t.Helper()
	s.awaitRollout(engines, enginePods)
	service := s.service()
	eventually(s.t, "the Service", func() error { return get(service+"/health", "").is(200, "") })
}

func (s site) service() string {
	s.t.Helper()
	return "http://" + s.field("service/vllm", "{.spec.clusterIP}")
}

func podURL(pod corev1.Pod, port string) string {
	return "http://" + net.JoinHostPort(pod.Status.PodIP, port)
}

// podURLs are what the Service balances over.
func (s site) podURLs() (urls []string) {
	s.t.Helper()
	for _, pod := range s.pods(enginePods) {
		urls = append(urls, podURL(pod, "8000"))
	}
	return urls
}

// adminURL is empty for a pod that has no limiter.
func adminURL(pod corev1.Pod) string {
	for _, container := range pod.Spec.InitContainers {
		for _, port := range container.Ports {
			if port.Name == "tokenweir-admin" {
				return podURL(pod, fmt.Sprint(port.ContainerPort))
			}
		}
	}
	return ""
}

// incarnations changes when any engine pod is replaced, or any of its containers restarts.
func (s site) incarnations() (ids []string) {
	s.t.Helper()
	for _, pod := range s.pods(enginePods) {
		for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			ids = append(ids, container.ContainerID)
		}
	}
	return ids
}

// startClient runs a pod named client, with the volumes given, mounted at /mnt.
func (s site) startClient(serviceAccount, projectedSources string) {
	s.t.Helper()
	s.apply(fmt.Sprintf(`
apiVersion: v1
kind: Pod
metadata: {name: client}
spec:
  serviceAccountName: %s
  terminationGracePeriodSeconds: 0
  containers: [{name: client, image: "busybox:local", command: [sleep, "3600"], volumeMounts: [{name: mnt, mountPath: /mnt}]}]
  volumes: [{name: mnt, projected: {sources: [%s]}}]
`, serviceAccount, projectedSources))
	s.awaitReady("pod/client")
}

// inClient runs a shell command in the client pod. Its arguments are $1 and so on.
func (s site) inClient(script string, args ...string) (string, error) {
	return try("", "kubectl", slices.Concat(s.args("exec", "client", "--", "sh", "-c", script, "sh"), args)...)
}
