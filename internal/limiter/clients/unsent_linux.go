package clients

import (
	"net"

	"golang.org/x/sys/unix"
)

const maxUnsentBytes = 64 << 10

// limitUnsent keeps the kernel from queueing megabytes, which count against the container's memory,
// for a client that does not read.
func limitUnsent(conn net.Conn) {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return
	}
	if raw, err := tcp.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsentBytes)
		})
	}
}
