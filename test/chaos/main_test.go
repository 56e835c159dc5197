// Package chaos breaks real Redis servers and real limiter processes under load, and checks what was charged
// against the engine's own count. Without the tag chaos it runs the quick cases, briefly, and asserts no timings.
package chaos

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

var limiterProgram string

func TestMain(m *testing.M) { os.Exit(buildAndRun(m)) }

func buildAndRun(m *testing.M) int {
	dir, err := os.MkdirTemp("", "tokenweir-chaos")
	if err != nil {
		fmt.Println(err)
		return 1
	}
	defer func() { _ = os.RemoveAll(dir) }()
	limiterProgram = filepath.Join(dir, "limiter")
	if output, err := exec.Command("go", "build", "-o", limiterProgram, "../../cmd/limiter").CombinedOutput(); err != nil {
		fmt.Printf("building the limiter: %v\n%s", err, output)
		return 1
	}
	return m.Run()
}

// lasting picks a duration for the quick or the full run.
func lasting(quick, whole time.Duration) time.Duration {
	if full {
		return whole
	}
	return quick
}

// within logs how long something took, and in the full run holds it to a limit.
func within(t *testing.T, what string, took, limit time.Duration) {
	t.Helper()
	t.Logf("%s: %v", what, took.Round(time.Millisecond))
	if full && took > limit {
		t.Errorf("%s is over %v", what, limit)
	}
}

// eventually polls until check finds nothing wrong, and otherwise fails with what it last found.
func eventually(t *testing.T, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(90 * time.Second); ; time.Sleep(50 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
