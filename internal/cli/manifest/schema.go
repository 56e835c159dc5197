package manifest

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	metavalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"sigs.k8s.io/yaml"

	"github.com/tokenweir/tokenweir/config/crd"
)

// A definition validates one kind by the API server's own steps.
type definition struct {
	namespaced bool
	structure  *schema.Structural
	openAPI    validation.SchemaValidator
	rules      func() *cel.Validator // compiled on first use, which is the slow part of starting
}

// definitions are the embedded CRDs, by kind.
var definitions = sync.OnceValues(func() (map[string]*definition, error) {
	names, err := fs.Glob(crd.Files, "bases/*.yaml")
	if err != nil {
		return nil, err
	}
	byKind := map[string]*definition{}
	for _, name := range names {
		var resource apiextensionsv1.CustomResourceDefinition
		data, err := crd.Files.ReadFile(name)
		if err == nil {
			err = yaml.Unmarshal(data, &resource)
		}
		if err == nil {
			byKind[resource.Spec.Names.Kind], err = newDefinition(&resource)
		}
		if err != nil {
			return nil, fmt.Errorf("embedded CRD %s: %w", name, err)
		}
	}
	return byKind, nil
})

func newDefinition(resource *apiextensionsv1.CustomResourceDefinition) (*definition, error) {
	var properties apiextensions.JSONSchemaProps
	written := resource.Spec.Versions[0].Schema.OpenAPIV3Schema
	if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(written, &properties, nil); err != nil {
		return nil, err
	}
	structure, err := schema.NewStructural(&properties)
	if err != nil {
		return nil, err
	}
	openAPI, _, err := validation.NewSchemaValidator(&properties)
	return &definition{
		namespaced: resource.Spec.Scope == apiextensionsv1.NamespaceScoped,
		structure:  structure,
		openAPI:    openAPI,
		rules:      sync.OnceValue(func() *cel.Validator { return cel.NewValidator(structure, true, celconfig.PerCallLimit) }),
	}, err
}

// admit validates the document's object and fills in its defaults, as creating it with strict field validation would.
func (def *definition) admit(d Document) error {
	content := d.Object.Object
	delete(content, "status")
	meta, _, unknown, err := objectmeta.GetObjectMetaWithOptions(content, objectmeta.ObjectMetaOptions{ReturnUnknownFieldPaths: true})
	if err != nil {
		return d.Errorf("metadata", "%v", err)
	}
	if meta == nil {
		return d.Errorf("metadata.name", "Required value")
	}
	unknown = append(unknown, pruning.PruneWithOptions(content, def.structure, true, schema.UnknownFieldPathOptions{TrackUnknownFieldPaths: true})...)
	errs := []error{d.misleadingValues()}
	for _, path := range unknown {
		errs = append(errs, d.Errorf(path, "unknown field%s", def.suggestion(path)))
	}
	if err := errors.Join(errs...); err != nil {
		return err // what the schema says of the remains would only mislead
	}
	defaulting.PruneNonNullableNullsWithoutDefaults(content, def.structure)
	defaulting.Default(content, def.structure)

	invalid := metavalidation.ValidateObjectMeta(meta, def.namespaced, metavalidation.NameIsDNSSubdomain, field.NewPath("metadata"))
	invalid = append(invalid, validation.ValidateCustomResource(nil, content, def.openAPI)...)
	invalid = append(invalid, listtype.ValidateListSetsAndMaps(nil, def.structure, content)...)
	if len(invalid) == 0 {
		invalid, _ = def.rules().Validate(context.Background(), nil, def.structure, content, nil, celconfig.RuntimeCELCostBudget)
	}
	return def.explain(d, invalid)
}

// explain reports the first thing wrong with each field, in the order of the file.
func (def *definition) explain(d Document, invalid field.ErrorList) error {
	slices.SortStableFunc(invalid, func(a, b *field.Error) int { return strings.Compare(a.Field, b.Field) })
	invalid = slices.CompactFunc(invalid, func(a, b *field.Error) bool { return a.Field == b.Field })
	slices.SortStableFunc(invalid, func(a, b *field.Error) int { return d.lineOf(a.Field) - d.lineOf(b.Field) })
	var errs []error
	for _, problem := range invalid {
		path := strings.TrimPrefix(problem.Field, "<nil>")
		message := strings.Replace(problem.ErrorBody(), path+" in body ", "", 1)
		malformed := problem.Type == field.ErrorTypeTypeInvalid || strings.Contains(problem.Detail, "should match")
		if form, written := expectedForm(def.schemaAt(path)), d.field(path); malformed && form != "" && written != nil {
			message = fmt.Sprintf("%.40q is not %s", written.value.Value, form)
		}
		if malformed && strings.HasSuffix(path, ".sha256") {
			// The value is not repeated, as it may be the key itself.
			message = "is not 64 hexadecimal digits; `tokenweir key new` prints a key and its hash"
		}
		errs = append(errs, d.Errorf(path, "%s", message))
	}
	return errors.Join(errs...)
}

// expectedForm puts an amount's type or pattern in words. It is empty for other fields.
func expectedForm(s *schema.Structural) string {
	switch {
	case s == nil || s.ValueValidation == nil:
		return ""
	case strings.Contains(s.ValueValidation.Pattern, "(ms|s|m|h)"):
		return "a duration such as 500ms, 10s or 1h30m"
	case s.Type == "number":
		return "a plain number such as 0.25, with no quotes or unit"
	case s.XIntOrString && strings.Contains(s.ValueValidation.Pattern, "Mi"):
		return "a size such as 65536, 512Ki or 32Mi, up to 1Gi"
	case s.XIntOrString:
		return "a count such as 40000, 40k or 2.5M"
	default:
		return ""
	}
}

// schemaAt returns the schema of a field, or nil.
func (def *definition) schemaAt(path string) *schema.Structural {
	current := def.structure
	for step := range strings.SplitSeq(path, ".") {
		name, _, indexed := strings.Cut(step, "[")
		if name == "" {
			continue
		}
		property, ok := current.Properties[name]
		if current = &property; indexed {
			current = property.Items
		}
		if !ok || current == nil {
			return nil
		}
	}
	return current
}

// suggestion names the field that an unknown one resembles, or else all that are allowed in its place.
func (def *definition) suggestion(path string) string {
	dot := strings.LastIndex(path, ".")
	parent := def.schemaAt(path[:max(dot, 0)])
	if parent == nil || len(parent.Properties) == 0 {
		return ""
	}
	return suggest(path[dot+1:], slices.Sorted(maps.Keys(parent.Properties)))
}
