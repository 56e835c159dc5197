package limiter

import (
	"net"
	"net/http"
	"testing"
)

type fakeConn struct {
	net.Conn
	closed bool
}

func (c *fakeConn) Close() error { c.closed = true; return nil }

func TestANewConnectionDisplacesTheLongestIdle(t *testing.T) {
	conns := newConnections(3)
	busy, idle, recent, fourth, fifth := &fakeConn{}, &fakeConn{}, &fakeConn{}, &fakeConn{}, &fakeConn{}
	conns.track(busy, http.StateNew)
	conns.track(busy, http.StateActive)
	for _, conn := range []*fakeConn{idle, recent, fourth} {
		conns.track(conn, http.StateNew)
	}
	if busy.closed || !idle.closed || recent.closed || fourth.closed {
		t.Fatal("the wrong connection was closed")
	}
	conns.track(recent, http.StateActive)
	conns.track(fourth, http.StateActive)
	conns.track(fifth, http.StateNew)
	if !fifth.closed || conns.count() != 3 {
		t.Errorf("with every connection busy, %d are open", conns.count())
	}
}
