package compiler

import (
	"fmt"
	"slices"

	"github.com/tokenweir/tokenweir/internal/policy"
)

// MaxPolicyBytes leaves room, in a Secret's 1 MiB, for the pod count.
const MaxPolicyBytes = 1<<20 - 1024

// Fit encodes as much of a policy as fits in maxBytes, and returns that part. Too many tenants must not
// hold up a revocation or the brake, so the newest are left out, those that the pool refuses anyway first.
// The pool's default tenant goes last.
func Fit(whole *policy.Policy, maxBytes int) (fitted *policy.Policy, encoded []byte, err error) {
	fitted = new(*whole)
	for {
		if encoded, err = policy.Encode(fitted); err != nil || len(encoded) <= maxBytes {
			return fitted, encoded, err
		}
		count := len(fitted.Tenants)
		if count == 0 {
			return nil, nil, fmt.Errorf("the policy takes %d bytes with no tenants, and only %d fit", len(encoded), maxBytes)
		}
		// Aim a little low, as each try costs a whole encoding.
		keep := int(0.995 * float64(count) * float64(maxBytes) / float64(len(encoded)))
		fitted.Tenants = leaveOut(fitted.Tenants, count-keep, whole.Pool.DefaultTenant)
	}
}

func leaveOut(tenants []policy.Tenant, count int, defaultTenant string) []policy.Tenant {
	dropped := make(map[string]bool, count)
	for _, expendable := range []func(*policy.Tenant) bool{
		func(t *policy.Tenant) bool { return t.Denied != "" },
		func(t *policy.Tenant) bool { return t.ID != defaultTenant },
		func(*policy.Tenant) bool { return true },
	} {
		for i := len(tenants) - 1; i >= 0 && len(dropped) < count; i-- {
			if expendable(&tenants[i]) {
				dropped[tenants[i].ID] = true
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(tenants), func(t policy.Tenant) bool { return dropped[t.ID] })
}
