package chaos

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"
)

var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 32}, Timeout: 3 * time.Minute}

// chat is a request for exactly so many tokens.
type chat struct {
	tenant string
	tokens int
	stream bool
	// hangUpAfter, if set, is the number of events after which the client leaves.
	hangUpAfter int
	header      http.Header
}

func (c chat) body() string {
	options := ""
	if c.stream {
		options = `"stream":true,"stream_options":{"include_usage":true},`
	}
	return fmt.Sprintf(`{%s"max_tokens":%d,"ignore_eos":true,"messages":[{"role":"user","content":"Repeat %s."}]}`, options, c.tokens, secret)
}

// The outcomes that are not refusals. A refusal is its status and the limit it names, such as "429 tenant/concurrency".
const (
	served = "served"
	hungUp = "hung up"
	broken = "broken"
)

type answer struct {
	outcome string
	// detail is a refusal's body, or what broke.
	detail     string
	retryAfter string
	// used is the engine's count, as the reply gave it.
	used count
	// stall is the longest that the client went without a byte.
	stall time.Duration
}

func (p *pod) chat(ctx context.Context, c chat) answer {
	return p.post(ctx, c, strings.NewReader(c.body()), int64(len(c.body())))
}

// post sends a body of the caller's own. A length of -1 sends it in chunks.
func (p *pod) post(ctx context.Context, c chat, body io.Reader, length int64) (a answer) {
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+p.address+"/v1/chat/completions", body)
	request.ContentLength = length
	maps.Copy(request.Header, c.header)
	request.Header.Set("Authorization", "Bearer "+keyOf(c.tenant))
	request.Header.Set("Content-Type", "application/json")
	last := time.Now()
	heard := func() { a.stall, last = max(a.stall, time.Since(last)), time.Now() }
	response, err := client.Do(request)
	heard()
	if err != nil {
		a.outcome, a.detail = broken, err.Error()
		return a
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		refusal, _ := io.ReadAll(response.Body)
		a.outcome = strings.TrimSpace(fmt.Sprint(response.StatusCode, " ", response.Header.Get("X-Tokenweir-Limit")))
		a.detail, a.retryAfter = string(refusal), response.Header.Get("Retry-After")
		return a
	}
	lines := bufio.NewScanner(response.Body)
	lines.Buffer(nil, 4<<20)
	for events := 0; lines.Scan(); {
		heard()
		if len(lines.Bytes()) == 0 {
			continue
		}
		if events++; events == c.hangUpAfter {
			a.outcome = hungUp
			return a
		}
		var reply struct {
			Usage struct {
				Input  int64 `json:"prompt_tokens"`
				Output int64 `json:"completion_tokens"`
			}
		}
		if json.Unmarshal(bytes.TrimPrefix(lines.Bytes(), []byte("data: ")), &reply) == nil && reply.Usage.Input > 0 {
			a.used = priced(1, reply.Usage.Input, reply.Usage.Output)
		}
	}
	if a.outcome = served; lines.Err() != nil || a.used == (count{}) {
		a.outcome, a.detail = broken, fmt.Sprint("the reply was cut: ", lines.Err())
	}
	return a
}

// awaitOutcome repeats a request until it ends as wanted.
func (p *pod) awaitOutcome(c chat, want string) (used count) {
	p.t.Helper()
	eventually(p.t, func() error {
		a := p.chat(p.t.Context(), c)
		if used = used.plus(a.used); a.outcome != want {
			return fmt.Errorf("%s got %s, want %s: %s", c.tenant, a.outcome, want, a.detail)
		}
		return nil
	})
	return used
}

// tally sums up answers.
type tally struct {
	mu       sync.Mutex
	outcomes map[string]int
	examples map[string]answer
	used     count
	stall    time.Duration
}

func newTally() *tally { return &tally{outcomes: map[string]int{}, examples: map[string]answer{}} }

func (y *tally) add(a answer) {
	y.mu.Lock()
	defer y.mu.Unlock()
	y.outcomes[a.outcome]++
	y.examples[a.outcome], y.used, y.stall = a, y.used.plus(a.used), max(y.stall, a.stall)
}

func (y *tally) await(t *testing.T, outcome string, least int) {
	t.Helper()
	eventually(t, func() error {
		y.mu.Lock()
		defer y.mu.Unlock()
		if y.outcomes[outcome] < least {
			return fmt.Errorf("want %d times %s, got %v: %v", least, outcome, y.outcomes, y.examples)
		}
		return nil
	})
}

// only requires that there were answers, and that each had one of these outcomes.
func (y *tally) only(t *testing.T, who string, allowed ...string) {
	t.Helper()
	t.Logf("%s: %v", who, y.outcomes)
	if len(y.outcomes) == 0 {
		t.Errorf("%s got no answer", who)
	}
	others := maps.Clone(y.examples)
	for _, outcome := range allowed {
		delete(others, outcome)
	}
	for outcome, example := range others {
		t.Errorf("%s got %s %d times, such as: %s", who, outcome, y.outcomes[outcome], example.detail)
	}
}

// load is a set of clients that each repeat a request. Its tally may be read after stop.
type load struct {
	*tally
	// stop lets the open requests finish.
	stop func()
}

// repeat starts a client on every pod for each of the chats.
func (s *site) repeat(chats ...chat) load {
	var clients []func() answer
	for _, p := range s.pods {
		for _, c := range chats {
			clients = append(clients, func() answer { return p.chat(s.t.Context(), c) })
		}
	}
	return startLoad(s.t, clients...)
}

func startLoad(t *testing.T, clients ...func() answer) load {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	l := load{newTally(), func() { cancel(); running.Wait() }}
	t.Cleanup(l.stop)
	for _, send := range clients {
		running.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
				l.add(send())
			}
		})
	}
	return l
}

// mixed is short calls of both kinds, and streams that last long enough to be renewed.
func mixed(tenant string) []chat {
	return []chat{{tenant: tenant, tokens: 2}, {tenant: tenant, tokens: 5, stream: true}, {tenant: tenant, tokens: 80, stream: true}}
}
