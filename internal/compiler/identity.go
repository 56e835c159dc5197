package compiler

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/policy"
)

// emptyKey is what hashing an unset shell variable gives.
var emptyKey = policy.HashKey("")

// identify gives the tenants of one namespace, oldest first, their keys and service accounts.
func (c *compilation) identify(neighbours []*draft) {
	keyOwners := keyOwners{}
	accountOwners := map[v1alpha1.ObjectName]*draft{}
	for _, d := range neighbours {
		spec := &d.object.Spec
		brake := c.brake(d.ref, d.object.Annotations, spec.Keys)
		d.Stop = stopOf(spec.Suspend, brake.All)
		for i := range spec.Keys {
			if key, usable := c.key(d, &spec.Keys[i], brake, neighbours); usable {
				d.Keys = append(d.Keys, key)
			}
		}
		d.Keys = c.claim(keyOwners, d)
		for i, account := range spec.ServiceAccounts {
			if owner := accountOwners[account.Name]; owner != nil {
				c.report(d.ref, fmt.Sprintf("spec.serviceAccounts[%d]", i), v1alpha1.ReasonDuplicateIdentity,
					"the ServiceAccount %s already belongs to the older tenant %s; list it in only one", account.Name, owner.ID)
				continue
			}
			accountOwners[account.Name] = d
			d.ServiceAccounts = append(d.ServiceAccounts, string(account.Name))
		}
	}
}

func (c *compilation) key(d *draft, spec *v1alpha1.Key, brake v1alpha1.Brake, neighbours []*draft) (policy.Key, bool) {
	hash, err := c.in.Keys.hash(d.ref.Namespace, spec)
	if err == nil && hash == emptyKey {
		err = errors.New("it is empty")
	}
	if err != nil {
		c.report(d.ref, d.keyField(spec.Name), v1alpha1.ReasonKeyUnavailable, "the key %s does not work: %v", spec.Name, err)
		return policy.Key{}, false
	}
	key := policy.Key{Name: spec.Name, Hash: hash, Limits: limitsOf(spec.Limits), Stop: stopOf(false, brake.Keys[spec.Name])}
	if spec.ExpiresAt != nil {
		key.ExpiresAt = spec.ExpiresAt.UTC()
	}
	if spec.ActsFor == nil {
		return key, true
	}
	selector, err := metav1.LabelSelectorAsSelector(spec.ActsFor)
	if err != nil {
		c.report(d.ref, d.keyField(spec.Name)+".actsFor", v1alpha1.ReasonInvalidSpec,
			"the key %s is refused until its selector is corrected: %v", spec.Name, err)
		key.Stop = cmp.Or(key.Stop, policy.Suspended)
		return key, true
	}
	for _, other := range neighbours {
		if other != d && selector.Matches(labels.Set(other.object.Labels)) {
			key.ActsFor = append(key.ActsFor, other.ID)
		}
	}
	return key, true
}

func (d *draft) keyField(name string) string {
	return fmt.Sprintf("spec.keys[%d]", slices.IndexFunc(d.object.Spec.Keys, func(key v1alpha1.Key) bool { return key.Name == name }))
}

type keyOwner struct{ tenant, key string }

type keyOwners map[policy.KeyHash]keyOwner

// claim returns those of the tenant's keys that no earlier claim has taken.
func (c *compilation) claim(owners keyOwners, d *draft) []policy.Key {
	var keys []policy.Key
	for _, key := range d.Keys {
		if owner, taken := owners[key.Hash]; taken {
			c.report(d.ref, d.keyField(key.Name), v1alpha1.ReasonDuplicateIdentity,
				"the key %s is the same as the key %s of the tenant %s, which came first and is charged for it; use a new key",
				key.Name, owner.key, owner.tenant)
			continue
		}
		owners[key.Hash] = keyOwner{d.ID, key.Name}
		keys = append(keys, key)
	}
	return keys
}
