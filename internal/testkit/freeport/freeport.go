// Package freeport finds loopback ports for servers that cannot be handed a listener.
package freeport

import (
	"net"
	"testing"
)

// Address returns a loopback address on which nothing listens just now.
func Address(t testing.TB) *net.TCPAddr {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr)
}
