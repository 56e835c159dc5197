package compiler

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
)

// Ref names an API object.
type Ref struct {
	Kind, Namespace, Name string
}

// ClusterRef names the ClusterQuota.
var ClusterRef = Ref{Kind: v1alpha1.KindClusterQuota, Name: v1alpha1.ClusterQuotaName}

// RefOf names the object of a kind that has the given id.
func RefOf(kind, id string) Ref {
	namespace, name, _ := strings.Cut(id, "/")
	return Ref{Kind: kind, Namespace: namespace, Name: name}
}

// ID is the object's namespace/name.
func (r Ref) ID() string { return ID(r.Namespace, r.Name) }

func (r Ref) String() string {
	if r.Namespace == "" {
		return r.Kind + " " + r.Name
	}
	return r.Kind + " " + r.ID()
}

// Compare orders by kind, namespace and name.
func (r Ref) Compare(other Ref) int {
	return cmp.Or(cmp.Compare(r.Kind, other.Kind), cmp.Compare(r.Namespace, other.Namespace), cmp.Compare(r.Name, other.Name))
}

// Problem is something that the schema cannot see, and that a person must put right.
type Problem struct {
	Object Ref
	// Field is a path such as spec.keys[0].secretRef.
	Field string
	// Reason is one of the API's reasons for Stalled.
	Reason string
	// Message says what is wrong, what that stops, and what to change.
	Message string
}

func (p Problem) String() string { return fmt.Sprintf("%s: %s: %s", p.Object, p.Field, p.Message) }

// report records a problem once, however many pools run into it.
func (c *compilation) report(object Ref, field, reason, format string, args ...any) {
	problem := Problem{Object: object, Field: field, Reason: reason, Message: fmt.Sprintf(format, args...)}
	if !c.reported[problem] {
		c.reported[problem] = true
		c.problems = append(c.problems, problem)
	}
}
