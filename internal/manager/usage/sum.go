package usage

import "github.com/tokenweir/tokenweir/internal/ledger"

// Sum adds up one or more rows, under the first one's key.
func Sum(rows []ledger.Row) ledger.Row {
	total := ledger.Row{Key: rows[0].Key, RefusedBy: map[string]int64{}, WouldRefuse: map[string]int64{}}
	for _, row := range rows {
		total.Add(&row)
		for cause, count := range row.RefusedBy {
			total.RefusedBy[cause] += count
		}
		for cause, count := range row.WouldRefuse {
			total.WouldRefuse[cause] += count
		}
	}
	return total
}
