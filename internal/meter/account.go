package meter

import (
	"cmp"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tokenweir/tokenweir/internal/redisconn"
)

// derived is what follows from an account's fields, worked out once.
type derived struct {
	// key identifies the account in either store, and groupKey its group.
	key, groupKey string
	// keyArgument is key, ready to be sent.
	keyArgument any
	// meters is the set of the meters' ids, as bits.
	meters uint32
	// sorted has the meters in the order of their ids, which is how the script takes them.
	sorted []Meter
	// limits is the end of the account's description in a parcel.
	limits    message
	calendars atomic.Pointer[calendar]
}

func (a *Account) derive() *derived {
	if d := a.derived.Load(); d != nil {
		return d
	}
	d := &derived{key: redisconn.Key(a.Tag, "account", a.Name), sorted: a.Meters}
	if a.isOverflow {
		d.key = redisconn.Key(a.Tag, "overflow", a.Name)
	}
	d.keyArgument = d.key
	if a.Group != "" {
		d.groupKey = redisconn.Key(a.Tag, "group", a.Group)
	}
	byID := func(a, b Meter) int { return cmp.Compare(a.id(), b.id()) }
	if !slices.IsSortedFunc(a.Meters, byID) {
		d.sorted = slices.SortedFunc(slices.Values(a.Meters), byID)
	}
	d.limits = make(message, 0, 64)
	for _, m := range d.sorted {
		d.meters |= 1 << m.id()
		d.limits = d.limits.float(m.ceiling())
	}
	for _, m := range d.sorted {
		if m.Shape == Bucket {
			d.limits = d.limits.float(a.refill(m))
		}
	}
	a.derived.Store(d)
	return d
}

// sameAs reports whether the script would treat two accounts with one key alike.
func (a *Account) sameAs(b *Account) bool {
	return a == b || a.Zone == b.Zone && a.IdleTimeout == b.IdleTimeout && a.Group == b.Group &&
		a.GroupSize == b.GroupSize && slices.Equal(a.Meters, b.Meters)
}

// overflow is the account that stands in for this one while its group is full.
func (a *Account) overflow() *Account {
	return &Account{
		Tag: a.Tag, Name: a.Group, Meters: a.Meters, Zone: a.Zone, IdleTimeout: a.IdleTimeout,
		isOverflow: true, sharedBy: a.sharedBy,
	}
}

// calendar gives the account's days and months around now.
func (a *Account) calendar(now int64) *calendar {
	cache := &a.derive().calendars
	c := cache.Load()
	if !c.covers(now) {
		c = calendarAt(cmp.Or(a.Zone, time.UTC), now)
		cache.Store(c)
	}
	return c
}

// refill is what one of the account's buckets gains in a minute.
func (a *Account) refill(m Meter) float64 { return float64(m.PerMinute) / float64(max(1, a.sharedBy)) }

// idsPerShape is part of the stored format, so it cannot follow NumUnits.
const idsPerShape = 6

// id identifies the meter's state within an account.
func (m Meter) id() uint { return uint(m.Shape)*idsPerShape + uint(m.Unit) }

// metersOf is the set of all ids of a shape.
func metersOf(s Shape) uint32 { return (1<<idsPerShape - 1) << (idsPerShape * uint(s)) }

// ceiling is the limit as a number to compare with.
func (m Meter) ceiling() float64 {
	if m.Limit == Unlimited {
		return math.Inf(1)
	}
	return float64(m.Limit)
}
