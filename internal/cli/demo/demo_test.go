package demo

import (
	"context"
	"errors"
	"net"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/testkit/pipenet"
)

// pipes is a Network in memory, on which the demo runs in virtual time whatever the machine's load.
type pipes struct {
	mu        sync.Mutex
	listeners map[string]*pipenet.Listener
}

type addressed struct {
	net.Listener
	address net.Addr
}

func (l addressed) Addr() net.Addr { return l.address }

func (p *pipes) Listen() (net.Listener, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	listener, address := pipenet.Listen(), &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: len(p.listeners) + 1}
	p.listeners[address.String()] = listener
	return addressed{listener, address}, nil
}

func (p *pipes) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	p.mu.Lock()
	listener := p.listeners[address]
	p.mu.Unlock()
	return listener.Dial(ctx, network, address)
}

func newOptions() (Options, *strings.Builder) {
	out := &strings.Builder{}
	return Options{Out: out, Width: 80, Network: &pipes{listeners: map[string]*pipenet.Listener{}}}, out
}

func TestEveryScenePassesWithinAMinuteAtAnyHour(t *testing.T) {
	for _, start := range []time.Duration{12 * time.Hour, 24*time.Hour - 4*time.Second} {
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(start)
			options, out := newOptions()
			started := time.Now()
			if err := Run(t.Context(), options); err != nil || time.Since(started) > time.Minute {
				t.Fatalf("%v after %v\n%s", err, time.Since(started), out)
			}
			if checks := strings.Count(out.String(), "✓"); checks != 9 || !strings.Contains(out.String(), "FILL-RATE") {
				t.Errorf("%d checks passed in\n%s", checks, out)
			}
			for line := range strings.Lines(out.String()) {
				if len([]rune(strings.TrimSpace(line))) > options.Width {
					t.Errorf("too long: %s", line)
				}
			}
		})
	}
}

func TestAScenesCheckFailsWhenItsLimitIsNotEnforced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		options, out := newOptions()
		s, err := newSystem(options.Network)
		if err != nil {
			t.Fatal(err)
		}
		ctx, stop := context.WithCancel(t.Context())
		defer s.wait()
		defer stop()
		d := &demo{system: s, Options: options}
		d.tenant(free).Spec.Mode = v1alpha1.ModeObserve
		err = errors.Join(d.compile(), d.addPod(ctx), d.addPod(ctx), d.thirdChat(ctx), d.hugePaste(ctx))
		if err != nil || d.failures != 2 || strings.Count(out.String(), "FAILED") != 2 {
			t.Errorf("%v, with %d failures in\n%s", err, d.failures, out)
		}
	})
}

func TestTheCurlLineWorksWhileItKeepsServing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		options, out := newOptions()
		options.KeepServing = true
		ctx, stop := context.WithCancel(t.Context())
		result := make(chan error)
		go func() { result <- Run(ctx, options) }()
		time.Sleep(2 * time.Minute)
		synctest.Wait()

		curl := regexp.MustCompile(`curl -i (\S+) -H 'Authorization: Bearer (\w+)'.* -d '(.*)'`).FindStringSubmatch(out.String())
		if curl == nil {
			t.Fatal(out)
		}
		user := &system{client: &http.Client{Transport: &http.Transport{DialContext: options.Network.Dial}}}
		response, err := user.open(ctx, http.MethodPost, curl[1], curl[2], strings.NewReader(curl[3]))
		if err != nil || response.StatusCode != http.StatusOK {
			t.Fatal(response, err)
		}
		_ = response.Body.Close()
		user.client.CloseIdleConnections()
		stop()
		if err := <-result; err != nil {
			t.Error(err)
		}
	})
}
