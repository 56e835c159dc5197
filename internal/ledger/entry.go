package ledger

import "time"

// Entry names a set of counts: a row's usage or, with a Cause, its refusals for that cause.
type Entry struct {
	Key
	Kind  Kind
	Cause string
}

// Kind is what an entry counts. Its values are stored.
type Kind string

// The kinds of entry. The last two count only Requests.
const (
	Used        Kind = "used"
	Refused     Kind = "refused"
	WouldRefuse Kind = "wouldRefuse"
)

// Refusals names the entry for a row's refusals, or for those that Observe mode let through.
func Refusals(row Key, cause string, observed bool) Entry {
	if observed {
		return Entry{Key: row, Kind: WouldRefuse, Cause: cause}
	}
	return Entry{Key: row, Kind: Refused, Cause: cause}
}

// The positions in Counts. Their order is stored.
const (
	Requests = iota
	InputTokens
	CachedTokens
	OutputTokens
	GPUMicros
	NanoUSD
	numCounts
)

// Counts are an entry's figures, or a change to them.
type Counts [numCounts]int64

// rowSet gathers entries into rows.
type rowSet map[Key]*Row

func (s rowSet) add(entry Entry, counts Counts, at time.Time) {
	row := s[entry.Key]
	if row == nil {
		row = &Row{Key: entry.Key}
		s[entry.Key] = row
	}
	if at.After(row.LastUsed) {
		row.LastUsed = at
	}
	switch entry.Kind {
	case Used:
		row.Requests, row.GPUMicros, row.NanoUSD = counts[Requests], counts[GPUMicros], counts[NanoUSD]
		row.InputTokens, row.CachedTokens, row.OutputTokens = counts[InputTokens], counts[CachedTokens], counts[OutputTokens]
	case Refused:
		row.Refusals += counts[Requests] - row.RefusedBy[entry.Cause] // a scan may return an entry twice
		setCount(&row.RefusedBy, entry.Cause, counts[Requests])
	case WouldRefuse:
		setCount(&row.WouldRefuse, entry.Cause, counts[Requests])
	}
}

func (s rowSet) appendTo(rows []Row) []Row {
	for _, row := range s {
		rows = append(rows, *row)
	}
	return rows
}

func setCount(byCause *map[string]int64, cause string, n int64) {
	if *byCause == nil {
		*byCause = map[string]int64{}
	}
	(*byCause)[cause] = n
}

// monthOf cuts 2006-01-02 to 2006-01.
func monthOf(day string) string { return day[:min(len(day), len("2006-01"))] }
