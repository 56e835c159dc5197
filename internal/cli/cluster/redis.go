package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/tokenweir/tokenweir/internal/redisconn"
)

// What the chart calls its Redis.
const (
	redisSelector    = "app.kubernetes.io/name=tokenweir,app.kubernetes.io/component=redis"
	redisPort        = 6379
	redisPasswordKey = "password"
)

// ForwardRedis finds the chart's Redis and forwards a loopback port to it until ctx ends.
func ForwardRedis(ctx context.Context, config *rest.Config) (redisconn.Config, error) {
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return redisconn.Config{}, err
	}
	pod, err := findRedis(ctx, core)
	if err != nil {
		return redisconn.Config{}, err
	}
	password, err := redisPassword(ctx, core, pod)
	if err != nil {
		return redisconn.Config{}, err
	}
	address, err := forward(ctx, config, core, pod)
	if err != nil {
		return redisconn.Config{}, fmt.Errorf("forwarding a port to %s/%s: %w", pod.Namespace, pod.Name, err)
	}
	return redisconn.Config{Addresses: []string{address}, Password: password}, nil
}

func findRedis(ctx context.Context, core corev1client.CoreV1Interface) (*corev1.Pod, error) {
	pods, err := core.Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{LabelSelector: redisSelector})
	if err != nil {
		return nil, fmt.Errorf("looking for the chart's Redis: %w", err)
	}
	running := slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return pod.Status.Phase != corev1.PodRunning })
	switch len(running) {
	case 0:
		return nil, errors.New("the chart's Redis is not running in this cluster; for an external one, pass --redis URL")
	case 1:
		return &running[0], nil
	default:
		return nil, fmt.Errorf("found the chart's Redis in both %s and %s; choose with --redis URL", running[0].Namespace, running[1].Namespace)
	}
}

// redisPassword reads the Secret from which the pod takes its password.
func redisPassword(ctx context.Context, core corev1client.CoreV1Interface, pod *corev1.Pod) (string, error) {
	for _, variable := range pod.Spec.Containers[0].Env {
		if variable.ValueFrom == nil || variable.ValueFrom.SecretKeyRef == nil || variable.ValueFrom.SecretKeyRef.Key != redisPasswordKey {
			continue
		}
		secret, err := core.Secrets(pod.Namespace).Get(ctx, variable.ValueFrom.SecretKeyRef.Name, metav1.GetOptions{})
		if err != nil {
			return "", fmt.Errorf("reading Redis's password: %w", err)
		}
		return string(secret.Data[redisPasswordKey]), nil
	}
	return "", fmt.Errorf("pod %s/%s names no Secret for its password; pass --redis URL", pod.Namespace, pod.Name)
}

func forward(ctx context.Context, config *rest.Config, core corev1client.CoreV1Interface, pod *corev1.Pod) (string, error) {
	// As kubectl does: WebSockets, which proxies carry, and SPDY for servers before Kubernetes 1.31.
	url := core.RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("portforward").URL()
	overWebSocket, err := portforward.NewSPDYOverWebsocketDialerForStreaming(url, config)
	if err != nil {
		return "", err
	}
	transport, upgrader, err := spdy.RoundTripperFor(config)
	if err != nil {
		return "", err
	}
	overSPDY := spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: transport}, http.MethodPost, url)
	dialer := portforward.NewFallbackDialerForStreaming(overWebSocket, overSPDY, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	})

	const loopback = "127.0.0.1"
	ready, failed := make(chan struct{}), make(chan error, 1)
	forwarder, err := portforward.NewOnAddressesForStreamingWithContext(ctx, dialer, []string{loopback},
		[]string{":" + strconv.Itoa(redisPort)}, ready, io.Discard, io.Discard)
	if err != nil {
		return "", err
	}
	go func() { failed <- forwarder.ForwardPorts() }()
	select {
	case err := <-failed:
		return "", errors.Join(err, ctx.Err())
	case <-ready:
	}
	ports, err := forwarder.GetPorts()
	if err != nil {
		return "", err
	}
	return net.JoinHostPort(loopback, strconv.Itoa(int(ports[0].Local))), nil
}
