package v1alpha1

import (
	"encoding/json"
	"reflect"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAmounts(t *testing.T) {
	for text, want := range map[string]Count{
		`0`: 0, `40000`: 40000, `"40000"`: 40000, `"40k"`: 40000, `"2.5M"`: 2500000, `"1.001k"`: 1001, `"2.01G"`: 2010000000,
		`1e3`: 1000, `999999999999999`: 999999999999999, `"999999.999G"`: 999999999000000, `"32Mi"`: 32 << 20,
	} {
		var got Count
		if err := json.Unmarshal([]byte(text), &got); err != nil || got != want {
			t.Errorf("%s = %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{`-1`, `1.5`, `""`, `"k"`, `"1m"`, `"40K"`, `"1kk"`, `"NaN"`, `"Inf"`, `1e30`, `true`, `[1]`} {
		var got Count
		if err := json.Unmarshal([]byte(text), &got); err == nil {
			t.Errorf("%s = %d; want an error", text, got)
		}
	}
}

func TestParseBrake(t *testing.T) {
	for _, c := range []struct {
		value   string
		want    Brake
		invalid bool
	}{
		{value: ""},
		{value: "off"},
		{value: "on", want: Brake{All: BrakeOn}},
		{value: "abort,on", want: Brake{All: BrakeAbort}},
		{value: "web=on, ci=abort,old=off", want: Brake{Keys: map[string]BrakeLevel{"web": BrakeOn, "ci": BrakeAbort}}},
		{value: "on=abort", want: Brake{Keys: map[string]BrakeLevel{"on": BrakeAbort}}},
		{value: "true", want: Brake{All: BrakeOn}, invalid: true},
		{value: "=on", want: Brake{All: BrakeOn}, invalid: true},
		{value: "abort,web=stop", want: Brake{All: BrakeAbort}, invalid: true},
	} {
		got, err := ParseBrake(c.value)
		if !reflect.DeepEqual(got, c.want) || (err != nil) != c.invalid {
			t.Errorf("ParseBrake(%q) = %+v, %v; want %+v", c.value, got, err, c.want)
		}
	}
}

func FuzzParseBrake(f *testing.F) {
	f.Add("on,web=abort, ci=on")
	f.Add("a =on,=,,")
	f.Fuzz(func(t *testing.T, value string) {
		brake, err := ParseBrake(value)
		if err != nil && brake.All == BrakeOff {
			t.Fatalf("%q is invalid, yet stops nothing", value)
		}
		if again, err := ParseBrake(brake.String()); err != nil || again.String() != brake.String() {
			t.Fatalf("%q printed as %q, which reads as %q, %v", value, brake, again, err)
		}
	})
}

func TestExhaustedIn(t *testing.T) {
	midnight := time.Date(2027, 1, 5, 0, 0, 0, 0, time.UTC)
	budget := LimitStatus{Limit: 10, Used: 4, Since: new(metav1.NewTime(midnight)), ResetAt: new(metav1.NewTime(midnight.Add(24 * time.Hour)))}
	if left, ok := budget.ExhaustedIn(midnight.Add(4 * time.Hour)); !ok || left != 6*time.Hour {
		t.Errorf("at a dollar an hour, $6 lasts %v, %v", left, ok)
	}
	if left, ok := budget.ExhaustedIn(midnight.Add(12 * time.Hour)); ok {
		t.Errorf("the budget resets first, yet is exhausted in %v", left)
	}
}
