// Package calibrate ramps up the load on an engine, and finds the rate at which its time to first token steepens.
package calibrate

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/tokenweir/tokenweir/internal/cli/calibrate/load"
)

const (
	// Overshoot is how far past the peak the ramp goes.
	Overshoot = 1.5
	// patience is the wait for a first token that ends the ramp: more load would show nothing new.
	patience = 30 * time.Second
	// maxOpen is how many requests may be open at once.
	maxOpen = 4096
	// longestRequest bounds the wait for an answer that never ends.
	longestRequest = 10 * time.Minute
)

// Plan says what to send, and where.
type Plan struct {
	Client load.Client
	Sizes  []load.Size
	// Peak is the busiest load expected, in requests a second.
	Peak     float64
	Steps    int
	StepTime time.Duration
	// Replicas is how many share the load, and Concurrency is each one's slots.
	Replicas, Concurrency int
	// Progress, if set, is called as requests are sent, from one goroutine. Steps count from 1.
	Progress func(step int, rate, done float64)
}

// Step is what happened at one rate.
type Step struct {
	// Rate is what was offered, and Finished what ended well meanwhile, in requests of the mean size a second.
	Rate, Finished float64
	// Sent and Failed count the step's requests. Errors holds those failures that are no sign of load.
	Sent, Failed, Errors int
	// FirstToken50, FirstToken95 and Latency95 are percentiles over the step's requests, errors aside.
	FirstToken50, FirstToken95, Latency95 time.Duration
	// Quota names a tenant's limit that refused requests or ran out. Capacity means that a pool's limiter refused some.
	Quota    string
	Capacity bool
	// Problem is the first error.
	Problem error
}

// Run checks that the server answers, ramps the load up, and reads the result. The loop is open: requests arrive on
// time however slow the server is. It ends early when the server is far behind, refuses for quota, or mostly fails.
func Run(ctx context.Context, plan Plan) (Report, error) {
	plan.Client.Patience = patience
	if err := plan.prepare(ctx); err != nil {
		return Report{}, err
	}
	ramp := &ramp{plan: plan, start: time.Now(), results: make([][]load.Result, plan.Steps)}
	sent := ramp.send(ctx)
	if err := ctx.Err(); err != nil {
		return Report{}, err
	}
	steps := make([]Step, sent)
	for i := range steps {
		steps[i] = ramp.summarize(i)
	}
	return analyze(plan, ramp.start, steps), nil
}

// prepare finds the model, shortens requests that its context has no room for, and tries one.
func (p *Plan) prepare(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*patience)
	defer cancel()
	model, contextLength, err := p.Client.FirstModel(ctx)
	if p.Client.Model == "" {
		if err != nil {
			return fmt.Errorf("listing the models: %w", err)
		}
		p.Client.Model = model
	}
	if model == p.Client.Model && contextLength > 1 {
		fitted := make([]load.Size, len(p.Sizes))
		for i, size := range p.Sizes {
			prompt := min(size.Prompt, contextLength-min(size.Output, contextLength/2))
			fitted[i] = load.Size{Prompt: prompt, Output: min(size.Output, contextLength-prompt)}
		}
		p.Sizes = fitted
	}
	if first := p.Client.Do(ctx, load.Size{Prompt: 16, Output: 2}); first.Err != nil {
		return fmt.Errorf("a first completion failed: %w", first.Err)
	}
	return nil
}

type ramp struct {
	plan  Plan
	start time.Time

	mu      sync.Mutex
	results [][]load.Result // by step
	open    int
	errors  int // in a row
	enough  bool
}

var errTooManyOpen = fmt.Errorf("%d requests are open already", maxOpen)

func (p Plan) rate(step int) float64 { return p.Peak * Overshoot * float64(step+1) / float64(p.Steps) }

// send returns how many steps it ran, once all their requests have ended.
func (r *ramp) send(ctx context.Context) (steps int) {
	var requests sync.WaitGroup
	defer requests.Wait()
	source := load.NewSource(1, r.plan.Sizes)
	for ; steps < r.plan.Steps && !r.hasEnough() && ctx.Err() == nil; steps++ {
		step, rate := steps, r.plan.rate(steps)
		source.Arrive(ctx, rate, r.plan.StepTime, func(size load.Size) {
			if r.plan.Progress != nil {
				r.plan.Progress(step+1, rate, min(float64(time.Since(r.start))/float64(r.plan.StepTime)/float64(r.plan.Steps), 1))
			}
			if !r.begin() {
				r.end(step, load.Result{Sent: time.Now(), FirstToken: patience, Latency: patience, Err: errTooManyOpen})
				return
			}
			requests.Go(func() {
				ctx, cancel := context.WithTimeout(ctx, longestRequest)
				defer cancel()
				r.end(step, r.plan.Client.Do(ctx, size))
			})
		})
	}
	return steps
}

func (r *ramp) hasEnough() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.enough
}

func (r *ramp) begin() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.open++
	return r.open <= maxOpen
}

func (r *ramp) end(step int, result load.Result) {
	const errorsInARow = 20
	r.mu.Lock()
	defer r.mu.Unlock()
	r.open--
	if r.errors++; result.Err == nil || refusedForCapacity(result) {
		r.errors = 0
	}
	r.enough = r.enough || overwhelmed(result) || quota(result) != "" || r.errors >= errorsInARow
	r.results[step] = append(r.results[step], result)
}

func overwhelmed(r load.Result) bool {
	return errors.Is(r.Err, load.ErrNoFirstToken) || errors.Is(r.Err, errTooManyOpen)
}

func refusedForCapacity(r load.Result) bool {
	return r.Header.Get("X-Tokenweir-Limit") == "pool/capacity"
}

// quota names the limit that a request met. One that ran out and delayed it would pass for a knee.
func quota(r load.Result) string {
	if r.Status == http.StatusTooManyRequests && !refusedForCapacity(r) {
		if limit := r.Header.Get("X-Tokenweir-Limit"); limit != "" {
			return fmt.Sprintf("%.60q", limit)
		}
		return "a rate limit of the server's"
	}
	for _, kind := range []string{"requests", "tokens"} {
		if remaining, err := strconv.Atoi(r.Header.Get("X-Ratelimit-Remaining-" + kind)); err == nil && remaining <= 0 {
			return "the key's limit on " + kind
		}
	}
	return ""
}

func (r *ramp) summarize(index int) Step {
	step := Step{Rate: r.plan.rate(index), Sent: len(r.results[index])}
	var firstTokens, latencies []time.Duration
	for _, result := range r.results[index] {
		if name := quota(result); name != "" {
			step.Quota = name
		}
		if result.Err != nil {
			step.Failed++
		}
		switch {
		case refusedForCapacity(result):
			step.Capacity = true
		case result.Err != nil && !overwhelmed(result):
			if step.Errors++; step.Problem == nil {
				step.Problem = result.Err
			}
			continue
		}
		firstTokens, latencies = append(firstTokens, result.FirstToken), append(latencies, result.Latency)
	}
	step.FirstToken50, step.FirstToken95 = load.Percentile(firstTokens, 50), load.Percentile(firstTokens, 95)
	step.Latency95 = load.Percentile(latencies, 95)

	prompt, output := load.Mean(r.plan.Sizes)
	for _, results := range r.results[:index+1] {
		for _, result := range results {
			if result.Err == nil && int(result.Ended().Sub(r.start)/r.plan.StepTime) == index {
				step.Finished += float64(result.Prompt+result.Output) / (prompt + output) / r.plan.StepTime.Seconds()
			}
		}
	}
	return step
}
