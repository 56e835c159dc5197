package cli

import (
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tokenweir/tokenweir/internal/simengine"
)

func TestCalibrate(t *testing.T) {
	engine := simengine.New(simengine.Config{Instant: true, APIKey: "engine-key"})
	server := httptest.NewServer(engine)
	defer server.Close()
	t.Setenv(calibrateKeyVariable, "engine-key\n")
	report := filepath.Join(t.TempDir(), "report.html")
	base := []string{"calibrate", "--url", server.URL + "/v1/", "--peak", "20", "--steps", "3", "--step-time", "1s", "--report", report}

	for flag, want := range map[string]string{
		"--url=" + strings.TrimPrefix(server.URL, "http://"): "--url must be like",
		"--peak=NaN":                "--peak must be",
		"--peak=1":                  "change --step-time",
		"--output-tokens=0":         "must be from 1 to",
		"--trace=" + report:         "no such file",
		"--report=" + report + "/x": "--report:",
		"--model=other":             "does not exist",
	} {
		if _, _, err := run(t, append(base, flag)...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", flag, err, want)
		}
	}
	if _, err := os.Stat(report); err == nil || engine.Counters().Requests > 0 {
		t.Fatal("a run that was refused wrote a report or sent load")
	}

	// On a busy machine even an instant engine may show a knee, so either verdict will do.
	patch, log, err := run(t, append(base, "--output-tokens=2")...)
	page, _ := os.ReadFile(report)
	if (err == nil) != (patch != "") || !strings.Contains(log, "step 3 of 3: 30 requests a second") || !strings.Contains(string(page), "<svg") {
		t.Errorf("got %v, the patch %q, and\n%s", err, patch, log)
	}
	if sent := engine.Counters().Requests; sent != 1+10+20+30 {
		t.Errorf("sent %d requests", sent)
	}
}
