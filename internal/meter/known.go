package meter

import (
	"maps"
	"slices"
)

const (
	// outagePercent is how much of a budget all pods together may spend in a period without Redis.
	outagePercent = 5
	// maxNearlySpent bounds what is remembered. Accounts that clients name get the first half only.
	maxNearlySpent = 20_000
)

// knowledge is what a store remembers of Redis's state, for use while Redis is out of reach.
type knowledge struct {
	// slots counts this store's open holds, by account.
	slots map[string]int64
	// nearlySpent has the budgets with less left than an outage would allow, by account.
	nearlySpent map[string][]Spend
	sweptAt     int64
}

func (k *knowledge) open(c *claim) {
	c.counted = true
	k.count(c, 1)
}

func (k *knowledge) close(c *claim) {
	if c.counted {
		c.counted = false
		k.count(c, -1)
	}
}

func (k *knowledge) count(c *claim, change int64) {
	for _, part := range c.parts {
		if d := part.account.derive(); d.meters&metersOf(Slots) != 0 {
			if n := k.slots[d.key] + change; n > 0 {
				k.slots[d.key] = n
			} else {
				delete(k.slots, d.key)
			}
		}
	}
}

// observe notes an account's latest state.
func (k *knowledge) observe(a *Account, r record, now int64) {
	key := a.derive().key
	spends := k.nearlySpent[key]
	remembered := spends != nil
	for _, m := range a.Meters {
		if !m.Shape.IsBudget() {
			continue
		}
		if remembered {
			spends = slices.DeleteFunc(spends, func(s Spend) bool { return s.meter().id() == m.id() })
		}
		if used := r.float(r.find(m)); used > m.ceiling()*(100-outagePercent)/100 {
			until := r.periods().end(m.Shape)
			if m.Shape == Lifetime {
				until = r.int(recordExpires)
			}
			spends = append(spends, Spend{Shape: m.Shape, Unit: m.Unit, Spent: int64(used), ResetAt: until})
		}
	}
	switch {
	case len(spends) > 0 && (remembered || k.hasRoom(a, now)):
		k.nearlySpent[key] = spends
	case remembered:
		delete(k.nearlySpent, key)
	}
}

func (k *knowledge) hasRoom(a *Account, now int64) bool {
	if now-k.sweptAt > minute {
		k.sweptAt = now
		maps.DeleteFunc(k.nearlySpent, func(_ string, spends []Spend) bool {
			return !slices.ContainsFunc(spends, func(s Spend) bool { return s.ResetAt > now })
		})
	}
	if a.Group != "" {
		return len(k.nearlySpent) < maxNearlySpent/2
	}
	return len(k.nearlySpent) < maxNearlySpent
}

// share is the account as one of so many pods may use it without Redis.
func (k *knowledge) share(a *Account, pods, now int64) *Account {
	key := a.derive().key
	share := &Account{
		Tag: a.Tag, Name: a.Name, Meters: slices.Clone(a.Meters), Zone: a.Zone, IdleTimeout: a.IdleTimeout,
		Group: a.Group, GroupSize: a.GroupSize, sharedBy: int(pods),
	}
	for i, m := range share.Meters {
		switch {
		case m.Shape == Bucket || m.Limit == Unlimited:
		case m.Shape == Slots:
			share.Meters[i].Limit = max(0, (m.Limit+pods-1)/pods-k.slots[key])
		default:
			allowed := m.Limit * outagePercent / 100
			for _, s := range k.nearlySpent[key] {
				if s.meter().id() == m.id() && s.ResetAt > now {
					allowed = min(allowed, max(0, m.Limit-s.Spent))
				}
			}
			share.Meters[i].Limit = allowed / pods
		}
	}
	return share
}
