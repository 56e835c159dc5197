package chaos

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/tokenweir/tokenweir/internal/simengine"
)

// pod is a limiter process, started as the webhook starts it, and its engine.
type pod struct {
	t              *testing.T
	engine         *simengine.Engine
	address, admin string
	logFile        string
	process        *os.Process
	exited         chan struct{}
}

func (s *site) startPod() *pod {
	t := s.t
	t.Helper()
	config := s.engine
	config.APIKey = engineKey
	p := &pod{t: t, engine: simengine.New(config), logFile: filepath.Join(t.TempDir(), "log"), exited: make(chan struct{})}
	upstream := httptest.NewServer(p.engine)
	t.Cleanup(upstream.Close)
	t.Cleanup(p.engine.Close)

	log, err := os.Create(p.logFile)
	must(t, err)
	defer log.Close()
	cmd := exec.Command(limiterProgram, "--listen=127.0.0.1:0", "--admin=127.0.0.1:0", "--upstream="+upstream.URL,
		"--policy-dir="+s.dir, fmt.Sprint("--max-num-seqs=", config.MaxNumSeqs), "--log-requests")
	cmd.Env = []string{fmt.Sprint("POD_NAME=pod-", len(s.pods)), "GOMEMLIMIT=204MiB", "TOKENWEIR_UPSTREAM_KEY=" + engineKey}
	cmd.Stdout, cmd.Stderr = log, log
	must(t, cmd.Start())
	p.process = cmd.Process
	go func() {
		_ = cmd.Wait()
		close(p.exited)
	}()
	t.Cleanup(p.finish)

	eventually(t, func() error {
		var listening struct{ Traffic, Admin string }
		if err := json.NewDecoder(strings.NewReader(p.log())).Decode(&listening); err != nil {
			return fmt.Errorf("the limiter is not listening: %s", p.log())
		}
		p.address, p.admin = listening.Traffic, listening.Admin
		_, err := p.get("/readyz")
		return err
	})
	s.pods = append(s.pods, p)
	return p
}

// finish searches all that the limiter has said for secrets, so that every test is also a test for leaks.
func (p *pod) finish() {
	if p.alive() {
		metrics, err := p.get("/metrics")
		if err != nil {
			p.t.Error(err)
		}
		checkNoSecret(p.t, "the metrics", metrics)
	}
	p.kill()
	log := p.log()
	checkNoSecret(p.t, "the log", log)
	if _, trace, found := strings.Cut(log, "panic"); found {
		p.t.Errorf("the limiter panicked%.2000s", trace)
	}
}

func (p *pod) kill() {
	_ = p.process.Kill()
	<-p.exited
}

func (p *pod) alive() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

func (p *pod) log() string {
	log, _ := os.ReadFile(p.logFile)
	return string(log)
}

func (p *pod) get(adminPath string) (string, error) {
	response, err := http.Get("http://" + p.admin + adminPath)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = errors.Join(err, fmt.Errorf("%s: %s: %s", adminPath, response.Status, body))
	}
	return string(body), err
}

// metric reads a series that has no labels.
func (p *pod) metric(name string) float64 {
	p.t.Helper()
	metrics, err := p.get("/metrics")
	must(p.t, err)
	return numberAfter(p.t, metrics, "\n"+name+" ")
}

func (p *pod) awaitMetric(name string, want float64) {
	p.t.Helper()
	eventually(p.t, func() error {
		if got := p.metric(name); got != want {
			return fmt.Errorf("%s is %v, want %v", name, got, want)
		}
		return nil
	})
}

func numberAfter(t *testing.T, text, label string) float64 {
	t.Helper()
	_, rest, found := strings.Cut(text, label)
	if !found {
		t.Fatalf("there is no %q in:\n%s", label, text)
	}
	number, err := strconv.ParseFloat(strings.Fields(rest)[0], 64)
	must(t, err)
	return number
}

// awaitOpen waits until the engine has so many unfinished requests.
func (p *pod) awaitOpen(want int) {
	p.t.Helper()
	eventually(p.t, func() error {
		if got := p.engine.Counters().Open; got != want {
			return fmt.Errorf("the engine has %d open requests, want %d", got, want)
		}
		return nil
	})
}
