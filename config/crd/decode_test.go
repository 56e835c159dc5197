package crd_test

import (
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"testing"

	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/tokenweir/tokenweir/config/crd"
	"github.com/tokenweir/tokenweir/internal/testkit/kubetest"
)

// decode reads an object as an informer would. One that fails there stops the informer for all.
func decode(c *kubetest.Cluster, stored *unstructured.Unstructured) error {
	data, err := stored.MarshalJSON()
	if err == nil {
		_, _, err = serializer.NewCodecFactory(c.Scheme(), serializer.EnableStrict).UniversalDeserializer().Decode(data, nil, nil)
	}
	return err
}

// testDecoding draws specs from the schemas' own patterns and bounds, so it follows them as they change.
func testDecoding(t *testing.T, c *kubetest.Cluster) {
	const draws = 150
	files, _ := fs.Glob(crd.Files, "bases/*.yaml")
	for _, file := range files {
		var definition apiextensions.CustomResourceDefinition
		data, err := crd.Files.ReadFile(file)
		kubetest.Must(t, err)
		kubetest.Must(t, yaml.Unmarshal(data, &definition))
		specs := valuesOf(definition.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"])

		accepted := 0
		for seed := range draws {
			o := object(t, definition.Spec.Names.Kind, "cluster", "{}")
			o.Object["spec"] = specs.Example(seed)
			if c.Create(t.Context(), o, client.DryRunAll) != nil {
				continue
			}
			accepted++
			if err := decode(c, o); err != nil {
				t.Errorf("%s accepts %v, but Go does not: %v", o.GetKind(), o.Object["spec"], err)
			}
		}
		if accepted < draws/4 {
			t.Errorf("only %d of %d drawn %s specs were valid, which tests too little", accepted, draws, definition.Spec.Names.Kind)
		}
	}
}

func valuesOf(s apiextensions.JSONSchemaProps) *rapid.Generator[any] {
	// Numbers lean to the bounds, and a step beyond them shows that the bounds are there.
	number := func() *rapid.Generator[any] {
		return rapid.OneOf(rapid.Int64Range(int64(*s.Minimum), int64(*s.Maximum)).AsAny(),
			rapid.SampledFrom([]any{*s.Minimum, *s.Maximum, *s.Maximum + 1, *s.Minimum + 0.5, 1e3}))
	}
	switch {
	case s.XIntOrString:
		return rapid.OneOf(number(), rapid.StringMatching(s.Pattern).AsAny())
	case s.Format == "date-time":
		// Few strings drawn from the pattern are real dates.
		return rapid.StringMatching(`2[0-9]{3}-(0[1-9]|1[0-2])-[0-3][0-9]T[0-2][0-4]:[0-5][09]:[056]0(Z|[-+][01][045]:[05][09])`).AsAny()
	case s.Pattern != "":
		return rapid.StringMatching(s.Pattern).AsAny()
	case s.Enum != nil:
		return rapid.Map(rapid.SampledFrom(s.Enum), func(value apiextensions.JSON) any { return value })
	case s.Type == "integer" || s.Type == "number":
		return number()
	case s.Type == "boolean":
		return rapid.Bool().AsAny()
	case s.Type == "string":
		return rapid.String().AsAny()
	case s.Type == "array":
		return rapid.SliceOfN(valuesOf(*s.Items.Schema), 1, 2).AsAny()
	case s.AdditionalProperties != nil:
		return rapid.MapOfN(rapid.String(), valuesOf(*s.AdditionalProperties.Schema), 0, 2).AsAny()
	case s.Properties != nil:
		return objectsOf(s)
	default:
		panic(fmt.Sprintf("no generator for %+v", s))
	}
}

func objectsOf(s apiextensions.JSONSchemaProps) *rapid.Generator[any] {
	fields := map[string]*rapid.Generator[any]{}
	for name, field := range s.Properties {
		fields[name] = valuesOf(field)
	}
	names := rapid.SliceOfN(rapid.SampledFrom(slices.Sorted(maps.Keys(fields))), 1, 2)
	return rapid.Custom(func(t *rapid.T) any {
		value := map[string]any{}
		for _, name := range slices.Concat(s.Required, names.Draw(t, "fields")) {
			value[name] = fields[name].Draw(t, name)
		}
		return value
	})
}
