package controller

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/compiler"
)

const fetchTimeout = 10 * time.Second

// secretVersion is a Secret's resource version in the cache, or "" if it does not exist.
func secretVersion(ctx context.Context, cache client.Reader, key client.ObjectKey) (string, error) {
	secret := secretMetadata()
	err := cache.Get(ctx, key, secret)
	return secret.ResourceVersion, client.IgnoreNotFound(err)
}

// keySecrets keeps the hashes of the Secrets that tenants refer to. It fetches a Secret
// only when its version changes, and never keeps its data.
type keySecrets struct {
	cache, api client.Reader

	mu      sync.Mutex
	secrets map[client.ObjectKey]keySecret
}

type keySecret struct {
	version string
	hashes  compiler.SecretHashes
}

func (k *keySecrets) referenced(key client.ObjectKey) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	_, found := k.secrets[key]
	return found
}

// refresh brings the hashes up to date with the tenants and the Secrets.
func (k *keySecrets) refresh(ctx context.Context, tenants []v1alpha1.TenantQuota) (compiler.KeyLookup, error) {
	// References are recorded before the Secrets are looked at, so that no change falls in between.
	k.mu.Lock()
	secrets := map[client.ObjectKey]keySecret{}
	for i := range tenants {
		for _, key := range tenants[i].Spec.Keys {
			if key.SecretRef != nil {
				name := client.ObjectKey{Namespace: tenants[i].Namespace, Name: string(key.SecretRef.Name)}
				secrets[name] = k.secrets[name]
			}
		}
	}
	k.secrets = maps.Clone(secrets)
	k.mu.Unlock()

	var fetches errgroup.Group
	fetches.SetLimit(parallelCalls)
	for name, known := range secrets {
		version, err := secretVersion(ctx, k.cache, name)
		if err != nil || version != known.version {
			fetches.Go(func() error { return k.fetch(ctx, name, version) })
		}
	}
	err := fetches.Wait()
	current := k.secrets
	return func(namespace, name string) compiler.SecretHashes {
		return current[client.ObjectKey{Namespace: namespace, Name: name}].hashes
	}, err
}

func (k *keySecrets) fetch(ctx context.Context, name client.ObjectKey, version string) error {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	fetched := keySecret{version: version}
	var secret corev1.Secret
	switch err := k.api.Get(ctx, name, &secret); {
	case err == nil:
		fetched.hashes = compiler.HashSecret(&secret)
	case !apierrors.IsNotFound(err):
		return fmt.Errorf("reading the Secret %s: %w", name, err)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.secrets[name] = fetched
	return nil
}
