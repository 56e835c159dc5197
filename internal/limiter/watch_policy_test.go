package limiter

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tokenweir/tokenweir/internal/policy"
)

func TestTheLastGoodPolicyStays(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, policy.File)
	synctest.Test(t, func(t *testing.T) {
		l, err := New(Options{Upstream: "http://127.0.0.1:1", Memory: NewMemory(time.Now)})
		if err != nil {
			t.Fatal(err)
		}
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go l.WatchPolicy(ctx, dir)
		expect := func(step string, status int, problem bool) {
			t.Helper()
			time.Sleep(time.Second)
			request, answer := httptest.NewRequest(http.MethodGet, "/v1/quota", nil), httptest.NewRecorder()
			request.Header.Set("Authorization", "Bearer key")
			l.proxy.ServeHTTP(answer, request)
			l.mu.Lock()
			defer l.mu.Unlock()
			if answer.Code != status || (l.policyError != "") != problem {
				t.Errorf("%s: status %d, policy error %q", step, answer.Code, l.policyError)
			}
		}
		replace := func(content []byte) {
			if err := os.WriteFile(path+".new", content, 0o600); err != nil {
				t.Fatal(err)
			}
			if err := os.Rename(path+".new", path); err != nil {
				t.Fatal(err)
			}
		}
		withKey := func(key string) []byte {
			encoded, _ := policy.Encode(&policy.Policy{
				Pool: policy.Pool{ID: "ns/p"}, Tenants: []policy.Tenant{{ID: "ns/t", Keys: []policy.Key{{Hash: policy.HashKey(key)}}}},
			})
			return encoded
		}

		expect("none yet", http.StatusServiceUnavailable, true)
		if l.Ready() == nil {
			t.Error("ready without a policy")
		}
		replace(withKey("key"))
		expect("first", http.StatusOK, false)
		replace([]byte("garbage"))
		expect("corrupt", http.StatusOK, true)
		_ = os.Remove(path)
		expect("deleted", http.StatusOK, true)
		replace(withKey("key"))
		expect("repaired", http.StatusOK, false)
		replace(withKey("other"))
		expect("revoked", http.StatusUnauthorized, false)
	})
}
