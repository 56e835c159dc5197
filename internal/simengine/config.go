package simengine

import (
	"cmp"
	"net/http"
	"time"
)

// Config describes the simulated model and server. The zero value is roughly an 8B model on one large GPU.
type Config struct {
	// Model is the name served: "tiny".
	Model string
	// APIKey, if set, guards the paths under /v1.
	APIKey string
	// Instant answers every request at once, with no scheduling.
	Instant bool

	// MaxModelLen (32,768), MaxNumSeqs (256) and MaxNumBatchedTokens (2,048) are vLLM's settings of those names.
	MaxModelLen, MaxNumSeqs, MaxNumBatchedTokens int
	// KVTokens is how many tokens of running sequences fit in the cache: 400,000, and at least one full context.
	KVTokens int
	// A step takes StepTime (10 ms), plus DecodeTime (150 µs) for each sequence that generates a token,
	// plus PrefillTime (80 µs) for each prompt token read.
	StepTime, DecodeTime, PrefillTime time.Duration

	// OutputTokens is where an answer ends by itself, unless the request sets ignore_eos or min_tokens: 256.
	OutputTokens int
	// MediaTokens is the cost of an image, or of another part that is not text: 576.
	MediaTokens int
	// StreamInterval is how many tokens share a stream's event, after the first: 1.
	StreamInterval int
	// PrefixCache skips prompt blocks seen before, and reports them as cached tokens.
	PrefixCache bool
	// Hosted imitates a hosted API: no /tokenize, no claim to be vLLM, and a 400 for continuous_usage_stats.
	Hosted bool

	// OnRequest, if set, sees every POST with its body, before anything is checked.
	OnRequest func(r *http.Request, body []byte)
}

func (c Config) withDefaults() Config {
	c.Model = cmp.Or(c.Model, "tiny")
	c.MaxModelLen = cmp.Or(c.MaxModelLen, 32768)
	c.MaxNumSeqs = cmp.Or(c.MaxNumSeqs, 256)
	c.MaxNumBatchedTokens = max(cmp.Or(c.MaxNumBatchedTokens, 2048), c.MaxNumSeqs)
	c.KVTokens = max(cmp.Or(c.KVTokens, 400_000), c.MaxModelLen)
	c.StepTime = cmp.Or(c.StepTime, 10*time.Millisecond)
	c.DecodeTime = cmp.Or(c.DecodeTime, 150*time.Microsecond)
	c.PrefillTime = cmp.Or(c.PrefillTime, 80*time.Microsecond)
	c.OutputTokens = cmp.Or(c.OutputTokens, 256)
	c.MediaTokens = cmp.Or(c.MediaTokens, 576)
	c.StreamInterval = cmp.Or(c.StreamInterval, 1)
	return c
}

// PeakRate is the most requests a second that the engine can finish, if they all have these lengths and every
// sequence slot is in use.
func (c Config) PeakRate(promptTokens, outputTokens float64) float64 {
	c = c.withDefaults()
	decodes := max(outputTokens-1, 0)
	batch := min(float64(c.MaxNumSeqs), float64(c.KVTokens)/(promptTokens+outputTokens/2))
	steps := max(outputTokens/batch, (promptTokens+decodes)/float64(c.MaxNumBatchedTokens))
	return 1 / (steps*c.StepTime.Seconds() + decodes*c.DecodeTime.Seconds() + promptTokens*c.PrefillTime.Seconds())
}
