package accounting

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/tokenweir/tokenweir/internal/policy"
	"github.com/tokenweir/tokenweir/internal/testkit/rig"
)

const engineKey = "the-engines-own-key"

func withKey(call rig.Call, key string) rig.Call {
	call.Key = key
	return call
}

// guarded gives the engine an API key of its own, which the limiter knows.
func guarded(config rig.Config) rig.Config {
	config.Engine.APIKey, config.Options.UpstreamKey = engineKey, engineKey
	return config
}

func TestKeys(t *testing.T) {
	var engine recorder
	p := unlimited()
	p.Tenants[0].Keys[0].ExpiresAt = time.Date(2000, 1, 1, 1, 0, 0, 0, time.UTC)
	virtual(t, p, guarded(engine.config()), func(t *testing.T, r *rig.Rig) {
		call := chat(5, 5)
		for _, key := range []string{"", "wrong", engineKey} {
			rejected(t, r.Do(withKey(call, key)), http.StatusUnauthorized, "invalid_api_key")
		}
		rejected(t, r.Do(withKey(generate(messagesPath, 5, 5), "wrong")), http.StatusUnauthorized, "authentication_error")
		rejected(t, r.Do(withKey(post("/tokenize", `{"prompt":"a"}`), "")), http.StatusUnauthorized, "invalid_api_key")
		served(t, r.Do(rig.Call{Path: "/health"}))
		served(t, r.Do(rig.Call{Path: "/v1/models"}.As("a")))

		served(t, r.Do(withKey(call, "").With("x-api-key", rig.Key("a"))))
		if header, _ := engine.last(); header.Get("Authorization") != "Bearer "+engineKey || header.Get("X-Api-Key") != "" {
			t.Errorf("the engine saw %v", header)
		}
		r.Restart(time.Hour)
		rejected(t, r.Do(call), http.StatusUnauthorized, "expired")
	})
}

func TestOneFrontEndKeyChargesThreeTeams(t *testing.T) {
	one := policy.Limits{policy.RequestsPerDay: 2}
	p := rig.Policy(rig.Tenant("a", nil), rig.Tenant("red", one), rig.Tenant("green", one), rig.Tenant("blue", one), rig.Tenant("private", nil))
	p.Tenants[0].Keys[0].ActsFor = []string{rig.TenantID("red"), rig.TenantID("green"), rig.TenantID("blue")}
	p.Tenants[2].Users, p.Tenants[3].Users, p.Tenants[4].Users = []string{"gil@example.com"}, []string{"bea@example.com"}, []string{"pat@example.com"}
	virtual(t, p, instant, func(t *testing.T, r *rig.Rig) {
		for range 2 {
			served(t, r.Do(exact(100, 1).With("X-Tokenweir-Tenant", "red")))
			served(t, r.Do(exact(200, 1).With("X-OpenWebUI-User-Email", "Gil@example.com")))
			served(t, r.Do(exact(300, 1, `,"user":"bea@example.com"`)))
		}
		refused(t, r.Do(exact(1, 1).With("X-Tokenweir-Tenant", "red")), "tenant/requestsPerDay")
		// A tenant that the key does not select is never charged, and an ordinary key acts for nobody.
		served(t, r.Do(exact(3, 1).With("X-Tokenweir-Tenant", "private")))
		served(t, r.Do(exact(4, 1).With("X-User-Id", "pat@example.com")))
		refused(t, r.Do(exact(1, 1).As("red").With("X-Tokenweir-Tenant", "private")), "tenant/requestsPerDay")
		for tenant, want := range map[string]int64{"red": 200, "green": 400, "blue": 600, "a": 7, "private": 0} {
			if got := r.Bill(tenant).InputTokens; got != want {
				t.Errorf("%s was charged %d tokens, want %d", tenant, got, want)
			}
		}
	})
}

func TestServiceAccountTokens(t *testing.T) {
	const issuer, subject = "https://issuer.test", "system:serviceaccount:test:chatbot"
	newKey := func() jose.JSONWebKey {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		if err != nil {
			t.Fatal(err)
		}
		return jose.JSONWebKey{Key: key, KeyID: "1", Algorithm: string(jose.ES256)}
	}
	clusterKey, otherKey := newKey(), newKey()
	keys, err := json.Marshal(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{clusterKey.Public()}})
	if err != nil {
		t.Fatal(err)
	}
	p := unlimited()
	p.Tokens, p.Tenants[0].ServiceAccounts = &policy.TokenIssuer{Issuer: issuer, Keys: keys}, []string{"chatbot"}
	virtual(t, p, instant, func(t *testing.T, r *rig.Rig) {
		call := func(key jose.JSONWebKey, issuer, subject, audience string) rig.Call {
			signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: key}, nil)
			if err != nil {
				t.Fatal(err)
			}
			token, err := jwt.Signed(signer).Claims(jwt.Claims{
				Issuer: issuer, Subject: subject, Audience: jwt.Audience{audience}, Expiry: jwt.NewNumericDate(time.Now().Add(time.Minute)),
			}).Serialize()
			if err != nil {
				t.Fatal(err)
			}
			return withKey(exact(70, 30), token)
		}
		good := call(clusterKey, issuer, subject, policy.TokenAudience)
		served(t, r.Do(good))
		for _, bad := range []rig.Call{
			call(clusterKey, issuer, subject, "api"),
			call(otherKey, issuer, subject, policy.TokenAudience),
			call(clusterKey, "https://other.test", subject, policy.TokenAudience),
			call(clusterKey, issuer, "system:serviceaccount:elsewhere:chatbot", policy.TokenAudience),
		} {
			rejected(t, r.Do(bad), http.StatusUnauthorized, "invalid_api_key")
		}
		time.Sleep(61 * time.Second)
		rejected(t, r.Do(good), http.StatusUnauthorized, "expired")
		if rows := r.Rows("a"); len(rows) != 1 || rows[0].Key.Key != "serviceaccount:chatbot" || rows[0].InputTokens != 70 {
			t.Errorf("%+v", rows)
		}
	})
}

func TestObserveCountsWhatEnforceWouldDo(t *testing.T) {
	for _, onPool := range []bool{true, false} {
		p := rig.Policy(rig.Tenant("a", policy.Limits{policy.RequestsPerDay: 1}))
		p.Pool.MaxOutputTokens, p.Pool.Observe, p.Tenants[0].Observe = 10, onPool, !onPool
		virtual(t, p, guarded(instant), func(t *testing.T, r *rig.Rig) {
			for range 3 {
				served(t, r.Do(exact(70, 30)))
			}
			billMatchesEngine(t, r)
			if row := r.Rows("a")[0]; row.OutputTokens != 90 || row.Refusals != 0 || row.WouldRefuse["tenant/requestsPerDay"] != 2 {
				t.Errorf("%+v", row)
			}
			served(t, r.Do(chat(5, 5, `,"priority":1`)))
			// The engine's own key goes on guarding it.
			rejected(t, r.Do(withKey(chat(5, 5), "wrong")), http.StatusUnauthorized, "error")
			if got := r.Do(withKey(chat(5, 5), engineKey)).Status == http.StatusOK; got != onPool {
				t.Errorf("pool observed: %v, but the engine's key was served: %v", onPool, got)
			}
		})
	}
}

func TestTheDefaultTenantPaysForOtherCallers(t *testing.T) {
	p := rig.Policy(rig.Tenant("a", policy.Limits{policy.RequestsPerDay: 2}), rig.Tenant("b", nil))
	p.Pool.DefaultTenant, p.Tenants[1].Keys[0].ExpiresAt = rig.TenantID("a"), time.Unix(1, 0)
	virtual(t, p, guarded(instant), func(t *testing.T, r *rig.Rig) {
		for range 5 {
			rejected(t, r.Do(withKey(exact(70, 30), "wrong")), http.StatusUnauthorized, "error")
		}
		rejected(t, r.Do(exact(70, 30).As("b")), http.StatusUnauthorized, "expired")
		served(t, r.Do(withKey(exact(70, 30), engineKey)))
		served(t, r.Do(withKey(exact(70, 30), engineKey)))
		refused(t, r.Do(withKey(exact(70, 30), engineKey)), "tenant/requestsPerDay")
		billMatchesEngine(t, r)
	})
}

func TestSuspendingAndBraking(t *testing.T) {
	for name, test := range map[string]struct {
		stop   func(*policy.Policy) *policy.Stop
		status int
	}{
		"key":     {func(p *policy.Policy) *policy.Stop { return &p.Tenants[0].Keys[0].Stop }, http.StatusForbidden},
		"tenant":  {func(p *policy.Policy) *policy.Stop { return &p.Tenants[0].Stop }, http.StatusForbidden},
		"pool":    {func(p *policy.Policy) *policy.Stop { return &p.Pool.Stop }, http.StatusServiceUnavailable},
		"cluster": {func(p *policy.Policy) *policy.Stop { return &p.Cluster.Stop }, http.StatusServiceUnavailable},
	} {
		for stop, words := range map[policy.Stop]string{policy.Suspended: "suspended", policy.Braked: "brake", policy.Aborted: "brake"} {
			t.Run(name+"/"+string(stop), func(t *testing.T) {
				observed := func() *policy.Policy {
					p := rig.Policy(rig.Tenant("a", nil), rig.Tenant("b", nil))
					p.Pool.Observe = stop != policy.Suspended // the brake works even then
					return p
				}
				virtual(t, observed(), rig.Config{}, func(t *testing.T, r *rig.Rig) {
					running := background(r, chat(10, 500, streamed))
					time.Sleep(time.Second)
					stopped := observed()
					*test.stop(stopped) = stop
					r.Apply(stopped)
					rejected(t, r.Do(chat(5, 5)), test.status, words)
					served(t, r.Do(rig.Call{Path: "/health"}))
					if answer := running(); strings.HasSuffix(answer.Body, "[DONE]\n\n") == (stop == policy.Aborted) {
						t.Errorf("the running stream ended with %v after %d bytes", answer.Err, len(answer.Body))
					}
					if bill, engine := r.Bill("a"), r.Engine.Counters(); distance(bill.OutputTokens, engine.GeneratedTokens) > 2 {
						t.Errorf("charged %+v for %+v", bill, engine)
					}
					if got := r.Do(chat(5, 5).As("b")).Status == http.StatusOK; got != (test.status == http.StatusForbidden) {
						t.Errorf("another tenant was served: %v", got)
					}
					r.Apply(observed())
					served(t, r.Do(chat(5, 5)))
				})
			})
		}
	}
}

func TestARevokedKeyDoesNotGetItsWaitingRequestServed(t *testing.T) {
	virtual(t, rig.Policy(rig.Patient("a", policy.Limits{policy.RequestsPerMinute: 1})), instant, func(t *testing.T, r *rig.Rig) {
		served(t, r.Do(exact(70, 30)))
		waiting := background(r, exact(70, 30))
		synctest.Wait()
		r.Apply(rig.Policy())
		rejected(t, waiting(), http.StatusUnauthorized, "invalid_api_key")
		billMatchesEngine(t, r)
	})
}

func TestATenantWithoutThePoolIsForbidden(t *testing.T) {
	p := unlimited()
	p.Tenants[0].Denied = "The pool is not granted."
	virtual(t, p, instant, func(t *testing.T, r *rig.Rig) {
		rejected(t, r.Do(chat(5, 5)), http.StatusForbidden, "permission_error")
	})
}

func TestPassthroughPathsAndAllowedFields(t *testing.T) {
	var engine recorder
	open := func() *policy.Policy {
		p := unlimited()
		p.Pool.PassthroughPaths, p.Pool.AllowedFields = []string{"/invocations"}, []string{"priority"}
		return p
	}
	virtual(t, unlimited(), engine.config(), func(t *testing.T, r *rig.Rig) {
		rejected(t, r.Do(chat(5, 5, `,"priority":-1`)), http.StatusBadRequest, "allowedFields")
		served(t, r.Do(chat(5, 5).With("X-Vllm-Priority", "-1")))
		if header, _ := engine.last(); header.Get("X-Vllm-Priority") != "" {
			t.Error("a client jumped the queue with a header")
		}

		r.Apply(open())
		served(t, r.Do(chat(5, 5, `,"priority":-1`)))
		if _, body := engine.last(); !strings.Contains(body, `"priority":-1`) {
			t.Errorf("the engine got %s", body)
		}
		rejected(t, r.Do(chat(5, 5, `,"chat_template":"x"`)), http.StatusBadRequest, "allowedFields")
		call := post("/invocations", chat(5, 5, `,"MAX_TOKENS":1`).Body)
		served(t, r.Do(call))
		if header, body := engine.last(); body != call.Body || strings.Contains(header.Get("Authorization"), rig.Key("a")) {
			t.Errorf("the engine got %v and %s", header, body)
		}
		if bill := r.Bill("a"); bill.Requests != 2 {
			t.Errorf("%+v", bill)
		}

		braked := open()
		braked.Pool.Stop = policy.Braked
		r.Apply(braked)
		rejected(t, r.Do(call), http.StatusServiceUnavailable, "brake")
	})
}

func TestTokenizeCountsOnlyAsARequest(t *testing.T) {
	limits := policy.Limits{policy.RequestsPerMinute: 2, policy.TokensPerDay: 0}
	virtual(t, rig.Policy(rig.Tenant("a", limits)), instant, func(t *testing.T, r *rig.Rig) {
		served(t, r.Do(post("/tokenize", `{"prompt":"some text"}`)))
		served(t, r.Do(post("/v1/messages/count_tokens", generate(messagesPath, 5, 5).Body)))
		refused(t, r.Do(post("/tokenize", `{"prompt":"some text"}`)), "tenant/requestsPerMinute")
		if bill := r.Bill("a"); bill.Requests != 2 || bill.InputTokens != 0 {
			t.Errorf("%+v", bill)
		}
	})
}
