package webhook

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"

	"github.com/open-policy-agent/cert-controller/pkg/rotator"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

const caKey = "ca.crt"

// certificates serves what the rotator keeps in the Secret, from a watch. A mounted copy would lag by a minute or more.
type certificates struct {
	cache.Cache
	secret        client.ObjectKey
	configuration string
	api           client.Reader
	wasTrusted    atomic.Bool
}

func addCertificates(mgr ctrl.Manager, opts Options) (*certificates, error) {
	watch, err := cache.New(mgr.GetConfig(), cache.Options{
		Scheme:               mgr.GetScheme(),
		Mapper:               mgr.GetRESTMapper(),
		DefaultNamespaces:    map[string]cache.Config{opts.Namespace: {}},
		DefaultFieldSelector: fields.OneTermEqualSelector("metadata.name", opts.Secret),
	})
	if err != nil {
		return nil, err
	}
	certs := &certificates{
		Cache:         watch,
		secret:        client.ObjectKey{Namespace: opts.Namespace, Name: opts.Secret},
		configuration: opts.Configuration,
		api:           mgr.GetAPIReader(),
	}
	if err := mgr.Add(certs); err != nil {
		return nil, err
	}
	// Replicas that race to fill the Secret are settled by its resourceVersion.
	return certs, rotator.AddRotator(withoutMountWait{mgr}, &rotator.CertRotator{
		SecretKey:      certs.secret,
		CAName:         "tokenweir-ca",
		CAOrganization: "tokenweir",
		DNSName:        opts.Service + "." + opts.Namespace + ".svc",
		Webhooks:       []rotator.WebhookInfo{{Name: opts.Configuration, Type: rotator.Mutating}},
		FieldOwner:     "tokenweir",
		// Controller names must be unique within a process.
		ControllerName: fmt.Sprintf("webhook-certificate-%d", opts.Port),
	})
}

// withoutMountWait leaves out the rotator's own loop, which stops the manager if the certificate never appears as a
// file. Its controller remains, and renews on every change and at each resync, about every ten hours.
type withoutMountWait struct{ ctrl.Manager }

func (m withoutMountWait) Add(runnable manager.Runnable) error {
	if _, isLoop := runnable.(*rotator.CertRotator); isLoop {
		return nil
	}
	return m.Manager.Add(runnable)
}

// NeedLeaderElection lets the watch run on every replica.
func (c *certificates) NeedLeaderElection() bool { return false }

func (c *certificates) get(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	var secret corev1.Secret
	if err := c.Get(hello.Context(), c.secret, &secret); err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	if err != nil {
		return nil, fmt.Errorf("the Secret %s has no usable certificate yet: %w", c.secret, err)
	}
	return &pair, nil
}

// trusted fails until the API server has been given our CA, so that a pod created right after an install is admitted.
func (c *certificates) trusted(req *http.Request) error {
	if c.wasTrusted.Load() {
		return nil
	}
	var secret corev1.Secret
	if err := c.Get(req.Context(), c.secret, &secret); err != nil {
		return err
	}
	var configuration admissionv1.MutatingWebhookConfiguration
	if err := c.api.Get(req.Context(), client.ObjectKey{Name: c.configuration}, &configuration); err != nil {
		return err
	}
	for _, hook := range configuration.Webhooks {
		if ca := secret.Data[caKey]; len(ca) == 0 || !bytes.Equal(hook.ClientConfig.CABundle, ca) {
			return errors.New("the webhook's caBundle is not set yet")
		}
	}
	c.wasTrusted.Store(true)
	return nil
}
