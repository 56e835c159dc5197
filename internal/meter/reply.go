package meter

import (
	"fmt"
	"math/bits"
)

// The marks in the script's reply, which batch.lua describes.
const (
	markFailed    = 'F'
	markAdmitted  = 'A'
	markGroupFull = 'G'
)

// The positions in an account's stored record, which account.lua describes.
const (
	recordLength = iota
	recordMeters
	recordEpoch
	recordExpires
	recordDayEnd
	recordMonthEnd
	recordSecond
	recordCells
)

// record is an account as the script stores it.
type record struct{ words }

func (r record) periods() periods {
	return periods{dayEnd: r.int(recordDayEnd), monthEnd: r.int(recordMonthEnd)}
}

// find gives the position of a meter's cell.
func (r record) find(m Meter) int {
	earlier := uint32(r.int(recordMeters)) & (1<<m.id() - 1)
	return recordCells + 2*bits.OnesCount32(earlier) + bits.OnesCount32(earlier&metersOf(Bucket))
}

// view reads the account's meters into cells, which must have room for them.
func (r record) view(a *Account, cells []cell, now int64) view {
	v := view{account: a, epoch: r.int(recordEpoch), periods: r.periods(), cells: cells[:len(a.Meters)]}
	for i, m := range a.Meters {
		if at := r.find(m); m.Shape == Bucket {
			v.cells[i] = cell{used: r.float(at), at: r.float(at + 1), size: r.float(at + 2)}
		} else {
			v.cells[i] = cell{used: r.float(at), held: r.float(at + 1)}
		}
	}
	v.refill(now)
	return v
}

// reply reads the script's answer to a batch.
type reply struct {
	rest []byte
	now  int64 // by Redis's clock

	// Of the parcel being read.
	outcomes []outcome
	records  []record
	cells    [(Lifetime + 1) * idsPerShape]cell
}

// outcome is what became of a take.
type outcome struct {
	mark byte
	// crowded is the account whose group is full.
	crowded int
	// before has the accounts as the take found them, unless it was admitted at once.
	before []record
}

func (r *reply) open(answer []byte) {
	r.now, r.rest = words(answer).int(1), answer[2*wordSize:]
}

func (r *reply) next(n int) []byte {
	taken := r.rest[:n]
	r.rest = r.rest[n:]
	return taken
}

func (r *reply) record() record {
	return record{r.next(wordSize * int(words(r.rest).int(recordLength)))}
}

// read moves on to the answer to p.
func (r *reply) read(p *parcel) error {
	if r.next(1)[0] == markFailed {
		return fmt.Errorf("%w: the keys of %q are damaged: %s", ErrUnavailable, p.tag, r.next(int(r.next(1)[0])))
	}
	r.outcomes, r.records = r.outcomes[:0], r.records[:0]
	for _, c := range p.takes {
		o := outcome{mark: r.next(1)[0]}
		switch o.mark {
		case markAdmitted:
		case markGroupFull:
			o.crowded = int(r.next(1)[0]) - 1
		default:
			for range c.parts {
				o.before = append(o.before, r.record())
			}
		}
		r.outcomes = append(r.outcomes, o)
	}
	for p.wantsRecords && len(r.records) < len(p.accounts) {
		r.records = append(r.records, r.record())
	}
	return nil
}

// verdict explains the outcome of a take or a peek.
func (r *reply) verdict(p *parcel, c *claim, o outcome) Verdict {
	if o.mark == markAdmitted {
		meters := 0
		for _, part := range c.parts {
			meters += len(part.account.Meters)
		}
		readings := make([]Reading, 0, meters)
		for _, part := range c.parts {
			readings = r.records[p.find(part.account)].view(part.account, r.cells[:], r.now).appendReadings(readings, r.now)
		}
		return Verdict{Admitted: true, Readings: readings}
	}
	views := make([]view, len(c.parts))
	for i, part := range c.parts {
		views[i] = o.before[i].view(part.account, make([]cell, len(part.account.Meters)), r.now)
	}
	if c.peek {
		c.epoch = views[0].epoch
		return Verdict{Readings: views[0].snapshot(r.now).Readings}
	}
	return decide(views, &c.request, r.now)
}

// deliver acts on the answer to one parcel.
func (s *Redis) deliver(p *parcel, r *reply) error {
	if err := r.read(p); err != nil {
		return err
	}
	for i, record := range r.records {
		s.known.observe(p.accounts[i], record, r.now)
	}
	for _, c := range p.renewals {
		for i := range c.parts {
			c.parts[i].second = r.records[p.find(c.parts[i].account)].int(recordSecond)
		}
		s.resume(c)
	}
	for i, c := range p.takes {
		s.answer(p, c, r.outcomes[i], r)
	}
	return nil
}

func (s *Redis) answer(p *parcel, c *claim, o outcome, r *reply) {
	if o.mark == markGroupFull {
		if !c.abandoned {
			c.parts[o.crowded].account = c.parts[o.crowded].account.overflow()
			s.ask(c)
		}
		return
	}
	verdict := r.verdict(p, c, o)
	taken := verdict.Admitted || c.force
	if taken {
		c.debits, c.busy = verdict.Admitted, false
		for i := range c.parts {
			record := r.records[p.find(c.parts[i].account)]
			c.parts[i].periods, c.parts[i].second = record.periods(), record.int(recordSecond)
		}
	}
	if c.abandoned {
		if taken {
			s.rebook(c, &booking{})
		}
		return
	}
	if taken {
		s.known.open(c)
		c.roomy = isRoomy(c.parts, verdict.Readings)
	}
	c.verdict = verdict
	c.answered <- struct{}{}
}

// isRoomy reports whether more than half of every budget is left.
func isRoomy(parts []part, readings []Reading) bool {
	for _, part := range parts {
		for i, m := range part.account.Meters {
			if m.Shape.IsBudget() && readings[i].Remaining <= m.Limit/2 {
				return false
			}
		}
		readings = readings[len(part.account.Meters):]
	}
	return true
}
