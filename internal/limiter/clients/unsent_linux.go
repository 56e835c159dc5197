package clients

import (
	"net"

	"golang.org/x/sys/unix"
)

const maxUnsentBytes = 64 << 10

// limitUnsent keeps the kernel from queueing megabytes, which count against the container's memory,
// for each client that does not read. Accepted connections inherit the setting.
func limitUnsent(listener net.Listener) {
	tcp, ok := listener.(*net.TCPListener)
	if !ok {
		return
	}
	if raw, err := tcp.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsentBytes)
		})
	}
}
