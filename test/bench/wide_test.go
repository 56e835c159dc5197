//go:build bench

package bench

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/tokenweir/tokenweir/internal/policy"
)

func repeated(item string, n int) string { return strings.Repeat(item+",", n-1) + item }

// noise stands for a compressed recording.
func noise(size int) string {
	random := make([]byte, size)
	_, _ = rand.Read(random)
	return string(random)
}

func userSays(content string) string {
	return `{"model":"mock","max_tokens":256,"messages":[{"role":"user","content":` + content + `}]}`
}

// shapes are requests at a usual size, times a scale.
var shapes = []struct {
	name, path string
	body       func(scale int) string
}{
	{"completions", "/v1/completions", func(n int) string { return `{"prompt":"` + prose(1000*n) + `","max_tokens":256}` }},
	{"completions, token ids", "/v1/completions", func(n int) string { return `{"prompt":[` + repeated("31337", 1000*n) + `]}` }},
	{"responses", "/v1/responses", func(n int) string { return `{"input":"` + prose(1000*n) + `","max_output_tokens":256}` }},
	{"messages", "/v1/messages", func(n int) string { return userSays(`[{"type":"text","text":"` + prose(1000*n) + `"}]`) }},
	{"score", "/v1/score", func(n int) string { return `{"text_1":"q","text_2":[` + repeated(`"`+prose(500)+`"`, 10*n) + `]}` }},
	{"rerank", "/v1/rerank", func(n int) string { return `{"query":"q","documents":[` + repeated(`"`+prose(500)+`"`, 10*n) + `]}` }},
	{"pooling", "/pooling", func(n int) string { return `{"input":"` + prose(1000*n) + `"}` }},
	{"classify", "/classify", func(n int) string { return `{"input":"` + prose(1000*n) + `"}` }},
	{"tokenize", "/tokenize", func(n int) string { return `{"prompt":"` + prose(1000*n) + `"}` }},
	{"chat with no bound", chatPath, func(n int) string { return `{"messages":[{"role":"user","content":"` + prose(1000*n) + `"}]}` }},
	{"small messages", chatPath, func(n int) string {
		return `{"max_tokens":256,"messages":[` + repeated(`{"role":"user","content":"And then what happened?"}`, 100*n) + `]}`
	}},
	{"tools", chatPath, func(n int) string {
		tool := `{"type":"function","function":{"name":"find_order","description":"Finds an order by its number.","parameters":{"type":"object",` +
			`"properties":{"id":{"type":"integer"},"state":{"type":"string","enum":["open","sent","lost"]}},"required":["id"]}}}`
		return `{"max_tokens":256,"messages":[{"role":"user","content":"hi"}],"tools":[` + repeated(tool, 20*n) + `]}`
	}},
	{"Chinese", chatPath, func(n int) string {
		return userSays(`"` + strings.Repeat("敏捷的棕色狐狸跳过了懒狗。", 250*n) + `"`)
	}},
	{"escaped Chinese", chatPath, func(n int) string { return userSays(`"` + strings.Repeat(`\u654f\u6377\u7684\u68d5`, 400*n) + `"`) }},
	{"image", chatPath, func(n int) string {
		return userSays(`[{"type":"image_url","image_url":{"url":"data:image/png;base64,` + strings.Repeat("iVBORw0KGg", 100_000*n) + `"}}]`)
	}},
	{"audio", "/v1/audio/transcriptions", func(n int) string {
		return "--edge\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a.wav\"\r\n\r\n" + noise(200_000*n) +
			"\r\n--edge--\r\n"
	}},
}

func TestShapes(t *testing.T) {
	e := startEngine(t)
	nginx := startNginx(t, e)
	for _, shape := range shapes {
		t.Run(shape.name, func(t *testing.T) {
			ours := startLimiter(t, e, 1, nil)
			for _, scale := range []int{1, 10} {
				l := load{path: shape.path, body: shape.body(scale)}
				if l.connections = 64; len(l.body) > 100_000 {
					l.connections = 4
				}
				if strings.HasPrefix(l.body, "--") {
					l.contentType = "multipart/form-data; boundary=edge"
				}
				compareCPU(t, fmt.Sprintf("%s, %d KB", shape.name, len(l.body)/1000), l, nginx, &ours.target)
			}
		})
	}
	t.Run("embeddings", func(t *testing.T) {
		ours := startLimiter(t, e, 1, nil)
		for _, vectors := range []int{1, 32, 320} {
			e.vectors.Store(int64(vectors))
			l := load{path: "/v1/embeddings", body: `{"input":[` + repeated(`"`+prose(200)+`"`, vectors) + `]}`, connections: max(64/vectors, 4)}
			compareCPU(t, fmt.Sprintf("embeddings, reply of %d KB", len(embeddings(int64(vectors)))/1000), l, nginx, &ours.target)
		}
	})
}

func TestSettings(t *testing.T) {
	e := startEngine(t)
	nginx := startNginx(t, e)
	for _, n := range []int{100, 1000} {
		t.Run(fmt.Sprint("scopes ", n), func(t *testing.T) {
			compareCPU(t, fmt.Sprintf("all seven scopes, %d users and sessions", n), usersChat(n), nginx, &startLimiter(t, e, 1, allScopes).target)
		})
		t.Run(fmt.Sprint("tokens ", n), func(t *testing.T) {
			l := smallChat
			ours := startLimiter(t, e, 1, func(p *policy.Policy) { l.headers = issueTokens(t, p, n) })
			compareCPU(t, fmt.Sprintf("%d ServiceAccount tokens", n), l, nginx, &ours.target)
		})
	}
	for _, distance := range []time.Duration{time.Millisecond, 10 * time.Millisecond} {
		t.Run(fmt.Sprint("distance ", distance), func(t *testing.T) {
			ours := startLimiter(t, e, 1, func(p *policy.Policy) {
				p.Redis.Addresses = []string{startDistant(t, p.Redis.Addresses[0], distance)}
			})
			compareCPU(t, fmt.Sprintf("Redis %s away", distance), smallChat, nginx, &ours.target)
			compareLatency(t, "  median latency on a quiet pod", quietChat, nginx, &ours.target)
		})
	}
	for _, tenants := range []int{1000, 10_000} {
		t.Run(fmt.Sprint("reload ", tenants), func(t *testing.T) {
			ours := startLimiter(t, e, tenants, nil)
			steady, reloading := ours.target, ours.target
			steady.name, reloading.name = "steady", "with a reload"
			run := func(target *target) result {
				if target == &reloading {
					ours.policy.Tenants[0].Weight++
					ours.publish(t)
				}
				return smallChat.run(t, target, *roundTime)
			}
			compare(fmt.Sprintf("policy of %d tenants, CPU", tenants), "µs", func(p *target) float64 { return run(p).microsEach() }, &steady, &reloading)
			compare("  slowest request", "ms", func(p *target) float64 { return run(p).latency(1) / 1000 }, &steady, &reloading)
		})
	}
}

// TestWithoutTabs measures the cost when every request goes to Redis: on a quiet pod, or for callers near a limit.
func TestWithoutTabs(t *testing.T) {
	e := startEngine(t)
	nginx := startNginx(t, e)
	slots := func(n int64) func(*policy.Policy) {
		return func(p *policy.Policy) {
			for _, tenant := range p.Tenants {
				tenant.Limits[policy.Concurrency] = n
			}
		}
	}
	t.Run("small", func(t *testing.T) {
		compareCPU(t, "1 tenant, near its concurrency", smallChat, nginx, &startLimiter(t, e, 1, slots(80)).target)
	})
	t.Run("tenants", func(t *testing.T) {
		many := smallChat
		many.headers = keyHeaders(1000)
		compareCPU(t, "1,000 tenants, with 8 slots each", many, nginx, &startLimiter(t, e, 1000, slots(8)).target)
	})
	t.Run("scopes", func(t *testing.T) {
		ours := startLimiter(t, e, 1, func(p *policy.Policy) {
			allScopes(p)
			p.Cluster.Limits[policy.Concurrency], p.Pool.Limits[policy.Concurrency], p.Tenants[0].UserLimits[policy.Concurrency] = 80, 80, 8
		})
		compareCPU(t, "all seven scopes, near their concurrency", usersChat(100), nginx, &ours.target)
	})
	t.Run("quiet", func(t *testing.T) {
		ours := startLimiter(t, e, 1, nil)
		compareCPU(t, "quiet pod", quietChat, nginx, &ours.target)
		compareLatency(t, "  median latency", quietChat, nginx, &ours.target)
	})
}

func usersChat(users int) load {
	l := smallChat
	for i := range users {
		l.headers = append(l.headers, fmt.Sprintf("%sX-User-Id: u%d\r\nX-Session-Id: s%[2]d\r\n", keyHeaders(1)[0], i))
	}
	return l
}

func allScopes(p *policy.Policy) {
	tenant := &p.Tenants[0]
	p.Cluster.Limits, p.Pool.Limits = fiveCaps(), fiveCaps()
	tenant.PoolLimits, tenant.UserLimits, tenant.Keys[0].Limits = fiveCaps(), fiveCaps(), fiveCaps()
	tenant.Session = &policy.Session{IdleTimeout: time.Hour, Limits: policy.Limits{
		policy.MaxRequests: 1e9, policy.MaxTokens: 1e13, policy.MaxUSD: 1e15, policy.Concurrency: 1e5,
	}}
}

func issueTokens(t *testing.T, p *policy.Policy, n int) (headers []string) {
	private, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	keys, _ := json.Marshal(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: private.Public(), KeyID: "1"}}})
	p.Tokens, p.Tenants[0].ServiceAccounts = &policy.TokenIssuer{Issuer: "https://kubernetes.default.svc", Keys: keys}, []string{"bot"}
	signer, _ := jose.NewSigner(jose.SigningKey{Algorithm: jose.RS256, Key: jose.JSONWebKey{Key: private, KeyID: "1"}}, nil)
	for i := range n {
		token, err := jwt.Signed(signer).Claims(jwt.Claims{
			Issuer: p.Tokens.Issuer, Subject: "system:serviceaccount:bench:bot", Audience: jwt.Audience{policy.TokenAudience},
			Expiry: jwt.NewNumericDate(time.Now().Add(time.Hour)), ID: fmt.Sprintf("%0300d", i),
		}).Serialize()
		if err != nil {
			t.Fatal(err)
		}
		headers = append(headers, "Authorization: Bearer "+token+"\r\n")
	}
	return headers
}
