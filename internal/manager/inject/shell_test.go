package inject

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"
)

// scripts each start the engine once, on port 9000.
var scripts = map[string]string{
	"plain":              "vllm serve m --port 9000",
	"trailing newline":   "vllm serve m --port 9000\n\n",
	"trailing comment":   "vllm serve m --port 9000 # --port 1",
	"continuations":      "exec vllm serve m \\\n  --port 9000 \\\n  --dtype half \\\n\n",
	"work after":         "echo vllm serve && vllm serve m --port=9000; echo done",
	"background":         "vllm serve m --port 9000 &\nwait",
	"pipe and redirect":  "vllm serve m 2>&1 --port 9000 </dev/null | cat",
	"here document":      "cat <<END\nvllm serve --port 1\nEND\nvllm serve m --port 9000 <<END\nx\nEND",
	"quoting":            `vllm serve "a b" --x '{"k": "v;#"}' --y a\ b --z '' --port "90"'00'`,
	"other scripts":      "echo 日本語 é; vllm serve 模型 --port 9000",
	"module":             "python3 -u -m vllm.entrypoints.openai.api_server --model m --port 9000",
	"shell variable":     "vllm serve m --port ${PORT}",
	"default value":      `vllm serve m --port "${UNSET:-9000}"`,
	"assigned":           "export A=90 && B=${A}00\nvllm serve m --port $B",
	"flags in variable":  "vllm serve m --port 1 $EXTRA",
	"command variable":   `RUN="vllm serve m"; RUN="$RUN --port 9000"; exec $RUN`,
	"kubelet variable":   "echo $(EXTRA) '$$(PORT)'; vllm serve m --port $(PORT); echo $(PORT)",
	"substitution":       "vllm serve $(echo m) --port 9000 --n `echo 1`",
	"function":           "run() {\n  vllm serve m --port 9000 \"$@\"\n}\nrun --dtype half",
	"branches":           `if [ -n "$UNSET" ]; then vllm serve a --port 9000; else vllm serve b --port 9000; fi`,
	"loop and subshell":  "for i in 1; do (vllm serve m --port 9000); done",
	"eval":               `eval "exec vllm serve m --served-model-name \"a b\" $EXTRA $@"`,
	"long eval":          "if true; then LOG=--quiet; fi\neval \"exec vllm serve m \\\n  --name \"a\" \\\n  --port 9000 \\\n  ${LOG} \\\n  $@\"\n",
	"nested shell":       `exec env A=1 sh -c 'vllm serve m --port 9000'`,
	"parameters":         `vllm serve m --port 9000 "$@"`,
	"after another verb": "vllm --version; vllm serve --help >/dev/null; nice vllm serve m --port 9000",
}

var scriptEnv = []corev1.EnvVar{{Name: "PORT", Value: "9000"}, {Name: "EXTRA", Value: "--dtype half --port 9000"}}

// fakeEngines returns a PATH on which vllm and python3 print their arguments.
func fakeEngines(t *testing.T) string {
	dir := t.TempDir()
	for _, name := range []string{"vllm", "python3"} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\nprintf '<%s>' \"$@\"; echo\n"), 0o755))
	}
	return dir + ":" + os.Getenv("PATH")
}

// runContainer stands in for the kubelet, with its own reading of $(NAME).
func runContainer(t failer, path string, c corev1.Container) string {
	t.Helper()
	env, pairs := []string{"PATH=" + path}, []string{"$$", "$"}
	for _, v := range c.Env {
		env, pairs = append(env, v.Name+"="+v.Value), append(pairs, "$("+v.Name+")", v.Value)
	}
	words := slices.Concat(c.Command, c.Args)
	for i := range words {
		words[i] = strings.NewReplacer(pairs...).Replace(words[i])
	}
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Env = env
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v: %s", words, err, output)
	}
	return string(output)
}

// checkInShell runs a container before and after. Only the engine's last arguments may differ.
func checkInShell(t failer, path string, c corev1.Container) {
	t.Helper()
	pod := injected(t, podOf(c))
	if listen := sidecarOf(pod).Args[0]; listen != "--listen=:9000" {
		t.Fatalf("the limiter has %s", listen)
	}
	const added = "<--host><127.0.0.1><--port><28000>\n"
	before, after := runContainer(t, path, c), runContainer(t, path, pod.Spec.Containers[0])
	if strings.Count(after, added) != 1 || strings.Replace(after, added, "\n", 1) != before {
		t.Fatalf("before:\n%s\nafter:\n%s", before, after)
	}
}

func TestRewrittenScriptsInRealShells(t *testing.T) {
	path := fakeEngines(t)
	for name, script := range scripts {
		t.Run(name, func(t *testing.T) {
			checkInShell(t, path, corev1.Container{Command: []string{"sh", "-c", script}, Env: scriptEnv})
			checkInShell(t, path, corev1.Container{
				Command: []string{"bash", "-eo", "pipefail", "-c", "--"}, Args: []string{script, "name", "--seed", "1"}, Env: scriptEnv,
			})
		})
	}
	t.Run("array", func(t *testing.T) {
		checkInShell(t, path, corev1.Container{Command: []string{"bash", "-c", `a=(--x "1 2"); vllm serve m --port 9000 "${a[@]}"`}})
	})
	t.Run("command in parameters", func(t *testing.T) {
		checkInShell(t, path, corev1.Container{Command: []string{"sh", "-c", `echo hi; exec "$@"`, "sh"}, Args: strings.Fields("vllm serve m --port 9000")})
	})
	t.Run("script in a variable", func(t *testing.T) {
		checkInShell(t, path, corev1.Container{Command: []string{"sh", "-c", "vllm serve $(EXTRA)"}, Env: scriptEnv})
	})
}

func TestGeneratedScriptsInARealShell(t *testing.T) {
	path := fakeEngines(t)
	rapid.Check(t, func(t *rapid.T) {
		pick := func(choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "part") }
		call := pick("vllm serve m", "A=1 vllm serve 'm'", "env nice python3 -m vllm.entrypoints.openai.api_server")
		for range rapid.IntRange(0, 4).Draw(t, "words") {
			call += pick(" ", "\t", " \\\n ") + pick("--x", `"a;b"`, `'#'`, "a#b", "é", "$PORT", "$(PORT)", `"$EXTRA"`, "2>&1", `\"`, "$((1+1))")
		}
		call += " --port " + pick("9000", `"$PORT"`, "$(PORT)", "${UNSET-9000}") + pick("", " --y", " 2>&1", " $UNSET", ` ""`, " \\\n")
		script := pick("", "echo $(EXTRA); ", "# vllm serve\n", "true &&\n") +
			strings.Replace(pick("%", "{ %\n}", "(%)", "if true; then %\nfi", "case a in a) % ;; esac", "% | cat", "false || %"), "%", call, 1) +
			pick("", "\n", " # end", "; echo '$$(PORT)'", " && echo ok")
		checkInShell(t, path, corev1.Container{Command: []string{"sh", "-c", script}, Env: scriptEnv})
	})
}

// Fuzzed scripts are never run. Whatever they hold, the answer is a refusal or a patch that only inserts our flags.
func FuzzScript(f *testing.F) {
	for _, script := range scripts {
		f.Add(script, "--port 9000")
	}
	f.Fuzz(func(t *testing.T, script, extra string) {
		script, extra = strings.ToValidUTF8(script, "?"), strings.ToValidUTF8(extra, "?")
		pod := podOf(corev1.Container{
			Command: []string{"sh", "-c", script, "sh", extra},
			Env:     []corev1.EnvVar{{Name: "EXTRA", Value: extra}, {Name: "PORT", Value: "9000"}},
			EnvFrom: []corev1.EnvFromSource{{Prefix: "VLLM_", SecretRef: &corev1.SecretEnvSource{}}},
		})
		if result, refusal := Pod(pod, testOptions); refusal != nil || result.Worker {
			return
		}
		pod = injected(t, pod)
		_, port, _ := strings.Cut(sidecarOf(pod).Args[2], loopback+":")
		flags := " --host 127.0.0.1 --port " + port
		restored := strings.NewReplacer("'"+flags+"'", "", flags, "").Replace(pod.Spec.Containers[0].Command[2])
		if restored != script {
			t.Errorf("%q became %q", script, pod.Spec.Containers[0].Command[2])
		}
	})
}
