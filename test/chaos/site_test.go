package chaos

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tokenweir/tokenweir/internal/policy"
	"github.com/tokenweir/tokenweir/internal/redisconn"
	"github.com/tokenweir/tokenweir/internal/simengine"
	"github.com/tokenweir/tokenweir/internal/testkit/redistest"
)

// Every key, prompt and password in these tests holds the word secret.
const (
	secret        = "hushhush"
	engineKey     = secret + "-engine"
	redisUser     = "limiter"
	redisPassword = secret + "-redis"
)

func keyOf(tenant string) string { return "tw-" + secret + "-" + tenant }

func idOf(tenant string) string { return "chaos/" + tenant }

func checkNoSecret(t *testing.T, where, text string) {
	t.Helper()
	for line := range strings.Lines(text) {
		if strings.Contains(line, secret) {
			t.Errorf("a key, prompt or password is in %s: %.500s", where, line)
			return
		}
	}
}

// durable makes Redis store each write before it answers.
var durable = []string{"--appendonly", "yes", "--appendfsync", "always"}

// startRedis runs a single server, and returns settings that log in to it with a password.
func startRedis(t *testing.T, args ...string) (*redistest.Server, redisconn.Config) {
	t.Helper()
	server := redistest.Start(t, append([]string{"--user", redisUser, "on", ">" + redisPassword, "~*", "&*", "+@all"}, args...)...)
	config := server.Config()
	config.Username, config.Password = redisUser, redisPassword
	return server, config
}

// site is one pool: its policy folder, its pods, and the test's own connection to its Redis.
type site struct {
	t      *testing.T
	dir    string
	policy *policy.Policy
	engine simengine.Config
	pods   []*pod
	redis  *redisconn.Conn
}

func newSite(t *testing.T, redis redisconn.Config) *site {
	return &site{
		t: t, dir: t.TempDir(), redis: redistest.Open(t, redis),
		engine: simengine.Config{StepTime: 20 * time.Millisecond, MaxNumSeqs: 256},
		policy: &policy.Policy{Redis: &redis, Pool: policy.Pool{
			ID: "chaos/tiny", Capacity: policy.Capacity{SafetyPercent: 75, BurstPercent: 125, BorrowBelowPercent: 25, BorrowUpToPercent: 75},
			MaxWait: 10 * time.Second, MaxQueueLength: 1024, CachedInputPercent: 100, TokensPerMediaItem: 2048, MaxBodyBytes: 32 << 20,
			Pricing: policy.Pricing{Input: 600e6, CachedInput: 600e6, Output: 2400e6},
		}},
	}
}

// addTenant gives a tenant all five caps, far above any test's load but for those in tight.
// The result is valid until the next call.
func (s *site) addTenant(name string, tight policy.Limits) *policy.Tenant {
	limits := policy.Limits{
		policy.RequestsPerMinute: 1e6, policy.TokensPerMinute: 1e10, policy.Concurrency: 1e4, policy.USDPerDay: 1e14, policy.GPUSecondsPerDay: 1e13,
	}
	maps.Copy(limits, tight)
	// It is about noon in this zone, so no budget resets during a test.
	zone := fmt.Sprintf("Etc/GMT%+d", time.Now().UTC().Hour()-12)
	s.policy.Tenants = append(s.policy.Tenants, policy.Tenant{
		ID: idOf(name), Limits: limits, Weight: 1, MaxWait: lasting(time.Minute, s.policy.Pool.MaxWait), TimeZone: zone,
		Keys: []policy.Key{{Name: "web", Hash: policy.HashKey(keyOf(name))}},
	})
	return s.tenant(name)
}

func (s *site) tenant(name string) *policy.Tenant {
	for i := range s.policy.Tenants {
		if s.policy.Tenants[i].ID == idOf(name) {
			return &s.policy.Tenants[i]
		}
	}
	panic("no tenant is named " + name)
}

func (s *site) start(pods int) {
	s.t.Helper()
	s.write(policy.PodsFile, fmt.Append(nil, pods))
	s.publish()
	for range pods {
		s.startPod()
	}
}

func (s *site) publish() {
	s.t.Helper()
	encoded, err := policy.Encode(s.policy)
	must(s.t, err)
	s.write(policy.File, encoded)
}

// write replaces a file in one step, as the kubelet does.
func (s *site) write(name string, content []byte) {
	s.t.Helper()
	path := filepath.Join(s.dir, name)
	must(s.t, os.WriteFile(path+".new", content, 0o600))
	must(s.t, os.Rename(path+".new", path))
}

// awaitRest returns once every living limiter is idle, reaches Redis, and has stored all of its usage.
func (s *site) awaitRest() {
	s.t.Helper()
	for _, p := range s.pods {
		if p.alive() {
			for _, name := range []string{"open_holds", "body_bytes", "slots_busy", "store_degraded", "store_unreplayed", "store_dropped_total"} {
				p.awaitMetric("tokenweir_"+name, 0)
			}
		}
	}
}
