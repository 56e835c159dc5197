// Package bill sums ledger rows for chargeback, and writes them as a table, CSV or JSON.
package bill

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tokenweir/tokenweir/internal/ledger"
)

// Dimensions are what a bill can be split by.
var Dimensions = []string{"tenant", "key", "pool", "day"}

// Bill is a month's usage, split by some of the dimensions.
type Bill struct {
	month string
	by    []string
	// lines are in the order of arrival, which is nearly sorted already.
	lines []*line
	index map[labels]*line
	total line
}

type line struct {
	labels labels
	amounts
}

// labels are a line's values for the bill's dimensions, in the bill's order.
type labels [4]string

type amounts struct{ ledger.Totals }

// New starts an empty bill.
func New(month string, by []string) (*Bill, error) {
	if len(by) == 0 {
		return nil, fmt.Errorf("name at least one of %s", strings.Join(Dimensions, ", "))
	}
	for i, dimension := range by {
		if !slices.Contains(Dimensions, dimension) {
			return nil, fmt.Errorf("%q is not one of %s", dimension, strings.Join(Dimensions, ", "))
		}
		if slices.Contains(by[:i], dimension) {
			return nil, fmt.Errorf("%q is named twice", dimension)
		}
	}
	// A key's name means something only within its tenant.
	if key := slices.Index(by, "key"); key >= 0 && !slices.Contains(by, "tenant") {
		by = slices.Insert(slices.Clone(by), key, "tenant")
	}
	return &Bill{month: month, by: by, index: map[labels]*line{}}, nil
}

// Add counts a row.
func (b *Bill) Add(row ledger.Row) {
	var key labels
	for i, dimension := range b.by {
		key[i] = label(row.Key, dimension)
	}
	sums := b.index[key]
	if sums == nil {
		sums = &line{labels: key}
		b.index[key], b.lines = sums, append(b.lines, sums)
	}
	sums.Add(&row)
	b.total.Add(&row)
}

// Empty tells whether no row was counted.
func (b *Bill) Empty() bool { return len(b.lines) == 0 }

func label(key ledger.Key, dimension string) string {
	switch dimension {
	case "tenant":
		return key.Tenant
	case "key":
		return key.Key
	case "pool":
		return key.Pool
	default:
		return key.Day
	}
}

func (b *Bill) sortedLines() []*line {
	slices.SortFunc(b.lines, func(x, y *line) int { return slices.CompareFunc(x.labels[:], y.labels[:], strings.Compare) })
	return b.lines
}
