// Package socket reads and writes TCP connections without Go's preparations for a system call that may block.
//
// None of these calls can block. Preparing for it wakes the runtime's monitor thread, which in a limiter that
// mostly waits for the next token costs about as much as the calls themselves.
package socket

import "net"

// Conn is a connection that can write several pieces at once.
type Conn interface {
	net.Conn
	// WritePieces writes all of the pieces. It may change the list.
	WritePieces(pieces [][]byte) error
}

// plain is a connection as Go provides it.
type plain struct{ net.Conn }

func (c plain) WritePieces(pieces [][]byte) error {
	_, err := (*net.Buffers)(&pieces).WriteTo(c.Conn)
	return err
}
