package clients

import (
	"net"
	"net/http"
	"strings"
	"testing"
)

func TestAHeadEndsAtItsBlankLineHoweverItArrives(t *testing.T) {
	for _, text := range []string{"GET / HTTP/1.1\r\nA: b\r\n\r\n", "\r\nGET / HTTP/1.1\nA: b\n\n"} {
		request := []byte(text + "body\n\n")
		for cut := range request {
			var h head
			h.scan(request[:cut])
			if h.scan(request[cut:]); !h.ended || h.lines != 2 || h.bytes != len(text) {
				t.Errorf("%q cut at %d: %+v", text, cut, h)
			}
		}
	}
}

func TestLargeHeadsShareAnAllowanceThatUsualOnesDoNotNeed(t *testing.T) {
	set := NewSet(10)
	connect := func() *Conn {
		ours, theirs := net.Pipe()
		_ = theirs.Close()
		return set.add(ours)
	}
	large := []byte(strings.Repeat("a:\n", sharedHeadCost/headCostPerLine*2/3))
	first, second := connect(), connect()
	if !first.admitHead(large) || second.admitHead(large) {
		t.Fatal("want room for exactly one")
	}
	if !connect().admitHead([]byte("GET / HTTP/1.1\r\nA: b\r\n\r\n")) {
		t.Error("a usual head was refused")
	}
	set.track(first, http.StateIdle)
	set.track(second, http.StateClosed)
	if cost := set.headCost.Load(); cost != 0 {
		t.Errorf("%d is still counted", cost)
	}
}
