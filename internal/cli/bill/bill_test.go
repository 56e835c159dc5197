package bill

import (
	"encoding/csv"
	"encoding/json"
	"io"
	"math/big"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/tokenweir/tokenweir/internal/ledger"
)

var rows = []ledger.Row{
	{Key: ledger.Key{Day: "2027-01-02", Tenant: "ns/b", Key: "web", Pool: "ns/chat"}, Totals: ledger.Totals{Requests: 1, InputTokens: 7, NanoUSD: 1}},
	{Key: ledger.Key{Day: "2027-01-01", Tenant: "ns/a", Key: "web", Pool: "ns/chat"}, Totals: ledger.Totals{Requests: 2, Refusals: 1, InputTokens: 100, CachedTokens: 16, OutputTokens: 40, GPUMicros: 1_500_000, NanoUSD: 2_010_000_000}},
	{Key: ledger.Key{Day: "2027-01-02", Tenant: "ns/a", Key: "web", Pool: "ns/embed"}, Totals: ledger.Totals{Requests: 3, InputTokens: 50, GPUMicros: 1, NanoUSD: 600}},
}

func render(t *testing.T, write func(*Bill, io.Writer) error, by string, rows ...ledger.Row) string {
	t.Helper()
	b, err := New("2027-01", strings.Split(by, ","))
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range rows {
		b.Add(row)
	}
	var out strings.Builder
	if err := write(b, &out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestFormats(t *testing.T) {
	for _, c := range []struct {
		write    func(*Bill, io.Writer) error
		by, want string
	}{
		{(*Bill).WriteTable, "tenant", `
TENANT         REQUESTS  REFUSALS  INPUT  CACHED  OUTPUT  GPU-SECONDS     USD
ns/a                  5         1    150      16      40          1.5  2.0100
ns/b                  1         0      7       0       0          0.0  0.0000
TOTAL 2027-01         6         1    157      16      40          1.5  2.0100
`},
		{(*Bill).WriteCSV, "key", `
tenant,key,requests,refusals,inputTokens,cachedInputTokens,outputTokens,gpuSeconds,usd
ns/a,web,5,1,150,16,40,1.500001,2.0100006
ns/b,web,1,0,7,0,0,0,0.000000001
`},
		{(*Bill).WriteCSV, "day,pool", `
day,pool,requests,refusals,inputTokens,cachedInputTokens,outputTokens,gpuSeconds,usd
2027-01-01,ns/chat,2,1,100,16,40,1.5,2.01
2027-01-02,ns/chat,1,0,7,0,0,0,0.000000001
2027-01-02,ns/embed,3,0,50,0,0,0.000001,0.0000006
`},
		{(*Bill).WriteJSON, "pool", `
{
  "month": "2027-01",
  "total": {"requests": 6, "refusals": 1, "inputTokens": 157, "cachedInputTokens": 16, "outputTokens": 40, "gpuSeconds": 1.500001, "usd": 2.010000601},
  "rows": [
    {"pool": "ns/chat", "requests": 3, "refusals": 1, "inputTokens": 107, "cachedInputTokens": 16, "outputTokens": 40, "gpuSeconds": 1.5, "usd": 2.010000001},
    {"pool": "ns/embed", "requests": 3, "refusals": 0, "inputTokens": 50, "cachedInputTokens": 0, "outputTokens": 0, "gpuSeconds": 0.000001, "usd": 0.0000006}
  ]
}
`},
	} {
		if got := "\n" + render(t, c.write, c.by, rows...); got != c.want {
			t.Errorf("by %s: got%swant%s", c.by, got, c.want)
		}
	}
}

func TestNamesStayText(t *testing.T) {
	for name, inCSV := range map[string]string{
		"=1+1": "'=1+1", "+1": "'+1", "-1": "'-1", "@SUM(A1)": "'@SUM(A1)", " =1": "' =1", "\t=1": "'\t=1",
		"a,\"b\"\n=1": "a,\"b\"\n=1", "\x1b[2J": "\x1b[2J", "web-1": "web-1",
	} {
		row := ledger.Row{Key: ledger.Key{Tenant: "ns/a", Key: name}}
		records, err := csv.NewReader(strings.NewReader(render(t, (*Bill).WriteCSV, "key", row))).ReadAll()
		if err != nil || len(records) != 2 || records[1][1] != inCSV {
			t.Errorf("%q in CSV: %q, %v", name, records, err)
		}
		var decoded struct{ Rows []struct{ Key string } }
		if err := json.Unmarshal([]byte(render(t, (*Bill).WriteJSON, "key", row)), &decoded); err != nil || decoded.Rows[0].Key != name {
			t.Errorf("%q in JSON: %v, %v", name, decoded, err)
		}
		if text := render(t, (*Bill).WriteTable, "key", row); strings.ContainsAny(text, "\x1b\t") || strings.Count(text, "\n") != 3 {
			t.Errorf("%q in a table: %q", name, text)
		}
	}
}

func TestAnEmptyBillIsValidJSON(t *testing.T) {
	if text := render(t, (*Bill).WriteJSON, "tenant"); !json.Valid([]byte(text)) {
		t.Error(text)
	}
}

func TestDecimalIsExact(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		amount := rapid.Int64Range(-1<<62, 1<<62).Draw(t, "amount")
		text := decimal(amount, 9)
		if got, ok := new(big.Rat).SetString(text); !ok || !json.Valid([]byte(text)) || got.Cmp(big.NewRat(amount, 1e9)) != 0 {
			t.Fatalf("%d is written %s", amount, text)
		}
	})
}

func TestBadDimensions(t *testing.T) {
	for want, by := range map[string][]string{"at least one": nil, `"user" is not one of`: {"user"}, "twice": {"day", "day"}} {
		if _, err := New("2027-01", by); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v", by, err)
		}
	}
}
