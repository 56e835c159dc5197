//go:build bench

package scale

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/tokenweir/tokenweir/internal/policy"
	"github.com/tokenweir/tokenweir/internal/testkit/kubetest"
)

// build returns a folder with the manager and the limiter.
func build(t *testing.T) string {
	dir := t.TempDir()
	if output, err := exec.CommandContext(t.Context(), "go", "build", "-o", dir, "../../cmd/manager", "../../cmd/limiter").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return dir
}

// run starts a program until the test ends, and returns its process id. Its log is shown on failure.
func run(t *testing.T, dir, program string, env []string, args ...string) int {
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	must(t, err)
	command := exec.CommandContext(t.Context(), filepath.Join(dir, program), args...)
	command.Env, command.Stdout, command.Stderr = env, log, log
	must(t, command.Start())
	t.Cleanup(func() {
		_, _ = command.Wait(), log.Close()
		if text, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("the end of the %s's log:\n%s", program, text[max(0, len(text)-4000):])
		}
	})
	return command.Process.Pid
}

func peakMB(t *testing.T, pid int) int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	must(t, err)
	kibibytes, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s+(\d+)`).FindSubmatch(status)[1]))
	must(t, err)
	return kibibytes * 1024 / 1e6
}

func kubeconfig(t *testing.T, cluster *kubetest.Cluster) string {
	config, err := cluster.ManagerUser(t).KubeConfig()
	must(t, err)
	path := filepath.Join(t.TempDir(), "kubeconfig")
	must(t, os.WriteFile(path, config, 0o600))
	return path
}

// Leases are left out: the API server renews its own, as an elected manager does.
var writeCounts = regexp.MustCompile(
	`(?m)^apiserver_request_total\{.*resource="(?:secrets|pods|events|modelpools|tenantquotas|quotatiers|clusterquotas)".*verb="(?:POST|PUT|PATCH|APPLY|DELETE)".*\} (\S+)$`)

// writesDuring counts write requests by the API server's own metrics, so those that change nothing count too.
func (s *system) writesDuring(period time.Duration) int {
	api := kubernetes.NewForConfigOrDie(s.Config).Discovery().RESTClient()
	total := func() (writes int) {
		text, err := api.Get().AbsPath("/metrics").DoRaw(s.t.Context())
		must(s.t, err)
		for _, match := range writeCounts.FindAllSubmatch(text, -1) {
			count, err := strconv.ParseFloat(string(match[1]), 64)
			must(s.t, err)
			writes += int(count)
		}
		if writes == 0 {
			s.t.Fatal("the API server's metrics show no write at all")
		}
		return writes
	}
	before := total()
	time.Sleep(period)
	return total() - before
}

// kubelet copies a pool's Secret into a folder whenever it changes.
type kubelet struct {
	dir string

	mu        sync.Mutex
	published time.Time
	bytes     int
}

func startKubelet(t *testing.T, cluster *kubetest.Cluster, pool string) *kubelet {
	k := &kubelet{dir: t.TempDir()}
	watch, err := kubernetes.NewForConfigOrDie(cluster.Config).CoreV1().Secrets(namespace).Watch(t.Context(), metav1.ListOptions{
		FieldSelector: "metadata.name=" + policy.SecretName(pool), ResourceVersion: "0", TimeoutSeconds: new(int64(3600)),
	})
	must(t, err)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		for event := range watch.ResultChan() {
			if secret, ok := event.Object.(*corev1.Secret); ok {
				if err := k.mount(secret); err != nil {
					t.Error(err)
				}
			}
		}
	})
	return k
}

func (k *kubelet) mount(secret *corev1.Secret) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.published, k.bytes = time.Now(), len(secret.Data[policy.File])
	for name, data := range secret.Data {
		temporary := filepath.Join(k.dir, "..new")
		if err := os.WriteFile(temporary, data, 0o600); err != nil {
			return err
		}
		if err := os.Rename(temporary, filepath.Join(k.dir, name)); err != nil {
			return err
		}
	}
	return nil
}

func (k *kubelet) lastPublished() time.Time {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.published
}

func (k *kubelet) size() int {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.bytes
}
