// Package pipenet connects servers and clients in memory, so that they can run in testing/synctest's virtual time.
// Create a listener inside the bubble that uses it.
package pipenet

import (
	"context"
	"net"
	"net/http"
	"sync"
	"syscall"
)

// Listener accepts the connections made by its Dial. They have no buffer: a write waits for the other side to read.
type Listener struct {
	connections chan net.Conn
	closed      chan struct{}
	close       sync.Once
}

// Listen returns a new listener.
func Listen() *Listener {
	return &Listener{connections: make(chan net.Conn), closed: make(chan struct{})}
}

// Accept waits for the next Dial.
func (l *Listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.connections:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// Close refuses further connections.
func (l *Listener) Close() error {
	l.close.Do(func() { close(l.closed) })
	return nil
}

// Addr is a placeholder: Dial ignores addresses.
func (l *Listener) Addr() net.Addr { return &net.UnixAddr{Net: "pipe", Name: "pipe"} }

// Dial connects to the listener, whatever address it is given.
func (l *Listener) Dial(ctx context.Context, network, _ string) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case l.connections <- server:
		return client, nil
	case <-l.closed:
		return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Client returns an HTTP client whose every request goes to the listener.
func (l *Listener) Client() *http.Client {
	return &http.Client{Transport: &http.Transport{DialContext: l.Dial, MaxIdleConnsPerHost: 1024, DisableCompression: true}}
}

// Serve serves a handler on a new listener until stop is called, which also closes its connections.
func Serve(handler http.Handler) (l *Listener, stop func()) {
	l = Listen()
	server := &http.Server{Handler: handler} //nolint:gosec // in memory
	go func() { _ = server.Serve(l) }()
	return l, func() { _ = server.Close() }
}
