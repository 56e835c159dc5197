//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestRollingUpdateCutsNoStream(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.create(poolManifest("")+s.tenant("team", ""), "--sim-step-time=100ms")
	service, pods := s.service(), s.podURLs()

	// Streams last 12 s, well past the few seconds that any pod is given to leave its Service.
	const clients, tokens = 12, 120
	stop := startLoad(t, "streams", clients, func() error {
		return chat{key: s.key("team"), output: tokens, stream: true}.completes(service)
	})
	eventually(t, "streams to open", func() error { return equal(metric(t, "vllm:num_requests_running", pods...), clients) })
	s.kubectl("rollout", "restart", engines)
	s.awaitEngines()
	streams := stop()
	eventually(t, "every stream to be charged", func() error {
		return equal(quotaOf(t, service, s.key("team")).Today.OutputTokens, int64(streams*tokens))
	})
	t.Logf("both pods were replaced under %d streams; %d tokens were charged", streams, streams*tokens)
}

func TestPodsAreNeverWithoutTheirPool(t *testing.T) {
	t.Parallel()
	s := newSite(t)

	s.deploy([]string{joinPool})
	s.awaitField("pods", "{.items[*].status.containerStatuses[0].ready}", "true true")
	must(t, equal(s.field(engines, "{.status.readyReplicas}"), ""))
	pods := s.podURLs()
	s.everyPodAnswers(pods, s.key("team"), 503)

	began := time.Now()
	s.apply(poolManifest("") + s.tenant("team", "limits: {requestsPerDay: 1}"))
	s.awaitEngines()
	t.Logf("pods that predate their pool were ready %.1f s after it", time.Since(began).Seconds())

	s.kubectl("delete", pool, "--wait=false")
	s.awaitField(pool, `{.status.conditions[?(@.type=="Reconciling")].reason}`, "Deleting")
	must(t, chat{key: s.key("team")}.completes(pods[0]))
	must(t, chat{key: s.key("team")}.to(pods[1]).is(429, "tenant/requestsPerDay"))
	s.everyPodAnswers(pods, "", 401)

	s.kubectl("delete", engines)
	s.kubectl("wait", "--for=delete", pool, "secret/tokenweir-policy-chat", timeoutFlag)
}

// launchedByShell is a patch for one replica. The engine's image has no shell, so the engine is mounted into one that has.
func launchedByShell(command string) string {
	return fmt.Sprintf(`{"spec": {"replicas": 1, "template": {"spec": {
		"volumes": [{"name": "built", "hostPath": {"path": %q}}],
		"containers": [{"name": "vllm", "image": "busybox:local", "command": ["sh", "-c"], "args": [%q],
			"volumeMounts": [{"name": "built", "mountPath": "/usr/local/bin"}]}]}}}}`, *artifacts, command)
}

func TestAnExposedEngineIsNotReady(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.apply(poolManifest("") + s.tenant("team", ""))
	// The annotation promises an engine on loopback, and the webhook cannot see into the script to check.
	launch := func(host string) {
		const enginePort = `{"spec": {"template": {"metadata": {"annotations": {"tokenweir.io/engine-port": "9000"}}}}}`
		s.kubectl("create", "configmap", host, "--from-literal=start.sh=exec vllm serve tiny --port 9000 --host "+host)
		script := `{"spec": {"template": {"spec": {"volumes": [{"name": "script", "configMap": {"name": "` + host + `"}}],
			"containers": [{"name": "vllm", "volumeMounts": [{"name": "script", "mountPath": "/mnt"}]}]}}}}`
		s.deploy([]string{joinPool, enginePort, script, launchedByShell("exec sh /mnt/start.sh")})
	}
	launch("0.0.0.0")

	const degraded = `{.status.conditions[?(@.type=="Degraded")].reason}`
	s.awaitField(pool, degraded, "EngineExposed")
	s.awaitField(engines, "{.status.readyReplicas}", "")
	r := get(adminURL(s.pods(enginePods)[0])+"/readyz", "")
	must(t, r.is(503, ""))
	t.Log(r.body)

	launch("127.0.0.1")
	s.awaitEngines()
	s.awaitField(pool, degraded, "")
	must(t, chat{key: s.key("team")}.completes(s.service()))
}

func TestAShellStringOnAPrivilegedPort(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.kubectl("create", "secret", "generic", "first", "--from-literal=VLLM_API_KEY="+s.key("engine"))
	s.kubectl("create", "secret", "generic", "second", "--from-literal=HF_HOME=/tmp")
	s.apply(poolManifest("defaultTenant: team") + s.tenant("team", ""))
	s.deploy([]string{joinPool, launchedByShell("echo starting && exec vllm serve tiny --port 80"), `{"spec": {"template": {"spec": {"containers": [{"name": "vllm",
		"envFrom": [{"secretRef": {"name": "first"}}, {"secretRef": {"name": "second"}}],
		"ports": [{"containerPort": 8000, "$patch": "delete"}, {"name": "http", "containerPort": 80}],
		"livenessProbe": null}]}}}}`})
	s.awaitEngines()
	s.awaitReady("tenantquota/team")
	service := s.service()
	must(t, chat{key: s.key("team")}.completes(service))
	must(t, chat{key: s.key("engine")}.completes(service))
	must(t, chat{key: s.key("stranger")}.to(service).is(401, ""))
}

func TestAPodThatCannotBeProtectedIsRefused(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	eventually(t, "a refusal with its remedy", func() error {
		_, err := try("", "kubectl", s.args("run", "hidden", "--image=busybox:local", "--labels=tokenweir.io/pool=chat", "--port=8000", "--command", "--", "/start.sh")...)
		if err == nil || !strings.Contains(err.Error(), "tokenweir.io/engine-port") {
			return fmt.Errorf("kubectl run: %w", err)
		}
		return nil
	})
}
