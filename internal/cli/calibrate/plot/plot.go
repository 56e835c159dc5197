// Package plot draws line charts as SVG that needs no script, font or style sheet.
package plot

import (
	"fmt"
	"html"
	"math"
	"strconv"
	"strings"
)

// Width and Height are a chart's size, in pixels.
const (
	Width  = 760
	Height = 340

	left, right, top, bottom = 64, Width - 24, 64, Height - 48
)

// Colours that readers with colour blindness can tell apart (Okabe and Ito).
const (
	Blue   = "#0072b2"
	Orange = "#e69f00"
	Green  = "#009e73"
	Red    = "#d55e00"
	Grey   = "#777777"
)

// Chart is a set of lines over an x axis that starts at zero.
type Chart struct {
	Title, XLabel, YLabel string
	// LogY makes the y axis logarithmic. Points at or below zero are then left out.
	LogY  bool
	Lines []Line
	Marks []Mark
}

// Line is one series.
type Line struct {
	Name, Colour string
	Dashed       bool
	Points       []Point
}

// Point is one measurement.
type Point struct{ X, Y float64 }

// Mark is a named vertical line.
type Mark struct {
	Name, Colour string
	X            float64
}

// axis maps values to pixels. Its first and last ticks are its ends.
type axis struct {
	ticks    []float64
	log      bool
	from, to float64
}

func (a axis) at(value float64) float64 {
	low, high := a.ticks[0], a.ticks[len(a.ticks)-1]
	if a.log {
		value, low, high = math.Log(value), math.Log(low), math.Log(high)
	}
	return a.from + (a.to-a.from)*(value-low)/(high-low)
}

// linearTicks runs from zero to at least high, in round steps.
func linearTicks(high float64) []float64 {
	if high <= 0 {
		high = 1
	}
	step := math.Pow(10, math.Floor(math.Log10(high/8)))
	for _, factor := range []float64{2, 2.5, 2} {
		if high/step > 8 {
			step *= factor
		}
	}
	ticks := []float64{0}
	for ticks[len(ticks)-1] < high {
		ticks = append(ticks, step*float64(len(ticks)))
	}
	return ticks
}

func logTicks(low, high float64) []float64 {
	ticks := []float64{math.Pow(10, math.Floor(math.Log10(low)))}
	for len(ticks) < 2 || ticks[len(ticks)-1] < high {
		ticks = append(ticks, 10*ticks[len(ticks)-1])
	}
	return ticks
}

func (c Chart) axes() (x, y axis) {
	maxX, minY, maxY := 0.0, math.Inf(1), 0.0
	for _, line := range c.Lines {
		for _, p := range line.Points {
			maxX, maxY = max(maxX, p.X), max(maxY, p.Y)
			if p.Y > 0 {
				minY = min(minY, p.Y)
			}
		}
	}
	for _, mark := range c.Marks {
		maxX = max(maxX, mark.X)
	}
	x, y = axis{linearTicks(maxX), false, left, right}, axis{linearTicks(maxY), false, bottom, top}
	if c.LogY && maxY > 0 {
		y.ticks, y.log = logTicks(minY, maxY), true
	}
	return x, y
}

// canvas collects SVG elements.
type canvas struct{ strings.Builder }

func (s *canvas) add(format string, args ...any) { fmt.Fprintf(s, format+"\n", args...) }

func (s *canvas) text(x, y float64, anchor, attributes, text string) {
	s.add(`<text x="%.1f" y="%.1f" text-anchor="%s" %s>%s</text>`, x, y, anchor, attributes, html.EscapeString(text))
}

func (s *canvas) line(x1, y1, x2, y2 float64, stroke string) {
	s.add(`<line x1="%.1f" y1="%.1f" x2="%.1f" y2="%.1f" %s/>`, x1, y1, x2, y2, stroke)
}

func stroke(colour string, dashed bool) string {
	attributes := `stroke="` + html.EscapeString(colour) + `" stroke-width="2"`
	if dashed {
		attributes += ` stroke-dasharray="5 4"`
	}
	return attributes
}

func label(value float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64) // its own output
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

// SVG draws the chart. Its texts are escaped.
func (c Chart) SVG() string {
	x, y := c.axes()
	var s canvas
	s.add(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" role="img" font-family="sans-serif" font-size="12" fill="#222">`, Width, Height)
	s.add(`<title>%s</title><rect width="%d" height="%d" fill="#fff"/>`, html.EscapeString(c.Title), Width, Height)
	s.text(left, 22, "start", `font-size="15" font-weight="bold"`, c.Title)
	s.text((left+right)/2, Height-10, "middle", "", c.XLabel)
	s.text(-(top+bottom)/2, 16, "middle", `transform="rotate(-90)"`, c.YLabel)
	for _, tick := range x.ticks {
		s.line(x.at(tick), top, x.at(tick), bottom, `stroke="#eee"`)
		s.text(x.at(tick), bottom+18, "middle", "", label(tick))
	}
	for _, tick := range y.ticks {
		s.line(left, y.at(tick), right, y.at(tick), `stroke="#ddd"`)
		s.text(left-8, y.at(tick)+4, "end", "", label(tick))
	}
	for i, mark := range c.Marks {
		anchor, offset := "end", -6.0
		if x.at(mark.X) < (left+right)/3 {
			anchor, offset = "start", 6
		}
		s.line(x.at(mark.X), top, x.at(mark.X), bottom, stroke(mark.Colour, true))
		s.text(x.at(mark.X)+offset, top+16+18*float64(i), anchor,
			`font-weight="bold" stroke="#fff" stroke-width="4" paint-order="stroke" fill="`+html.EscapeString(mark.Colour)+`"`, mark.Name)
	}
	legend := float64(left)
	for _, line := range c.Lines {
		s.line(legend, 44, legend+20, 44, stroke(line.Colour, line.Dashed))
		s.text(legend+26, 48, "start", "", line.Name)
		legend += 44 + 6.6*float64(len(line.Name))
		s.series(line, x, y)
	}
	s.add("</svg>")
	return s.String()
}

func (s *canvas) series(line Line, x, y axis) {
	var points []string
	for _, p := range line.Points {
		if y.log && p.Y <= 0 {
			continue
		}
		points = append(points, fmt.Sprintf("%.1f,%.1f", x.at(p.X), y.at(p.Y)))
		if !line.Dashed {
			s.add(`<circle cx="%.1f" cy="%.1f" r="3" fill="%s"><title>%s at %s</title></circle>`, x.at(p.X), y.at(p.Y), html.EscapeString(line.Colour), label(p.Y), label(p.X))
		}
	}
	s.add(`<polyline points="%s" fill="none" %s/>`, strings.Join(points, " "), stroke(line.Colour, line.Dashed))
}
