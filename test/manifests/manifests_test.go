//go:build conformance

// Package manifests runs `tokenweir inject` over other projects' vLLM manifests, which are not kept in this repository.
package manifests

import (
	"encoding/csv"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tokenweir/tokenweir/internal/cli"
)

var (
	verdictPattern = regexp.MustCompile(`(?m): (injected|left alone|refused: \w+)(?:$|: )`)
	listenPattern  = regexp.MustCompile(`--listen=:(\d+)`)
	movedPattern   = regexp.MustCompile(`--host[-\s]+127\.0\.0\.1[-\s]+--port[-\s"]+28000`)
)

func inject(t *testing.T, text string) (stdout, stderr string, err error) {
	var out, errOut strings.Builder
	root := cli.NewRootCommand("tokenweir")
	root.SetArgs([]string{"inject", "-f", "-", "--pool", "chat"})
	root.SetIn(strings.NewReader(text))
	root.SetOut(&out)
	root.SetErr(&errOut)
	err = root.ExecuteContext(t.Context())
	return out.String(), errOut.String(), err
}

// INDEX.tsv gives each file's serving_port, and under rewrite "no", "fronted" (behind a router) or how it can be done.
func TestPublicManifests(t *testing.T) {
	dir := filepath.Join(os.Getenv("TOKENWEIR_DATA"), "manifests")
	index, err := os.ReadFile(filepath.Join(dir, "INDEX.tsv"))
	if err != nil {
		t.Fatalf("set TOKENWEIR_DATA to a folder with manifests/INDEX.tsv: %v", err)
	}
	reader := csv.NewReader(strings.NewReader(string(index)))
	reader.Comma = '\t'
	rows, err := reader.ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	counts := map[string]int{}
	for _, row := range rows[1:] {
		column := func(name string) string { return row[slices.Index(rows[0], name)] }
		t.Run(column("file"), func(t *testing.T) {
			text, err := os.ReadFile(filepath.Join(dir, column("file")))
			if err != nil {
				t.Fatal(err)
			}
			stdout, stderr, err := inject(t, string(text))
			for _, verdict := range verdictPattern.FindAllStringSubmatch(stderr, -1) {
				counts["templates "+verdict[1]]++
			}
			if rewrite := column("rewrite"); rewrite == "no" || rewrite == "fronted" {
				counts["files refused"]++
				if err == nil || !strings.Contains(stderr, "To fix it, ") || rewrite == "fronted" != strings.Contains(stderr, "RouterInFront") {
					t.Fatalf("want a refusal with a remedy, got:\n%s", stderr)
				}
				return
			}
			counts["files injected"]++
			if listen := listenPattern.FindStringSubmatch(stdout); err != nil || listen == nil || listen[1] != column("serving_port") {
				t.Fatalf("want a limiter on port %s, got %v:\n%s", column("serving_port"), listen, stderr)
			}
			if len(movedPattern.FindAllString(stdout, -1)) != 1 || strings.Contains(stdout, "tcpSocket") {
				t.Errorf("vLLM was not moved once, or a TCP probe remains:\n%s", stdout)
			}
			if again, _, err := inject(t, stdout); err != nil || again != stdout {
				t.Errorf("a second pass changed the output: %v", err)
			}
		})
	}
	t.Log(counts)
}
