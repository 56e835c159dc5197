package cli

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const samplesFolder = "../../config/samples"

// object is a manifest of one of our kinds, with the spec in YAML's flow style.
func object(kind, name, spec string) string {
	return fmt.Sprintf("---\napiVersion: tokenweir.io/v1alpha1\nkind: %s\nmetadata: {name: %s}\nspec: {%s}\n", kind, name, spec)
}

// keyEntry is an entry of spec.keys.
func keyEntry(name, key string) string {
	return fmt.Sprintf("{name: %s, sha256: '%x'}", name, sha256.Sum256([]byte(key)))
}

func saveManifests(t *testing.T, path string, objects ...string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(strings.Join(objects, "")), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func manifestFile(t *testing.T, objects ...string) string {
	t.Helper()
	return saveManifests(t, filepath.Join(t.TempDir(), "quotas.yaml"), objects...)
}

// expectText looks for each want in the text, whatever the width of its columns.
func expectText(t *testing.T, text string, wants ...string) {
	t.Helper()
	squeezed := regexp.MustCompile(" +").ReplaceAllString(text, " ")
	for _, want := range wants {
		if !strings.Contains(squeezed, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}

func mustRun(t *testing.T, args ...string) string {
	t.Helper()
	stdout, stderr, err := run(t, args...)
	if err != nil {
		t.Fatalf("%q: %v\n%s", args, err, stderr)
	}
	return stdout
}

func expectFailure(t *testing.T, want string, args ...string) {
	t.Helper()
	if _, stderr, err := run(t, args...); err == nil || !strings.Contains(stderr, want) {
		t.Errorf("%q: got %v, want %q", args, err, want)
	}
}

func TestCheckPassesTheSamplesAndWarnsOfTheirSecrets(t *testing.T) {
	stdout, stderr, err := run(t, "check", "-f", samplesFolder, "-n", "inference")
	if err != nil {
		t.Fatal(err)
	}
	expectText(t, stdout, "TenantQuota inference/free tenant requestsPerMinute=20 tokensPerMinute=40000 concurrency=2 usdPerDay=1 ", "No problems found.")
	expectText(t, stderr, "Secret free-keys is not in these files")
	expectFailure(t, "3 problems:\n"+filepath.Join(samplesFolder, "tenant-free.yaml"), "check", "-f", samplesFolder, "--require-secrets")
}

func TestCheckShowsTheLimitsOfEveryScope(t *testing.T) {
	stdout := mustRun(t, "check", "-f", manifestFile(t,
		object("ClusterQuota", "cluster", "limits: {concurrency: 0}"),
		object("ModelPool", "chat", "pricing: {outputPerMillion: 2.01}"),
		object("QuotaTier", "basic", "limits: {tokensPerMinute: 2.5M, usdPerDay: 1}"),
		object("TenantQuota", "open", ""),
		object("TenantQuota", "team", `tierName: basic, limits: {usdPerDay: 5, tokenBurst: 1k}, perSession: {maxUSD: 0.25},
  perUser: {limits: {concurrency: 1}}, pools: [{name: chat, limits: {gpuSecondsPerDay: 60}}],
  keys: [{name: ci, secretRef: {name: s, key: k}, limits: {requestsPerDay: 9}}]`)))
	expectText(t, stdout,
		"ClusterQuota cluster concurrency=0", "outputPerMillion=2.01", "default/open tenant no limits",
		"default/team tenant tokensPerMinute=2500000 tokenBurst=1000 usdPerDay=5", "key:ci requestsPerDay=9",
		"tenantPool:default/chat gpuSecondsPerDay=60", "user:* concurrency=1", "session:* maxUSD=0.25")
}

func TestCheckFindsProblemsBetweenObjects(t *testing.T) {
	pool := object("ModelPool", "chat", "")
	secret := "---\napiVersion: v1\nkind: Secret\nmetadata: {name: s}\ndata: {web: a2V5Cg==}\n" // "key\n"
	for want, objects := range map[string][]string{
		"quotas.yaml:10: TenantQuota default/a: spec.tierName": {pool, object("TenantQuota", "a", "tierName: gold")},
		"pricing":              {pool, object("TenantQuota", "a", "limits: {usdPerDay: 1}")},
		`has no entry "other"`: {pool, object("TenantQuota", "a", "keys: [{name: k, secretRef: {name: s, key: other}}]"), secret},
		"TenantQuota default/b: spec.keys[0]": {
			pool, secret, object("TenantQuota", "a", "keys: [{name: k, secretRef: {name: s, key: web}}]"),
			object("TenantQuota", "b", "keys: ["+keyEntry("k", "key")+"]"),
		},
	} {
		expectFailure(t, want, "check", "-f", manifestFile(t, objects...))
	}
	expectFailure(t, `"filename" not set`, "check")
}

func TestKeyNewPrintsAnEntryThatCheckAccepts(t *testing.T) {
	stdout := mustRun(t, "key", "new", "free", "007")
	key := regexp.MustCompile(`tw-[a-z2-7]{26}`).FindString(stdout)
	_, entry, _ := strings.Cut(stdout, "commit:\n\n")
	if key == "" || strings.Contains(entry, key) {
		t.Fatal(stdout)
	}
	expectText(t, entry, fmt.Sprintf("%x", sha256.Sum256([]byte(key))))
	mustRun(t, "check", "-f", manifestFile(t, strings.Replace(object("TenantQuota", "free", ""), " {}\n", "\n  keys:\n"+entry, 1)))

	var second struct{ Key, SHA256 string }
	err := json.Unmarshal([]byte(mustRun(t, "key", "new", "free", "ci", "-o", "json")), &second)
	if err != nil || second.Key == key || second.SHA256 != fmt.Sprintf("%x", sha256.Sum256([]byte(second.Key))) {
		t.Errorf("got %v, %v", second, err)
	}
	expectFailure(t, "spec.keys[0].name", "key", "new", "free", "two words")
	expectFailure(t, "metadata.name", "key", "new", "Free", "ci")
	expectFailure(t, "unknown command", "key", "old")
}

func TestAsAKubectlPlugin(t *testing.T) {
	root := NewRootCommand("/usr/local/bin/kubectl-tokenweir")
	command, _, err := root.Find([]string{"top"})
	if err != nil || command.CommandPath() != "kubectl tokenweir top" {
		t.Errorf("got %v, %v", command.CommandPath(), err)
	}
}
