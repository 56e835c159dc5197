package calibrate

import (
	"strings"
	"testing"
	"time"
)

// shortRamp offers 5, 10, 15… requests in steps of a second to an engine that finishes 10.
func shortRamp(firstTokenMillis ...int) Report {
	var steps []Step
	for i, millis := range firstTokenMillis {
		sent := 5 * (i + 1)
		steps = append(steps, Step{Rate: float64(sent), Sent: sent, Finished: float64(min(sent, 10)), FirstToken95: time.Duration(millis) * time.Millisecond})
	}
	return analyze(Plan{Peak: 20, Replicas: 1, Concurrency: 256}, time.Time{}, steps)
}

func TestSmallStepsTogetherStandForLightLoad(t *testing.T) {
	if r := shortRamp(100, 140, 720, 1650, 3260, 5360); r.Knee != 10 {
		t.Error(r.Verdict)
	}
}

func TestAnEngineThatFellBehindIsNotSaidToNeedMoreLoad(t *testing.T) {
	if r := shortRamp(100, 100, 100, 100, 100, 900); r.Knee != 0 || !strings.Contains(r.Verdict, "Lengthen --step-time") {
		t.Error(r.Verdict)
	}
}
