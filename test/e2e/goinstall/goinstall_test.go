//go:build e2e

// Package goinstall checks that the CLI works for someone who has only the repository's URL.
package goinstall

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestCLIFromAGitURLRunsItsDemo(t *testing.T) {
	origin, clone, bin, elsewhere := t.TempDir(), t.TempDir(), t.TempDir(), t.TempDir()
	run := func(dir, program string, args ...string) string {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), program, args...)
		cmd.Dir = dir
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %v\n%s", cmd, err, out)
		}
		return string(out)
	}

	// A repository of its own holds the work tree as a commit would: without what is ignored.
	const root = "../../.."
	run(origin, "git", "init", "--bare")
	git := []string{"--git-dir=" + origin, "--work-tree=.", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgSign=false"}
	run(root, "git", append(git, "add", "--all")...)
	run(root, "git", append(git, "commit", "--message=snapshot")...)

	run(clone, "git", "clone", "file://"+origin, ".")
	t.Setenv("GOBIN", bin)
	run(clone, "go", "install", "./cmd/tokenweir")
	if demo := run(elsewhere, filepath.Join(bin, "tokenweir"), "demo"); !strings.Contains(demo, "429") {
		t.Errorf("the demo showed no refusal:\n%s", demo)
	}
}
