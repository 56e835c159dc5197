package inject

import (
	"math"
	"regexp"
	"strconv"
	"strings"
)

// flag is one of vLLM's options. Its parser takes any unambiguous prefix of a name, and underscores for dashes.
type flag struct{ name, shortest, alias string }

var (
	flagHost          = flag{name: "--host", shortest: "--ho"}
	flagPort          = flag{name: "--port", shortest: "--por"}
	flagAPIKey        = flag{name: "--api-key", shortest: "--api-k"}
	flagRootPath      = flag{name: "--root-path", shortest: "--roo"}
	flagConfig        = flag{name: "--config"}
	flagHelp          = flag{name: "--help", alias: "-h"}
	flagHeadless      = flag{name: "--headless", shortest: "--hea"}
	flagMaxSeqs       = flag{name: "--max-num-seqs", shortest: "--max-num-s"}
	flagBatchedTokens = flag{name: "--max-num-batched-tokens", shortest: "--max-num-b"}
	flagTensorSize    = flag{name: "--tensor-parallel-size", shortest: "--tensor-p", alias: "-tp"}
	flagPipelineSize  = flag{name: "--pipeline-parallel-size", shortest: "--pip", alias: "-pp"}
	flagDataSize      = flag{name: "--data-parallel-size", alias: "-dp"}
	flagDataLocalSize = flag{name: "--data-parallel-size-local", shortest: "--data-parallel-size-", alias: "-dpl"}
	flagDataRank      = flag{name: "--data-parallel-rank", shortest: "--data-parallel-ra", alias: "-dpn"}
	flagExternalLB    = flag{name: "--data-parallel-external-lb", shortest: "--data-parallel-e", alias: "-dpe"}
	flagHybridLB      = flag{name: "--data-parallel-hybrid-lb", shortest: "--data-parallel-h", alias: "-dph"}
	flagMultiPort     = flag{name: "--data-parallel-multi-port-external-lb", shortest: "--data-parallel-m"}
	flagSocket        = flag{name: "--uds", shortest: "--ud"}
	flagTLSKey        = flag{name: "--ssl-keyfile", shortest: "--ssl-k"}
	flagTLSCert       = flag{name: "--ssl-certfile", shortest: "--ssl-certf"}
	flagGRPC          = flag{name: "--grpc"}
	flagGRPCPort      = flag{name: "--grpc-port", shortest: "--grpc-"}
	flagModel         = flag{name: "--model"}
	flagModelLength   = flag{name: "--max-model-len", shortest: "--max-mo"}
	flagMemoryShare   = flag{name: "--gpu-memory-utilization", shortest: "--gpu-m"}
)

func (f flag) matches(name string) bool {
	name = strings.ReplaceAll(name, "_", "-")
	if name == f.name || name == f.alias {
		return true
	}
	return f.shortest != "" && strings.HasPrefix(name, f.shortest) && strings.HasPrefix(f.name, name)
}

// arguments are the words that vLLM is given.
type arguments []string

// value returns the flag's last value, which is the one that counts.
func (a arguments) value(f flag) (value string, given bool) {
	for i, word := range a {
		name, attached, hasValue := strings.Cut(word, "=")
		if !strings.HasPrefix(name, "-") || !f.matches(name) {
			continue
		}
		value, given = attached, true
		if !hasValue && i+1 < len(a) {
			value = a[i+1]
		}
	}
	return value, given
}

func (a arguments) has(flags ...flag) bool {
	for _, f := range flags {
		if _, given := a.value(f); given {
			return true
		}
	}
	return false
}

var countPattern = regexp.MustCompile(`^(\d{1,9}(?:\.\d{1,3})?)([kKmM]?)$`)

// count reads a whole number as vLLM does, where 1k is 1000 and 1K is 1024. It is 0 when absent or unreadable.
func (a arguments) count(f flag) int {
	text, _ := a.value(f)
	match := countPattern.FindStringSubmatch(text)
	if match == nil {
		return 0
	}
	number, _ := strconv.ParseFloat(match[1], 64)
	number *= map[string]float64{"": 1, "k": 1e3, "K": 1 << 10, "m": 1e6, "M": 1 << 20}[match[2]]
	return int(min(number, math.MaxInt32))
}

var flagListName = regexp.MustCompile(`(?i)ARG|FLAG|OPT|PARAM`)

// mayHideFlags is true when more flags can come from a file, or from a word such as $EXTRA_ARGS.
func (a arguments) mayHideFlags() bool {
	for i, word := range a {
		if !strings.HasPrefix(word, unknownOpen) {
			continue
		}
		isModelOrValue := i == 0 || strings.HasPrefix(a[i-1], "-") && !strings.Contains(a[i-1], "=")
		if !isModelOrValue || flagListName.MatchString(word) {
			return true
		}
	}
	return a.has(flagConfig)
}

// ranks is how many data-parallel engines answer through this one HTTP server.
func (a arguments) ranks() int {
	switch {
	case a.has(flagDataRank, flagExternalLB):
		return 1
	case a.has(flagHybridLB):
		return max(1, a.count(flagDataLocalSize))
	}
	return max(1, a.count(flagDataSize))
}
