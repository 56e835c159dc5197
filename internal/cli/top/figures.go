package top

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"
)

// none fills an empty cell, so that every line of a piped table has the same number of words.
const none = "-"

// count writes a figure to three significant digits, with the suffixes that manifests take.
func count(figure float64) string {
	for _, suffix := range []string{"", "k", "M", "G"} {
		if figure < 999.5 {
			return threeDigits(figure) + suffix
		}
		figure /= 1000
	}
	return threeDigits(figure) + "T"
}

func threeDigits(figure float64) string {
	places := 0
	for limit := 99.95; places < 2 && figure < limit; limit /= 10 {
		places++
	}
	scale := math.Pow10(places)
	return strconv.FormatFloat(math.Round(figure*scale)/scale, 'f', -1, 64)
}

func dollars(usd float64) string {
	switch {
	case usd >= 1000 || usd == math.Trunc(usd):
		return "$" + count(usd)
	case usd < 0.01:
		return fmt.Sprintf("$%.4f", usd)
	default:
		return fmt.Sprintf("$%.2f", usd)
	}
}

func (l *Limit) usedOfLimit() string {
	if strings.HasPrefix(l.Name, "usd") {
		return dollars(l.Used+l.Held) + "/" + dollars(l.Limit)
	}
	return count(l.Used+l.Held) + "/" + count(l.Limit)
}

func (l *Limit) left() string {
	// The nudge keeps 0.29 × 100 from rounding down to 28.
	return strconv.Itoa(int(l.Headroom*100+1e-9)) + "%"
}

func (l *Limit) runsOut() string {
	switch {
	case l.ExhaustedInSeconds == nil:
		return none
	case *l.ExhaustedInSeconds == 0:
		return "now"
	default:
		return duration.HumanDuration(time.Duration(*l.ExhaustedInSeconds) * time.Second)
	}
}

func (l *Limit) resets(now time.Time) string {
	if l.ResetAt == nil || !l.ResetAt.After(now) {
		return none
	}
	return duration.HumanDuration(l.ResetAt.Sub(now))
}

// refusals brackets the requests that only Observe mode let through.
func refusals(refused, wouldRefuse int64) string {
	switch {
	case wouldRefuse == 0:
		return count(float64(refused))
	case refused == 0:
		return "(" + count(float64(wouldRefuse)) + ")"
	default:
		return count(float64(refused)) + "+(" + count(float64(wouldRefuse)) + ")"
	}
}

// bar fills as a limit is used up. Any use shows, and only exhaustion fills it.
func bar(headroom float64, width int) string {
	filled := int(math.Round((1 - headroom) * float64(width)))
	if headroom < 1 {
		filled = max(filled, 1)
	}
	if headroom >= 0.01 {
		filled = min(filled, width-1)
	}
	return strings.Repeat("■", filled) + strings.Repeat("·", width-filled)
}
