// Package demo runs the sample manifests through the real compiler and real limiters, in front of
// simulated engines, and tells what happens. Every figure that it prints was measured in the run.
package demo

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/tokenweir/tokenweir/internal/capacity"
	"github.com/tokenweir/tokenweir/internal/cli/table"
	"github.com/tokenweir/tokenweir/internal/cli/top"
)

// Options configure a run.
type Options struct {
	Out io.Writer
	// Width is the number of characters in a line.
	Width int
	Color bool
	// KeepServing leaves the limiters running after the scenes, until the context ends.
	KeepServing bool
	Network     Network
}

// Network connects the demo's clients, limiters and engines.
type Network interface {
	Listen() (net.Listener, error)
	Dial(ctx context.Context, network, address string) (net.Conn, error)
}

// Loopback is TCP on free ports of 127.0.0.1.
type Loopback struct{}

// Listen implements Network.
func (Loopback) Listen() (net.Listener, error) {
	return new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
}

// Dial implements Network.
func (Loopback) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, network, address)
}

// demo is a system and its narrator.
type demo struct {
	*system
	Options
	failures int
	// busy is the system under the last scene's load.
	busy top.Summary
}

// Run plays every scene. It fails if one does not turn out as promised.
func Run(ctx context.Context, options Options) error {
	s, err := newSystem(options.Network)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer s.wait()
	defer stop()
	d := &demo{system: s, Options: options}
	for range 2 {
		if err := d.addPod(ctx); err != nil {
			return err
		}
	}
	d.wrap("", "", "", "The manifests of config/samples, compiled, on two limiters that each guard a simulated vLLM. "+
		"They share their counts in memory, as pods do in Redis.")

	for i, scene := range scenes {
		fmt.Fprintln(d.Out)
		d.wrap(fmt.Sprintf("%d. ", i+1), "   ", bold, scene.title)
		if err := scene.play(d, ctx); err != nil {
			return fmt.Errorf("scene %d: %w", i+1, err)
		}
	}
	fmt.Fprintln(d.Out)
	d.wrap("", "", bold, "tokenweir top, during that load:")
	screen := top.Screen{Color: d.Color}
	fmt.Fprintf(d.Out, "\n%s\n\n", strings.Join(screen.Lines(&d.busy, d.Width), "\n"))
	if d.failures > 0 {
		return fmt.Errorf("%d of the demo's checks failed", d.failures)
	}
	if d.KeepServing {
		return d.serve(ctx)
	}
	d.wrap("", "", "", "Every check passed. To send requests of your own: make demo ARGS=--serve")
	return nil
}

func (d *demo) serve(ctx context.Context) error {
	fmt.Fprintf(d.Out, `Every check passed. Serving until Ctrl-C; try these, as tenant pro:

  curl -i %[1]s/v1/chat/completions -H 'Authorization: Bearer %[2]s' -H 'Content-Type: application/json' -d '{"model":"%[3]s","max_tokens":32,"messages":[{"role":"user","content":"Hello"}]}'

  curl %[1]s/v1/quota -H 'Authorization: Bearer %[2]s'
`, d.pods[0].url, d.keys[pro], model)
	for sleep(ctx, capacity.Interval) == nil {
		if err := d.steer(ctx); err != nil {
			return err
		}
	}
	return nil
}

// ANSI styles.
const (
	bold  = "1"
	faint = "2"
	red   = "31"
	green = "32"
)

func (d *demo) say(format string, args ...any) {
	d.wrap("   ", "   ", "", fmt.Sprintf(format, args...))
}

// aside tells how a scene differs on a cluster, or what was changed to make it short.
func (d *demo) aside(format string, args ...any) {
	d.wrap("   ", "   ", faint, fmt.Sprintf(format, args...))
}

func (d *demo) show(label string, a *answer) {
	d.wrap("   → ", "     ", "", label+a.String())
}

func (d *demo) check(ok bool, format string, args ...any) {
	if ok {
		d.wrap("   ✓ ", "     ", green, fmt.Sprintf(format, args...))
		return
	}
	d.failures++
	d.wrap("   ✗ ", "     ", red, "FAILED: "+fmt.Sprintf(format, args...))
}

func (d *demo) wrap(firstIndent, indent, style, text string) {
	if !d.Color {
		style = ""
	}
	line, words := firstIndent, 0
	for word := range strings.FieldsSeq(text) {
		if words > 0 && len(line)+len(word) > d.Width {
			fmt.Fprintln(d.Out, table.Styled(strings.TrimRight(line, " "), style))
			line = indent
		}
		line += word + " "
		words++
	}
	fmt.Fprintln(d.Out, table.Styled(strings.TrimRight(line, " "), style))
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.2f s", d.Seconds()) }
