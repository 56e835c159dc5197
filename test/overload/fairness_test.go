package overload

import (
	"math"
	"testing"
	"time"

	"github.com/tokenweir/tokenweir/internal/cli/calibrate/load"
	"github.com/tokenweir/tokenweir/internal/ledger"
	"github.com/tokenweir/tokenweir/internal/policy"
	"github.com/tokenweir/tokenweir/internal/simengine"
)

func TestServiceFollowsWeightsWhateverTheSizes(t *testing.T) {
	mixes := [][]load.Size{spread(3000, 20), spread(100, 400), spread(200, 60)}
	for turn := range mixes {
		var callers []caller
		for i, name := range []string{"one", "two", "four"} {
			callers = append(callers, caller{name: name, weight: 1 << i, sizes: mixes[(i+turn)%3], plain: i == turn, clients: 80, maxWait: time.Hour})
		}
		var service [3]float64
		for i, o := range run(t, setup{engine: engine}, time.Minute, 10*time.Minute, callers...) {
			input, output := o.served()
			service[i] = input + 2*output
		}
		two, four := service[1]/service[0], service[2]/service[0]
		t.Logf("service is 1 : %.2f : %.2f", two, four)
		if math.Abs(two/2-1) > 0.1 || math.Abs(four/4-1) > 0.1 {
			t.Error("want 1 : 2 : 4, within 10%")
		}
	}
}

func TestBatchYieldsAndFillsWhatIsIdle(t *testing.T) {
	s, capacity := setup{engine: engine, borrowBelowPercent: 100}, peak(engine, chat)
	prompt, output := load.Mean(chat)
	batch := caller{name: "batch", priority: policy.Batch, sizes: chat, clients: 100, maxWait: time.Hour}
	for _, share := range []float64{0.5, 1.3} {
		o := run(t, s, time.Minute, 2*time.Minute, caller{name: "standard", sizes: chat, rate: share * capacity}, batch)
		all, batchPart := throughput(o)/(prompt+output)/capacity, throughput(o[1:])/throughput(o)
		t.Logf("Standard at %.0f%% of capacity: p95 first token %v; Batch has %.0f%% of a throughput that is %.0f%% of the peak", 100*share, o[0].firstToken(95), 100*batchPart, 100*all)
		if all < 0.9 || math.Abs(batchPart-max(1-share, 0)) > 0.1 || share < 1 && o[0].failed() > 0 {
			t.Error("Batch should have what Standard leaves, and no more")
		}
	}
}

func TestOneCallTakesTheNextSlotAheadOfTwoHundred(t *testing.T) {
	s := setup{engine: simengine.Config{MaxNumSeqs: 1}}
	heavy := caller{name: "heavy", sizes: []load.Size{{Prompt: 10, Output: 100}}, clients: 201, maxWait: time.Hour}
	o := run(t, s, 0, 10*time.Second, heavy, caller{name: "light", sizes: heavy.sizes, rate: 0.1})
	if wait := o[1].firstToken(100); o[1].failed() > 0 || wait > 1100*time.Millisecond {
		t.Errorf("the light tenant waited %v, and each call takes about a second", wait)
	}
}

func TestGPUSecondsSumToBusyTime(t *testing.T) {
	const gpus = 4
	for _, share := range []float64{0.01, 0.5} {
		rate := share * peak(engine, chat)
		callers := []caller{{name: "a", sizes: chat, rate: rate}, {name: "b", sizes: chat, rate: rate, plain: true}, {name: "c", sizes: spread(50, 20), rate: rate}}
		simulate(t, setup{engine: engine, gpus: gpus}, callers, func(t *testing.T, p pool) {
			start := time.Now()
			play(p.client, 0, 2*time.Minute, callers...)
			time.Sleep(5 * time.Second)
			var charged time.Duration
			err := p.memory.Ledger.Month(t.Context(), start.UTC().Format("2006-01"), func(row ledger.Row) {
				charged += time.Duration(row.GPUMicros) * time.Microsecond
			})
			if err != nil {
				t.Fatal(err)
			}
			busy := p.engine.Counters().BusyTime
			t.Logf("busy for %.1f s of %.0f s on %d GPUs; %.1f GPU-seconds charged", busy.Seconds(), time.Since(start).Seconds(), gpus, charged.Seconds())
			if math.Abs(charged.Seconds()/(gpus*busy.Seconds())-1) > 0.02 {
				t.Error("want busy time × GPUs, within 2%")
			}
		})
	}
}
