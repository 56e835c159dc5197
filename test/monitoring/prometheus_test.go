//go:build e2e

package monitoring

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/tokenweir/tokenweir/internal/testkit/freeport"
	"github.com/tokenweir/tokenweir/internal/testkit/kubetest"
)

type object = map[string]any

// chart holds the rendered objects by "Kind/name".
type chart map[string]*unstructured.Unstructured

func renderChart(t *testing.T) chart {
	text := runTool(t, "", "helm", "template", "tokenweir", "../../charts/tokenweir", "--namespace="+kubetest.SystemNamespace,
		"--set=image.repository=x,monitoring.monitors.enabled=true,monitoring.monitors.interval=1s",
		"--set=monitoring.alerts.enabled=true,monitoring.dashboard.enabled=true")
	all := chart{}
	for _, o := range kubetest.Parse(t, text) {
		all[o.GetKind()+"/"+o.GetName()] = o
	}
	return all
}

func runTool(t *testing.T, stdin, program string, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), program, args...)
	command.Stdin = strings.NewReader(stdin)
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", program, args, err, output)
	}
	return string(output)
}

// field follows a dotted path, and takes the first item of any list on the way.
func (c chart) field(id, path string) any {
	var value any = c[id].Object
	for name := range strings.SplitSeq(path, ".") {
		if list, ok := value.([]any); ok {
			value = list[0]
		}
		value = value.(object)[name]
	}
	return value
}

// scraperToken stands in for the controller that fills the chart's token Secret.
func scraperToken(t *testing.T, s *system, c chart) string {
	secret := c["Secret/"+c.field("ServiceMonitor/tokenweir-manager", "spec.endpoints.authorization.credentials.name").(string)]
	name := secret.GetAnnotations()[corev1.ServiceAccountNameKey]
	for _, o := range []client.Object{c["ServiceAccount/"+name], secret, c["ClusterRole/tokenweir-metrics-reader"], c["ClusterRoleBinding/"+name]} {
		must(t, s.Create(t.Context(), o))
	}
	request := &authenticationv1.TokenRequest{}
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: kubetest.SystemNamespace, Name: name}}
	must(t, s.SubResource("token").Create(t.Context(), account, request))
	return request.Status.Token
}

// scrapeConfigs turns the chart's monitors into what the Prometheus operator would write.
func scrapeConfigs(t *testing.T, s *system, c chart, token string) []object {
	manager := func(path string) any { return c.field("ServiceMonitor/tokenweir-manager", "spec.endpoints."+path) }
	limiters := func(path string) any {
		return c.field("PodMonitor/tokenweir-limiters", "spec.podMetricsEndpoints."+path)
	}
	return []object{{
		"job_name": "manager", "scheme": manager("scheme"), "scrape_interval": manager("interval"),
		"tls_config":     object{"insecure_skip_verify": manager("tlsConfig.insecureSkipVerify")},
		"authorization":  object{"type": manager("authorization.type"), "credentials": token},
		"static_configs": []object{{"targets": []string{s.managerMetrics}}},
	}, {
		"job_name": "limiters", "scrape_interval": limiters("interval"),
		"static_configs": discoverPods(t, s, c.field("PodMonitor/tokenweir-limiters", "spec.selector.matchExpressions.key").(string), limiters("port")),
		"relabel_configs": []object{{
			"source_labels": limiters("relabelings.sourceLabels"),
			"separator":     limiters("relabelings.separator"),
			"target_label":  limiters("relabelings.targetLabel"),
		}},
	}}
}

// discoverPods stands in for Kubernetes service discovery, which Debian's Prometheus is built without.
func discoverPods(t *testing.T, s *system, label string, portName any) []object {
	var pods corev1.PodList
	must(t, s.List(t.Context(), &pods, client.HasLabels{label}))
	var targets []object
	for _, pod := range pods.Items {
		for _, container := range pod.Spec.InitContainers {
			if slices.ContainsFunc(container.Ports, func(port corev1.ContainerPort) bool { return port.Name == portName }) {
				targets = append(targets, object{"targets": []string{s.limiterAdmins[pod.Name]}, "labels": object{
					"pod": pod.Name, "container": container.Name, "__meta_kubernetes_namespace": pod.Namespace,
					"__meta_kubernetes_pod_label_" + strings.NewReplacer(".", "_", "/", "_").Replace(label): pod.Labels[label],
				}})
			}
		}
	}
	return targets
}

// prometheus is a running server's URL.
type prometheus string

func startPrometheus(t *testing.T, s *system, c chart, token string) prometheus {
	dir := t.TempDir()
	write := func(name string, content any) string {
		text, err := yaml.Marshal(content)
		must(t, err)
		must(t, os.WriteFile(filepath.Join(dir, name), text, 0o600))
		return filepath.Join(dir, name)
	}
	config := write("prometheus.yaml", object{
		"global":         object{"evaluation_interval": "1s"},
		"rule_files":     []string{write("rules.yaml", c.field("PrometheusRule/tokenweir", "spec"))},
		"scrape_configs": scrapeConfigs(t, s, c, token),
	})
	runTool(t, "", "promtool", "check", "config", config)

	address := freeport.Address(t).String()
	var log strings.Builder
	server := exec.CommandContext(t.Context(), "prometheus", "--config.file="+config, "--storage.tsdb.path="+dir+"/data", "--web.listen-address="+address)
	server.Stderr = &log
	must(t, server.Start())
	t.Cleanup(func() {
		if _ = server.Wait(); t.Failed() {
			t.Log(log.String())
		}
	})
	return prometheus("http://" + address)
}

// hasData fails for a query that gives no series, or only NaN.
func (p prometheus) hasData(query string) error {
	response, err := http.PostForm(string(p)+"/api/v1/query", url.Values{"query": {query}})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var answer struct {
		Error string
		Data  struct{ Result []struct{ Value [2]any } }
	}
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil {
		return err
	}
	for _, series := range answer.Data.Result {
		if series.Value[1] != "NaN" {
			return nil
		}
	}
	return fmt.Errorf("no data for %s %s", query, answer.Error)
}
