//go:build chaos && linux

package chaos

import (
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

const (
	memoryLimitMiB = 256
	podIsFull      = "429 pool/capacity"
)

// endure runs one tenant's flood against a limiter while another tenant keeps calling.
func endure(t *testing.T, configure func(*site), flood func(*pod)) {
	_, config := startRedis(t)
	s := newSite(t, config)
	s.addTenant("noisy", nil)
	s.addTenant("polite", nil)
	if configure != nil {
		configure(s)
	}
	s.start(1)
	p := s.pods[0]
	polite := s.repeat(chat{tenant: "polite", tokens: 1}, chat{tenant: "polite", tokens: 1, stream: true})
	polite.await(t, served, 2)
	sampledPeak := p.watchFootprint()
	flood(p)
	polite.stop()
	if !p.alive() {
		t.Fatal("the limiter died")
	}
	resident, withSockets := p.residentPeakMiB(), sampledPeak()
	t.Logf("peak resident size: %.0f MiB; sampled with its sockets' queues: %.0f MiB; the other tenant's longest stall: %v",
		resident, withSockets, polite.stall.Round(time.Millisecond))
	if max(resident, withSockets) >= memoryLimitMiB {
		t.Errorf("a limit of %d MiB would have killed the limiter", memoryLimitMiB)
	}
	polite.only(t, "the other tenant", served)
	s.awaitRest()
	p.awaitOpen(0)
	s.awaitCharged("polite", polite.used)
	s.awaitNoHold(s.tenant("noisy").Account())
}

func together(clients int, send func() answer) *tally {
	answers := newTally()
	var running sync.WaitGroup
	for range clients {
		running.Go(func() { answers.add(send()) })
	}
	running.Wait()
	return answers
}

func TestTwoThousandStreams(t *testing.T) {
	t.Run("with slots for all", func(t *testing.T) {
		endure(t, func(s *site) {
			s.engine.MaxNumSeqs, s.engine.StepTime, s.engine.DecodeTime = 2048, time.Second, time.Microsecond
			s.engine.MaxNumBatchedTokens, s.policy.Pool.MaxQueueLength = 1<<16, 2048
			s.tenant("noisy").MaxWait = time.Minute
		}, func(p *pod) {
			answers := together(2000, func() answer { return p.chat(t.Context(), chat{tenant: "noisy", tokens: 40, stream: true}) })
			answers.only(t, "the streams", served, podIsFull)
			if most := p.engine.Counters().MostOpen; most < 2000 {
				t.Errorf("only %d were open at once", most)
			}
		})
	})
	t.Run("with the default slots", func(t *testing.T) {
		endure(t, nil, func(p *pod) {
			answers := together(2000, func() answer { return p.chat(t.Context(), chat{tenant: "noisy", tokens: 50, stream: true}) })
			answers.only(t, "the streams", served, podIsFull)
		})
	})
}

const largeBody = 20_000_000

func imageBody() string {
	return `{"max_tokens":1,"messages":[{"role":"user","content":[{"type":"image_url","image_url":{"url":"data:image/png;base64,` +
		strings.Repeat("A", largeBody) + `"}}]}]}`
}

func TestTwoHundredLargeBodies(t *testing.T) {
	const size, start = largeBody, `{"max_tokens":1,"messages":[`
	image := imageBody()
	const message = `{"role":"user","content":"a"}`
	for name, c := range map[string]struct {
		body    string
		chunked bool
		// end is what becomes of a body that the limiter has room for.
		end string
	}{
		"images":         {image, false, served},
		"chunked images": {image, true, served},
		"text":           {start + `{"role":"user","content":"` + strings.Repeat(`word\n`, size/6) + `"}]}`, false, "400"},
		"tiny messages":  {start + strings.Repeat(message+",", size/(len(message)+1)) + message + `]}`, false, "400"},
	} {
		t.Run(name, func(t *testing.T) {
			length := int64(len(c.body))
			if c.chunked {
				length = -1
			}
			endure(t, nil, func(p *pod) {
				answers := together(200, func() answer { return p.post(t.Context(), chat{tenant: "noisy"}, strings.NewReader(c.body), length) })
				answers.only(t, "the bodies", c.end, podIsFull)
				if answers.outcomes[c.end] == 0 {
					t.Error("none got through")
				}
			})
		})
	}
}

// open makes connections that send some text and then neither read nor write.
func (p *pod) open(count int, text string) []net.Conn {
	dialer := net.Dialer{Control: func(_, _ string, conn syscall.RawConn) error {
		return conn.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, 4096) })
	}}
	conns := make([]net.Conn, count)
	for i := range conns {
		conn, err := dialer.Dial("tcp", p.address)
		must(p.t, err)
		p.t.Cleanup(func() { _ = conn.Close() })
		// The limiter may have refused it already.
		_, _ = io.WriteString(conn, text)
		conns[i] = conn
	}
	return conns
}

func requestHead(tenant string, length int) string {
	return fmt.Sprintf("POST /v1/chat/completions HTTP/1.1\r\nHost: limiter\r\nAuthorization: Bearer %s\r\n"+
		"Content-Type: application/json\r\nContent-Length: %d\r\n", keyOf(tenant), length)
}

// awaitShed waits until the limiter has let go of all but the polite tenant's requests, and logs how they were answered.
func (p *pod) awaitShed(conns []net.Conn) {
	p.t.Helper()
	began := time.Now()
	time.Sleep(2 * time.Second)
	eventually(p.t, func() error {
		if open := p.metric("tokenweir_open_holds"); open > 2 {
			return fmt.Errorf("%v requests are still open", open)
		}
		return nil
	})
	p.t.Logf("time until all were let go: %v", time.Since(began).Round(time.Second))
	statuses := map[string]int{}
	for _, conn := range conns {
		line := make([]byte, len("HTTP/1.1 200"))
		must(p.t, conn.SetReadDeadline(time.Now().Add(10*time.Second)))
		if _, err := io.ReadFull(conn, line); err != nil {
			p.t.Fatalf("a client got no answer: %v", err)
		}
		statuses[string(line[len("HTTP/1.1 "):])]++
	}
	p.t.Logf("their answers: %v", statuses)
}

func TestThousandClientsThatNeverRead(t *testing.T) {
	for _, slots := range []int{256, 1024} {
		t.Run(fmt.Sprint(slots, " slots"), func(t *testing.T) {
			endure(t, func(s *site) {
				// Each event repeats the model's name, so a long one fills the sockets with few tokens.
				s.engine.Model, s.engine.MaxNumSeqs, s.engine.StepTime = strings.Repeat("m", 2000), slots, 50*time.Millisecond
			}, func(p *pod) {
				body := chat{tokens: 30_000, stream: true}.body()
				p.awaitShed(p.open(1000, requestHead("noisy", len(body))+"\r\n"+body))
			})
		})
	}
}

func TestThousandClientsThatNeverFinishSending(t *testing.T) {
	endure(t, nil, func(p *pod) { p.awaitShed(p.open(1000, requestHead("noisy", 1<<20)+"\r\n{")) })
}

func TestIdleConnections(t *testing.T) {
	endure(t, nil, func(p *pod) {
		p.open(8000, "GET /health HTTP/1.1\r\nHost: limiter\r\n\r\n")
		time.Sleep(3 * time.Second)
		t.Logf("%v of 8,000 connections are kept", p.metric("tokenweir_connections"))
	})
}

func TestLargeHeaders(t *testing.T) {
	var many strings.Builder
	for i := 0; many.Len() < 30_000; i++ {
		fmt.Fprintf(&many, "%x:\r\n", i)
	}
	long := "Cookie: " + strings.Repeat("a", 30_000) + "\r\n"
	for name, c := range map[string]struct {
		clients int
		text    string
	}{
		"one long, unfinished":   {5000, requestHead("unknown", 100) + long},
		"many short, unfinished": {1000, requestHead("unknown", 100) + many.String()},
		"many short, no body":    {1000, requestHead("noisy", 100) + many.String() + "\r\n"},
	} {
		t.Run(name, func(t *testing.T) {
			endure(t, nil, func(p *pod) {
				conns := p.open(c.clients, c.text)
				time.Sleep(5 * time.Second)
				for _, conn := range conns {
					_ = conn.Close()
				}
			})
		})
	}
}

func TestLargeBodiesOfManyTenantsAmongIdleConnections(t *testing.T) {
	const tenants = 8
	endure(t, func(s *site) {
		for i := range tenants {
			s.addTenant(fmt.Sprint("noisy-", i), nil)
		}
	}, func(p *pod) {
		p.open(8000, "GET /health HTTP/1.1\r\nHost: limiter\r\n\r\n")
		var turn atomic.Int64
		body := imageBody()
		together(200, func() answer {
			return p.post(t.Context(), chat{tenant: fmt.Sprint("noisy-", turn.Add(1)%tenants)}, strings.NewReader(body), int64(len(body)))
		}).only(t, "the bodies", served, podIsFull)
	})
}

// Open routes need no key. A long model name makes their replies too large for the sockets' buffers.
func TestOpenRoutesForClientsThatNeverRead(t *testing.T) {
	endure(t, func(s *site) { s.engine.Model = strings.Repeat("m", 30_000) }, func(p *pod) {
		conns := p.open(4000, "GET /metrics HTTP/1.1\r\nHost: limiter\r\n\r\n")
		time.Sleep(10 * time.Second)
		for _, conn := range conns {
			_ = conn.Close()
		}
	})
}

func TestLongStreamLines(t *testing.T) {
	endure(t, func(s *site) { s.engine.Model = strings.Repeat("m", 3<<20) }, func(p *pod) {
		together(100, func() answer { return p.chat(t.Context(), chat{tenant: "noisy", tokens: 1, stream: true}) }).only(t, "the streams", served)
	})
}
