// Command apiref prints the API reference, in Markdown, from the generated CRDs.
package main

import (
	"cmp"
	"fmt"
	"io/fs"
	"log"
	"maps"
	"slices"
	"strconv"
	"strings"

	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"github.com/tokenweir/tokenweir/config/crd"
)

type schema = apiextensions.JSONSchemaProps

// sharedTypes are listed once, at the end. Each is recognised by a field that only it has.
var sharedTypes = map[string]string{
	"usdPerMonth":     "Limits",
	"refillPerMinute": "LimitStatus",
	"refusedBy":       "DayUsage",
	"epoch":           "Checkpoint",
}

// kubernetesTypes are documented by Kubernetes.
var kubernetesTypes = map[string]string{"matchExpressions": "label selector", "lastTransitionTime": "condition"}

func main() {
	files, err := fs.Glob(crd.Files, "bases/*.yaml")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print("# API reference\n\nEvery field of `tokenweir.io/v1alpha1`. `make generate` writes this page from the CRDs.\n" +
		"An amount is a whole number, or a string such as `40k`, `2.5M` or, for bytes, `32Mi`.\n")
	shared := map[string]schema{}
	for _, file := range files {
		var definition apiextensions.CustomResourceDefinition
		data, err := crd.Files.ReadFile(file)
		if err == nil {
			err = yaml.Unmarshal(data, &definition)
		}
		if err != nil {
			log.Fatalf("%s: %v", file, err)
		}
		root := *definition.Spec.Versions[0].Schema.OpenAPIV3Schema
		for _, name := range []string{"apiVersion", "kind", "metadata"} {
			delete(root.Properties, name)
		}
		printSection(definition.Spec.Names.Kind, oneLine(root.Description)+"\n\n", root, shared)
	}
	for _, name := range slices.Sorted(maps.Keys(shared)) {
		printSection(name, "", shared[name], shared)
	}
}

func printSection(title, introduction string, object schema, shared map[string]schema) {
	fmt.Printf("\n## %s\n\n%s| Field | Type | Description |\n|---|---|---|\n", title, introduction)
	printFields("", object, shared)
}

func printFields(prefix string, object schema, shared map[string]schema) {
	for _, name := range slices.Sorted(maps.Keys(object.Properties)) {
		field := object.Properties[name]
		element, path, list := field, prefix+name, ""
		if field.Items != nil {
			element, path, list = *field.Items.Schema, path+"[]", "list of "
		}
		kind, expand := describeType(element, shared)
		notes := append([]string{list + kind}, constraints(field)...)
		if slices.Contains(object.Required, name) {
			notes = append(notes, "required")
		}
		fmt.Printf("| `%s` | %s | %s |\n", prefix+name, strings.Join(notes, ", "), oneLine(field.Description))
		if expand {
			printFields(path+".", element, shared)
		}
	}
}

func describeType(s schema, shared map[string]schema) (kind string, expand bool) {
	for field := range s.Properties {
		if name, ok := sharedTypes[field]; ok {
			shared[name] = s
			return fmt.Sprintf("[%s](#%s)", name, strings.ToLower(name)), false
		}
		if name, ok := kubernetesTypes[field]; ok {
			return name, false
		}
	}
	switch {
	case s.Format == "date-time":
		return "time", false
	case s.AdditionalProperties != nil:
		return "map", false
	}
	return cmp.Or(s.Type, "amount"), true
}

func constraints(s schema) []string {
	var notes []string
	if s.Minimum != nil && s.Maximum != nil && !s.XIntOrString {
		notes = append(notes, strconv.FormatFloat(*s.Minimum, 'f', -1, 64)+" to "+strconv.FormatFloat(*s.Maximum, 'f', -1, 64))
	}
	if s.MaxItems != nil {
		notes = append(notes, fmt.Sprintf("at most %d", *s.MaxItems))
	}
	return notes
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }
