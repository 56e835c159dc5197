package manifest

import (
	"io/fs"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/tokenweir/tokenweir/config/samples"
	"github.com/tokenweir/tokenweir/internal/policy"
)

// tenantHead is four lines long, so a spec that follows starts on line 5.
const tenantHead = "apiVersion: tokenweir.io/v1alpha1\nkind: TenantQuota\nmetadata: {name: a}\nspec:\n"

const validTenant = tenantHead + "  limits:\n    tokensPerMinute: 40k\n    usdPerDay: 0.25\n"

func load(text string) (*Set, error) {
	file, err := readText("q.yaml", strings.NewReader(text))
	if err != nil {
		return nil, err
	}
	return Load([]File{file}, "ns")
}

func TestMistakesAreNamed(t *testing.T) {
	limit := func(line string) string { return tenantHead + "  limits:\n    concurrency: 1\n    " + line + "\n" }
	for name, c := range map[string]struct{ text, want string }{
		"misspelt limit":   {limit("tokenPerMinute: 5"), "q.yaml:7: TenantQuota ns/a: spec.limits.tokenPerMinute: unknown field; did you mean tokensPerMinute?"},
		"wrong case":       {limit("usdperday: 5"), "did you mean usdPerDay?"},
		"unheard-of field": {limit("rpm: 5"), "unknown field; use one of concurrency, "},
		"empty limit":      {limit("tokensPerMinute:"), "q.yaml:7: TenantQuota ns/a: spec.limits.tokensPerMinute: has no value"},
		"null limit":       {limit("usdPerDay: ~"), "spec.limits.usdPerDay: has no value"},
		"empty text":       {limit(`tokensPerMinute: ""`), `"" is not a count`},
		"repeated limit":   {limit("concurrency: 100"), "q.yaml:7: TenantQuota a: spec.limits.concurrency: duplicate field, also on line 6"},
		"octal":            {limit("tokensPerMinute: 040000"), "040000: a leading zero"},
		"dotted thousands": {limit("tokensPerMinute: 40.000"), "40.000: a dot is a decimal point"},
		"comma thousands":  {limit("tokensPerMinute: 40,000"), `"40,000" is not a count such as`},
		"milli":            {limit("tokensPerMinute: 1m"), `"1m" is not a count such as`},
		"negative":         {limit("tokensPerMinute: -1"), "greater than or equal to 0"},
		"dollar sign":      {limit("usdPerDay: $1"), `"$1" is not a plain number`},
		"decimal comma":    {tenantHead + "  limits: {usdPerDay: 0,25}\n", "spec.limits.25"},
		"CEL rule":         {tenantHead + "  keys:\n  - name: k\n", "q.yaml:6: TenantQuota ns/a: spec.keys[0]: Invalid value: "},
		"no limits":        {tenantHead + "  limits: {}\n", "spec.limits: Invalid value: 0: should have at least 1"},
		"lost indentation": {tenantHead + "  limits:\n  usdPerDay: 1\n", "q.yaml:6: TenantQuota ns/a: spec.usdPerDay: unknown field"},
		"outside spec":     {validTenant + "limits: {concurrency: 1}\n", "q.yaml:8: TenantQuota ns/a: limits: unknown field"},
		"days":             {tenantHead + "  maxWait: 1d\n", `"1d" is not a duration`},
		"in a list item":   {tenantHead + "  pools:\n  - name: p\n  - name: q\n    limit: {concurrency: 1}\n", "q.yaml:8: TenantQuota ns/a: spec.pools[1].limit: unknown field; did you mean limits?"},
		"null by alias":    {strings.Replace(limit("usdPerDay: *none"), "{name: a}", "{name: a, labels: &none }", 1), "spec.limits.usdPerDay: has no value"},
		"merged octal":     {limit("<<: {tokensPerMinute: 010}"), "010: a leading zero"},
		"metadata":         {strings.Replace(validTenant, "name: a", "name: a, namspace: b", 1), "metadata.namspace: unknown field"},
		"bad name":         {strings.Replace(validTenant, "name: a", "name: Team A", 1), "metadata.name: Invalid value"},
		"number as name":   {strings.Replace(validTenant, "name: a", "name: a, namespace: 2027", 1), "metadata.namespace: must be text"},
		"misspelt kind":    {strings.Replace(validTenant, "TenantQuota", "TenantQouta", 1), "q.yaml:2: TenantQouta a: kind: \"TenantQouta\" is not known; did you mean TenantQuota?"},
		"misspelt group":   {strings.Replace(validTenant, "tokenweir", "tokenwier", 1), "write tokenweir.io/v1alpha1"},
		"unknown version":  {strings.Replace(validTenant, "v1alpha1", "v1", 1), "write tokenweir.io/v1alpha1"},
		"no group":         {strings.Replace(validTenant, "tokenweir.io/", "", 1), "write tokenweir.io/v1alpha1"},
		"no kind":          {"# values\nlimits: {}\n", "q.yaml:2: not a Kubernetes object"},
		"missing ---":      {validTenant + "apiVersion: apps/v1\nkind: Deployment\n", "is a --- missing"},
		"text after ---":   {validTenant + "--- {apiVersion: v1}\n", "line 8: kubectl would drop what follows"},
		"defined twice":    {validTenant + "---\n" + validTenant, "q.yaml:9: TenantQuota ns/a: defined twice; also at q.yaml:1"},
		"tab":              {validTenant + "---\n" + tenantHead + "\tweight: 1\n", "line 13: found character that cannot start any token (line 13 is indented with a tab"},
		"no-break space":   {strings.Replace(validTenant, "kind: ", "kind:\u00a0", 1), "line 2 has a no-break space"},
		"fence":            {"```yaml\n" + validTenant + "```\n", "line 1 is a Markdown fence"},
		"in a List": {
			"apiVersion: v1\nkind: List\nitems:\n- apiVersion: tokenweir.io/v1alpha1\n  kind: ModelPool\n  metadata: {name: p}\n  spec: {mode: }\n",
			"q.yaml:7: ModelPool ns/p: spec.mode: has no value",
		},
		"misspelt Secret": {validTenant + "---\napiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringdata: {a: b}\n", `Secret ns/s: unknown field "stringdata"`},
		"cut short":       {strings.TrimSuffix(tenantHead, "spec:\n"), "TenantQuota ns/a: spec: is missing"},
		"empty file":      {"", "q.yaml: the file is empty"},
		"nothing of ours": {"# to come\n---\napiVersion: v1\nkind: ConfigMap\n", "found no ClusterQuota or ModelPool"},
		"deep nesting":    {strings.Repeat("[", 20_000), "exceeded max depth"},
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := load(c.text); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v\nwant %s", err, c.want)
			}
		})
	}
}

func TestErrorsNeverRepeatAKey(t *testing.T) {
	const key = "tw-very-secret"
	secret := "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\n"
	for _, text := range []string{
		tenantHead + "  keys: [{name: k, sha256: " + key + "}]\n",
		secret + "data: {web: " + key + "}\n",
		secret + "stringData: " + key + "\n",
		secret + "stringData:\n\tweb: " + key + "\n",
	} {
		if _, err := load(text); err == nil || strings.Contains(err.Error(), key) {
			t.Errorf("got %v for\n%s", err, text)
		}
	}
}

func TestFormsThatMeanTheSame(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(validTenant)
	if err != nil {
		t.Fatal(err)
	}
	asJSON := `{"apiVersion": "tokenweir.io/v1alpha1", "kind": "TenantQuota", "metadata": {"name": "a"},` +
		"\n\t" + `"spec": {"limits": {"tokensPerMinute": 40000, "usdPerDay": 0.25}}}`
	want := policy.Limits{policy.TokensPerMinute: 40_000, policy.USDPerDay: 250_000_000}
	for name, text := range map[string]string{
		"Windows":       "\ufeff" + strings.ReplaceAll("---\n"+validTenant+"---\n", "\n", "\r\n"),
		"UTF-16":        utf16,
		"JSON":          asJSON,
		"List":          `{"apiVersion": "v1", "kind": "List", "items": [` + asJSON + "]}",
		"empty objects": "--- # first\n# nothing\n---\n---\n" + validTenant + "---",
		"merge key":     tenantHead + "  perUser: {limits: &l {tokensPerMinute: 1, usdPerDay: 0.25}}\n  limits: {<<: *l, tokensPerMinute: 40k}\n",
		"exported":      strings.Replace(validTenant, "name: a", "name: a, creationTimestamp: null", 1) + "status: {headroom: full}\n",
		"others' kinds": validTenant + "---\napiVersion: example.com/v1\nkind: ModelPool\nspec: {size: }\n",
		"SOPS":          validTenant + "---\napiVersion: v1\nkind: Secret\ndata: {web: 'ENC[AES256]'}\nsops: {version: 3}\n",
	} {
		t.Run(name, func(t *testing.T) {
			set, err := load(text)
			if err != nil {
				t.Fatal(err)
			}
			if output, _ := set.Compile(); !reflect.DeepEqual(output.Tenants["ns/a"].Limits, want) {
				t.Errorf("got %v", output.Tenants["ns/a"].Limits)
			}
		})
	}
}

// Each field of each sample's spec is misspelt, and then emptied.
func TestNoSampleFieldCanBeLostInSilence(t *testing.T) {
	files, err := ReadFolder(samples.Files, "samples")
	if err != nil {
		t.Fatal(err)
	}
	field, tried := regexp.MustCompile(`(?m)^[ -]+(\w+):( .*)$`), 0
	for _, file := range files {
		head, spec, _ := strings.Cut(file.Text, "\nspec:")
		for _, at := range field.FindAllStringSubmatchIndex(spec, -1) {
			name := spec[at[2]:at[3]]
			for _, damaged := range []string{spec[:at[3]] + "x" + spec[at[3]:], spec[:at[4]] + spec[at[5]:]} {
				tried++
				if _, err := load(head + "\nspec:" + damaged); err == nil || !strings.Contains(err.Error(), name) {
					t.Errorf("%s, %s: got %v", file.Name, name, err)
				}
			}
		}
	}
	if tried < 40 {
		t.Errorf("only %d cases were tried", tried)
	}
}

func TestProblemsBetweenObjectsNameTheirLine(t *testing.T) {
	set, err := load(tenantHead + "  weight: 2\n  tierName: gold\n")
	if err != nil {
		t.Fatal(err)
	}
	_, problems := set.Compile()
	if len(problems) != 1 || !strings.HasPrefix(problems[0].Error(), "q.yaml:6: TenantQuota ns/a: spec.tierName: ") {
		t.Errorf("got %v", problems)
	}
}

func TestInventedSecretsStillRevealASharedKey(t *testing.T) {
	tenant := tenantHead + "  keys: [{name: k, secretRef: {name: s, key: web}}]\n"
	set, err := load(tenant + "---\n" + strings.Replace(tenant, "name: a", "name: b", 1))
	if err != nil {
		t.Fatal(err)
	}
	keys := set.InventSecrets()
	if _, problems := set.Compile(); len(keys) != 2 || len(problems) != 1 || !strings.Contains(problems[0].Error(), "ns/b") {
		t.Errorf("got keys %v and problems %v", keys, problems)
	}
}

// FuzzLoad checks that whatever loads also compiles, and that every error names the file.
func FuzzLoad(f *testing.F) {
	names, _ := fs.Glob(samples.Files, "*.yaml")
	for _, name := range names {
		data, _ := samples.Files.ReadFile(name)
		f.Add(string(data))
	}
	f.Add("apiVersion: v1\nkind: List\nitems: [&a {apiVersion: v1, kind: Namespace, metadata: {name: n}}, *a]\n---\n" + validTenant)
	f.Fuzz(func(t *testing.T, text string) {
		set, err := load(text)
		if err == nil {
			set.InventSecrets()
			set.Compile()
		} else if !strings.HasPrefix(err.Error(), "q.yaml") && !strings.HasPrefix(err.Error(), "found no ") {
			t.Errorf("the error names no file: %v", err)
		}
	})
}
