package inject

import (
	goflag "flag"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	podsecurity "k8s.io/pod-security-admission/api"
	podpolicy "k8s.io/pod-security-admission/policy"
	"sigs.k8s.io/yaml"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
)

var update = goflag.Bool("update", false, "rewrite the golden files")

// The patch is applied to the file's own JSON, so the golden pods also show that unknown fields survive.
func TestGoldenPods(t *testing.T) {
	inputs, _ := filepath.Glob("testdata/*.yaml")
	if len(inputs) == 0 {
		t.Fatal("no cases")
	}
	for _, input := range inputs {
		t.Run(filepath.Base(input), func(t *testing.T) {
			text, err := os.ReadFile(input)
			must(t, err)
			original, err := yaml.YAMLToJSON(text)
			must(t, err)
			var pod corev1.Pod
			must(t, yaml.Unmarshal(text, &pod))
			injected(t, &pod)

			result, _ := Pod(&pod, testOptions)
			got, err := yaml.JSONToYAML(applyPatch(t, original, result))
			must(t, err)
			for _, warning := range result.Warnings {
				got = append(got, "# warning: "+warning+"\n"...)
			}
			golden := strings.TrimSuffix(input, ".yaml") + ".golden"
			if *update {
				must(t, os.WriteFile(golden, got, 0o644))
			}
			want, err := os.ReadFile(golden)
			must(t, err)
			if string(got) != string(want) {
				t.Errorf("differs from %s; if that is intended, run with -update. Got:\n%s", golden, got)
			}
		})
	}
}

func TestLimiterFlags(t *testing.T) {
	for _, c := range []struct{ name, pod, want, not string }{
		{"defaults", `command: [vllm, serve, m]`, "--listen=:8000 --admin=:28090 --upstream=http://127.0.0.1:28000 --gpus=1", "--max"},
		{"last port wins", `command: [vllm, serve, m, --port, "1234", --por=9000]`, "--listen=:9000", ""},
		{"wrapper", `command: [tini, --, /opt/bin/vllm, serve, m, --port=9000]`, "--listen=:9000", ""},
		{"module by path", `command: [python3, /src/vllm/entrypoints/openai/api_server.py, --port=9000]`, "--listen=:9000", ""},
		{"entrypoint by image", `{image: vllm/vllm-openai, args: [Qwen/Qwen3-8B]}`, "--listen=:8000", ""},
		{"entrypoint by flags", `{image: ours, args: [--model, m, --port, "9000"]}`, "--listen=:9000", ""},
		{"shell as entrypoint", `args: [-c, vllm serve m --port 9000]`, "--listen=:9000", ""},
		{"kubelet variable", `{command: [vllm, serve, "--port=$(B)"], env: [{name: A, value: "90"}, {name: B, value: "$(A)01"}]}`, "--listen=:9001", ""},
		{"PORT variable is not the port", `{command: [vllm, serve], env: [{name: VLLM_PORT, value: "9000"}]}`, "--listen=:8000", ""},
		{"port from probes", `{command: [vllm, serve, --config, c.yaml], readinessProbe: {httpGet: {port: 9000}}}`, "--listen=:9000", ""},
		{"unknown model", `command: [sh, -c, vllm serve $MODEL --dtype $DTYPE]`, "--listen=:8000", ""},
		{"private stays private", `command: [vllm, serve, --host, localhost]`, "--listen=127.0.0.1:8000", ""},
		{"taken ports", `{command: [vllm, serve], ports: [{containerPort: 28000}], env: [{name: X, value: "a:28001,b:28090"}]}`,
			"--admin=:28091 --upstream=http://127.0.0.1:28002", ""},
		{"sizes", `command: [vllm, serve, --max_num_seqs, "64", --max-num-batched-tokens=8K]`, "--max-num-seqs=64 --max-num-batched-tokens=8192", ""},
		{"unknown size", `command: [vllm, serve, "--max-num-seqs=$(N)", "--root-path=$(R)"]`, "", "$("},
		{"root path", `command: [vllm, serve, --root-path, /llm]`, "--root-path=/llm", ""},
		{"AMD", `{command: [vllm, serve], resources: {limits: {amd.com/gpu: 2}, requests: {amd.com/gpu: 2}}}`, "--gpus=2", ""},
		{"MIG", `{command: [vllm, serve], resources: {limits: {nvidia.com/mig-3g.40gb: 1}}}`, "--gpus=0.4286", ""},
		{"multi-node", `{command: [vllm, serve, -tp, "8", -pp, "2"], resources: {limits: {nvidia.com/gpu: 8}}}`, "--gpus=16", ""},
		{"data parallel", `command: [vllm, serve, -dp, "4", --max-num-seqs=10]`, "--gpus=4 --max-num-seqs=40", ""},
		{"one rank of many", `command: [vllm, serve, -dp, "4", --data-parallel-rank=1, --max-num-seqs=10]`, "--gpus=1 --max-num-seqs=10", ""},
		{"hybrid ranks", `command: [vllm, serve, -dp, "16", -dpl, "8", --data-parallel-hybrid-lb]`, "--gpus=8", ""},
		{"annotations", `{metadata: {annotations: {tokenweir.io/container: b, tokenweir.io/port: "81", tokenweir.io/gpus: "0.5", tokenweir.io/log-requests: "true"}},
			spec: {containers: [{name: a, command: [vllm, serve]}, {name: b, args: [model]}]}}`, "--listen=:81 --gpus=0.5 --log-requests", ""},
		{"host known only at run time", `{metadata: {annotations: {tokenweir.io/engine-port: "9000"}},
			spec: {containers: [{name: a, command: [vllm, serve, "--host=$(HOST)"]}]}}`, "--upstream=http://127.0.0.1:9000", ""},
		{"behind a router by choice", `{metadata: {annotations: {tokenweir.io/port: "8200"}},
			spec: {containers: [{name: r, args: [--vllm-port=8200]}, {name: b, command: [vllm, serve, --port=8200]}]}}`, "--listen=:8200", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			args := sidecarOf(injected(t, parsePod(t, c.pod))).Args
			for want := range strings.FieldsSeq(c.want) {
				if !slices.Contains(args, want) {
					t.Errorf("%v lacks %s", args, want)
				}
			}
			if c.not != "" && strings.Contains(strings.Join(args, " "), c.not) {
				t.Errorf("%v has %s", args, c.not)
			}
		})
	}
}

func TestFlagsGoBeforeTheEndOfOptions(t *testing.T) {
	got := injected(t, parsePod(t, `{command: [tini, --, vllm, serve], args: [--dtype, half, --, m]}`)).Spec.Containers[0].Args
	if want := strings.Fields("--dtype half --host 127.0.0.1 --port 28000 -- m"); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRefusals(t *testing.T) {
	annotated := func(annotation string) string {
		return `{metadata: {annotations: {` + annotation + `}}, spec: {containers: [{name: a, command: [vllm, serve]}]}}`
	}
	for reason, pods := range map[Reason][]string{
		ReasonInvalidPool: {`{metadata: {labels: {tokenweir.io/pool: Chat_1}}, spec: {}}`, `{metadata: {labels: {tokenweir.io/pool: ""}}, spec: {}}`},
		ReasonInvalidAnnotation: {
			annotated(`tokenweir.io/port: http`), annotated(`tokenweir.io/port: "0"`), annotated(`tokenweir.io/engine-port: "65536"`),
			annotated(`tokenweir.io/engine-port: "8000"`), annotated(`tokenweir.io/gpus: NaN`), annotated(`tokenweir.io/container: b`),
			annotated(`tokenweir.io/limiter-memory: "256"`), annotated(`tokenweir.io/limiter-cpu: "1e999999999"`),
			annotated(`tokenweir.io/log-requests: sure`),
		},
		ReasonNoEngine: {`image: nginx`, `command: [sh, -c, echo vllm serve]`, `{spec: {}}`},
		ReasonHiddenCommand: {
			`{image: vllm, command: [/start.sh]}`, `{image: vllm}`, `{image: vllm, args: [python3, app.py, --model, m]}`,
			`{image: vllm, command: [sh, -c, 'vllm serve "m']}`,
			`{image: vllm, command: [sh, -c, 'vllm serve m \']}`,
			`{image: vllm, command: [sh, -c, 'eval "vllm serve m; echo done"']}`,
			`{image: vllm, command: [sh, -c, '$(RUN)'], env: [{name: RUN, value: "vllm serve m; echo done"}]}`,
			`{image: vllm, command: [sh, -c, 'vllm serve m #` + strings.Repeat("x", maxScriptBytes) + `']}`,
			`{image: vllm, command: [sh, -c, 'if [ $RANK = 0 ]; then ./serve.sh; else ray start --address=a; fi']}`,
			`{metadata: {labels: {leaderworkerset.sigs.k8s.io/worker-index: "1"}},
				spec: {containers: [{name: a, command: [/start.sh], readinessProbe: {httpGet: {path: /health, port: 8000}}}]}}`,
		},
		ReasonRayServe:       {`{metadata: {labels: {ray.io/serve: "true", ray.io/node-type: worker}}, spec: {containers: [{name: a}]}}`},
		ReasonSeveralEngines: {`containers: [{name: a, command: [vllm, serve]}, {name: b, image: vllm, args: [--model, m]}]`},
		ReasonRouterInFront:  {`{initContainers: [{name: r, args: [--vllm-port=8200]}], containers: [{name: a, command: [vllm, serve, --port=8200]}]}`},
		ReasonHostNetwork:    {`{hostNetwork: true, containers: [{name: a, command: [vllm, serve]}]}`},
		ReasonUnsupportedServer: {
			`command: [python, -m, vllm.entrypoints.grpc_server]`, `command: [vllm, serve, --grpc]`, `command: [vllm, serve, --uds=/s]`,
			`command: [vllm, serve, --ssl_keyfile, k]`, `command: [vllm, serve, --data-parallel-multi-port-external-lb]`,
		},
		ReasonUnknownPort: {
			`command: [vllm, serve, --config, c.yaml]`, `command: [vllm, serve, "--port=$(PORT)"]`,
			`command: [sh, -c, vllm serve m --enforce-eager $EXTRA_ARGS]`,
			`command: [sh, -c, 'P=1000; [ -f x ] && P=2000; vllm serve --port $P']`,
			`command: [sh, -c, 'vllm serve a --port 8001 & vllm serve b --port 8002']`,
		},
		ReasonUnknownAPIKey: {
			`command: [sh, -c, 'vllm serve m --api-key "$(cat /run/key)"']`,
			`command: [sh, -c, 'export VLLM_API_KEY=$(cat /run/key); vllm serve m']`,
			`command: [sh, -c, 'if [ -f x ]; then vllm serve --api-key sk-one; else vllm serve --api-key sk-two; fi']`,
		},
		ReasonEngineExposed: {annotated(`tokenweir.io/engine-port: "9000"`)},
		ReasonNameTaken: {
			`{name: tokenweir, command: [vllm, serve]}`,
			`{volumes: [{name: tokenweir-policy}], containers: [{name: a, command: [vllm, serve]}]}`,
		},
	} {
		for _, text := range pods {
			pod := parsePod(t, text)
			_, refusal := Pod(pod, testOptions)
			switch {
			case refusal == nil || refusal.Reason != reason:
				t.Errorf("%.150s: got %v, want %s", text, refusal, reason)
			case refusal.Remedy == "" || strings.Contains(refusal.String(), "sk-"):
				t.Errorf("%.150s: the refusal lacks a remedy or shows a key: %s", text, refusal)
			case Inspect(pod, testOptions) != Unprotected:
				t.Errorf("%.150s: a refused pod is not reported as unprotected", text)
			}
		}
	}
}

func TestWorkersAreLeftAlone(t *testing.T) {
	const shared = `command: [sh, -c, 'if [ $LWS_WORKER_INDEX = 0 ]; then vllm serve m; else vllm serve m --headless; fi']`
	member := func(index, command string) string {
		return `{metadata: {labels: {leaderworkerset.sigs.k8s.io/worker-index: "` + index + `"}}, spec: {containers: [{name: a, ` + command + `}]}}`
	}
	for text, worker := range map[string]bool{
		`command: [vllm, serve, m, --headless]`:                                             true,
		`command: [sh, -c, 'ulimit -n 65536; ray start --address=head:6379 --block']`:       true,
		`command: [sh, -c, 'bash /examples/multi-node-serving.sh worker --ray_address=a']`:  true,
		`{metadata: {labels: {ray.io/node-type: worker}}, spec: {containers: [{name: a}]}}`: true,
		member("1", `command: [/worker.sh]`):                                                true,
		member("1", shared):                                                                 true,
		member("0", shared):                                                                 false,
		member("1", `command: [vllm, serve, --data-parallel-hybrid-lb]`):                    false,
		member("1", `command: [sh, -c, 'ray start --address=a; vllm serve m']`):             false,
	} {
		pod := parsePod(t, text)
		result, refusal := Pod(pod, testOptions)
		if refusal != nil || result.Worker != worker || (len(result.Patch) == 0) != worker || (Inspect(pod, testOptions) == Worker) != worker {
			t.Errorf("%s: worker %v with %d operations and refusal %v; want worker %v", text, result.Worker, len(result.Patch), refusal, worker)
		}
	}
}

func TestEngineKeyReachesTheLimiter(t *testing.T) {
	const fromSecret = `valueFrom: {secretKeyRef: {name: s, key: k}}`
	const name = "name: " + upstreamKeyVariable
	optional := func(kind, object, key string) string {
		return `{` + name + `, valueFrom: {` + kind + `: {name: ` + object + `, key: ` + key + `, optional: true}}}`
	}
	for pod, want := range map[string]string{
		`command: [vllm, serve]`: ``,
		`{command: [vllm, serve, --api-key, a, b], env: [{name: VLLM_API_KEY, value: c}]}`:         `{` + name + `, value: a}`,
		`command: [vllm, serve, "--api-key=a$$(B)"]`:                                               `{` + name + `, value: "a$$(B)"}`,
		`command: [sh, -c, "VLLM_API_KEY='a b' vllm serve"]`:                                       `{` + name + `, value: a b}`,
		`command: [env, VLLM_API_KEY=a, vllm, serve]`:                                              `{` + name + `, value: a}`,
		`{command: [vllm, serve], env: [{name: VLLM_API_KEY, ` + fromSecret + `}]}`:                `{` + name + `, ` + fromSecret + `}`,
		`{command: [vllm, serve, "--api-key=$(K)"], env: [{name: K, ` + fromSecret + `}]}`:         `{` + name + `, ` + fromSecret + `}`,
		`{command: [sh, -c, 'vllm serve --api-key "${K}"'], env: [{name: K, ` + fromSecret + `}]}`: `{` + name + `, ` + fromSecret + `}`,
		`{command: [vllm, serve], env: [{name: K, ` + fromSecret + `}, {name: VLLM_API_KEY, value: "sk-$(K)"}]}`: `{` + name + `_0, ` + fromSecret + `}, {` +
			name + `, value: "sk-$(TOKENWEIR_UPSTREAM_KEY_0)"}`,
		`{command: [vllm, serve], envFrom: [{configMapRef: {name: c}}, {secretRef: {name: s}, prefix: VLLM_}, {secretRef: {name: x}, prefix: HF_}]}`: optional(
			"configMapKeyRef", "c", "VLLM_API_KEY") + `, ` + optional("secretKeyRef", "s", "API_KEY"),
		`{command: [sh, -c, 'vllm serve --api-key $(cat /k)'], env: [{` + name + `, ` + fromSecret + `}]}`: `{` + name + `, ` + fromSecret + `}`,
	} {
		var wanted []corev1.EnvVar
		must(t, yaml.UnmarshalStrict([]byte("["+want+"]"), &wanted))
		sidecar := sidecarOf(injected(t, parsePod(t, pod)))
		got := slices.DeleteFunc(sidecar.Env, func(v corev1.EnvVar) bool { return !strings.HasPrefix(v.Name, upstreamKeyVariable) })
		if !reflect.DeepEqual(got, wanted) || len(sidecar.EnvFrom) > 0 {
			t.Errorf("%s:\n got %v\nwant %v", pod, got, wanted)
		}
	}
}

func TestRestrictedPodsStayRestricted(t *testing.T) {
	evaluator, err := podpolicy.NewEvaluator(podpolicy.DefaultChecks(), nil)
	must(t, err)
	// Only the container is restricted, so the sidecar can inherit nothing from the pod.
	pod := parsePod(t, `
command: [vllm, serve, --port=80]
readinessProbe: {tcpSocket: {port: 80}}
securityContext: {runAsNonRoot: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}`)
	patched := injected(t, pod)
	for _, version := range []podsecurity.Version{podsecurity.MajorMinorVersion(1, 29), podsecurity.LatestVersion()} {
		level := podsecurity.LevelVersion{Level: podsecurity.LevelRestricted, Version: version}
		if verdict := podpolicy.AggregateCheckResults(evaluator.EvaluatePod(level, &patched.ObjectMeta, &patched.Spec)); !verdict.Allowed {
			t.Errorf("%s: %s", level, verdict.ForbiddenDetail())
		}
	}
}

func TestInjectedPodsAreMendedAndJudged(t *testing.T) {
	pod := injected(t, parsePod(t, `command: [vllm, serve]`))
	if state := Inspect(pod, Options{Image: "example.com/tokenweir:2"}); state != Outdated {
		t.Errorf("with a newer image the pod is %s", state)
	}
	pod.Labels[v1alpha1.PoolLabel] = "other"
	if state := Inspect(pod, testOptions); state != Unprotected {
		t.Errorf("with another pool's policy the pod is %s", state)
	}
	pod.Spec.InitContainers[0].RestartPolicy = nil
	pod = injected(t, pod)
	if len(pod.Spec.InitContainers) != 1 || sidecarOf(pod).RestartPolicy == nil {
		t.Errorf("not mended: %v", pod.Spec.InitContainers)
	}
}

func TestUnlabelledPodsAreUntouched(t *testing.T) {
	pod := parsePod(t, `command: [vllm, serve]`)
	pod.Labels = nil
	if result, refusal := Pod(pod, testOptions); refusal != nil || len(result.Patch) > 0 {
		t.Errorf("got %v, %v", result.Patch, refusal)
	}
}

func TestPullSecretsAreAddedOnce(t *testing.T) {
	pod := parsePod(t, `{imagePullSecrets: [{name: a}], containers: [{name: v, command: [vllm, serve]}]}`)
	result, _ := Pod(pod, Options{PullSecrets: []string{"a", "b"}})
	want := add("/spec/imagePullSecrets/-", corev1.LocalObjectReference{Name: "b"})
	if last := len(result.Patch) - 1; !reflect.DeepEqual(result.Patch[last], want) || result.Patch[last-1].Path == want.Path {
		t.Errorf("got %v", result.Patch)
	}
}

func TestVariablesThatDoubleStayBounded(t *testing.T) {
	c := corev1.Container{Env: []corev1.EnvVar{{Name: "A", Value: "x"}}}
	for range 200 {
		c.Env = append(c.Env, corev1.EnvVar{Name: "A", Value: "$(A)$(A)"})
	}
	c.Command = []string{"sh", "-c", "B=x;" + strings.Repeat("B=$B$B;", 200) + "vllm serve m --port 9000 $B $A"}
	if args := sidecarOf(injected(t, podOf(c))).Args; args[0] != "--listen=:9000" {
		t.Errorf("got %v", args)
	}
}

func TestNestingIsBounded(t *testing.T) {
	for depth, accepted := range map[int]bool{50: true, 10_000: false} {
		script := strings.Repeat("( ", depth) + "vllm serve m" + strings.Repeat(" )", depth)
		if _, refusal := Pod(podOf(corev1.Container{Command: []string{"sh", "-c", script}}), testOptions); (refusal == nil) != accepted {
			t.Errorf("at depth %d: %v", depth, refusal)
		}
	}
	for _, opening := range []string{"(", "$(", "${a:-", `"$(`, "$((", "a|", "eval "} {
		script := strings.Repeat(opening, (maxScriptBytes-8)/len(opening)) + "a"
		if _, refusal := Pod(podOf(corev1.Container{Command: []string{"sh", "-c", script}}), testOptions); refusal == nil {
			t.Errorf("%s: not refused", opening)
		}
	}
}
