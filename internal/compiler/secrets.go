package compiler

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/policy"
)

// SecretHashes is all that is kept of a Secret: the hash of each entry.
type SecretHashes map[string]policy.KeyHash

// KeyLookup returns a Secret's hashes, or nil if it does not exist.
type KeyLookup func(namespace, name string) SecretHashes

// HashSecret hashes a Secret's entries. As on the API server, stringData wins over data.
func HashSecret(secret *corev1.Secret) SecretHashes {
	hashes := make(SecretHashes, len(secret.Data))
	for name, value := range secret.Data {
		hashes[name] = policy.HashKey(string(value))
	}
	for name, value := range secret.StringData {
		hashes[name] = policy.HashKey(value)
	}
	return hashes
}

// KeysIn looks keys up in the given Secrets.
func KeysIn(secrets []corev1.Secret) KeyLookup {
	byID := make(map[string]SecretHashes, len(secrets))
	for i := range secrets {
		byID[ID(secrets[i].Namespace, secrets[i].Name)] = HashSecret(&secrets[i])
	}
	return func(namespace, name string) SecretHashes { return byID[ID(namespace, name)] }
}

func (lookup KeyLookup) hash(namespace string, key *v1alpha1.Key) (policy.KeyHash, error) {
	if key.SecretRef == nil {
		return policy.ParseSHA256(key.SHA256)
	}
	hashes := lookup(namespace, string(key.SecretRef.Name))
	if hashes == nil {
		return policy.KeyHash{}, fmt.Errorf("the Secret %s does not exist", key.SecretRef.Name)
	}
	hash, found := hashes[key.SecretRef.Key]
	if !found {
		return hash, fmt.Errorf("the Secret %s has no entry %q", key.SecretRef.Name, key.SecretRef.Key)
	}
	return hash, nil
}
