package cli

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/tokenweir/tokenweir/internal/cli/calibrate"
	"github.com/tokenweir/tokenweir/internal/cli/calibrate/load"
)

const calibrateKeyVariable = "TOKENWEIR_API_KEY" //nolint:gosec // a name, not a key

type calibrateOptions struct {
	plan          calibrate.Plan
	size          load.Size
	trace, report string
}

func newCalibrateCommand() *cobra.Command {
	var o calibrateOptions
	cmd := &cobra.Command{
		Use:   "calibrate --url URL --peak RPS",
		Short: "Ramp up the load on an engine, and find where its latency steepens",
		Long: "Sends completions at a rising rate, up to 150% of --peak, and finds the knee: where the p95 time to first token\n" +
			"steepens. This overloads the server on purpose, so use a replica that serves nobody else.\n\n" +
			"Standard output is a ModelPool patch; with no knee it is empty, and the exit status is 1.\n" +
			"The API key, if one is needed, comes from " + calibrateKeyVariable + ".",
		Example: "  tokenweir calibrate --url http://localhost:8000 --peak 10 --trace requests.csv > patch.yaml\n" +
			"  kubectl patch modelpool llama-70b --type merge --patch-file patch.yaml",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.plan.Client.URL, "url", "", "the server's base URL")
	flags.Float64Var(&o.plan.Peak, "peak", 0, "the busiest load that you expect, in requests a second")
	flags.StringVar(&o.plan.Client.Model, "model", "", "the model to call (default: the first that the server lists)")
	flags.IntVar(&o.size.Prompt, "prompt-tokens", 1024, "the length of each prompt")
	flags.IntVar(&o.size.Output, "output-tokens", 256, "the length of each answer")
	flags.StringVar(&o.trace, "trace", "", "a CSV file to draw lengths from, with the columns prompt_tokens and output_tokens")
	flags.IntVar(&o.plan.Steps, "steps", 12, "how many rates to try")
	flags.DurationVar(&o.plan.StepTime, "step-time", 30*time.Second, "how long to hold each rate; make it longer than an answer takes")
	flags.IntVar(&o.plan.Replicas, "replicas", 1, "how many replicas are behind the URL")
	flags.IntVar(&o.plan.Concurrency, "concurrency", 256, "the pool's concurrencyPerReplica, to place the fill rate")
	flags.StringVar(&o.report, "report", "calibration.html", "where to write the HTML report")
	cobra.CheckErr(errors.Join(cmd.MarkFlagRequired("url"), cmd.MarkFlagRequired("peak"), cmd.MarkFlagFilename("trace", "csv")))
	cmd.MarkFlagsMutuallyExclusive("trace", "prompt-tokens")
	cmd.MarkFlagsMutuallyExclusive("trace", "output-tokens")
	return cmd
}

func (o *calibrateOptions) check() error {
	p := o.plan
	address, err := url.Parse(p.Client.URL)
	inRange := func(value, low, high float64) bool { return value >= low && value <= high } // false for NaN
	switch {
	case err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" || address.User != nil || address.RawQuery != "":
		return errors.New("--url must be like http://localhost:8000, with no credentials or query")
	case !inRange(p.Peak, 0.01, 2000):
		return errors.New("--peak must be from 0.01 to 2000 requests a second")
	case !inRange(float64(p.Steps), 3, 100):
		return errors.New("--steps must be from 3 to 100")
	case p.StepTime < time.Second || p.StepTime > time.Hour:
		return errors.New("--step-time must be from 1s to 1h")
	case !inRange(p.Peak*p.StepTime.Seconds()*float64(p.Steps), 60, 1e6):
		return errors.New("--peak × --step-time × --steps must be from 60 to 1,000,000 requests; change --step-time")
	case min(o.size.Prompt, o.size.Output) < 1 || max(o.size.Prompt, o.size.Output) > load.MaxTokens:
		return fmt.Errorf("--prompt-tokens and --output-tokens must be from 1 to %d", load.MaxTokens)
	case min(p.Replicas, p.Concurrency) < 1:
		return errors.New("--replicas and --concurrency must be at least 1")
	}
	return nil
}

func (o *calibrateOptions) sizes() ([]load.Size, error) {
	if o.trace == "" {
		return []load.Size{o.size}, nil
	}
	file, err := os.Open(o.trace)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	sizes, err := load.ReadTrace(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", o.trace, err)
	}
	return sizes, nil
}

func (o *calibrateOptions) run(cmd *cobra.Command) (err error) {
	if err := o.check(); err != nil {
		return err
	}
	plan, stderr := o.plan, cmd.ErrOrStderr()
	if plan.Sizes, err = o.sizes(); err != nil {
		return err
	}
	if err := checkWritable(o.report); err != nil {
		return fmt.Errorf("--report: %w", err)
	}
	plan.Client.URL = strings.TrimSuffix(strings.TrimRight(plan.Client.URL, "/"), "/v1")
	plan.Client.Key = strings.TrimSpace(os.Getenv(calibrateKeyVariable))
	// A connection for each request spreads them over a Service's replicas. Load goes to the URL given and nowhere else.
	plan.Client.HTTP = &http.Client{
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true, DisableCompression: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	plan.Progress = rampProgress(stderr, plan.Steps)
	report, err := calibrate.Run(cmd.Context(), plan)
	cmd.PrintErrln()
	if err != nil {
		return err
	}
	var page strings.Builder
	if err := errors.Join(report.WriteText(stderr), report.WriteHTML(&page)); err != nil {
		return err
	}
	if err := os.WriteFile(o.report, []byte(page.String()), 0o600); err != nil {
		return err
	}
	cmd.PrintErrf("Wrote %s.\n\n", o.report)
	if report.Knee == 0 {
		return errors.New("no knee was found, so there is no patch")
	}
	_, err = io.WriteString(cmd.OutOrStdout(), report.Patch())
	return err
}

// checkWritable finds out before a long run, and leaves the path as it was.
func checkWritable(path string) error {
	_, missing := os.Lstat(path)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600) //nolint:gosec // the user's own choice
	if err != nil {
		return err
	}
	if err := file.Close(); err != nil || missing == nil {
		return err
	}
	return os.Remove(path)
}

// rampProgress draws a bar on a terminal, and elsewhere writes a line for each step.
func rampProgress(w io.Writer, steps int) func(step int, rate, done float64) {
	const width = 30
	file, isFile := w.(*os.File)
	terminal := isFile && term.IsTerminal(int(file.Fd())) //nolint:gosec // descriptors are small
	var last string
	return func(step int, rate, done float64) {
		line := fmt.Sprintf("step %d of %d: %.4g requests a second", step, steps, rate)
		if filled := int(done * width); terminal {
			line = fmt.Sprintf("\r[%s%s] %3.0f%%  %s\x1b[K", strings.Repeat("█", filled), strings.Repeat("·", width-filled), 100*done, line)
		} else {
			line += "\n"
		}
		if line != last {
			_, _ = io.WriteString(w, line) // progress is not worth failing for
			last = line
		}
	}
}
