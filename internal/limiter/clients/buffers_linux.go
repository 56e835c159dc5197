package clients

import (
	"net"

	"golang.org/x/sys/unix"
)

const maxUnsentBytes, maxUnreadBytes = 64 << 10, 96 << 10

// limitBuffers keeps the kernel from queueing megabytes, which count against the container's memory,
// for a client that does not read, or whose body has to wait.
func limitBuffers(conn net.Conn) {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return
	}
	_ = tcp.SetReadBuffer(maxUnreadBytes)
	if raw, err := tcp.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsentBytes)
		})
	}
}
