package inject

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// launch is one place where a container starts vLLM.
type launch struct {
	args arguments
	// keyVariable is VLLM_API_KEY as this launch sees it, or empty.
	keyVariable string
	// foreign is true for an entry point that does not speak the OpenAI API.
	foreign bool
	// In a script, flags go at offset, inside one level of quotes if the script hands the command on as a string.
	offset int
	quoted bool
}

// joining is whether a container starts as a worker for an engine in another pod.
type joining int

const (
	joinsNever joining = iota
	joinsInBranch
	joinsAlways
)

// command is what one container runs, as far as the pod spec shows.
type command struct {
	index     int
	container *corev1.Container
	env       *environment
	// words are the container's command and args, after the kubelet's expansion.
	words []string
	// script is the index of the word that holds the launches, or -1 if the words themselves are the launch.
	script   int
	launches []launch
	joins    joining
	// guessed is true if only a hint says that the image's entrypoint is vLLM.
	guessed bool
}

func readCommand(index int, c *corev1.Container, chosen bool) *command {
	cmd := &command{index: index, container: c, env: newEnvironment(c), script: -1}
	for _, word := range slices.Concat(c.Command, c.Args) {
		cmd.words = append(cmd.words, cmd.env.expand(word))
	}
	sh := newShell(cmd.env)
	if at := scriptIndex(cmd.words); at >= 0 {
		sh.parameters = cmd.words[at+1:]
		sh.read(cmd.words[at])
		cmd.script = at
		// In `sh -c 'exec "$@"' sh vllm serve`, flags belong after the parameters.
		if len(sh.launches) == 1 && sh.launchedParameters {
			cmd.script = -1
		}
	} else if !sh.readWords(cmd.words, 0) && len(c.Command) == 0 {
		cmd.readEntrypoint(sh, chosen)
	}
	cmd.launches, cmd.joins = sh.launches, sh.joins
	return cmd
}

// readEntrypoint handles args without a command, where the program is known only to the image.
func (c *command) readEntrypoint(sh *shell, chosen bool) {
	args := arguments(c.words)
	if len(args) == 0 || isProgram(args[0]) {
		return
	}
	named := strings.Contains(path.Base(c.container.Image), "vllm")
	startsWithModel := !strings.HasPrefix(args[0], "-") && (args[0] == "serve" || !isKnown(args[0]) || strings.Contains(args[0], "/"))
	certain := args.has(flagTensorSize, flagModelLength, flagMemoryShare, flagMaxSeqs) ||
		named && (startsWithModel || args.has(flagModel, flagConfig))
	if certain || chosen || args.has(flagModel) {
		c.guessed = !certain
		sh.addLaunch(launch{args: args}, nil)
	}
}

func isProgram(word string) bool {
	name := path.Base(word)
	return isShell(name) || strings.HasPrefix(name, "python") || name == "ray" ||
		strings.HasSuffix(name, ".sh") || strings.HasSuffix(name, ".py")
}

func isShell(name string) bool {
	return slices.Contains([]string{"sh", "bash", "dash", "ash", "ksh", "zsh"}, name)
}

// scriptIndex finds the string that a shell is told to run, or returns -1.
func scriptIndex(words []string) int {
	shell := slices.IndexFunc(words, func(word string) bool { return isShell(path.Base(word)) })
	// With no shell among the words, a leading -c is meant for one that is the image's entrypoint.
	if len(words) > 0 && words[0] == "-c" {
		shell = -1
	} else if shell < 0 {
		return -1
	}
	runsString := false
	for i := shell + 1; i < len(words); i++ {
		switch word := words[i]; {
		case strings.HasPrefix(word, "--"):
		case strings.HasPrefix(word, "-") || strings.HasPrefix(word, "+"):
			runsString = runsString || strings.Contains(word, "c")
			if strings.ContainsAny(word, "oO") {
				i++
			}
		case runsString:
			return i
		default:
			return -1
		}
	}
	return -1
}

// findLaunch finds vLLM's server among the words, which may begin with a wrapper, and returns where its name stands.
func findLaunch(words []string) (found launch, at int) {
	for i, word := range words {
		rest := words[i+1:]
		module := strings.ReplaceAll(strings.TrimSuffix(word, ".py"), "/", ".")
		switch {
		case path.Base(word) == "vllm" || strings.HasSuffix(module, "vllm.entrypoints.cli.main"):
			if len(rest) > 0 && rest[0] == "serve" {
				return launch{args: rest[1:]}, i
			}
		case strings.HasSuffix(module, "vllm.entrypoints.openai.api_server"):
			return launch{args: rest}, i
		case strings.HasSuffix(module, "vllm.entrypoints.grpc_server"), strings.HasSuffix(module, "vllm.entrypoints.api_server"):
			return launch{args: rest, foreign: true}, i
		}
	}
	return launch{}, -1
}

// joinsRay recognises the usual ways to start a Ray worker.
func joinsRay(words []string) bool {
	for i := 0; i+1 < len(words); i++ {
		switch name := path.Base(words[i]); {
		case name == "multi-node-serving.sh" && words[i+1] == "worker":
			return true
		case name == "ray" && words[i+1] == "start":
			return arguments(words).has(flag{name: "--address"})
		}
	}
	return false
}
