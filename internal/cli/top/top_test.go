package top

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
)

var noon = time.Date(2027, 1, 15, 12, 0, 0, 0, time.UTC)

func inState(reason, message string) v1alpha1.Rollout {
	return v1alpha1.Rollout{Conditions: []metav1.Condition{{Type: v1alpha1.ConditionReady, Reason: reason, Message: message}}}
}

func daily(scope, subject, name string, used, limit float64) v1alpha1.LimitStatus {
	return v1alpha1.LimitStatus{
		Scope: scope, Subject: subject, Name: name, Used: used, Limit: limit,
		Since: &metav1.Time{Time: noon.Add(-12 * time.Hour)}, ResetAt: &metav1.Time{Time: noon.Add(12 * time.Hour)},
	}
}

func tenant(name, state string, limits ...v1alpha1.LimitStatus) v1alpha1.TenantQuota {
	return v1alpha1.TenantQuota{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name},
		Status:     v1alpha1.TenantQuotaStatus{Rollout: inState(state, "Why."), Metering: v1alpha1.Metering{Limits: limits}},
	}
}

func example() Summary {
	free := tenant("free", v1alpha1.ReasonEnforcing,
		v1alpha1.LimitStatus{Scope: "tenant", Name: "tokensPerMinute", Limit: 40_000, Used: 10_000},
		daily("tenant", "", "usdPerDay", 0.8, 1), daily("key", "ci", "usdPerDay", 0.25, 0.25))
	free.Status.Today = &v1alpha1.DayUsage{
		Requests: 30, InputTokens: 4000, USD: 0.8, Refusals: 17,
		RefusedBy: map[string]int64{"tenant/tokensPerMinute": 3, "key/usdPerDay": 9, "pool/capacity": 5},
	}
	free.Status.Keys = []v1alpha1.KeyStatus{
		{Name: "ci", LastUsed: &metav1.Time{Time: noon.Add(-time.Minute)}, Today: &v1alpha1.DayUsage{
			Requests: 10, InputTokens: 1000, USD: 0.25, Refusals: 9, RefusedBy: map[string]int64{"key/usdPerDay": 9},
		}},
		{Name: "web", Today: &v1alpha1.DayUsage{Requests: 20, InputTokens: 3000, USD: 0.55, Refusals: 8}},
	}
	trial := tenant("trial", v1alpha1.ReasonObserving, daily("tenant", "", "requestsPerDay", 29, 100))
	trial.Status.Today = &v1alpha1.DayUsage{WouldRefuse: map[string]int64{"tenant/requestsPerDay": 2}}
	pool := v1alpha1.ModelPool{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "chat"}, Status: v1alpha1.ModelPoolStatus{
		Rollout: inState(v1alpha1.ReasonEnforcing, ""), ReadyPods: 2, Load: v1alpha1.LoadStatus{BusySlots: 12, Queued: 3},
		Capacity: v1alpha1.CapacityStatus{Concurrency: 128, LatencySeconds: 2.5, FillRate: 38.4},
		Metering: v1alpha1.Metering{Limits: []v1alpha1.LimitStatus{{Scope: "pool", Name: "tokensPerMinute", Limit: 2e6, Used: 1e6}}},
	}}
	tenants := []v1alpha1.TenantQuota{tenant("admin", v1alpha1.ReasonEnforcing), tenant("bot", v1alpha1.ReasonBraked), trial, free}
	return Summarize(noon, nil, []v1alpha1.ModelPool{pool}, tenants)
}

func many(n int) Summary {
	tenants := make([]v1alpha1.TenantQuota, n)
	for i := range tenants {
		tenants[i] = tenant(fmt.Sprintf("team-%04d", i), v1alpha1.ReasonEnforcing,
			daily("tenant", "", "tokensPerDay", 0, 1), daily("tenant", "", "requestsPerDay", float64(i), float64(n)))
	}
	return Summarize(noon, nil, nil, tenants)
}

func expectText(t *testing.T, got, want string) {
	t.Helper()
	if strings.TrimSpace(got) != strings.TrimSpace(want) {
		t.Errorf("got\n%s\nwant%s", got, want)
	}
}

func TestPlain(t *testing.T) {
	var out strings.Builder
	if err := new(example()).WritePlain(&out, Options{Namespaces: true, Keys: true}); err != nil {
		t.Fatal(err)
	}
	expectText(t, out.String(), `
POOL     PODS  FILL-RATE   P95   SLOTS  QUEUE  STATE
ns/chat     2     38.4/s  2.5s  12/128      3  Enforcing

TENANT   KEY  REQUESTS  TOKENS    USD  GPU-S  REFUSED  LAST-USED
ns/free  web        20      3k  $0.55      0        8          -
ns/free  ci         10      1k  $0.25      0        9        60s

TENANT        LIMIT             LEFT         USED  RUNS-OUT  RESETS  REFUSED  STATE
pool/ns/chat  tokensPerMinute    50%        1M/2M         -       -        0  Enforcing
ns/free       key:ci/usdPerDay    0%  $0.25/$0.25       now     12h        9  Enforcing
ns/free       usdPerDay          20%     $0.80/$1      179m     12h        0  Enforcing
ns/free       tokensPerMinute    75%      10k/40k         -       -        3  Enforcing
ns/free       pool/capacity        -            -         -       -        5  Enforcing
ns/trial      requestsPerDay     71%       29/100         -     12h      (2)  Observing
ns/admin      unlimited            -            -         -       -        0  Enforcing
ns/bot        -                    -            -         -       -        0  Braked`)
}

func TestFrameAt80Columns(t *testing.T) {
	screen := Screen{Title: "top"}
	expectText(t, strings.Join(screen.Frame(new(example()), nil, 80, 16), "\n"), `
top   12:00:00   tenants: 4

POOL  PODS  FILL-RATE   P95   SLOTS  QUEUE  STATE
chat     2     38.4/s  2.5s  12/128      3  Enforcing

TENANT     LIMIT                            LEFT         USED  RUNS-OUT  REFUSED
pool/chat  tokensPerMinute   ■■■■■■■······   50%        1M/2M         -        -
free       key:ci/usdPerDay  ■■■■■■■■■■■■■    0%  $0.25/$0.25       now        9
           usdPerDay         ■■■■■■■■■■···   20%     $0.80/$1      179m        -
           tokensPerMinute   ■■■··········   75%      10k/40k         -        3
           pool/capacity                                                       5
trial      requestsPerDay    ■■■■·········   71%       29/100         -      (2)
admin      unlimited                                                           -
bot        Braked

q quit   a all limits or the tightest`)
}

func TestAWideFrameNamesTheBusiestKeyAndExplainsStates(t *testing.T) {
	frame := strings.Join(new(Screen).Frame(new(example()), nil, 200, 30), "\n")
	for _, want := range []string{"RESETS", "$0.80, 4k tokens, 75% by key web", "Why."} {
		if !strings.Contains(frame, want) {
			t.Errorf("no %q in\n%s", want, frame)
		}
	}
}

func TestFramesFitAnyTerminal(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := example()
		s.Tenants[0].Name = rapid.StringN(1, 253, -1).Draw(t, "name")
		s.Pools = slices.Repeat(s.Pools, rapid.IntRange(0, 40).Draw(t, "pools"))
		width, height := rapid.IntRange(1, 250).Draw(t, "width"), rapid.IntRange(1, 70).Draw(t, "height")
		screen := Screen{Options: Options{Namespaces: true, Keys: rapid.Bool().Draw(t, "keys")}}
		for _, key := range rapid.SliceOfN(rapid.SampledFrom(strings.Split("jk bgGa", "")), 1, 5).Draw(t, "presses") {
			screen.press(key)
			frame := screen.Frame(&s, nil, width, height)
			tooWide := func(line string) bool {
				return utf8.RuneCountInString(line) > width || strings.ContainsAny(line, "\x1b\n")
			}
			if len(frame) != height || slices.ContainsFunc(frame, tooWide) {
				t.Fatalf("%q", frame)
			}
		}
	})
}

func TestLongNamesLeaveRoomForTheFigures(t *testing.T) {
	s := example()
	s.Tenants[0].Name = strings.Repeat("department-", 8) + "42"
	frame := strings.Join(new(Screen).Frame(&s, nil, 80, 24), "\n")
	if !strings.Contains(frame, "REFUSED\n") || !strings.Contains(frame, "-42 ") || !strings.Contains(frame, "■■■■■■■■") {
		t.Error(frame)
	}
}

func TestLiveScrollsAndOutlastsAFailingSource(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		keyboard, typing := io.Pipe()
		defer typing.Close()
		failures, frames, done := make(chan error, 1), make(chan string), make(chan error)
		screen := &Screen{}
		go func() {
			done <- screen.loop(t.Context(), keyboard, many(1000), func(context.Context) (Summary, error) { return many(2), <-failures },
				func(r reading) error {
					frames <- strings.Join(screen.Frame(&r.summary, r.err, 80, 24), "\n")
					return nil
				})
		}()
		expect := func(keys string, wants ...string) {
			t.Helper()
			if keys != "" {
				_, _ = io.WriteString(typing, keys)
			}
			frame := <-frames
			for _, want := range wants {
				if !strings.Contains(frame, want) {
					t.Errorf("after %q, no %q in\n%s", keys, want, frame)
				}
			}
		}
		expect("", "REFUSED\nteam-0999", "1-20 of 1000")
		expect("\x1b[B", "2-21 of 1000")
		expect(" ", "22-41 of 1000")
		expect("G", "team-0000", "981-1000 of 1000")
		expect("a", "tokensPerDay", "1-20 of 2000")
		failures <- errors.New("connection refused")
		expect("", "team-0999", "Out of date: connection refused")
		close(failures)
		expect("", "tenants: 2", "q quit")
		_, _ = io.WriteString(typing, "q")
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
}

func TestFigures(t *testing.T) {
	for got, want := range map[string]string{
		count(0): "0", count(1.234): "1.23", count(999): "999", count(999.6): "1k", count(39_240): "39.2k", count(2.5e6): "2.5M",
		dollars(25): "$25", dollars(0.0004): "$0.0004", dollars(12.5): "$12.50", dollars(12_345): "$12.3k",
		bar(1, 4): "····", bar(0.999, 4): "■···", bar(0.02, 4): "■■■·", bar(0, 4): "■■■■",
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestALoopThatJustBeganShowsInTheTimeLeft(t *testing.T) {
	var recent pace
	for _, step := range []struct {
		after time.Duration
		used  float64
		want  string
	}{
		{0, 10, none},
		{5 * time.Second, 15, none},
		{40 * time.Second, 20, "5m20s"},
		{2 * time.Minute, 20, "16m"},
		{4 * time.Minute, 20, none}, // it has stopped
		{5 * time.Minute, 1, none},  // a new period
	} {
		tenants := []v1alpha1.TenantQuota{tenant("a", v1alpha1.ReasonEnforcing, daily("tenant", "", "usdPerDay", step.used, 100))}
		s := Summarize(noon.Add(step.after), nil, nil, tenants)
		recent = recent.hasten(&s)
		if got := s.Tenants[0].Limits[0].runsOut(); got != step.want {
			t.Errorf("after %v it runs out in %s, want %s", step.after, got, step.want)
		}
	}
}
