package controller

import (
	"bytes"
	"context"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/tokenweir/tokenweir/internal/compiler"
	"github.com/tokenweir/tokenweir/internal/policy"
)

// writtenSecret is what a pool's Secret held when it was last read or written.
type writtenSecret struct {
	resourceVersion string
	policyVersion   string
	pods            int
}

func policySecretKey(pool compiler.Ref) client.ObjectKey {
	return client.ObjectKey{Namespace: pool.Namespace, Name: policy.SecretName(pool.Name)}
}

func newPolicySecret(pool compiler.Ref) *corev1.Secret {
	key := policySecretKey(pool)
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
}

// writeSecret makes the pool's Secret hold the policy, also after someone else changed or deleted it.
// It reports whether the policy in it was replaced.
func (p *pools) writeSecret(ctx context.Context, pool compiler.Ref, written *writtenSecret, publication *publication, pods int) (bool, error) {
	resourceVersion, err := secretVersion(ctx, p.cache, policySecretKey(pool))
	if err != nil {
		return false, err
	}
	wanted := writtenSecret{resourceVersion, publication.policy.Version, max(pods, 1)}
	if *written == wanted {
		return false, nil
	}
	secret, replaced := newPolicySecret(pool), false
	_, err = controllerutil.CreateOrUpdate(ctx, p.client, secret, func() error {
		replaced = !bytes.Equal(secret.Data[policy.File], publication.encoded)
		metav1.SetMetaDataLabel(&secret.ObjectMeta, "app.kubernetes.io/managed-by", "tokenweir")
		secret.Data = map[string][]byte{policy.File: publication.encoded, policy.PodsFile: []byte(strconv.Itoa(wanted.pods))}
		return nil
	})
	if err != nil {
		return false, fmt.Errorf("writing the Secret %s: %w", secret.Name, err)
	}
	wanted.resourceVersion = secret.ResourceVersion
	*written = wanted
	return replaced, nil
}
