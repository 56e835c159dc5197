package top

import (
	"context"
	"io"
	"math"
	"os"
	"regexp"
	"strings"
	"time"

	"golang.org/x/term"
)

const refreshInterval = time.Second

// Escape sequences. The alternate screen keeps the user's scrollback; wrapping is off for the moments after a resize.
const (
	enterScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l"
	leaveScreen = "\x1b[?7h\x1b[?25h\x1b[?1049l"
	cursorHome  = "\x1b[H"
	clearLine   = "\x1b[K"
)

// Source reads the current summary.
type Source func(context.Context) (Summary, error)

type reading struct {
	summary Summary
	err     error
}

// Live redraws the terminal until its user quits or ctx ends. It starts from first, and
// goes on showing the last good summary while the source fails.
func (v *Screen) Live(ctx context.Context, in, out *os.File, first Summary, source Source) error {
	state, err := term.MakeRaw(int(in.Fd()))
	if err != nil {
		return err
	}
	defer func() {
		_, _ = out.WriteString(leaveScreen)
		_ = term.Restore(int(in.Fd()), state)
	}()
	if _, err := out.WriteString(enterScreen); err != nil {
		return err
	}
	return v.loop(ctx, in, first, source, func(r reading) error {
		width, height, err := term.GetSize(int(out.Fd()))
		if err != nil {
			return err
		}
		_, err = out.WriteString(cursorHome + clearLine + strings.Join(v.Frame(&r.summary, r.err, width, height), "\r\n"+clearLine))
		return err
	})
}

func (v *Screen) loop(ctx context.Context, in io.Reader, first Summary, source Source, draw func(reading) error) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	keys, readings := make(chan string), make(chan reading)
	go readKeys(ctx, in, keys)
	go poll(ctx, source, readings)

	shown, recent := reading{summary: first}, pace{}.hasten(&first)
	for {
		if err := draw(shown); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case key, open := <-keys:
			if !open || v.press(key) {
				return nil
			}
		case latest := <-readings:
			if shown.err = latest.err; latest.err == nil {
				recent = recent.hasten(&latest.summary)
				shown.summary = latest.summary
			}
		}
	}
}

func poll(ctx context.Context, source Source, readings chan<- reading) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(refreshInterval):
		}
		summary, err := source(ctx)
		select {
		case <-ctx.Done():
			return
		case readings <- reading{summary, err}:
		}
	}
}

// keystroke matches an escape sequence or a single character.
var keystroke = regexp.MustCompile(`(?s)\x1b\[[0-9;]*[~A-Z]|.`)

func readKeys(ctx context.Context, in io.Reader, keys chan<- string) {
	defer close(keys)
	buffer := make([]byte, 256)
	for {
		n, err := in.Read(buffer)
		for _, key := range keystroke.FindAllString(string(buffer[:n]), -1) {
			select {
			case <-ctx.Done():
				return
			case keys <- key:
			}
		}
		if err != nil {
			return
		}
	}
}

// press acts on a key as less does, and reports whether it was one that quits.
func (v *Screen) press(key string) (quit bool) {
	switch key {
	case "q", "\x03", "\x04":
		return true
	case "j", "\x1b[B":
		v.offset++
	case "k", "\x1b[A":
		v.offset--
	case " ", "\x1b[6~":
		v.offset += v.pageSize
	case "b", "\x1b[5~":
		v.offset -= v.pageSize
	case "g", "\x1b[H", "\x1b[1~":
		v.offset = 0
	case "G", "\x1b[F", "\x1b[4~":
		v.offset = math.MaxInt32
	case "a":
		v.allLimits, v.offset = new(!v.showedAll), 0
	}
	return false
}
