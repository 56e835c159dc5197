package chaos

import (
	"strings"
	"testing"

	"github.com/tokenweir/tokenweir/internal/policy"
)

// Every test searches its limiters' logs and metrics for secrets. This one provokes the messages most likely to hold one.
func TestErrorsHoldNoSecret(t *testing.T) {
	t.Parallel()
	server, config := startRedis(t)
	s := newSite(t, config)
	s.addTenant("steady", nil)
	s.addTenant("spent", policy.Limits{policy.USDPerDay: 0})
	s.start(1)
	p, good := s.pods[0], chat{tenant: "steady", tokens: 1}
	p.awaitOutcome(good, served)
	p.awaitOutcome(chat{tenant: "unknown", tokens: 1}, "401")
	p.awaitOutcome(chat{tenant: "spent", tokens: 1}, "429 tenant/usdPerDay")
	for _, body := range []string{
		secret, `{"messages":[{"content":"` + secret, `{"max_tokens":"` + secret + `","messages":[]}`,
		`{"chat_template":"` + secret + `","messages":[]}`, `{"messages":[` + secret + `]}`,
	} {
		if a := p.post(t.Context(), good, strings.NewReader(body), -1); a.outcome != "400" {
			t.Errorf("%s got %+v, want a 400", body, a)
		}
	}

	s.write(policy.File, []byte(`{"redis":{"password":"`+redisPassword+`"}}`))
	p.awaitMetric("tokenweir_policy_unreadable", 1)
	p.awaitOutcome(good, served)

	s.policy.Redis.Password = secret + "-wrong"
	s.publish()
	p.awaitMetric("tokenweir_policy_unreadable", 0)
	server.Do("client", "kill", "user", redisUser)
	steady := s.repeat(good)
	p.awaitMetric("tokenweir_store_degraded", 1)
	s.policy.Redis.Password = redisPassword
	s.publish()
	p.awaitMetric("tokenweir_store_degraded", 0)
	steady.stop()
	steady.only(t, "while the password was wrong", served)

	s.policy.Redis.Addresses = []string{"redis://:" + redisPassword + "@" + config.Addresses[0]}
	s.publish()
	p.awaitMetric("tokenweir_policy_unreadable", 1)
	if !strings.Contains(p.log(), "tenant/usdPerDay") {
		t.Errorf("the log that is searched lacks the refusals:\n%s", p.log())
	}
	s.checkKeys()
}
