//go:build conformance

package conformance

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/tokenweir/tokenweir/internal/cli/calibrate/load"
	"github.com/tokenweir/tokenweir/internal/policy"
	"github.com/tokenweir/tokenweir/internal/testkit/rig"
)

func (v vllm) testPythonClient(t *testing.T) {
	r := v.limitWith(t, rig.Tenant("a", policy.Limits{policy.RequestsPerMinute: 6, policy.RequestBurst: 1, policy.RequestsPerDay: 2}))
	python := filepath.Join(os.Getenv("VLLM_PREFIX"), "bin", "python")
	output, err := exec.CommandContext(t.Context(), python, "client.py", r.URL(0)+"/v1", rig.Key("a")).CombinedOutput()
	if want := "served after 1\nserved after 2\ninsufficient_quota after 1\n"; err != nil || string(output) != want {
		t.Errorf("%v:\n%s", err, output)
	}
}

const traceLength = 200

// traceSizes returns the first lengths of Azure's conversation trace, or else seeded ones of a like spread.
func traceSizes(t *testing.T) []load.Size {
	t.Helper()
	data := os.Getenv("TOKENWEIR_DATA")
	if data == "" {
		t.Log("TOKENWEIR_DATA is not set: using seeded lengths")
		random, sizes := rand.New(rand.NewPCG(1, 1)), make([]load.Size, traceLength)
		for i := range sizes {
			sizes[i] = load.Size{Prompt: 20 + random.IntN(2000), Output: 1 + random.IntN(450)}
		}
		return sizes
	}
	t.Log("using the lengths of Azure's conversation trace")
	file, err := os.Open(filepath.Join(data, "traces", "AzureLLMInferenceTrace_conv.csv"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	sizes, err := load.ReadTrace(file)
	if err != nil {
		t.Fatal(err)
	}
	return sizes[:traceLength]
}

// testTrace replays a trace's lengths with OpenAI's Go client, every other request as a stream.
func (v vllm) testTrace(t *testing.T) {
	r := v.limit(t, policy.Limits{
		policy.RequestsPerMinute: 10_000, policy.TokensPerMinute: 1e6, policy.Concurrency: 40,
		policy.USDPerDay: 100 * rig.Dollar, policy.GPUSecondsPerDay: 3600e6,
	})
	sizes := traceSizes(t)
	charged, counted := v.measure(t, r, func() {
		var calls sync.WaitGroup
		running := make(chan struct{}, 32)
		for i, size := range sizes {
			running <- struct{}{}
			calls.Go(func() {
				defer func() { <-running }()
				if err := replay(t, r.URL(i/2), size, i%2 == 0); err != nil {
					t.Errorf("request %d: %v", i, err)
				}
			})
		}
		calls.Wait()
	})
	t.Logf("charged %+v, and vLLM counts %+v", charged, counted)
	if charged != counted || counted.output == 0 {
		t.Error("the charge differs")
	}
}

func replay(t *testing.T, url string, size load.Size, stream bool) error {
	client := openai.NewClient(option.WithBaseURL(url+"/v1"), option.WithAPIKey(rig.Key("a")),
		option.WithJSONSet("ignore_eos", true), option.WithMaxRetries(0))
	params := openai.ChatCompletionNewParams{
		Model: "tiny", MaxTokens: openai.Int(int64(size.Output)),
		Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(strings.Repeat(" the", size.Prompt))},
	}
	if !stream {
		_, err := client.Chat.Completions.New(t.Context(), params)
		return err
	}
	chunks := client.Chat.Completions.NewStreaming(t.Context(), params)
	defer chunks.Close()
	for chunks.Next() {
		if chunks.Current().JSON.Usage.Valid() {
			t.Error("got usage that was not asked for")
		}
	}
	return chunks.Err()
}
