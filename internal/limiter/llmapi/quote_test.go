package llmapi

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestClosingQuoteAgreesWithAPlainSearch(t *testing.T) {
	pieces := rapid.SliceOfN(rapid.SampledFrom([]string{`\"`, `\"`, `\"`, `\\`, `\`, `"`, "a", "#]", "é", "a dozen more"}), 0, 60)
	rapid.Check(t, func(t *rapid.T) {
		for range 20 {
			data, want := `"`+strings.Join(pieces.Draw(t, "pieces"), ""), -1
			for i := 1; i < len(data) && want < 0; i++ {
				switch data[i] {
				case '\\':
					i++
				case '"':
					want = i
				}
			}
			if got := closingQuote([]byte(data), 1); got != want {
				t.Fatalf("%s ends at %d, not at %d", data, want, got)
			}
		}
	})
}

func TestTokenIDsAreCountedHoweverTheyAreWritten(t *testing.T) {
	id := rapid.SampledFrom([]string{"0", "7", "50256", "1234567", "12345678", "123456789", "-1", "1.0", "2e3"})
	comma := rapid.SampledFrom([]string{",", ",", ", ", " ,", ",\n  "})
	rapid.Check(t, func(t *rapid.T) {
		n, list := rapid.Int64Range(1, 40).Draw(t, "n"), id.Draw(t, "id")
		for range n - 1 {
			list += comma.Draw(t, "comma") + id.Draw(t, "id")
		}
		if r, err := tryParse("/v1/completions", `{"prompt":[`+list+`],"model":"m"}`); err != nil || r.PromptBound != n {
			t.Fatalf("[%s]: %+v, %v", list, r, err)
		}
		for _, wrong := range []string{"01," + list, list + ",", list + ",," + list} {
			if _, err := tryParse("/v1/completions", `{"prompt":[`+wrong+`],"model":"m"}`); err == nil {
				t.Fatalf("[%s] was accepted", wrong)
			}
		}
	})
}
