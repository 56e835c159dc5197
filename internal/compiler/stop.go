package compiler

import (
	"maps"
	"slices"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/policy"
)

// brake reads an object's brake, which may name any of the given keys.
func (c *compilation) brake(object Ref, annotations map[string]string, keys []v1alpha1.Key) v1alpha1.Brake {
	const field = "metadata.annotations"
	value, pulled := annotations[v1alpha1.BrakeAnnotation]
	if !pulled {
		return v1alpha1.Brake{}
	}
	brake, err := v1alpha1.ParseBrake(value)
	if err != nil {
		c.report(object, field, v1alpha1.ReasonInvalidBrake, "%v; until then the brake is on", err)
	}
	for _, name := range slices.Sorted(maps.Keys(brake.Keys)) {
		if !slices.ContainsFunc(keys, func(key v1alpha1.Key) bool { return key.Name == name }) {
			c.report(object, field, v1alpha1.ReasonInvalidBrake,
				"the brake names the key %.80q, which this object does not have; correct or release it", name)
		}
	}
	return brake
}

func stopOf(suspend bool, brake v1alpha1.BrakeLevel) policy.Stop {
	switch {
	case brake == v1alpha1.BrakeAbort:
		return policy.Aborted
	case brake == v1alpha1.BrakeOn:
		return policy.Braked
	case suspend:
		return policy.Suspended
	default:
		return policy.Running
	}
}
