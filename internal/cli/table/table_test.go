package table

import (
	"slices"
	"testing"
)

func TestLinesAlignByCharactersAndCutToWidth(t *testing.T) {
	out := Table{
		Columns: []Column{{Title: "NAME"}, {Title: "N", AlignRight: true}, {Title: "NOTE"}},
		Rows:    [][]Cell{{{Text: "■■·", Style: "31"}, {Text: "100"}, {Text: "a long note"}}},
	}
	out.Add("a\nb", "7")
	want := []string{
		"NAME      N  NOTE",
		"\x1b[31m■■·\x1b[0m     100  a lon…",
		`"a\nb"    7`,
	}
	if got := out.Lines(19); !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
	if out.Width() != 24 {
		t.Errorf("the width is %d", out.Width())
	}
}
