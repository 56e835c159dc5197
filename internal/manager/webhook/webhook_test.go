package webhook

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/manager/inject"
	"github.com/tokenweir/tokenweir/internal/testkit/freeport"
	"github.com/tokenweir/tokenweir/internal/testkit/kubetest"
)

// The Service leads to the first replica by way of ExternalName, since this cluster has no network.
const installation = `
{apiVersion: v1, kind: Secret, metadata: {name: tokenweir-webhook}}
---
{apiVersion: v1, kind: Service, metadata: {name: tokenweir-webhook}, spec: {type: ExternalName, externalName: localhost}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: tokenweir}
webhooks:
- name: inject.tokenweir.io
  admissionReviewVersions: [v1]
  sideEffects: NoneOnDryRun
  timeoutSeconds: 30
  clientConfig:
    service: {name: tokenweir-webhook, namespace: tokenweir-system, path: /inject, port: %d}
  rules:
  - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
`

var must = kubetest.Must

type replica struct{ webhook, health *net.TCPAddr }

func (r replica) start(t *testing.T, config *rest.Config) {
	mgr, err := ctrl.NewManager(config, ctrl.Options{
		Metrics:                 metricsserver.Options{BindAddress: "0"},
		HealthProbeBindAddress:  r.health.String(),
		LeaderElection:          true,
		LeaderElectionID:        "test",
		LeaderElectionNamespace: kubetest.SystemNamespace,
		LeaseDuration:           new(time.Hour),
		RenewDeadline:           new(30 * time.Minute),
	})
	must(t, err)
	must(t, Setup(mgr, Options{
		Namespace: kubetest.SystemNamespace, Service: "tokenweir-webhook", Secret: "tokenweir-webhook", Configuration: "tokenweir",
		Host: "127.0.0.1", Port: r.webhook.Port, Inject: inject.Options{Image: "example.com/tokenweir:1"},
	}))
	stopped := make(chan error)
	go func() { stopped <- mgr.Start(t.Context()) }()
	t.Cleanup(func() {
		if err := <-stopped; err != nil {
			t.Log("stopping:", err)
		}
	})
}

func (r replica) ready() error {
	response, err := http.Get("http://" + r.health.String() + "/readyz")
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return errors.New(response.Status)
	}
	return nil
}

// trustedBundle returns the caBundle, if every replica shows a certificate that it signed.
func trustedBundle(ctx context.Context, cluster client.Client, replicas []replica) ([]byte, error) {
	var configuration admissionv1.MutatingWebhookConfiguration
	if err := cluster.Get(ctx, client.ObjectKey{Name: "tokenweir"}, &configuration); err != nil {
		return nil, err
	}
	bundle, roots := configuration.Webhooks[0].ClientConfig.CABundle, x509.NewCertPool()
	roots.AppendCertsFromPEM(bundle)
	for _, r := range replicas {
		conn, err := tls.Dial("tcp", r.webhook.String(), &tls.Config{RootCAs: roots, ServerName: "tokenweir-webhook.tokenweir-system.svc"})
		if err != nil {
			return nil, err
		}
		_ = conn.Close()
	}
	return bundle, nil
}

func vllmPod(namespace string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "vllm-", Namespace: namespace, Labels: map[string]string{v1alpha1.PoolLabel: "chat"}},
		Spec: corev1.PodSpec{
			SecurityContext: &corev1.PodSecurityContext{RunAsNonRoot: new(true), SeccompProfile: &corev1.SeccompProfile{Type: "RuntimeDefault"}},
			Containers: []corev1.Container{{
				Name: "vllm", Image: "vllm/vllm-openai", Command: []string{"sh", "-c", "exec vllm serve m --port 80 --max-num-seqs 64\n"},
				EnvFrom: []corev1.EnvFromSource{
					{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "one"}}},
					{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "two"}}},
				},
				SecurityContext: &corev1.SecurityContext{
					AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
				},
			}},
		},
	}
}

func TestTwoReplicasWithTheShippedRoles(t *testing.T) {
	ctrl.SetLogger(logr.Discard())
	cluster := kubetest.Start(t)
	config := cluster.ManagerUser(t).Config()
	replicas := []replica{{freeport.Address(t), freeport.Address(t)}, {freeport.Address(t), freeport.Address(t)}}
	cluster.MustApply(t, kubetest.SystemNamespace, fmt.Sprintf(installation, replicas[0].webhook.Port))
	cluster.MustApply(t, "", `{apiVersion: v1, kind: Namespace, metadata: {name: strict, labels: {pod-security.kubernetes.io/enforce: restricted}}}`)
	for _, r := range replicas {
		r.start(t, config)
	}
	for _, r := range replicas {
		kubetest.Eventually(t, r.ready)
	}
	firstBundle, err := trustedBundle(t.Context(), cluster, replicas)
	must(t, err)

	// The API server learns of a caBundle through a watch of its own.
	createInjected := func(t *testing.T) (pod *corev1.Pod) {
		kubetest.Eventually(t, func() error {
			pod = vllmPod("strict")
			return cluster.Create(t.Context(), pod)
		})
		if state := inject.Inspect(pod, inject.Options{Image: "example.com/tokenweir:1"}); state != inject.Protected {
			t.Fatalf("the pod is %s", state)
		}
		return pod
	}

	t.Run("a restricted namespace admits the pod and a copy of it", func(t *testing.T) {
		pod := createInjected(t)
		duplicate := vllmPod("strict")
		duplicate.Spec = pod.Spec
		must(t, cluster.Create(t.Context(), duplicate))
		if len(duplicate.Spec.InitContainers) != 1 || strings.Count(duplicate.Spec.Containers[0].Command[2], "--host") != 1 {
			t.Errorf("injected twice: %v", duplicate.Spec)
		}
	})

	t.Run("a refusal reaches the owner, unless it is a dry run", func(t *testing.T) {
		refuse := func(owner string, options ...client.CreateOption) {
			pod := vllmPod("default")
			pod.Spec.HostNetwork = true
			pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: owner, UID: "1", Controller: new(true)}}
			if err := cluster.Create(t.Context(), pod, options...); err == nil || !strings.Contains(err.Error(), "remove hostNetwork") {
				t.Fatalf("got %v", err)
			}
		}
		refuse("dry", client.DryRunAll)
		refuse("real")
		kubetest.Eventually(t, func() error {
			var events eventsv1.EventList
			must(t, cluster.List(t.Context(), &events, client.InNamespace("default"), client.MatchingFields{"reason": "HostNetwork"}))
			if len(events.Items) != 1 || events.Items[0].Regarding.Name != "real" {
				return fmt.Errorf("events: %v", events.Items)
			}
			return nil
		})
	})

	t.Run("an emptied Secret is refilled and served without a restart", func(t *testing.T) {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: kubetest.SystemNamespace, Name: "tokenweir-webhook"}}
		must(t, cluster.Update(t.Context(), secret))
		kubetest.Eventually(t, func() error {
			bundle, err := trustedBundle(t.Context(), cluster, replicas)
			if bytes.Equal(bundle, firstBundle) {
				return errors.New("the CA is still the first")
			}
			return err
		})
		createInjected(t)
	})
}
