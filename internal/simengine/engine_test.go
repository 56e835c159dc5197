package simengine_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"math"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tokenweir/tokenweir/internal/simengine"
	"github.com/tokenweir/tokenweir/internal/testkit/pipenet"
)

const (
	chat        = "/v1/chat/completions"
	completions = "/v1/completions"
	hello       = `"messages":[{"role":"user","content":"hello"}]`
	helloTokens = 10
)

func completion(prompt, output int, extra string) string {
	return fmt.Sprintf(`{"prompt":%q,"max_tokens":%d,"ignore_eos":true%s}`, simengine.Text(prompt), output, extra)
}

func TestRequestsAreReadAsVLLMReadsThem(t *testing.T) {
	for _, c := range []struct {
		path, body     string
		status         int
		prompt, output int64
	}{
		{chat, `{` + hello + `}`, 200, helloTokens, 256},
		{chat, `{` + hello + `,"ignore_eos":true}`, 200, helloTokens, 1000 - helloTokens},
		{chat, `{` + hello + `,"min_tokens":300}`, 200, helloTokens, 300},
		{chat, `{` + hello + `,"max_tokens":2,"max_completion_tokens":50}`, 200, helloTokens, 50},
		{chat, `{` + hello + `,"max_tokens":2,"max_completion_tokens":0}`, 200, helloTokens, 2},
		{chat, `{` + hello + `,"max_tokens":" 5_0 ","n":"3"}`, 200, helloTokens, 150},
		{chat, `{` + hello + `,"max_tokens":true,"n":null,"stream":"Y"}`, 200, helloTokens, 1},
		{chat, `{` + hello + `,"max_tokens":1,"max\u005ftokens":5e1,"MAX_TOKENS":7}`, 200, helloTokens, 50},
		{chat, `{"messages":[{"role":"user","content":[{"type":"text","text":"hello"},{"type":"image_url"}]}],"max_tokens":1}`, 200, helloTokens + 576, 1},
		{chat, `{` + hello + `,"max_tokens":"5e1"}`, 400, 0, 0},
		{chat, `{` + hello + `,"max_tokens":50.5}`, 400, 0, 0},
		{chat, `{` + hello + `,"max_tokens":0}`, 400, 0, 0},
		{chat, `{` + hello + `,"max_tokens":991}`, 400, 0, 0},
		{chat, `{` + hello + `,"n":0}`, 400, 0, 0},
		{chat, `{` + hello + `,"stream":2}`, 400, 0, 0},
		{chat, `{` + hello + `,"stream_options":{"include_usage":true}}`, 400, 0, 0},
		{chat, `{` + hello + `} x`, 400, 0, 0},
		{chat, `{}`, 400, 0, 0},
		{completions, `{"prompt":["10","11"],"n":2}`, 200, 2, 4 * 16},
		{completions, `{"prompt":[10,"11",12.0]}`, 200, 3, 16},
		{completions, `{"prompt":"a","max_tokens":null}`, 500, 1, 256},
		{completions, `{"prompt":"a","max_tokens":0,"echo":true}`, 200, 1, 1},
		{completions, completion(100, 5, `,"truncate_prompt_tokens":7`), 200, 7, 5},
		{"/v1/responses", `{"input":"hello","max_tokens":1,"max_output_tokens":9}`, 200, helloTokens, 9},
		{"/v1/messages", `{` + hello + `,"max_tokens":9,"stream":true}`, 200, helloTokens, 9},
		{"/v1/messages", `{` + hello + `}`, 400, 0, 0},
		{"/v1/embeddings", `{"input":[[1,2],[3]]}`, 200, 3, 0},
		{"/pooling", `{` + hello + `}`, 200, helloTokens, 0},
		{"/classify", `{"input":"a b"}`, 200, 2, 0},
		{"/v2/rerank", `{"query":"a b","documents":["c","d","e"],"top_n":1}`, 200, 9, 0},
		{"/v1/score", `{"queries":["a","b"],"documents":["c","d","e"]}`, 400, 0, 0},
	} {
		engine := simengine.New(simengine.Config{Instant: true, MaxModelLen: 1000})
		w := send(engine, http.MethodPost, c.path, c.body)
		if got := engine.Counters(); w.Code != c.status || got.PromptTokens != c.prompt || got.GeneratedTokens != c.output {
			t.Errorf("%s %s: status %d, %d in, %d out; want %d, %d, %d", c.path, c.body, w.Code, got.PromptTokens, got.GeneratedTokens, c.status, c.prompt, c.output)
		}
	}
}

func TestTranscriptionReportsSeconds(t *testing.T) {
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	file, _ := form.CreateFormFile("file", "a.wav")
	_, _ = file.Write(make([]byte, 80_000))
	_ = form.Close()
	r, w := newRequest(http.MethodPost, "/v1/audio/transcriptions", body.String()), httptest.NewRecorder()
	r.Header.Set("Content-Type", form.FormDataContentType())
	simengine.New(simengine.Config{Instant: true}).ServeHTTP(w, r)
	if !strings.HasSuffix(w.Body.String(), `"usage":{"type":"duration","seconds":3}}`) {
		t.Errorf("got %s", w.Body)
	}
}

// together sends the same request n times at once, and returns how long they all take.
func together(engine *simengine.Engine, n int, body string) time.Duration {
	start := time.Now()
	var group sync.WaitGroup
	engine.Pause()
	for range n {
		group.Go(func() { send(engine, http.MethodPost, completions, body) })
	}
	synctest.Wait()
	engine.Resume()
	group.Wait()
	return time.Since(start)
}

func TestStepTimes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const step, decode, prefill = 10 * time.Millisecond, 150 * time.Microsecond, 80 * time.Microsecond
		engine := simengine.New(simengine.Config{})
		alone, batched := together(engine, 1, completion(5000, 11, "")), together(engine, 20, completion(10, 11, ""))
		if want := 3*step + 5000*prefill + 10*(step+decode); alone != want {
			t.Errorf("a long prompt took %v, want %v", alone, want)
		}
		if want := step + 200*prefill + 10*(step+20*decode); batched != want {
			t.Errorf("a batch took %v, want %v", batched, want)
		}
		if busy := engine.Counters().BusyTime; busy != alone+batched {
			t.Errorf("busy for %v, want %v", busy, alone+batched)
		}
	})
}

func TestSequenceAndCacheLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := simengine.Config{MaxNumSeqs: 8}
		engine := simengine.New(config)
		rate := 80 / together(engine, 80, completion(100, 50, "")).Seconds()
		if c := engine.Counters(); c.MostRunning != 8 || c.MostOpen != 80 || math.Abs(rate/config.PeakRate(100, 50)-1) > 0.02 {
			t.Errorf("%.2f requests a second against a peak of %.2f; %+v", rate, config.PeakRate(100, 50), c)
		}

		engine = simengine.New(simengine.Config{MaxModelLen: 1000, KVTokens: 1000})
		together(engine, 10, completion(200, 100, ""))
		if c := engine.Counters(); c.MostRunning != 5 || c.Preemptions == 0 || c.PromptTokens != 2000 || c.GeneratedTokens != 1000 {
			t.Errorf("with room for five prompts: %+v", c)
		}
	})
}

func TestHangUpAborts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		engine := simengine.New(simengine.Config{})
		defer engine.Close()
		listener, stop := pipenet.Serve(engine)
		defer stop()
		response, err := listener.Client().Post("http://engine"+completions, "application/json", strings.NewReader(completion(10, 4096, `,"stream":true`)))
		if err != nil {
			t.Fatal(err)
		}
		lines := bufio.NewScanner(response.Body)
		for range 2 * 40 {
			lines.Scan()
		}
		response.Body.Close()
		time.Sleep(time.Minute)
		if c := engine.Counters(); c.GeneratedTokens != 40 || c.Aborted != 1 || c.Open != 0 {
			t.Errorf("after 40 tokens: %+v", c)
		}
	})
}

func TestFaults(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		engine := simengine.New(simengine.Config{})
		defer engine.Close()
		listener, stop := pipenet.Serve(engine)
		defer stop()
		client := listener.Client()
		client.Timeout = time.Minute
		status := func() int {
			response, err := client.Post("http://engine"+completions, "application/json", strings.NewReader(completion(10, 10, "")))
			if err != nil {
				return 0
			}
			defer response.Body.Close()
			_, _ = io.Copy(io.Discard, response.Body)
			return response.StatusCode
		}
		for fault, want := range map[simengine.Fault]int{{Status: 502}: 502, {Hang: true}: 0, {Reset: true}: 0, {FailAfter: 3}: 500, {CutAfter: 3}: 0} {
			fault.Times = 1
			engine.Inject(fault)
			if struck, next := status(), status(); struck != want || next != http.StatusOK {
				t.Errorf("%+v: got %d then %d, want %d then 200", fault, struck, next, want)
			}
		}
	})
}

func TestMetricsCountAPromptForEachChoice(t *testing.T) {
	engine := simengine.New(simengine.Config{Instant: true})
	send(engine, http.MethodPost, completions, completion(7, 5, `,"n":3`))
	page := send(engine, http.MethodGet, "/metrics", "").Body.String()
	for name, value := range map[string]string{"prompt_tokens_total": "21.0", "generation_tokens_total": "15.0", "num_requests_waiting": "0.0"} {
		if line := "\nvllm:" + name + `{engine="0",model_name="tiny"} ` + value + "\n"; !strings.Contains(page, line) {
			t.Errorf("no %q in\n%s", line, page)
		}
	}
}
