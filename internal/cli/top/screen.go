package top

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"unicode/utf8"

	"github.com/tokenweir/tokenweir/internal/cli/table"
)

// ANSI styles.
const (
	bold   = "1"
	faint  = "2"
	red    = "31"
	green  = "32"
	yellow = "33"
)

const (
	minBarWidth  = 8
	maxBarWidth  = 40
	minNameWidth = 12
	// wideScreen is the width from which there is room for resets and a note.
	wideScreen = 120
)

// Screen draws summaries on a terminal, and remembers where its user has scrolled to.
type Screen struct {
	Options
	Title string
	Color bool

	// allLimits is the user's choice. Until they make one, all limits show if they fit.
	allLimits *bool
	showedAll bool
	offset    int
	pageSize  int
}

// NewScreen returns a screen that uses colour unless NO_COLOR is set.
func NewScreen(title string, options Options) *Screen {
	return &Screen{Options: options, Title: title, Color: os.Getenv("NO_COLOR") == ""}
}

func (v *Screen) style(style string) string {
	if v.Color {
		return style
	}
	return ""
}

// Lines draws everything, without a title or a bound on its height.
func (v *Screen) Lines(s *Summary, width int) []string {
	return slices.Concat(v.poolLines(s, width), v.tableLines(s.keyTable(v.Options), width), v.limitLines(s, s.entries(true), width))
}

// Frame draws exactly height lines. A problem with the latest reading, if any, replaces the help line.
func (v *Screen) Frame(s *Summary, problem error, width, height int) []string {
	title := fmt.Sprintf("%s   %s   tenants: %d", v.Title, s.Time.Format("15:04:05"), len(s.Tenants))
	lines := []string{table.Styled(table.Cut(title, width), v.style(bold)), ""}
	lines = append(lines, v.clip(v.poolLines(s, width), width, height/3)...)
	lines = append(lines, v.clip(v.tableLines(s.keyTable(v.Options), width), width, height/3)...)

	const headerAndFooter = 2
	v.pageSize = max(1, height-len(lines)-headerAndFooter)
	entries := v.chooseEntries(s)
	v.offset = max(0, min(v.offset, len(entries)-v.pageSize))
	page := entries[v.offset:min(v.offset+v.pageSize, len(entries))]
	lines = append(lines, v.limitLines(s, page, width)...)

	footer, style := "q quit   a all limits or the tightest", faint
	if len(page) < len(entries) {
		footer += fmt.Sprintf("   ↑↓ space g G   %d-%d of %d", v.offset+1, v.offset+len(page), len(entries))
	}
	if problem != nil {
		footer, style = "Out of date: "+table.Printable(problem.Error()), red
	}
	lines = append(lines, make([]string, height)...)[:max(0, height-1)]
	return append(lines, table.Styled(table.Cut(footer, width), v.style(style)))
}

func (v *Screen) chooseEntries(s *Summary) []entry {
	v.showedAll = len(s.Tenants) <= v.pageSize && len(s.entries(true)) <= v.pageSize || v.Keys
	if v.allLimits != nil {
		v.showedAll = *v.allLimits
	}
	return s.entries(v.showedAll)
}

// clip shortens a table, which ends in an empty line, so that it leaves room for the limits.
func (v *Screen) clip(lines []string, width, height int) []string {
	height = max(height, 4)
	if len(lines) <= height {
		return lines
	}
	shown := height - 2
	more := fmt.Sprintf("and %d more; --once shows all", len(lines)-1-shown)
	return append(lines[:shown], table.Styled(table.Cut(more, width), v.style(faint)), "")
}

// tableLines ends a table with an empty line, and leaves out one without rows.
func (v *Screen) tableLines(t table.Table, width int) []string {
	if len(t.Rows) == 0 {
		return nil
	}
	t.HeaderStyle = v.style(bold)
	return append(t.Lines(width), "")
}

func (v *Screen) poolLines(s *Summary, width int) []string {
	pools := s.poolTable(v.Options)
	pools.Columns = append(pools.Columns, table.Column{})
	for i, pool := range s.Pools {
		row, note := pools.Rows[i], pool.Advice
		row[0].Text = cutMiddle(row[0].Text, width/4)
		if pool.needsAttention() {
			row[len(row)-1].Style, note = v.style(red), cmp.Or(pool.Message, note)
		}
		pools.Rows[i] = append(row, table.Cell{Text: note, Style: v.style(yellow)})
	}
	return v.tableLines(pools, width)
}

// The columns of limitLines that give way to the screen's width.
const (
	nameColumn = iota
	labelColumn
	barColumn
	_
	usedColumn
)

func (v *Screen) limitLines(s *Summary, entries []entry, width int) []string {
	if len(entries) == 0 {
		return []string{table.Cut("No tenants.", width)}
	}
	limits := table.Table{HeaderStyle: v.style(bold), Columns: columns("TENANT", "LIMIT", "", ">LEFT", ">USED", ">RUNS-OUT", ">REFUSED")}
	for i, e := range entries {
		limits.Rows = append(limits.Rows, v.limitCells(e, e.first || i == 0))
	}
	if width < wideScreen {
		v.fit(&limits, entries, width)
		return limits.Lines(width)
	}
	v.fit(&limits, entries, width*2/3)
	limits.Columns = append(limits.Columns, columns(">RESETS", "TODAY")...)
	for i, e := range entries {
		resets := ""
		if e.limit != nil {
			resets = e.limit.resets(s.Time)
		}
		limits.Rows[i] = append(limits.Rows[i], table.Cell{Text: resets}, table.Cell{Text: e.note()})
	}
	return limits.Lines(width)
}

func (v *Screen) limitCells(e entry, named bool) []table.Cell {
	var name, left, used, runsOut table.Cell
	label, refused := table.Cell{Text: e.label}, table.Cell{Text: none}
	if named {
		name.Text = e.prefix + v.name(e.owner)
	}
	if e.limit != nil {
		left = table.Cell{Text: e.limit.left(), Style: v.headroomStyle(e.limit)}
		used.Text, runsOut.Text = e.limit.usedOfLimit(), e.limit.runsOut()
	}
	if e.isState {
		label.Style, refused.Text = v.style(red), ""
	}
	if e.refused > 0 || e.wouldRefuse > 0 {
		refused = table.Cell{Text: refusals(e.refused, e.wouldRefuse), Style: v.style(yellow)}
	}
	return []table.Cell{name, label, {}, left, used, runsOut, refused}
}

func (v *Screen) headroomStyle(limit *Limit) string {
	switch {
	case limit.Headroom <= 0.05:
		return v.style(red)
	case limit.Headroom <= 0.2:
		return v.style(yellow)
	default:
		return v.style(green)
	}
}

// fit draws the bars in the width that is left. To make room it drops the amounts, then shortens names.
func (v *Screen) fit(limits *table.Table, entries []entry, width int) {
	room := func() int { return width - limits.Width() }
	if room() < minBarWidth {
		limits.Columns = slices.Delete(limits.Columns, usedColumn, usedColumn+1)
		for i, row := range limits.Rows {
			limits.Rows[i] = slices.Delete(row, usedColumn, usedColumn+1)
		}
	}
	for nameWidth := width / 2; room() < minBarWidth && nameWidth >= minNameWidth; nameWidth-- {
		for _, row := range limits.Rows {
			row[nameColumn].Text = cutMiddle(row[nameColumn].Text, nameWidth)
			row[labelColumn].Text = cutMiddle(row[labelColumn].Text, nameWidth)
		}
	}
	barWidth := max(minBarWidth, min(room(), maxBarWidth))
	for i, e := range entries {
		if e.limit != nil {
			limits.Rows[i][barColumn] = table.Cell{Text: bar(e.limit.Headroom, barWidth), Style: v.headroomStyle(e.limit)}
		}
	}
}

// cutMiddle keeps both ends of a name, as names tend to differ in their last part.
func cutMiddle(text string, width int) string {
	if width < 3 || utf8.RuneCountInString(text) <= width {
		return text
	}
	runes, head := []rune(text), (width-1)/2
	return string(runes[:head]) + "…" + string(runes[len(runes)-(width-1-head):])
}

// note explains a state, or sums up the tenant's day and names the key that used most.
func (e entry) note() string {
	if e.isState {
		return e.owner.Message
	}
	if !e.first || e.tenant == nil || e.tenant.Today.Requests == 0 {
		return ""
	}
	today := &e.tenant.Today
	note := dollars(today.USD) + ", " + count(float64(tokens(today))) + " tokens"
	if keys := e.tenant.keysByUse(); len(keys) > 1 && tokens(today) > 0 {
		note += fmt.Sprintf(", %d%% by key %s", 100*tokens(keys[0].Today)/tokens(today), keys[0].Name)
	}
	return note
}
