package simengine

import (
	"fmt"
	"net/http"
	"strings"
	"time"
)

func (e *Engine) health(w http.ResponseWriter, _ *http.Request) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.faults.unhealthy || e.life.Err() != nil {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
}

func (e *Engine) models(w http.ResponseWriter, _ *http.Request) {
	now := time.Now().Unix()
	owner := `"owned_by":"system"`
	if !e.config.Hosted {
		owner = fmt.Sprintf(`"owned_by":"vllm","root":%s,"parent":null,"max_model_len":%d,"permission":[{"id":"modelperm-0","object":"model_permission",`+
			`"created":%d,"allow_create_engine":false,"allow_sampling":true,"allow_logprobs":true,"allow_search_indices":false,"allow_view":true,`+
			`"allow_fine_tuning":false,"organization":"*","group":null,"is_blocking":false}]`, e.model, e.config.MaxModelLen, now)
	}
	writeJSON(w, http.StatusOK, fmt.Sprintf(`{"object":"list","data":[{"id":%s,"object":"model","created":%d,%s}]}`, e.model, now, owner))
}

func (e *Engine) metrics(w http.ResponseWriter, _ *http.Request) {
	c := e.Counters()
	e.mu.Lock()
	promptTokens, kv := e.scheduler.promptTokens, min(float64(e.scheduler.kvUsed())/float64(e.config.KVTokens), 1)
	e.mu.Unlock()
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	for _, m := range []struct {
		name, help string
		value      float64
	}{
		{"num_requests_running", "Number of requests in model execution batches.", float64(c.Running)},
		{"num_requests_waiting", "Number of requests waiting to be processed.", float64(c.Waiting)},
		{"gpu_cache_usage_perc", "GPU KV-cache usage. 1 means 100 percent usage.", kv},
		{"kv_cache_usage_perc", "KV-cache usage. 1 means 100 percent usage.", kv},
		{"num_preemptions_total", "Cumulative number of preemption from the engine.", float64(c.Preemptions)},
		{"prompt_tokens_total", "Number of prefill tokens processed.", float64(promptTokens)},
		{"generation_tokens_total", "Number of generation tokens processed.", float64(c.GeneratedTokens)},
	} {
		kind, value := "gauge", fmt.Sprintf("%.1f", m.value)
		if strings.HasSuffix(m.name, "_total") {
			kind = "counter"
		} else if m.value > 0 && m.value < 1 {
			value = fmt.Sprint(m.value)
		}
		_, _ = fmt.Fprintf(w, "# HELP vllm:%s %s\n# TYPE vllm:%[1]s %[3]s\nvllm:%[1]s{engine=\"0\",model_name=%[4]q} %[5]s\n", m.name, m.help, kind, e.config.Model, value)
	}
	_, _ = fmt.Fprintf(w, "# TYPE vllm:cache_config_info gauge\nvllm:cache_config_info{block_size=\"%d\",engine=\"0\",num_gpu_blocks=\"%d\"} 1.0\n", blockSize, e.config.KVTokens/blockSize)
}

// tokenize takes one prompt or one conversation. Like vLLM's, it ignores top-level documents and does not expand media.
func (e *Engine) tokenize(c *call) {
	e.mu.Lock()
	e.counters.Tokenized++
	e.mu.Unlock()
	var p prompt
	if text, ok := c.fields["prompt"].(string); ok {
		p = textPrompt(text)
	} else {
		p = c.conversation(nil, nil, c.first("messages"))
	}
	if !c.rejected() {
		c.reply(`{"count":%d,"max_model_len":%d,"tokens":%s,"token_strs":null}`, len(p.tokens), e.config.MaxModelLen, quote(append([]int32{}, p.tokens...)))
	}
}

// detokenize gives a text of the right length: ids are hashes, and cannot be reversed.
func (e *Engine) detokenize(c *call) {
	ids, _ := c.first("tokens").([]any)
	if p := c.tokenIDs(ids); !c.rejected() {
		c.reply(`{"prompt":"%s"}`, Text(p.length()))
	}
}
