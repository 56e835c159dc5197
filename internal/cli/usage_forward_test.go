package cli

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"

	"github.com/tokenweir/tokenweir/internal/testkit/kubetest"
	"github.com/tokenweir/tokenweir/internal/testkit/redistest"
)

const chartRedis = `
apiVersion: v1
kind: Secret
metadata: {name: credentials}
stringData: {password: open-sesame}
---
apiVersion: v1
kind: Pod
metadata:
  name: tokenweir-redis-0
  labels: {app.kubernetes.io/name: tokenweir, app.kubernetes.io/component: redis}
spec:
  containers:
  - name: redis
    image: redis
    env: [{name: REDIS_PASSWORD, valueFrom: {secretKeyRef: {name: credentials, key: password}}}]
`

func usageFindsTheChartsRedis(t *testing.T, s *apiServer) {
	t.Setenv(redisURLVariable, "")
	pod := s.MustApply(t, s.namespace, chartRedis)[1]
	expectFailure(t, "for an external one, pass --redis URL", s.args("usage")...)
	pod.Object["status"] = map[string]any{"phase": "Running"}
	kubetest.Must(t, s.Status().Update(t.Context(), pod))
	expectFailure(t, "forwarding a port to "+s.namespace+"/tokenweir-redis-0", s.args("usage")...) // it is on no node

	redis := redistest.Start(t)
	recordUse(t, redis, "ns/free")
	redis.Do("CONFIG", "SET", "requirepass", "open-sesame")

	// The server in front adds the one thing that takes a kubelet.
	target, err := url.Parse(s.Config.Host)
	kubetest.Must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, err = rest.TransportFor(s.Config)
	kubetest.Must(t, err)
	routes := http.NewServeMux()
	routes.Handle("GET /api/v1/pods", proxy)
	routes.Handle("GET /api/v1/namespaces/{namespace}/secrets/{name}", proxy)
	routes.Handle("POST /api/v1/namespaces/"+s.namespace+"/pods/tokenweir-redis-0/portforward", forwardTo(redis.Addr))
	front := httptest.NewServer(routes)
	defer front.Close()

	expectText(t, mustRun(t, "usage", "--month", recordedMonth(), "--kubeconfig", writeKubeconfig(t, &rest.Config{Host: front.URL}, "")), "ns/free 1 0 100")
}

// forwardTo is the kubelet's side of a port-forward to Redis's port.
func forwardTo(address string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if _, err := httpstream.Handshake(r, w, []string{portforward.PortForwardProtocolV1Name}); err != nil {
			return
		}
		tunnel := spdy.NewResponseUpgrader().UpgradeResponse(w, r, func(stream httpstream.Stream, replied <-chan struct{}) error {
			if stream.Headers().Get(corev1.StreamType) != corev1.StreamTypeData || stream.Headers().Get(corev1.PortHeader) != "6379" {
				return nil
			}
			conn, err := new(net.Dialer).DialContext(r.Context(), "tcp", address)
			if err != nil {
				return err
			}
			go func() {
				defer conn.Close()
				<-replied
				go func() { _, _ = io.Copy(stream, conn) }()
				_, _ = io.Copy(conn, stream)
			}()
			return nil
		})
		if tunnel != nil {
			<-tunnel.CloseChan()
		}
	}
}
