package rollout

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tokenweir/tokenweir/internal/policy"
)

// weighted is a policy whose tenants n/0, n/1 and so on have the given weights; 0 leaves one out.
func weighted(version string, weights ...int) *policy.Policy {
	p := &policy.Policy{Version: version}
	for i, weight := range weights {
		if weight != 0 {
			p.Tenants = append(p.Tenants, policy.Tenant{ID: fmt.Sprint("n/", i), Weight: weight})
		}
	}
	return p
}

func expect(t *testing.T, tracker *Tracker, part string, inForce bool, unconfirmed ...string) {
	t.Helper()
	if got, pods := tracker.Progress(part); got != inForce || !slices.Equal(pods, unconfirmed) {
		t.Errorf("%s: in force %v, unconfirmed %v; want %v, %v", part, got, pods, inForce, unconfirmed)
	}
}

func TestAPartWaitsOnlyForItsOwnChange(t *testing.T) {
	var tracker Tracker
	tracker.Declare(weighted("v1", 1, 1, 1))
	tracker.Observe("", nil)
	expect(t, &tracker, "n/0", false)
	tracker.Observe("v1", nil)
	expect(t, &tracker, "n/0", true)

	tracker.Declare(weighted("v2", 2, 1, 1))
	tracker.Declare(weighted("v3", 2, 0, 1))
	affected := tracker.Observe("v3", map[string]string{"a": "v3", "b": "v2"})
	if slices.Contains(affected, "n/2") || !slices.Contains(affected, "n/0") {
		t.Errorf("affected: %v", affected)
	}
	expect(t, &tracker, "n/0", true)
	expect(t, &tracker, "n/1", false, "b")
	expect(t, &tracker, "n/2", true)
	expect(t, &tracker, Cluster, true)
	expect(t, &tracker, Whole, false, "b")

	tracker.Observe("v3", map[string]string{"a": "v3"})
	expect(t, &tracker, Whole, true)
	tracker.Observe("v3", map[string]string{"a": "v3", "new": ""})
	expect(t, &tracker, Whole, false, "new")
	expect(t, &tracker, "n/1", true)
}

func TestResume(t *testing.T) {
	var tracker Tracker
	tracker.Resume(weighted("v1", 1, 1, 1))
	tracker.Await("n/1")
	tracker.Declare(weighted("v2", 1, 1, 2))
	tracker.Observe("v2", map[string]string{"a": "v0"})
	expect(t, &tracker, "n/0", true)
	expect(t, &tracker, "n/1", false, "a")
	expect(t, &tracker, "n/2", false, "a")
}

func TestInForceMeansEveryPodRunsIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var tracker Tracker
		history := [][]int{{1, 1, 1}}
		version := func(i int) string { return fmt.Sprint("v", i) }
		tracker.Declare(weighted(version(0), history[0]...))
		published, running := 0, map[string]int{"a": 0, "b": 0}
		observe := func() {
			tracker.Observe(version(published), map[string]string{"a": version(running["a"]), "b": version(running["b"])})
		}
		t.Repeat(map[string]func(*rapid.T){
			"edit": func(t *rapid.T) {
				weights := slices.Clone(history[len(history)-1])
				weights[rapid.IntRange(0, 2).Draw(t, "tenant")] = len(history) + 1
				history = append(history, weights)
				tracker.Declare(weighted(version(len(history)-1), weights...))
			},
			"publish": func(*rapid.T) { published = len(history) - 1 },
			"load":    func(t *rapid.T) { running[rapid.SampledFrom([]string{"a", "b"}).Draw(t, "pod")] = published },
			"": func(t *rapid.T) {
				observe()
				for i, latest := range history[len(history)-1] {
					want := history[running["a"]][i] == latest && history[running["b"]][i] == latest
					if got, _ := tracker.Progress(fmt.Sprint("n/", i)); got != want {
						t.Fatalf("tenant %d: in force %v; want %v", i, got, want)
					}
				}
			},
		})
	})
}

func TestRefreshesAreBounded(t *testing.T) {
	var refresher Refresher
	start := time.Unix(1e9, 0)
	pods := map[string]Pod{"stuck": {Ready: true, Version: "old"}, "fine": {Ready: true, Version: "old"}}
	refresher.Published(start, pods)
	pods["fine"] = Pod{Ready: true, Version: "new"}

	patches := func(from time.Time) (patched []string) {
		for second := range 100 {
			due, _ := refresher.Due(from.Add(time.Duration(second)*time.Second), "new", pods)
			for _, pod := range due {
				patched = append(patched, fmt.Sprint(pod, "@", second))
			}
		}
		return patched
	}
	want := []string{"stuck@1", "stuck@2", "stuck@4", "stuck@8", "stuck@16"}
	if got := patches(start); !slices.Equal(got, want) {
		t.Errorf("patched %v; want %v", got, want)
	}
	if _, waiting := refresher.Due(start.Add(time.Hour), "new", pods); waiting {
		t.Error("still waiting after the last patch")
	}
	pods["stuck"] = Pod{Ready: true, Version: "newer, but not the newest"}
	if got := patches(start.Add(time.Hour)); !slices.Equal(got, want) {
		t.Errorf("after the pod moved, patched %v; want %v", got, want)
	}
}
