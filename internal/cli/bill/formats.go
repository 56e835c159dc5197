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
	for _, count := range []int64{a.requests, a.refusals, a.inputTokens, a.cachedTokens, a.outputTokens} {
		figures = append(figures, strconv.FormatInt(count, 10))
	}
	return figures
}

func (a *amounts) exact() []string {
	return append(a.counts(), decimal(a.gpuMicros, 6), decimal(a.nanoUSD, 9))
}

func (a *amounts) rounded() []string {
	return append(a.counts(), strconv.FormatFloat(float64(a.gpuMicros)/1e6, 'f', 1, 64), strconv.FormatFloat(float64(a.nanoUSD)/1e9, 'f', 4, 64))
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
		out.Add(slices.Concat(line[:len(b.by)], b.lines[line].rounded())...)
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
			record[i] = neverAFormula(line[i])
		}
		copy(record[len(b.by):], b.lines[line].exact())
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
	out := bufio.NewWriter(w) // keeps the first error for Flush
	fmt.Fprintf(out, "{\n  \"month\": %s,\n  \"total\": %s,\n  \"rows\": [", quote(b.month), jsonObject(nil, labels{}, &b.total))
	separator := "\n    "
	for _, line := range b.sortedLines() {
		fmt.Fprint(out, separator, jsonObject(b.by, line, b.lines[line]))
		separator = ",\n    "
	}
	fmt.Fprint(out, "\n  ]\n}\n")
	return out.Flush()
}

func jsonObject(by []string, line labels, sums *amounts) string {
	members := make([]string, 0, len(by)+len(amountNames))
	for i, dimension := range by {
		members = append(members, `"`+dimension+`": `+quote(line[i]))
	}
	for i, figure := range sums.exact() {
		members = append(members, `"`+amountNames[i].field+`": `+figure)
	}
	return "{" + strings.Join(members, ", ") + "}"
}

func quote(text string) string {
	quoted, _ := json.Marshal(text) // a string always encodes
	return string(quoted)
}
