package calibrate

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"net/url"
	"text/tabwriter"
	"time"

	"github.com/tokenweir/tokenweir/internal/cli/calibrate/plot"
)

//go:embed report.html
var page string

func seconds(d time.Duration) string { return number(d.Seconds()) }

// WriteHTML writes the report as one page that loads nothing.
func (r Report) WriteHTML(w io.Writer) error {
	t, err := template.New("report").Funcs(template.FuncMap{"number": number, "seconds": seconds}).Parse(page)
	if err != nil {
		return err
	}
	address, err := url.Parse(r.Plan.Client.URL)
	if err != nil {
		return err
	}
	latency, throughput := r.charts()
	return t.Execute(w, map[string]any{
		"Report": r, "Server": address.Host + address.Path,
		"Charts": template.HTML(latency.SVG() + throughput.SVG()), //nolint:gosec // plot escapes its texts
	})
}

// WriteText writes the steps and the verdict, for a terminal.
func (r Report) WriteText(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', tabwriter.AlignRight)
	_, _ = fmt.Fprintln(table, "OFFERED/S\tFINISHED/S\tFIRST TOKEN P50\tP95\tANSWER P95\tFAILED\t") // Flush reports errors
	for _, s := range r.Steps {
		_, _ = fmt.Fprintf(table, "%s\t%s\t%ss\t%ss\t%ss\t%d/%d\t\n", number(s.Rate), number(s.Finished),
			seconds(s.FirstToken50), seconds(s.FirstToken95), seconds(s.Latency95), s.Failed, s.Sent)
	}
	_, _ = fmt.Fprintf(table, "\n%s\n", r.Verdict)
	if note := r.RuleNote(); note != "" {
		_, _ = fmt.Fprintln(table, note)
	}
	return table.Flush()
}

func (r Report) charts() (latency, throughput plot.Chart) {
	var marks []plot.Mark
	if r.Knee > 0 {
		marks = append(marks, plot.Mark{Name: "knee " + number(r.Knee), Colour: plot.Red, X: r.Knee})
	}
	if r.RuleRate > 0 {
		marks = append(marks, plot.Mark{Name: "fill rate " + number(r.RuleRate), Colour: plot.Green, X: r.RuleRate})
	}
	line := func(name, colour string, y func(Step) float64) plot.Line {
		l := plot.Line{Name: name, Colour: colour}
		for _, s := range r.Steps {
			l.Points = append(l.Points, plot.Point{X: s.Rate, Y: y(s)})
		}
		return l
	}
	offered := line("offered", plot.Grey, func(s Step) float64 { return s.Rate })
	offered.Dashed = true
	const load = "Offered load (requests a second)"
	latency = plot.Chart{Title: "Latency", XLabel: load, YLabel: "Seconds", LogY: true, Marks: marks, Lines: []plot.Line{
		line("first token, p95", plot.Blue, func(s Step) float64 { return s.FirstToken95.Seconds() }),
		line("first token, median", plot.Grey, func(s Step) float64 { return s.FirstToken50.Seconds() }),
		line("whole answer, p95", plot.Orange, func(s Step) float64 { return s.Latency95.Seconds() }),
	}}
	throughput = plot.Chart{Title: "Throughput", XLabel: load, YLabel: "Requests a second", Marks: marks, Lines: []plot.Line{
		line("finished", plot.Blue, func(s Step) float64 { return s.Finished }), offered,
	}}
	return latency, throughput
}
