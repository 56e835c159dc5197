// Package capacity derives a pool's fill rate from its replicas' concurrency and latency.
// It does no I/O and reads no clock.
package capacity

import (
	"slices"
	"sync"
	"time"

	"github.com/DataDog/sketches-go/ddsketch"
	"github.com/DataDog/sketches-go/ddsketch/mapping"
	"github.com/DataDog/sketches-go/ddsketch/store"
)

const (
	sliceLength = 10 * time.Second
	// A window spans half a minute. On a pod with few requests it reaches further back, until it has enough of them.
	windowSpan    = 30 * time.Second
	longestSpan   = 5 * time.Minute
	enoughSamples = 3 * MinSamples

	sketchAccuracy = 0.01
	// sketchBins covers a microsecond to a day at that accuracy, and bounds what a damaged report can allocate.
	sketchBins = 2048
)

// Window holds one pod's recent latencies. It is safe for concurrent use.
type Window struct {
	mu     sync.Mutex
	slices []timeSlice // oldest first
}

type timeSlice struct {
	end    time.Time
	sketch *ddsketch.DDSketch
}

// NewWindow returns an empty window.
func NewWindow() *Window { return &Window{} }

// Add records a request that ended at now.
func (w *Window) Add(now time.Time, latency time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.slices) == 0 || !now.Before(w.slices[len(w.slices)-1].end) {
		w.expire(now)
		w.slices = append(w.slices, timeSlice{end: now.Add(sliceLength), sketch: newSketch()})
	}
	_ = w.slices[len(w.slices)-1].sketch.Add(max(latency, time.Microsecond).Seconds()) // every Duration is in range
}

// Encode returns the window as a report carries it, or nil if it is empty.
func (w *Window) Encode(now time.Time) []byte {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.expire(now)
	if len(w.slices) == 0 {
		return nil
	}
	merged := newSketch()
	for _, s := range slices.Backward(w.slices) {
		if now.Sub(s.end) >= windowSpan-sliceLength/2 && merged.GetCount() >= enoughSamples {
			break
		}
		_ = merged.MergeWith(s.sketch) // fails only for another mapping
	}
	var encoded []byte
	merged.Encode(&encoded, false)
	return encoded
}

func (w *Window) expire(now time.Time) {
	w.slices = slices.DeleteFunc(w.slices, func(s timeSlice) bool { return now.Sub(s.end) >= longestSpan })
}

func newSketch() *ddsketch.DDSketch {
	m, _ := mapping.NewLogarithmicMapping(sketchAccuracy) // fails only outside (0, 1)
	return ddsketch.NewDDSketchFromStoreProvider(m, newStore)
}

func newStore() store.Store { return store.NewCollapsingLowestDenseStore(sketchBins) }

// percentile95 merges encoded windows, leaving out any that cannot be read.
func percentile95(windows [][]byte) (seconds float64, samples int64) {
	merged := newSketch()
	for _, encoded := range windows {
		if one := newSketch(); one.DecodeAndMergeWith(encoded) == nil {
			_ = merged.MergeWith(one) // decoding has checked the mapping
		}
	}
	seconds, err := merged.GetValueAtQuantile(0.95)
	if err != nil {
		return 0, 0
	}
	return seconds, int64(merged.GetCount())
}
