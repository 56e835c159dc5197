//go:build bench

package bench

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http/httputil"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// load is closed-loop traffic: each connection sends its next request when it has the last reply.
type load struct {
	path, contentType, body string
	connections             int
	// headers are used in turn; each is one or more lines. The default is the first tenant's key.
	headers []string
	// status is what every reply must have; the default is 200.
	status string
	// pause is how long a connection rests after each reply.
	pause time.Duration
}

type result struct {
	requests  int64
	cpu       time.Duration
	took      time.Duration
	latencies []time.Duration // sorted
}

func (r result) microsEach() float64 { return micros(r.cpu) / float64(r.requests) }

func (r result) latency(quantile float64) float64 {
	return micros(r.latencies[int(quantile*float64(len(r.latencies)-1))])
}

func micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

func keyHeaders(tenants int) []string {
	headers := make([]string, tenants)
	for i := range headers {
		headers[i] = "Authorization: Bearer " + key(i) + "\r\n"
	}
	return headers
}

// run applies the load for a time, and then lets each connection finish its request.
func (l load) run(t *testing.T, target *target, duration time.Duration) result {
	t.Helper()
	if l.headers == nil {
		l.headers = keyHeaders(1)
	}
	if l.status == "" {
		l.status = "200"
	}
	if l.contentType == "" {
		l.contentType = "application/json"
	}
	heads := make([][]byte, len(l.headers))
	for i, lines := range l.headers {
		heads[i] = fmt.Appendf(nil, "POST %s HTTP/1.1\r\nHost: mock\r\nUser-Agent: bench\r\nAccept: application/json\r\n%s"+
			"Content-Type: %s\r\nContent-Length: %d\r\n\r\n", l.path, lines, l.contentType, len(l.body))
	}

	var mu sync.Mutex
	var all result
	var turn atomic.Int64
	var clients sync.WaitGroup
	body, start, cpu := []byte(l.body), time.Now(), target.cpu(t)
	for range l.connections {
		clients.Go(func() {
			latencies, err := l.client(target.address, body, start.Add(duration), func() []byte { return heads[turn.Add(1)%int64(len(heads))] })
			if err != nil {
				t.Errorf("%s: %v", target.name, err)
			}
			mu.Lock()
			defer mu.Unlock()
			all.latencies = append(all.latencies, latencies...)
		})
	}
	clients.Wait()
	if t.Failed() {
		t.FailNow()
	}
	all.requests, all.cpu, all.took = int64(len(all.latencies)), target.cpu(t)-cpu, time.Since(start)
	slices.Sort(all.latencies)
	return all
}

func (l load) client(address string, body []byte, end time.Time, nextHead func() []byte) ([]time.Duration, error) {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	_ = conn.SetDeadline(end.Add(time.Minute))
	reader := bufio.NewReaderSize(conn, 32<<10)
	var latencies []time.Duration
	for now := time.Now(); now.Before(end) || latencies == nil; {
		if _, err := (&net.Buffers{nextHead(), body}).WriteTo(conn); err != nil {
			return nil, err
		}
		status, length, chunked, err := readHead(reader)
		if err != nil {
			return nil, err
		}
		if status != l.status {
			text, _ := reader.Peek(min(length, 400))
			return nil, fmt.Errorf("status %s: %s", status, text)
		}
		if chunked {
			if _, err := io.Copy(io.Discard, httputil.NewChunkedReader(reader)); err != nil {
				return nil, err
			}
			length = len("\r\n")
		}
		if _, err := reader.Discard(length); err != nil {
			return nil, err
		}
		sent := now
		now = time.Now()
		if latencies = append(latencies, now.Sub(sent)); l.pause > 0 {
			time.Sleep(l.pause)
			now = time.Now()
		}
	}
	return latencies, nil
}
