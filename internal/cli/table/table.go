// Package table lays out columns of text for a terminal or a pipe.
package table

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// gap is the number of spaces between columns.
const gap = 2

// Column describes one column.
type Column struct {
	Title      string
	AlignRight bool
}

// Cell is text, and the parameters of the ANSI style to show it in, if any.
type Cell struct {
	Text, Style string
}

// Table is a header and rows. A row may have fewer cells than there are columns.
type Table struct {
	Columns     []Column
	HeaderStyle string
	Rows        [][]Cell
}

// Add appends a row without styles.
func (t *Table) Add(texts ...string) {
	row := make([]Cell, len(texts))
	for i, text := range texts {
		row[i].Text = text
	}
	t.Rows = append(t.Rows, row)
}

// Lines returns the header and the rows, cut to maxWidth characters unless that is 0.
func (t *Table) Lines(maxWidth int) []string {
	header := make([]Cell, len(t.Columns))
	for i, column := range t.Columns {
		header[i] = Cell{column.Title, t.HeaderStyle}
	}
	widths := t.widths()
	lines := []string{t.line(header, widths, maxWidth)}
	for _, row := range t.Rows {
		lines = append(lines, t.line(row, widths, maxWidth))
	}
	return lines
}

// Width is the number of characters that the table needs.
func (t *Table) Width() int {
	total := -gap
	for _, width := range t.widths() {
		total += width + gap
	}
	return total
}

func (t *Table) widths() []int {
	widths := make([]int, len(t.Columns))
	for i, column := range t.Columns {
		widths[i] = utf8.RuneCountInString(column.Title)
	}
	for _, row := range t.Rows {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(Printable(cell.Text)))
		}
	}
	return widths
}

// String returns every line in full.
func (t *Table) String() string {
	return strings.Join(t.Lines(0), "\n") + "\n"
}

func (t *Table) line(row []Cell, widths []int, maxWidth int) string {
	var line strings.Builder
	position, columnStart := 0, 0
	for i, cell := range row {
		text, start := Printable(cell.Text), columnStart
		if t.Columns[i].AlignRight {
			start += widths[i] - utf8.RuneCountInString(text)
		}
		columnStart += widths[i] + gap
		if maxWidth > 0 {
			text = Cut(text, maxWidth-start)
		}
		if text != "" {
			line.WriteString(strings.Repeat(" ", start-position) + Styled(text, cell.Style))
			position = start + utf8.RuneCountInString(text)
		}
	}
	return line.String()
}

// Styled wraps text in an ANSI style; an empty style leaves it alone.
func Styled(text, style string) string {
	if style == "" {
		return text
	}
	return "\x1b[" + style + "m" + text + "\x1b[0m"
}

// Cut shortens text to width characters, and marks that it did.
func Cut(text string, width int) string {
	if utf8.RuneCountInString(text) <= width {
		return text
	}
	if width < 1 {
		return ""
	}
	return string([]rune(text)[:width-1]) + "…"
}

// Printable quotes text that holds control characters, so that it cannot steer a terminal.
func Printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}
