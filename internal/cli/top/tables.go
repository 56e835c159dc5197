package top

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/cli/table"
)

// Options say how much to show.
type Options struct {
	// Namespaces puts the namespace before each name.
	Namespaces bool
	// Keys adds a table of what each key has used today.
	Keys bool
}

func (o Options) name(owner *Owner) string {
	if o.Namespaces && owner.Namespace != "" {
		return owner.Namespace + "/" + owner.Name
	}
	return owner.Name
}

// WritePlain writes whole tables without bars or colours, one fact to a line, for a pipe.
func (s *Summary) WritePlain(w io.Writer, options Options) error {
	limits := table.Table{Columns: columns("TENANT", "LIMIT", ">LEFT", ">USED", ">RUNS-OUT", ">RESETS", ">REFUSED", "STATE")}
	for _, e := range s.entries(true) {
		if e.isState && !e.first {
			continue // the last column says it
		}
		left, used, runsOut, resets := none, none, none, none
		if e.limit != nil {
			left, used, runsOut, resets = e.limit.left(), e.limit.usedOfLimit(), e.limit.runsOut(), e.limit.resets(s.Time)
		}
		if e.isState {
			e.label = none
		}
		limits.Add(e.prefix+options.name(e.owner), e.label, left, used, runsOut, resets, refusals(e.refused, e.wouldRefuse), e.owner.State)
	}
	var parts []string
	for _, t := range []table.Table{s.poolTable(options), s.keyTable(options), limits} {
		if len(t.Rows) > 0 {
			parts = append(parts, t.String())
		}
	}
	_, err := io.WriteString(w, strings.Join(parts, "\n"))
	return err
}

// columns makes a column of each title. A leading > aligns it to the right.
func columns(titles ...string) []table.Column {
	all := make([]table.Column, len(titles))
	for i, title := range titles {
		all[i].Title, all[i].AlignRight = strings.CutPrefix(title, ">")
	}
	return all
}

func (s *Summary) poolTable(options Options) table.Table {
	pools := table.Table{Columns: columns("POOL", ">PODS", ">FILL-RATE", ">P95", ">SLOTS", ">QUEUE", "STATE")}
	for _, pool := range s.Pools {
		fillRate, latency := none, none
		if pool.Capacity.FillRate > 0 {
			fillRate, latency = count(pool.Capacity.FillRate)+"/s", threeDigits(pool.Capacity.LatencySeconds)+"s"
		}
		slots := fmt.Sprintf("%d/%d", pool.Load.BusySlots, pool.Capacity.Concurrency)
		pools.Add(options.name(&pool.Owner), fmt.Sprint(pool.ReadyPods), fillRate, latency, slots, fmt.Sprint(pool.Load.Queued), pool.State)
	}
	return pools
}

// keyTable lists each tenant's keys, the one with most tokens today first.
func (s *Summary) keyTable(options Options) table.Table {
	keys := table.Table{Columns: columns("TENANT", "KEY", ">REQUESTS", ">TOKENS", ">USD", ">GPU-S", ">REFUSED", ">LAST-USED")}
	if !options.Keys {
		return keys
	}
	for _, tenant := range s.Tenants {
		for _, key := range tenant.keysByUse() {
			today, lastUsed := tenant.keyUsage(key.Name), none
			if key.LastUsed != nil {
				lastUsed = duration.HumanDuration(max(0, s.Time.Sub(key.LastUsed.Time)))
			}
			keys.Add(options.name(&tenant.Owner), key.Name, strconv.FormatInt(today.Requests, 10), count(float64(tokens(key.Today))),
				dollars(today.USD), count(today.GPUSeconds), strconv.FormatInt(today.Refusals, 10), lastUsed)
		}
	}
	return keys
}

func (t *Tenant) keysByUse() []v1alpha1.KeyStatus {
	return slices.SortedStableFunc(slices.Values(t.Keys), func(a, b v1alpha1.KeyStatus) int {
		return cmp.Compare(tokens(b.Today), tokens(a.Today))
	})
}

func tokens(day *v1alpha1.DayUsage) int64 {
	if day == nil {
		return 0
	}
	return day.InputTokens + day.OutputTokens
}
