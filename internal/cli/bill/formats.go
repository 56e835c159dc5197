package bill

import (
	"bufio"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/tokenweir/tokenweir/internal/cli/table"
)

// amountNames name the figures of exact and rounded, in their order.
var amountNames = []struct{ field, title string }{
	{"requests", "REQUESTS"}, {"refusals", "REFUSALS"}, {"inputTokens", "INPUT"}, {"cachedInputTokens", "CACHED"},
	{"outputTokens", "OUTPUT"}, {"gpuSeconds", "GPU-SECONDS"}, {"usd", "USD"},
}

func (a *amounts) counts() []string {
	figures := make([]string, 0, len(amountNames))
	for _, count := range []int64{a.Requests, a.Refusals, a.InputTokens, a.CachedTokens, a.OutputTokens} {
		figures = append(figures, strconv.FormatInt(count, 10))
	}
	return figures
}

func (a *amounts) exact() []string {
	return append(a.counts(), decimal(a.GPUMicros, 6), decimal(a.NanoUSD, 9))
}

func (a *amounts) rounded() []string {
	return append(a.counts(), strconv.FormatFloat(float64(a.GPUMicros)/1e6, 'f', 1, 64), strconv.FormatFloat(float64(a.NanoUSD)/1e9, 'f', 4, 64))
}

// decimal writes amount ÷ 10^places without the rounding of floating point.
func decimal(amount int64, places int) string {
	if amount < 0 {
		return "-" + decimal(-amount, places)
	}
	digits := strconv.FormatInt(amount, 10)
	digits = strings.Repeat("0", max(0, places+1-len(digits))) + digits
	point := len(digits) - places
	return strings.TrimSuffix(digits[:point]+"."+strings.TrimRight(digits[point:], "0"), ".")
}

// WriteTable writes the bill for people to read, rounded, with a total.
func (b *Bill) WriteTable(w io.Writer) error {
	var out table.Table
	for _, dimension := range b.by {
		out.Columns = append(out.Columns, table.Column{Title: strings.ToUpper(dimension)})
	}
	for _, name := range amountNames {
		out.Columns = append(out.Columns, table.Column{Title: name.title, AlignRight: true})
	}
	for _, line := range b.sortedLines() {
		out.Add(slices.Concat(line.labels[:len(b.by)], line.rounded())...)
	}
	total := labels{"TOTAL " + b.month}
	out.Add(slices.Concat(total[:len(b.by)], b.total.rounded())...)
	_, err := io.WriteString(w, out.String())
	return err
}

// WriteCSV writes exact amounts, and no total, so that a column can be summed.
func (b *Bill) WriteCSV(w io.Writer) error {
	out := csv.NewWriter(w)
	record := slices.Clone(b.by)
	for _, name := range amountNames {
		record = append(record, name.field)
	}
	if err := out.Write(record); err != nil {
		return err
	}
	for _, line := range b.sortedLines() {
		for i := range b.by {
			record[i] = neverAFormula(line.labels[i])
		}
		copy(record[len(b.by):], line.exact())
		if err := out.Write(record); err != nil {
			return err
		}
	}
	out.Flush()
	return out.Error()
}

// neverAFormula puts an apostrophe before text that a spreadsheet would evaluate.
func neverAFormula(text string) string {
	if strings.IndexAny(strings.TrimLeft(text, " "), "=+-@\t\r\n") == 0 {
		return "'" + text
	}
	return text
}

// WriteJSON writes exact amounts, a line of text for each line of the bill.
func (b *Bill) WriteJSON(w io.Writer) error {
	out, quoted := bufio.NewWriter(w), quotedNames{} // the writer keeps its first error for Flush
	fmt.Fprintf(out, "{\n  \"month\": %s,\n  \"total\": %s,\n  \"rows\": [", quoted.get(b.month), b.total.appendJSON(nil, nil, quoted))
	separator := "\n    "
	for _, line := range b.sortedLines() {
		_, _ = out.Write(line.appendJSON(append(out.AvailableBuffer(), separator...), b.by, quoted))
		separator = ",\n    "
	}
	fmt.Fprint(out, "\n  ]\n}\n")
	return out.Flush()
}

func (l *line) appendJSON(out []byte, by []string, quoted quotedNames) []byte {
	opening := `{"`
	member := func(name, value string) {
		out = append(append(append(append(out, opening...), name...), `": `...), value...)
		opening = `, "`
	}
	for i, dimension := range by {
		member(dimension, quoted.get(l.labels[i]))
	}
	for i, figure := range l.exact() {
		member(amountNames[i].field, figure)
	}
	return append(out, '}')
}

// quotedNames remembers JSON strings, since a bill repeats few names many times.
type quotedNames map[string]string

func (q quotedNames) get(name string) string {
	if q[name] == "" {
		quoted, _ := json.Marshal(name) // a string always encodes
		q[name] = string(quoted)
	}
	return q[name]
}
