//go:build unix

package engine

import (
	"errors"
	"net"
	"syscall"
)

// stillOpen peeks at an idle socket. A request written to one that the engine has closed fails
// in a way that cannot be told from a crash, and so could not be retried.
func stillOpen(c net.Conn) bool {
	socket, ok := c.(syscall.Conn)
	if !ok {
		return true
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return false
	}
	var peekErr error
	err = raw.Read(func(fd uintptr) bool {
		var one [1]byte
		_, _, peekErr = syscall.Recvfrom(int(fd), one[:], syscall.MSG_PEEK)
		return true
	})
	return err == nil && errors.Is(peekErr, syscall.EAGAIN)
}
