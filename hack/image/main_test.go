package main

import (
	"archive/tar"
	"crypto/x509"
	"errors"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// withPrograms appends two fresh files, each holding its own name.
func withPrograms(t *testing.T, args ...string) []string {
	dir := t.TempDir()
	for _, program := range []string{"manager", "limiter"} {
		path := filepath.Join(dir, program)
		must(t, os.WriteFile(path, []byte(program), 0o600))
		args = append(args, path)
	}
	return args
}

func checkImage(t *testing.T, image v1.Image) {
	t.Helper()
	config, err := image.ConfigFile()
	must(t, err)
	if config.Architecture != "arm64" || config.Config.User != nonRoot || !slices.Equal(config.Config.Entrypoint, []string{"/manager"}) {
		t.Errorf("config = %+v", config)
	}
	var found []string
	for files := tar.NewReader(mutate.Extract(image)); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		must(t, err)
		content, err := io.ReadAll(files)
		must(t, err)
		isProgram := header.Mode == 0o755 && string(content) == header.Name
		if isProgram || x509.NewCertPool().AppendCertsFromPEM(content) {
			found = append(found, header.Name)
		}
	}
	if want := []string{"etc/ssl/certs/ca-certificates.crt", "manager", "limiter"}; !slices.Equal(found, want) {
		t.Errorf("usable files = %v, want %v", found, want)
	}
}

func TestPushIsReproducibleAndPullableByDigest(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	push := func() string {
		var out strings.Builder
		must(t, run(withPrograms(t, "--push", "--arch=arm64", "--name", server.Listener.Addr().String()+"/tokenweir:1"), &out))
		return strings.TrimSpace(out.String())
	}

	pushed := push()
	if again := push(); again != pushed {
		t.Errorf("the same programs gave %s, then %s", pushed, again)
	}
	digest, err := name.NewDigest(pushed)
	must(t, err)
	image, err := remote.Image(digest)
	must(t, err)
	checkImage(t, image)
}

func TestArchiveHoldsEveryName(t *testing.T) {
	path := filepath.Join(t.TempDir(), "image.tar")
	must(t, run(withPrograms(t, "--archive", path, "--arch=arm64", "--name=tokenweir:1", "--name=tokenweir:2"), io.Discard))
	for _, n := range []string{"tokenweir:1", "tokenweir:2"} {
		tag, err := name.NewTag(n)
		must(t, err)
		image, err := tarball.ImageFromPath(path, &tag)
		must(t, err)
		checkImage(t, image)
	}
}

func TestBadArgumentsAreNamed(t *testing.T) {
	archive := "--archive=" + filepath.Join(t.TempDir(), "image.tar")
	for want, args := range map[string][]string{
		"usage":              withPrograms(t, "--name=tokenweir:1"),
		"not repository:tag": withPrograms(t, archive, "--name=Not A Name"),
		"no such file":       {archive, "--name=tokenweir:1", "missing"},
	} {
		if err := run(args, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("run(%q) = %v, want %q", args, err, want)
		}
	}
}
