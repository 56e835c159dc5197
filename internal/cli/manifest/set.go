package manifest

import (
	"crypto/rand"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/compiler"
)

// Set is the valid objects of some files, as the compiler takes them.
type Set struct {
	compiler.Input
	Secrets []corev1.Secret

	sources map[compiler.Ref]func() Document
}

func newSet(objects []loaded) (*Set, error) {
	set := &Set{sources: make(map[compiler.Ref]func() Document, len(objects))}
	set.Namespaces = map[string]map[string]string{}
	var errs []error
	for _, item := range objects {
		if first, seen := set.sources[item.ref]; seen && item.ref.Name != "" {
			errs = append(errs, item.document().Errorf("", "defined twice; also at %s:%d", first().File, first().Line))
			continue
		}
		set.sources[item.ref] = item.document
		switch object := item.object.(type) {
		case *v1alpha1.ModelPool:
			set.Pools = append(set.Pools, *object)
		case *v1alpha1.TenantQuota:
			set.Tenants = append(set.Tenants, *object)
		case *v1alpha1.QuotaTier:
			set.Tiers = append(set.Tiers, *object)
		case *v1alpha1.ClusterQuota:
			set.Cluster = object
		case *corev1.Secret:
			set.Secrets = append(set.Secrets, *object)
		case *corev1.Namespace:
			metav1.SetMetaDataLabel(&object.ObjectMeta, corev1.LabelMetadataName, object.Name)
			set.Namespaces[object.Name] = object.Labels
		}
	}
	return set, errors.Join(errs...)
}

// Compile returns the policies, and each problem between objects as an error that says where it was written.
func (s *Set) Compile() (compiler.Output, []error) {
	input := s.Input
	input.Keys = compiler.KeysIn(s.Secrets)
	output := compiler.Compile(input)
	problems := make([]error, len(output.Problems))
	for i, problem := range output.Problems {
		problems[i] = s.Errorf(problem.Object, problem.Field, "%s", problem.Message)
	}
	return output, problems
}

// Errorf returns an error about a field of one of the set's objects.
func (s *Set) Errorf(object compiler.Ref, path, format string, args ...any) error {
	return s.sources[object]().Errorf(path, format, args...)
}

// InventedKey is a random stand-in for a key whose Secret is not in the files.
type InventedKey struct {
	Tenant compiler.Ref
	Field  string
	Secret string
	Value  string
}

// InventSecrets adds every Secret that a key refers to and the files lack, so that all else can be compiled.
func (s *Set) InventSecrets() []InventedKey {
	var keys []InventedKey
	invented := map[compiler.Ref]map[string]string{}
	for _, tenant := range s.Tenants {
		for i, key := range tenant.Spec.Keys {
			if key.SecretRef == nil {
				continue
			}
			secret := compiler.Ref{Kind: kindSecret, Namespace: tenant.Namespace, Name: string(key.SecretRef.Name)}
			if _, present := s.sources[secret]; present {
				continue
			}
			if invented[secret] == nil {
				invented[secret] = map[string]string{}
				name := metav1.ObjectMeta{Namespace: secret.Namespace, Name: secret.Name}
				s.Secrets = append(s.Secrets, corev1.Secret{ObjectMeta: name, StringData: invented[secret]})
			}
			if invented[secret][key.SecretRef.Key] == "" {
				invented[secret][key.SecretRef.Key] = rand.Text()
			}
			keys = append(keys, InventedKey{
				Tenant: compiler.Ref{Kind: v1alpha1.KindTenantQuota, Namespace: tenant.Namespace, Name: tenant.Name},
				Field:  fmt.Sprintf("spec.keys[%d].secretRef", i),
				Secret: secret.Name,
				Value:  invented[secret][key.SecretRef.Key],
			})
		}
	}
	return keys
}
