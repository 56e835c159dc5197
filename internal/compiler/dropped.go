package compiler

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	strictjson "sigs.k8s.io/json"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
)

// restricts matches the fields whose absence allows more.
var restricts = regexp.MustCompile(`\.(limits|perSession|perUser|tierName|pools|expiresAt|maxOutputTokens|maxRequestsPerSecondPerReplica|pricing)\b`)

// DroppedFields finds what a client-side apply asked for and the API server silently dropped: a misspelt field
// under lax validation, or a limit left empty. Either would otherwise be unlimited without a word.
// Spec is the type of the object's spec.
func DroppedFields[Spec any](object Ref, annotations map[string]string) []Problem {
	var applied struct {
		Spec json.RawMessage `json:"spec"`
	}
	var tree any
	if json.Unmarshal([]byte(annotations[corev1.LastAppliedConfigAnnotation]), &applied) != nil || json.Unmarshal(applied.Spec, &tree) != nil {
		return nil
	}
	var problems []Problem
	add := func(field, message string) {
		problems = append(problems, Problem{Object: object, Field: field, Reason: v1alpha1.ReasonFieldDropped, Message: message})
	}
	unknown, _ := strictjson.UnmarshalStrict(applied.Spec, new(Spec), strictjson.DisallowUnknownFields)
	for _, err := range unknown {
		add("spec", fmt.Sprintf("the applied manifest has the %.200s, which was dropped and has no effect; correct or remove it", err))
	}
	for _, field := range emptyFields("spec", tree) {
		if restricts.MatchString(field) {
			add(field, "the applied manifest leaves this empty, which means no limit; give it a value or remove it")
		}
	}
	return problems
}

func emptyFields(path string, value any) []string {
	var fields []string
	switch value := value.(type) {
	case nil:
		return []string{path}
	case []any:
		for i, item := range value {
			fields = append(fields, emptyFields(fmt.Sprintf("%s[%d]", path, i), item)...)
		}
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			fields = append(fields, emptyFields(path+"."+name, value[name])...)
		}
	}
	return fields
}
