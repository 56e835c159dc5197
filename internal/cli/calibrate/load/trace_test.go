package load_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tokenweir/tokenweir/internal/cli/calibrate/load"
)

func TestReadTrace(t *testing.T) {
	for trace, want := range map[string]string{
		"TIMESTAMP,ContextTokens,GeneratedTokens\r\n2023-11-16,374,44\r\n2023-11-17,9,0": "[{374 44} {9 1}]",
		"\ufeffOutput_Tokens, prompt_tokens\n5, 7\n":                                     "[{7 5}]",
		"":                              "the trace is empty",
		"prompt_tokens,output_tokens\n": "no requests",
		"prompt_tokens,answer\n1,2\n":   "one of the columns GeneratedTokens",
		"prompt_tokens,output_tokens\n1,2\n3,-4\n": `line 3: "-4" is not a number of tokens`,
		"prompt_tokens,output_tokens\n1\n":         "line 2: wrong number of fields",
	} {
		if got := fmt.Sprint(load.ReadTrace(strings.NewReader(trace))); !strings.Contains(got, want) {
			t.Errorf("%q gave %s, want %s", trace, got, want)
		}
	}
}
