package limiter

import (
	"container/list"
	"net"
	"net/http"
	"sync"
)

// memoryPerConnection allows about 5,000 connections under the sidecar's default memory limit.
const memoryPerConnection = 40 << 10

// connections bounds the open connections. At the limit a new one displaces the one that has gone longest
// without a request, so holding connections open does not keep anybody out.
type connections struct {
	limit int

	mu sync.Mutex
	// The elements hold a *connection, and those that have rested longest come first.
	open  map[net.Conn]*list.Element
	order list.List
}

type connection struct {
	conn  net.Conn
	state http.ConnState
}

func newConnections(limit int) *connections {
	return &connections{limit: limit, open: map[net.Conn]*list.Element{}}
}

func (c *connections) track(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if state == http.StateNew {
		c.open[conn] = c.order.PushBack(&connection{conn, state})
		if len(c.open) > c.limit {
			c.evict()
		}
		return
	}
	element := c.open[conn]
	switch {
	case element == nil:
	case state == http.StateClosed || state == http.StateHijacked:
		c.order.Remove(element)
		delete(c.open, conn)
	default:
		element.Value.(*connection).state = state
		c.order.MoveToBack(element)
	}
}

// evict always finds one, since the newest has no request yet.
func (c *connections) evict() {
	for element := c.order.Front(); ; element = c.order.Front() {
		oldest := element.Value.(*connection)
		if oldest.state == http.StateActive {
			c.order.MoveToBack(element)
			continue
		}
		c.order.Remove(element)
		delete(c.open, oldest.conn)
		_ = oldest.conn.Close()
		return
	}
}

// closeAll closes the connections that are in a state.
func (c *connections) closeAll(state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for conn, element := range c.open {
		if element.Value.(*connection).state == state {
			_ = conn.Close()
		}
	}
}

func (c *connections) count() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.open)
}
