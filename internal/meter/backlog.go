package meter

import "github.com/tokenweir/tokenweir/internal/ledger"

// This file is how the Redis store turns changes to holds into parcels, within a bound. All of it runs under the mutex.

// rebook sees to it that Redis learns a hold's new booking. Renewals are packed only when a batch leaves,
// so that a later renewal or the end of the hold can replace them.
func (s *Redis) rebook(c *claim, next *booking) {
	l := s.lane(c.tag)
	if !c.busy && !next.open {
		delete(l.renewals, c)
		s.pack(l, c, next)
		c.recycle()
	} else {
		wanted := *next
		if c.wanted = &wanted; !c.busy {
			l.renewals[c] = struct{}{}
		}
	}
	l.sendSoon()
}

// resume lets a hold change again once its renewal is answered.
func (s *Redis) resume(c *claim) {
	if c.busy = false; c.wanted != nil {
		s.rebook(c, c.wanted)
	}
}

// pack puts the difference to a hold's new booking into a parcel.
func (s *Redis) pack(l *lane, c *claim, next *booking) {
	c.wanted = nil
	p := s.room(l, c.tag, c.parts)
	if p == nil {
		if !next.open {
			s.dropped++
		}
		return
	}
	s.backlog -= p.writes()
	shed := false
	for _, part := range c.parts {
		if !next.open && part.account.Group != "" && s.backlog > s.maxBacklog/2 {
			shed = true
			continue
		}
		p.rebook(c, part, next)
	}
	if change := next.countsSince(&c.booking); change != (ledger.Counts{}) {
		p.addEntry(ledger.Entry{Key: c.row, Kind: ledger.Used}, change)
	}
	s.backlog += p.writes()
	if shed {
		s.dropped++
	}
	p.wantsRecords = p.wantsRecords || next.open || !c.roomy
	if c.booking, c.busy = *next, next.open; next.open {
		p.renewals = append(p.renewals, c)
	} else {
		p.settled++
	}
}

// room finds a parcel for a write. Once the backlog is full it opens no more of them, and may return nil.
func (s *Redis) room(l *lane, tag string, parts []part) *parcel {
	if p := l.open[tag]; s.backlog >= s.maxBacklog && (p == nil || !p.fits(parts)) {
		return nil
	}
	return l.parcel(tag, parts)
}

// finish is the end of a parcel's life.
func (s *Redis) finish(p *parcel) {
	s.backlog -= p.writes()
	if p.err != nil {
		s.dropped += int64(p.settled)
		for _, c := range p.takes {
			c.fail(p.err)
		}
		for _, c := range p.renewals {
			for i := range c.parts {
				c.parts[i].second = noLease
			}
			s.resume(c)
		}
	}
	if p.done != nil {
		close(p.done)
	} else if len(s.spare) < spareParcels {
		p.reset()
		s.spare = append(s.spare, p)
	}
}

func (s *Redis) spareParcel() *parcel {
	last := len(s.spare) - 1
	if last < 0 {
		return new(parcel)
	}
	p := s.spare[last]
	s.spare = s.spare[:last]
	return p
}
