// Package webhook serves package inject to the API server, with certificates that it makes itself.
package webhook

import (
	"crypto/tls"
	"fmt"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/tokenweir/tokenweir/internal/manager/inject"
)

// +kubebuilder:rbac:groups="",namespace=tokenweir-system,resources=secrets,verbs=get;list;watch
// +kubebuilder:rbac:groups="",namespace=tokenweir-system,resources=secrets,resourceNames=tokenweir-webhook,verbs=update
// +kubebuilder:rbac:groups=admissionregistration.k8s.io,resources=mutatingwebhookconfigurations,verbs=list;watch
// +kubebuilder:rbac:groups=admissionregistration.k8s.io,resources=mutatingwebhookconfigurations,resourceNames=tokenweir,verbs=get;update
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

// Path is where the API server sends pods.
const Path = "/inject"

// Options name the objects that the installation made for the webhook.
type Options struct {
	// Namespace holds the Service, and the Secret in which the certificates are kept. The Secret may start empty.
	Namespace, Service, Secret string
	// Configuration is the MutatingWebhookConfiguration whose caBundle is kept current.
	Configuration string
	// Host is empty to listen on every address.
	Host   string
	Port   int
	Inject inject.Options
}

// Setup adds the server, its certificates and a readiness check to a manager. Every replica serves, leader or not.
func Setup(mgr ctrl.Manager, opts Options) error {
	certs, err := addCertificates(mgr, opts)
	if err != nil {
		return fmt.Errorf("setting up the webhook's certificates: %w", err)
	}
	server := webhook.NewServer(webhook.Options{
		Host:    opts.Host,
		Port:    opts.Port,
		TLSOpts: []func(*tls.Config){func(c *tls.Config) { c.GetCertificate = certs.get }},
	})
	server.Register(Path, &webhook.Admission{Handler: &handler{options: opts.Inject, events: mgr.GetEventRecorder("tokenweir")}})
	if err := mgr.Add(server); err != nil {
		return err
	}
	if err := mgr.AddReadyzCheck("webhook-certificate", certs.trusted); err != nil {
		return err
	}
	return mgr.AddReadyzCheck("webhook", server.StartedChecker())
}
