package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	strictjson "sigs.k8s.io/json"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/compiler"
)

const (
	kindSecret    = "Secret"
	kindNamespace = "Namespace"
)

// Load validates the files' objects. Those without a namespace get the one given. Objects of other
// kinds than ours, Secrets and Namespaces are ignored. The error lists everything that is wrong, a line each.
func Load(files []File, namespace string) (*Set, error) {
	kinds, err := definitions()
	if err != nil {
		return nil, err
	}
	objects, loadErr := collect(split(files), func(s section) ([]loaded, error) { return s.load(kinds, namespace) })
	set, setErr := newSet(objects)
	if err := errors.Join(loadErr, setErr); err != nil {
		return nil, err
	}
	if len(set.Pools)+len(set.Tenants)+len(set.Tiers) == 0 && set.Cluster == nil {
		return nil, fmt.Errorf("found no %s in the files", strings.Join(slices.Sorted(maps.Keys(kinds)), " or "))
	}
	return set, nil
}

// Validate says what the API server would reject in one of our objects.
func Validate(object runtime.Object) error {
	kinds, err := definitions()
	if err != nil {
		return err
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return err
	}
	_, err = decode(Document{Object: &unstructured.Unstructured{Object: content}}, kinds, corev1.NamespaceDefault)
	return err
}

// loaded is a valid object. Its document, which is many times larger, is parsed again if an error needs it.
type loaded struct {
	ref      compiler.Ref
	object   any
	document func() Document
}

func (s section) load(kinds map[string]*definition, namespace string) ([]loaded, error) {
	documents, err := s.parse()
	errs, parseAgain := []error{err}, sync.OnceValues(s.parse)
	var objects []loaded
	for i, d := range documents {
		object, err := decode(d, kinds, namespace)
		if errs = append(errs, err); object == nil {
			continue
		}
		ref := compiler.Ref{Kind: d.Object.GetKind(), Namespace: d.Object.GetNamespace(), Name: d.Object.GetName()}
		objects = append(objects, loaded{ref, object, func() Document {
			again, _ := parseAgain() // it has parsed before
			again[i].Object.SetNamespace(ref.Namespace)
			return again[i]
		}})
	}
	return objects, errors.Join(errs...)
}

// decode returns a valid object, or nil for a kind that is ignored.
func decode(d Document, kinds map[string]*definition, namespace string) (any, error) {
	object, err := emptyObject(d, kinds)
	if object == nil {
		return nil, err
	}
	def := kinds[d.Object.GetKind()]
	if _, _, err := unstructured.NestedString(d.Object.Object, "metadata", "namespace"); err != nil {
		return nil, d.Errorf("metadata.namespace", "must be text; put it in quotes, or remove the field")
	}
	if d.Object.GetKind() == kindSecret || def != nil && def.namespaced {
		d.Object.SetNamespace(cmp.Or(d.Object.GetNamespace(), namespace))
	} else {
		d.Object.SetNamespace("")
	}
	if _, written := d.Object.Object["spec"]; !written && d.Object.GetKind() == v1alpha1.KindTenantQuota {
		return nil, d.Errorf("spec", "is missing, as in a file that was cut short; write spec: {} for a tenant without keys or limits")
	}
	if def != nil {
		if err := def.admit(d); err != nil {
			return nil, err
		}
	}
	data, err := json.Marshal(d.Object.Object)
	if err != nil {
		return nil, d.Errorf("", "%v", err)
	}
	unknown, err := strictjson.UnmarshalStrict(data, object, strictjson.DisallowUnknownFields)
	if err := errors.Join(append(unknown, err)...); err != nil {
		return nil, d.Errorf("", "%s", strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	return object, nil
}

// emptyObject returns what to decode the document into, or nil if it is none of our business.
func emptyObject(d Document, kinds map[string]*definition) (any, error) {
	apiVersion, kind := d.Object.GetAPIVersion(), d.Object.GetKind()
	switch {
	case apiVersion == "v1" && kind == kindSecret && d.Object.Object["sops"] == nil:
		return &corev1.Secret{}, nil
	case apiVersion == "v1" && kind == kindNamespace:
		return &corev1.Namespace{}, nil
	case apiVersion != v1alpha1.GroupVersion.String():
		if meantForUs(apiVersion, kinds[kind] != nil) {
			return nil, d.Errorf("apiVersion", "%q is not known; write %s", apiVersion, v1alpha1.GroupVersion)
		}
		return nil, nil
	}
	switch kind {
	case v1alpha1.KindModelPool:
		return &v1alpha1.ModelPool{}, nil
	case v1alpha1.KindTenantQuota:
		return &v1alpha1.TenantQuota{}, nil
	case v1alpha1.KindQuotaTier:
		return &v1alpha1.QuotaTier{}, nil
	case v1alpha1.KindClusterQuota:
		return &v1alpha1.ClusterQuota{}, nil
	}
	return nil, d.Errorf("kind", "%q is not known%s", kind, suggest(kind, slices.Sorted(maps.Keys(kinds))))
}

// meantForUs tells a mistyped apiVersion from another project's, which may have a kind of the same name.
func meantForUs(apiVersion string, ourKind bool) bool {
	group, _, _ := strings.Cut(apiVersion, "/")
	_, resembles := closest(group, []string{v1alpha1.GroupVersion.Group})
	return resembles || ourKind && (!strings.Contains(group, ".") || strings.Contains(group, "tokenweir"))
}
