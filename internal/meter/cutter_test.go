package meter

import (
	"bytes"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tokenweir/tokenweir/internal/redisconn"
)

// cut is where a connection breaks around a script call.
type cut int32

const (
	never cut = iota
	beforeCommand
	midCommand
	afterCommand
	// delayCommand breaks the connection, and delivers the call only on release.
	delayCommand
)

// cutter relays connections to a Redis server, and breaks them on request.
type cutter struct {
	listener net.Listener
	target   string
	next     atomic.Int32
	cuts     atomic.Int32
	// severed breaks every connection that is used.
	severed atomic.Bool

	mu      sync.Mutex
	delayed []func()
}

func startCutter(t testing.TB, target string) *cutter {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	c := &cutter{listener: listener, target: target}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go c.relay(client)
		}
	}()
	return c
}

func (c *cutter) config() redisconn.Config {
	return redisconn.Config{Addresses: []string{c.listener.Addr().String()}}
}

func (c *cutter) cutNext(where cut) { c.next.Store(int32(where)) }

// release delivers the delayed calls, and waits until they have run.
func (c *cutter) release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, deliver := range c.delayed {
		deliver()
	}
	c.delayed = nil
}

func (c *cutter) relay(client net.Conn) {
	defer func() { _ = client.Close() }()
	server, err := net.Dial("tcp", c.target)
	if err != nil {
		return
	}
	defer func() { _ = server.Close() }()
	go func() { _, _ = io.Copy(client, server) }()

	buffer := make([]byte, 1<<16)
	for {
		n, err := client.Read(buffer)
		if err != nil || c.severed.Load() {
			return
		}
		command, where := buffer[:n], never
		if bytes.Contains(command, []byte("fcall")) {
			where = cut(c.next.Swap(int32(never)))
		}
		switch where {
		case never:
			_, _ = server.Write(command)
			continue
		case beforeCommand:
		case midCommand:
			_, _ = server.Write(command[:n/2])
		case afterCommand:
			c.deliver(command)
		case delayCommand:
			c.mu.Lock()
			c.delayed = append(c.delayed, func() { c.deliver(command) })
			c.mu.Unlock()
		}
		c.cuts.Add(1)
		return
	}
}

// deliver runs a command whose sender will never see the reply.
func (c *cutter) deliver(command []byte) {
	if server, err := net.Dial("tcp", c.target); err == nil {
		_, _ = server.Write(command)
		_, _ = server.Read(make([]byte, 1))
		_ = server.Close()
	}
}
