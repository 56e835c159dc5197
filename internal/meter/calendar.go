package meter

import (
	"sync"
	"time"
)

// calendar has the starts of the current day and month and of the two after each, in Unix milliseconds.
// Redis knows no time zones, so the script picks from these the first that its own clock has not reached.
type calendar struct {
	days, months [3]int64
	// packed is the days and then the months, as an argument for the script.
	packed any
}

// periods are the ends of a day and of a month.
type periods struct{ dayEnd, monthEnd int64 }

// end is when a meter of this shape resets, or 0 if the calendar does not reset it.
func (p periods) end(s Shape) int64 {
	switch s {
	case Day:
		return p.dayEnd
	case Month:
		return p.monthEnd
	default:
		return 0
	}
}

// over reports whether the period of a meter of this shape has ended.
func (p periods) over(s Shape, now int64) bool { return (s == Day || s == Month) && p.end(s) <= now }

func (c *calendar) covers(now int64) bool { return c != nil && c.days[0] <= now && now < c.days[1] }

func (c *calendar) periods() periods { return periods{dayEnd: c.days[1], monthEnd: c.months[1]} }

var latestCalendars sync.Map // zone name → zoneCalendar

type zoneCalendar struct {
	zone *time.Location
	*calendar
}

func calendarAt(zone *time.Location, now int64) *calendar {
	if cached, ok := latestCalendars.Load(zone.String()); ok {
		if c := cached.(zoneCalendar); c.zone == zone && c.covers(now) {
			return c.calendar
		}
	}
	c := new(calendar)
	year, month, day := time.UnixMilli(now).In(zone).Date()
	for i := range c.days {
		c.days[i] = midnight(year, month, day+i, zone)
		c.months[i] = midnight(year, month+time.Month(i), 1, zone)
	}
	c.packed = string(message(nil).ints(c.days[:]...).ints(c.months[:]...))
	latestCalendars.Store(zone.String(), zoneCalendar{zone, c})
	return c
}

// midnight is the first instant of a date, also where a clock change skips or repeats 00:00.
func midnight(year int, month time.Month, day int, zone *time.Location) int64 {
	t := time.Date(year, month, day, 0, 0, 0, 0, zone)
	if t.Hour() > 12 {
		_, t = t.ZoneBounds()
	} else if earlier := t.Add(-time.Hour); earlier.Day() == t.Day() {
		t = earlier
	}
	return t.UnixMilli()
}
