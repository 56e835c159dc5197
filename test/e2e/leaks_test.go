//go:build e2e

package e2e

import (
	"crypto/tls"
	"encoding/base64"
	"net"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Every key and every prompt of these tests holds a marker, so that a copy can be found anywhere.
const (
	keyMarker    = "sk-canarykey"
	promptMarker = "canaryprompt"
)

// checkNothingLeaked searches all that a reader without access to Secrets can see.
func (s site) checkNothingLeaked() {
	t := s.t
	t.Helper()
	if t.Failed() {
		return
	}
	encoded := system(t).field("secret/tokenweir-redis", "{.data.password}")
	password, err := base64.StdEncoding.DecodeString(encoded)
	must(t, err)

	places := map[string]string{"the managers' metrics": s.managerMetrics()}
	for _, n := range []namespace{s.namespace, system(t)} {
		places["the logs of "+n.name] = n.logs()
		places["the objects of "+n.name] = n.kubectl("get", "pods,deployments,statefulsets,configmaps,events,modelpools,tenantquotas,clusterquotas", "--output=json")
	}
	for _, pod := range s.pods(enginePods) {
		if admin := adminURL(pod); admin != "" && pod.DeletionTimestamp == nil && pod.Status.Phase == corev1.PodRunning {
			r := get(admin+"/metrics", "")
			must(t, r.is(200, ""))
			places["the metrics of "+pod.Name] = r.body
		}
	}
	secrets := map[string]string{
		"a key": keyMarker, "a prompt": promptMarker, "a ServiceAccount token": "eyJhbGciOi",
		"the Redis password": string(password), "the encoded Redis password": encoded,
	}
	for place, text := range places {
		for what, secret := range secrets {
			if at := strings.Index(text, secret); at >= 0 {
				t.Errorf("%s is in %s, after %q", what, place, text[max(0, at-200):at])
			}
		}
	}
}

// managerMetrics scrapes each manager as a Prometheus would, and checks that a stranger cannot.
func (s site) managerMetrics() (all string) {
	t := s.t
	t.Helper()
	s.apply(`
{apiVersion: v1, kind: ServiceAccount, metadata: {name: scraper}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: ` + s.name + `}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tokenweir-metrics-reader}
subjects: [{kind: ServiceAccount, name: scraper, namespace: ` + s.name + `}]
`)
	token := strings.TrimSpace(s.kubectl("create", "token", "scraper"))
	selfSigned := &tls.Config{InsecureSkipVerify: true} //nolint:gosec // the endpoint makes its own certificate
	scraper := &http.Client{Timeout: patience, Transport: &http.Transport{TLSClientConfig: selfSigned, DisableKeepAlives: true}}
	for _, pod := range system(t).pods(managerPods) {
		request, err := http.NewRequest(http.MethodGet, "https://"+net.JoinHostPort(pod.Status.PodIP, "8443")+"/metrics", nil)
		must(t, err)
		eventually(t, "a scrape with no token to be refused", func() error { return read(scraper.Do(request)).is(401, "") })
		request.Header.Set("Authorization", "Bearer "+token)
		eventually(t, "a scrape", func() error {
			r := read(scraper.Do(request))
			all += r.body
			return r.is(200, "")
		})
	}
	return all
}
