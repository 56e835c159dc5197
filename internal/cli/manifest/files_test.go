package manifest

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestAFolderIsReadAsAMountedConfigMapNeeds(t *testing.T) {
	folder := t.TempDir()
	for _, name := range []string{"..data/mounted.yaml", "a.YAML", "team/b.json", ".draft.yaml", "README.md", "kustomization.yaml"} {
		write(t, filepath.Join(folder, name), name)
	}
	if err := os.Symlink("..data/mounted.yaml", filepath.Join(folder, "mounted.yaml")); err != nil {
		t.Fatal(err)
	}
	files, err := ReadFiles([]string{folder, "-"}, strings.NewReader("piped"))
	want := []File{
		{filepath.Join(folder, "a.YAML"), "a.YAML"},
		{filepath.Join(folder, "mounted.yaml"), "..data/mounted.yaml"},
		{filepath.Join(folder, "team/b.json"), "team/b.json"},
		{"stdin", "piped"},
	}
	if err != nil || !slices.Equal(files, want) {
		t.Errorf("got %v, %v", files, err)
	}
}

func TestUnusablePathsAreNamed(t *testing.T) {
	folder := t.TempDir()
	for path, want := range map[string]string{
		folder:                          "no .yaml, .yml or .json file",
		filepath.Join(folder, "absent"): "absent",
		"-":                             "stdin: larger than 64 MiB",
	} {
		if _, err := ReadFiles([]string{path}, endless{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", path, err, want)
		}
	}
}

type endless struct{}

func (endless) Read(buffer []byte) (int, error) { return len(buffer), nil }

func TestWatchReportsEachSettledChangeOnce(t *testing.T) {
	path := filepath.Join(t.TempDir(), "q.yaml")
	synctest.Test(t, func(t *testing.T) {
		write(t, path, "first")
		ctx, stop := context.WithCancel(t.Context())
		var seen []string
		go Watch(ctx, []string{path}, []File{{path, "first"}}, func(files []File, err error) {
			if err != nil {
				seen = append(seen, "error")
			} else {
				seen = append(seen, files[0].Text)
			}
		})
		time.Sleep(watchInterval / 2)
		for _, step := range []struct {
			text     string
			readings int
		}{{"first", 3}, {"sec", 1}, {"second", 5}, {"", 5}, {"second", 2}} {
			write(t, path, step.text)
			time.Sleep(time.Duration(step.readings) * watchInterval)
		}
		stop()
		synctest.Wait()
		if want := []string{"second", "error", "second"}; !slices.Equal(seen, want) {
			t.Errorf("got %q, want %q", seen, want)
		}
	})
}
