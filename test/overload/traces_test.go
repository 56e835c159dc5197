//go:build bench

package overload

import (
	"math"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/tokenweir/tokenweir/internal/cli/calibrate"
	"github.com/tokenweir/tokenweir/internal/cli/calibrate/load"
	"github.com/tokenweir/tokenweir/internal/cli/calibrate/plot"
	"github.com/tokenweir/tokenweir/internal/simengine"
)

// eachWorkload runs a test on the lengths of Azure's traces if TOKENWEIR_DATA names a folder with them under
// traces/, and otherwise on generated lengths of about the same shapes.
func eachWorkload(t *testing.T, test func(t *testing.T, name string, sizes []load.Size)) {
	for _, w := range []struct {
		name  string
		sizes []load.Size
	}{{"conv", chat}, {"code", spread(1500, 15)}} {
		origin := "generated-"
		if data := os.Getenv("TOKENWEIR_DATA"); data != "" {
			origin = "azure-"
			file, err := os.Open(filepath.Join(data, "traces", "AzureLLMInferenceTrace_"+w.name+".csv"))
			if err != nil {
				t.Fatal(err)
			}
			if w.sizes, err = load.ReadTrace(file); err != nil {
				t.Fatal(err)
			}
			_ = file.Close()
		}
		t.Run(origin+w.name, func(t *testing.T) { test(t, origin+w.name, w.sizes) })
	}
}

func TestTraceFloods(t *testing.T) {
	eachWorkload(t, func(t *testing.T, name string, sizes []load.Size) {
		for _, e := range []struct {
			name   string
			config simengine.Config
		}{{"64-sequences", engine}, {"256-sequences", simengine.Config{}}} {
			t.Run(e.name, func(t *testing.T) {
				writePlot(t, name+"-"+e.name, simulatedFlood(t, setup{engine: e.config}, sizes, 10*time.Minute), time.Minute)
				halfLoad(t, setup{engine: e.config}, sizes, 10*time.Minute)
			})
		}
	})
}

// The engine's --max-num-seqs is 256, but its KV cache holds about a quarter of that.
func TestTraceFloodsWithASmallCache(t *testing.T) {
	eachWorkload(t, func(t *testing.T, _ string, sizes []load.Size) {
		simulatedFlood(t, setup{engine: simengine.Config{KVTokens: 80_000}}, sizes, 10*time.Minute)
	})
}

func TestCalibrateFindsTheKneeOnTraces(t *testing.T) {
	eachWorkload(t, func(t *testing.T, _ string, sizes []load.Size) {
		for _, config := range []simengine.Config{engine, {MaxNumSeqs: 256}} {
			for _, guess := range []float64{0.9, 1.5} {
				simulate(t, setup{front: noLimiter, engine: config}, nil, func(t *testing.T, p pool) {
					known := peak(config, sizes)
					report, err := calibrate.Run(t.Context(), calibrate.Plan{
						Client: p.client, Sizes: sizes, Peak: guess * known, Steps: 12, StepTime: 30 * time.Second, Replicas: 1, Concurrency: config.MaxNumSeqs,
					})
					t.Logf("%d sequences, --peak %.1f: knee %.2f, known %.2f (%+.0f%%)", config.MaxNumSeqs, guess*known, report.Knee, known, 100*(report.Knee/known-1))
					if err != nil || math.Abs(report.Knee/known-1) > 0.15 {
						t.Errorf("want it within 15%%: %s %v", report.Verdict, err)
					}
				})
			}
		}
	})
}

// output returns a path in the folder that `make bench-overload` names.
func output(t *testing.T, name string) string {
	if folder := os.Getenv("OVERLOAD_OUT"); folder != "" {
		return filepath.Join(folder, name)
	}
	return filepath.Join(t.TempDir(), name)
}

// writePlot draws the polite tenant's p95 time to first token over the run.
func writePlot(t *testing.T, name string, seen map[string]outcome, bucket time.Duration) {
	chart := plot.Chart{Title: "A polite tenant's time to first token, while another floods the engine", XLabel: "Minutes into the flood", YLabel: "Seconds (p95)", LogY: true}
	for _, line := range []plot.Line{
		{Name: unlimited.name, Colour: plot.Red}, {Name: capped.name, Colour: plot.Orange},
		{Name: trials[0].name, Colour: plot.Blue}, {Name: "Alone", Colour: plot.Grey, Dashed: true},
	} {
		o := seen[line.Name]
		for from := o.start; from.Before(o.to); from = from.Add(bucket) {
			part := outcome{period{from: from, to: from.Add(bucket)}, o.results}
			line.Points = append(line.Points, plot.Point{X: part.to.Sub(o.start).Minutes(), Y: part.firstToken(95).Seconds()})
		}
		chart.Lines = append(chart.Lines, line)
	}
	if err := os.WriteFile(output(t, name+".svg"), []byte(chart.SVG()), 0o600); err != nil {
		t.Fatal(err)
	}
}
