package calibrate_test

import (
	"math"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tokenweir/tokenweir/internal/cli/calibrate"
	"github.com/tokenweir/tokenweir/internal/cli/calibrate/load"
	"github.com/tokenweir/tokenweir/internal/simengine"
	"github.com/tokenweir/tokenweir/internal/testkit/pipenet"
)

var (
	small = simengine.Config{MaxNumSeqs: 16, StreamInterval: 1000}
	sizes = []load.Size{{Prompt: 100, Output: 100}, {Prompt: 300, Output: 300}}
	knee  = small.PeakRate(load.Mean(sizes))
)

// ramp calibrates in virtual time. Requests for which intercept returns true do not reach the engine.
func ramp(t *testing.T, config simengine.Config, peak float64, intercept func(w http.ResponseWriter, nth int64) bool) (report calibrate.Report, err error) {
	synctest.Test(t, func(t *testing.T) {
		engine := simengine.New(config)
		defer engine.Close()
		var count atomic.Int64
		listener, stop := pipenet.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if intercept == nil || !intercept(w, count.Add(1)) {
				engine.ServeHTTP(w, r)
			}
		}))
		defer stop()
		report, err = calibrate.Run(t.Context(), calibrate.Plan{
			Client: load.Client{HTTP: listener.Client(), URL: "http://engine"},
			Sizes:  sizes, Peak: peak, Steps: 12, StepTime: 30 * time.Second, Replicas: 1, Concurrency: 16,
		})
	})
	return report, err
}

func TestFindsTheSimulatorsKnee(t *testing.T) {
	for _, guess := range []float64{0.8, 1, 2} {
		report, err := ramp(t, small, guess*knee, nil)
		if err != nil || math.Abs(report.Knee/knee-1) > 0.15 || report.RuleRate <= 0 || report.RuleRate > knee {
			t.Errorf("with a peak of %v × the knee of %.2f: %s %s %v", guess, knee, report.Verdict, report.RuleNote(), err)
		}
		if !strings.HasPrefix(report.Patch(), "spec:\n  capacity:\n    maxRequestsPerSecondPerReplica: ") {
			t.Errorf("the patch is %q", report.Patch())
		}
	}
}

func TestSaysWhyThereIsNoKnee(t *testing.T) {
	after := func(n int64, status int, header, value string) func(http.ResponseWriter, int64) bool {
		return func(w http.ResponseWriter, nth int64) bool {
			if nth > n {
				w.Header().Set(header, value)
			}
			if nth > n && status != 0 {
				w.WriteHeader(status)
			}
			return nth > n && status != 0
		}
	}
	for want, c := range map[string]struct {
		peak      float64
		intercept func(http.ResponseWriter, int64) bool
	}{
		"Raise --peak":                           {knee / 4, nil},
		"Lower --peak":                           {knee * 16, nil},
		`a quota ("tenant/tokensPerMinute")`:     {knee, after(200, 429, "X-Tokenweir-Limit", "tenant/tokensPerMinute")},
		"a quota (the key's limit on requests)":  {knee, after(200, 0, "X-Ratelimit-Remaining-Requests", "0")},
		"requests failed. The first: status 500": {knee, after(200, 500, "Server", "broken")},
	} {
		if report, err := ramp(t, small, c.peak, c.intercept); err != nil || !strings.Contains(report.Verdict, want) || report.Patch() != "" {
			t.Errorf("got %q, %v; want %q", report.Verdict, err, want)
		}
	}
}

func TestWrongKeyFailsBeforeAnyLoad(t *testing.T) {
	if _, err := ramp(t, simengine.Config{APIKey: "secret"}, 1, nil); err == nil || !strings.Contains(err.Error(), "status 401") {
		t.Errorf("got %v", err)
	}
}

func TestReportIsSelfContainedAndKeepsNamesAsText(t *testing.T) {
	config := small
	config.Model = "<script>x</script>"
	report, err := ramp(t, config, knee, nil)
	if err != nil {
		t.Fatal(err)
	}
	report.Plan.Client.Key = "secret-key"
	var page strings.Builder
	if err := report.WriteHTML(&page); err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]int{"<svg": 2, ">knee ": 2, ">fill rate ": 2, "&lt;script&gt;": 2, "<script": 0, "src=": 0, "href=": 0, "secret-key": 0, "NaN": 0} {
		if got := strings.Count(page.String(), text); got != want {
			t.Errorf("%q appears %d times, want %d", text, got, want)
		}
	}
}
