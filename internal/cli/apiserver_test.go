package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tokenweir/tokenweir/internal/testkit/kubetest"
)

// apiServer is a real API server, and a namespace in it that the kubeconfig's context names.
type apiServer struct {
	*kubetest.Cluster
	namespace, kubeconfig string
}

// The commands that need a cluster share one API server, since starting it is the slow part.
func TestWithAnAPIServer(t *testing.T) {
	cluster := kubetest.Start(t)
	for name, test := range map[string]func(*testing.T, *apiServer){
		"check agrees with it":               checkAgreesWithTheServer,
		"top reads status":                   topReadsStatus,
		"top needs only a namespace":         topNeedsOnlyANamespace,
		"top follows changes":                topFollowsChanges,
		"names complete":                     namesComplete,
		"brake keeps other brakes":           brakeKeepsOtherBrakes,
		"brake waits for pods":               brakeWaitsForPods,
		"brake stops the cluster":            brakeStopsTheCluster,
		"usage finds the Redis of the chart": usageFindsTheChartsRedis,
	} {
		t.Run(name, func(t *testing.T) {
			namespace := cluster.Namespace(t)
			test(t, &apiServer{cluster, namespace, writeKubeconfig(t, cluster.Config, namespace)})
		})
	}
}

func writeKubeconfig(t *testing.T, config *rest.Config, namespace string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kubeconfig")
	kubetest.Must(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"test": {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"test": {ClientCertificateData: config.CertData, ClientKeyData: config.KeyData}},
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: "test", Namespace: namespace}},
		CurrentContext: "test",
	}, path))
	return path
}

// args is a command line that is aimed at this server.
func (s *apiServer) args(line string) []string {
	return append(strings.Fields(line), "--kubeconfig", s.kubeconfig)
}

func checkAgreesWithTheServer(t *testing.T, s *apiServer) {
	sample, err := os.ReadFile(filepath.Join(samplesFolder, "tenant-free.yaml"))
	kubetest.Must(t, err)
	manifests := []string{string(sample), object("ClusterQuota", "cluster", ""), object("ClusterQuota", "other", "")}
	for _, spec := range []string{
		"limits: {tokensPerMinute: 2.5M}", "limits: {tokensPerMinute: 1e3}", "limits: {tokensPerMinute: 1.5}", "limits: {tokensPerMinute: 1m}",
		"limits: {usdPerDay: 1000001}", "limits: {usdPerDay: '1'}", "limits: {}", "limits: {tokensPerMinut: 1}", "suspend: yes", "suspend: 'true'",
		"maxWait: 1h", "maxWait: 61m", "maxWait: 10", "weight: 0", "weight: 2", "priority: batch", "pools: []", "maxOutputTokens: 0",
		"keys: [{name: a}]", "keys: [" + keyEntry("a", "1") + "]", "keys: [" + keyEntry("a", "1") + ", " + keyEntry("a", "2") + "]",
		"keys: [{name: a, secretRef: {name: s, key: k}, expiresAt: 2030-01-01}]",
		"keys: [{name: a, secretRef: {name: s, key: k}, expiresAt: 2030-01-01T00:00:00Z}]", "users: [a, a]", "users: [no]",
	} {
		manifests = append(manifests, object("TenantQuota", "a", spec))
	}
	accepted := 0
	for _, text := range manifests {
		_, _, offline := run(t, "check", "-f", manifestFile(t, text, object("ModelPool", "p", "pricing: {inputPerMillion: 1}")))
		parsed := kubetest.Parse(t, text)[0]
		parsed.SetNamespace(s.namespace)
		online := s.Create(t.Context(), parsed, client.DryRunAll, client.FieldValidation("Strict"))
		if (offline == nil) != (online == nil) {
			t.Errorf("%s\ncheck says %v\nthe server says %v", text, offline, online)
		}
		if online == nil {
			accepted++
		}
	}
	if accepted < 5 || accepted > len(manifests)-5 {
		t.Errorf("the server accepted %d of %d, which compares too little", accepted, len(manifests))
	}
}

func namesComplete(t *testing.T, s *apiServer) {
	s.MustApply(t, s.namespace, object("ModelPool", "chat", "")+object("TenantQuota", "pro", "")+
		object("TenantQuota", "free", "keys: ["+keyEntry("web", "1")+"]"))
	t.Setenv("KUBECONFIG", s.kubeconfig)
	for line, want := range map[string]string{
		"top ": "free\npro\n", "top f": "free\n", "brake on --pool ": "chat\n", "brake on --tenant free --key ": "web\n",
		"usage -n kube-s": "kube-system\n", "brake ": "on\noff\n",
	} {
		if got := mustRun(t, strings.Split("__complete "+line, " ")...); got != want+":4\n" {
			t.Errorf("%q completes to %q", line, got)
		}
	}
}

func TestWithoutAKubeconfig(t *testing.T) {
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "absent"))
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	t.Setenv(redisURLVariable, "")
	expectFailure(t, "no cluster is configured", "top")
	expectFailure(t, "without a cluster, pass --redis URL", "usage")
}
