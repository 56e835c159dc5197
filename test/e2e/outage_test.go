//go:build e2e

package e2e

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tokenweir/tokenweir/internal/policy"
)

// spend uses up a tenant's budget of requests.
func (s site) spend(tenant string, requests int) {
	s.t.Helper()
	service := s.service()
	for range requests {
		must(s.t, chat{key: s.key(tenant)}.completes(service))
	}
}

// quotasHold checks that every pod serves the tenant named team, and refuses strangers and the tenant named spent.
func (s site) quotasHold() {
	s.t.Helper()
	pods := s.podURLs()
	s.everyPodAnswers(pods, s.key("team"), 200)
	s.everyPodAnswers(pods, s.key("stranger"), 401)
	for _, pod := range pods {
		must(s.t, chat{key: s.key("spent")}.to(pod).is(429, "tenant/requestsPerDay"))
	}
}

func (s site) adminURLs() (urls []string) {
	s.t.Helper()
	for _, pod := range s.pods(enginePods) {
		urls = append(urls, adminURL(pod))
	}
	return urls
}

func (n namespace) scale(workload, selector string, replicas int) {
	n.t.Helper()
	n.kubectl("scale", workload, fmt.Sprint("--replicas=", replicas))
	n.awaitRollout(workload, selector)
}

func TestManagerOutage(t *testing.T) {
	s, managers := newSite(t), system(t)
	s.create(poolManifest("") + s.tenant("team", "") + s.tenant("spent", "limits: {requestsPerDay: 3}"))

	leader, _, _ := strings.Cut(managers.field("leases", "{.items[0].spec.holderIdentity}"), "_")
	began := time.Now()
	managers.kubectl("delete", "pod", leader, "--wait=false")
	s.patch("tenantquota/team", `{"spec": {"weight": 2}}`)
	s.awaitReady("tenantquota/team")
	t.Logf("an edit made as the leader was deleted was in force after %.1f s", time.Since(began).Seconds())

	t.Cleanup(func() { managers.scale(managerDeployment, managerPods, 2) })
	managers.scale(managerDeployment, managerPods, 0)
	s.spend("spent", 3)
	s.quotasHold()
	if _, err := try("", "kubectl", s.args("run", "new", "--image=busybox:local", "--labels=tokenweir.io/pool=chat")...); err == nil || !strings.Contains(err.Error(), "inject.tokenweir.io") {
		t.Errorf("creating a labelled pod: %v, want the webhook's failure", err)
	}
	s.kubectl("run", "unrelated", "--image=busybox:local", "--dry-run=server")

	s.killLimiter(s.pods(enginePods)[0])
	s.quotasHold()

	garbage := base64.StdEncoding.EncodeToString([]byte("not a policy"))
	s.patch("secret/"+policy.SecretName("chat"), fmt.Sprintf(`{"data": {%q: %q}}`, policy.File, garbage))
	admins := s.adminURLs()
	eventually(t, "the limiters to meet the corrupt policy", func() error {
		s.kubectl("annotate", "pods", "--selector="+enginePods, "--overwrite", fmt.Sprint("e2e.tokenweir.io/refresh=", time.Now().UnixNano()))
		return equal(metric(t, "tokenweir_policy_unreadable", admins...), 2)
	})
	s.quotasHold()

	managers.scale(managerDeployment, managerPods, 2)
	eventually(t, "the policy to be repaired", func() error { return equal(metric(t, "tokenweir_policy_unreadable", admins...), 0) })
	s.awaitReady(pool)
	s.quotasHold()
}

// killLimiter ends a pod's limiter with SIGKILL, and waits for the kubelet to restart it.
func (s site) killLimiter(pod corev1.Pod) {
	s.t.Helper()
	id := strings.TrimPrefix(pod.Status.InitContainerStatuses[0].ContainerID, "containerd://")
	run(s.t, "", "ctr", "--namespace=k8s.io", "tasks", "kill", "--signal=KILL", id)
	s.awaitField("pod/"+pod.Name, "{.status.initContainerStatuses[0].restartCount} {.status.initContainerStatuses[0].ready}", "1 true")
	s.awaitEngines()
}

func TestRedisOutage(t *testing.T) {
	s, redis := newSite(t), system(t)
	s.create(poolManifest("pricing: {inputPerMillion: 60}") + s.tenant("team", "") + s.tenant("spent", "limits: {requestsPerDay: 3, usdPerDay: 1}"))
	service, admins := s.service(), s.adminURLs()
	s.spend("spent", 3)
	left := s.settledQuota(s.key("spent")).limit("usdPerDay").Remaining
	s.awaitField("tenantquota/spent", `{.status.checkpoints[*].budgets[?(@.name=="requestsPerDay")].spent} {.status.today.requests}`, "3 3")
	awaitSpend := func() {
		t.Helper()
		eventually(t, "the limiters to use Redis again", func() error { return equal(metric(t, "tokenweir_store_degraded", admins...), 0) })
		eventually(t, "the spend to be there", func() error {
			return equal(quotaOf(t, service, s.key("spent")).limit("usdPerDay").Remaining, left)
		})
	}
	stop := startLoad(t, "a tenant within its quota", 2, func() error { return chat{key: s.key("team")}.completes(service) })
	t.Cleanup(func() { redis.scale(redisSet, redisPods, 1) })

	redis.scale(redisSet, redisPods, 0)
	s.awaitField(pool, `{.status.conditions[?(@.type=="Degraded")].reason}`, "StoreUnavailable")
	redis.scale(redisSet, redisPods, 1)
	awaitSpend()
	served := stop()
	// The ledger is never restored from status, so it shows that the volume kept the data.
	must(t, equal(quotaOf(t, service, s.key("spent")).Today.Requests, 3))
	eventually(t, "each request to be counted once", func() error { return equal(quotaOf(t, service, s.key("team")).Today.Requests, int64(served)) })
	t.Logf("Redis was restarted on its volume under %d requests, all served and counted", served)

	redis.scale(redisSet, redisPods, 0)
	redis.kubectl("delete", "persistentvolumeclaims", "--all", timeoutFlag)
	provideVolume(t)
	redis.scale(redisSet, redisPods, 1)
	began := time.Now()
	awaitSpend()
	t.Logf("Redis came back empty, and the spend was restored %.1f s after it was ready", time.Since(began).Seconds())
	must(t, equal(quotaOf(t, service, s.key("spent")).Today.Requests, 0))
	s.quotasHold()
}
