package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func runInject(t *testing.T, text string, args ...string) (stdout, stderr string, err error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "workload.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return run(t, append([]string{"inject", "-f", path}, args...)...)
}

func TestInjectFindsPodTemplatesInAnyKind(t *testing.T) {
	const (
		server = `{containers: [{name: a, command: [vllm, serve, m], invented: 9007199254740993}]}`
		worker = `{containers: [{name: a, image: vllm, command: [/worker.sh]}]}`
	)
	for _, c := range []struct{ kind, spec, label, verdicts string }{
		{"Pod", server, "metadata:\n  labels:\n    tokenweir.io/pool", "spec: injected"},
		{"Deployment", `{template: {spec: ` + server + `}}`, "    metadata:\n      labels:\n", "spec.template.spec: injected"},
		{"CronJob", `{jobTemplate: {spec: {template: {metadata: {labels: null}, spec: ` + server + `}}}}`, "", "jobTemplate.spec.template.spec: injected"},
		{"LeaderWorkerSet", `{leaderWorkerTemplate: {leaderTemplate: {spec: ` + server + `}, workerTemplate: {spec: ` + worker + `}}}`,
			"", "leaderTemplate.spec: injected|workerTemplate.spec: left alone"},
		{"RayCluster", `{headGroupSpec: {template: {spec: ` + server + `}}, workerGroupSpecs: [{template: {spec: ` + worker + `}}]}`,
			"", "headGroupSpec.template.spec: injected|workerGroupSpecs[0].template.spec: left alone"},
		{"LLMInferenceService", `{template: ` + server + `, worker: ` + worker + `, router: {template: {containers: [{name: picker}]}}}`,
			"spec:\n  labels:\n", "spec.template: injected|spec.worker: left alone|router.template: skipped"},
		{"InferenceService", `{predictor: ` + server + `}`, "\n    labels:\n", "spec.predictor: injected"},
		{"ServingRuntime", server, "\n  labels:\n", "spec: injected"},
	} {
		t.Run(c.kind, func(t *testing.T) {
			stdout, stderr, err := runInject(t, `{apiVersion: x/v1, kind: `+c.kind+`, metadata: {name: w}, spec: `+c.spec+`}`, "--pool", "chat")
			if err != nil {
				t.Fatal(err, stderr)
			}
			for verdict := range strings.SplitSeq(c.verdicts, "|") {
				if !strings.Contains(stderr, verdict) {
					t.Errorf("no %q in:\n%s", verdict, stderr)
				}
			}
			for _, want := range []string{c.label, "secretName: tokenweir-policy-chat", "invented: 9007199254740993"} {
				if !strings.Contains(stdout, want) {
					t.Errorf("no %q in:\n%s", want, stdout)
				}
			}
			if again, stderr, err := runInject(t, stdout); err != nil || again != stdout || !strings.Contains(stderr, "injected already") {
				t.Errorf("a second pass: %v\n%s\n%s", err, stderr, again)
			}
		})
	}
}

func TestInjectExplainsWhatItCannotDo(t *testing.T) {
	const head = "apiVersion: v1\nkind: Secret\nstringData: {key: sk-secret}\n---\napiVersion: v1\nkind: Pod\n"
	const labelled = head + "metadata: {name: p, labels: {tokenweir.io/pool: chat}}\n"
	for text, want := range map[string]string{
		head + "spec: {containers: [{name: a, command: [vllm, serve]}]}":                        "try --pool NAME",
		labelled + "spec: {hostNetwork: true, containers: [{name: a, command: [vllm, serve]}]}": "workload.yaml:5: Pod/p spec: refused: HostNetwork",
		labelled + "spec: {containers: [{name: a, image: nginx}]}":                              "refused: NoEngine",
		labelled + "spec: {containers: [{name: a, args: [--port, 8000]}]}":                      "containers.args of type string",
	} {
		stdout, stderr, err := runInject(t, text)
		if err == nil || stdout != "" || !strings.Contains(stderr, want) {
			t.Errorf("want an error with %q and no output; got %v\n%s\n%s", want, err, stderr, stdout)
		}
	}
}
