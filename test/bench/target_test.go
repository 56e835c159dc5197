//go:build bench

package bench

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tokenweir/tokenweir/internal/testkit/freeport"
)

// target is a proxy, with every process that works for it.
type target struct {
	name, address string
	pids          []int // the proxy's comes first
}

// spawn runs a program on core 0, which the proxies and their Redis share. The tests run on core 1.
func spawn(t *testing.T, env []string, args ...string) int {
	t.Helper()
	command := exec.Command("taskset", append([]string{"-c", "0"}, args...)...)
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	command.Env, command.Stdout, command.Stderr = append(os.Environ(), env...), log, log
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = command.Process.Signal(syscall.SIGTERM)
		_ = command.Wait()
		_ = log.Close()
		if output, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("%s: %s", args[0], output[max(0, len(output)-1000):])
		}
	})
	return command.Process.Pid
}

func await(t *testing.T, what string, ready func() bool) {
	t.Helper()
	// LiteLLM is installed on first use.
	for deadline := time.Now().Add(10 * time.Minute); !ready(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%s did not start", what)
		}
	}
}

func awaitPort(t *testing.T, what, address string) {
	t.Helper()
	await(t, what, func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
}

func answers(url string) bool {
	response, err := http.Get(url)
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}

func portOf(address string) string { return address[strings.LastIndexByte(address, ':')+1:] }

// startRedis runs Redis as the chart does: with an append-only file, synced every second.
func startRedis(t *testing.T) (address string, pid int) {
	address = freeport.Address(t).String()
	pid = spawn(t, nil, "redis-server", "--bind", "127.0.0.1", "--port", portOf(address), "--dir", t.TempDir(), "--save", "", "--appendonly", "yes")
	awaitPort(t, "Redis", address)
	return address, pid
}

func startNginx(t *testing.T, e *engine) *target {
	if _, err := exec.LookPath("nginx"); err != nil {
		t.Fatal(err)
	}
	address := freeport.Address(t).String()
	master := spawn(t, nil, "../../hack/peer.sh", "nginx", portOf(address), portOf(e.address))
	await(t, "nginx", func() bool { return answers("http://" + address + "/health") })
	worker, err := strconv.Atoi(strings.TrimSpace(readProc(t, "%d/task/%[1]d/children", master)))
	if err != nil {
		t.Fatal(err)
	}
	return &target{name: "nginx", address: address, pids: []int{worker}}
}

func startLiteLLM(t *testing.T, e *engine) *target {
	redis, redisPID := startRedis(t)
	address := freeport.Address(t).String()
	pid := spawn(t, nil, "../../hack/peer.sh", "litellm", portOf(address), portOf(e.address), portOf(redis))
	awaitPort(t, "LiteLLM", address)
	return &target{name: "LiteLLM", address: address, pids: []int{pid, redisPID}}
}

func readProc(t *testing.T, format string, pid int) string {
	t.Helper()
	content, err := os.ReadFile("/proc/" + fmt.Sprintf(format, pid))
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// cpu is the time that all the target's threads have run, in user and kernel mode.
func (p *target) cpu(t *testing.T) time.Duration {
	var total time.Duration
	for _, pid := range p.pids {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
		if len(threads) == 0 {
			t.Fatalf("%s has exited", p.name)
		}
		for _, thread := range threads {
			var ran time.Duration
			if content, err := os.ReadFile(thread); err == nil {
				_, _ = fmt.Sscan(string(content), &ran)
			}
			total += ran
		}
	}
	return total
}

// residentMB is the proxy's own memory, without Redis.
func (p *target) residentMB(t *testing.T) float64 {
	var size, resident float64
	if _, err := fmt.Sscan(readProc(t, "%d/statm", p.pids[0]), &size, &resident); err != nil {
		t.Fatal(err)
	}
	return resident * float64(os.Getpagesize()) / 1e6
}
