package clients

import (
	"net"
	"net/http"
	"testing"
	"testing/synctest"
)

type fakeConn struct {
	net.Conn
	closed bool
}

func (c *fakeConn) Close() error { c.closed = true; return nil }

func TestANewConnectionDisplacesTheLongestIdle(t *testing.T) {
	set := NewSet(3)
	var raw [5]fakeConn
	var conns [5]*Conn
	for i := range 4 {
		conns[i] = set.add(&raw[i])
		set.track(conns[0], http.StateActive)
		set.Tick()
	}
	if raw[0].closed || !raw[1].closed || raw[2].closed || raw[3].closed {
		t.Fatalf("the wrong connection was closed: %+v", raw)
	}
	set.track(conns[2], http.StateActive)
	set.track(conns[3], http.StateActive)
	if set.add(&raw[4]); !raw[4].closed || set.Len() != 3 {
		t.Errorf("with every connection busy, %d are open", set.Len())
	}
}

type flag bool

func (f *flag) ClientGone() { *f = true }

func TestAClientThatDoesNotReadIsCutOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		set := NewSet(1)
		ours, _ := net.Pipe()
		conn := set.add(ours)
		var gone flag
		conn.Watch(&gone)
		go func() { _, _ = conn.Write([]byte("x")) }()
		for tick := range MaxStalls + 1 {
			if synctest.Wait(); gone {
				t.Fatalf("cut off after %d ticks", tick)
			}
			set.Tick()
		}
		if synctest.Wait(); !bool(gone) || set.Len() != 0 {
			t.Error("not cut off")
		}
		var late flag
		if conn.Watch(&late); !late {
			t.Error("a later watcher was not told")
		}
	})
}

func TestTheLongestStalledGoFirstWhenTooManyAre(t *testing.T) {
	set := NewSet(2 * maxStalled)
	raw := make([]fakeConn, maxStalled+1)
	for i := range raw {
		set.add(&raw[i]).writes.Store(1)
		if i == 0 {
			set.Tick()
		}
	}
	set.Tick()
	set.Tick()
	if !raw[0].closed || set.Len() != maxStalled {
		t.Errorf("%d are open; the first is closed: %v", set.Len(), raw[0].closed)
	}
}

func TestIdleConnectionsAreTrimmedToAThird(t *testing.T) {
	set := NewSet(3)
	var raw [3]fakeConn
	set.track(set.add(&raw[0]), http.StateActive)
	for i := range raw[1:] {
		set.track(set.add(&raw[1+i]), http.StateIdle)
		set.Tick()
	}
	if set.Tick(); raw[0].closed || !raw[1].closed || raw[2].closed {
		t.Errorf("want only the longer idle of the two closed: %+v", raw)
	}
}
