//go:build linux && (amd64 || arm64)

package socket

import (
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"unsafe"
)

// maxPieces is below the kernel's limit for one call.
const maxPieces = 512

// Direct returns conn with direct reads and writes, if it is a TCP connection. Deadlines and Close work as before.
func Direct(conn net.Conn) Conn {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return plain{conn}
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return plain{conn}
	}
	c := &direct{Conn: conn, raw: raw}
	c.in.attempt, c.out.attempt = c.in.try, c.out.try
	return c
}

type direct struct {
	net.Conn
	raw syscall.RawConn
	in  reading
	out writing
}

// reading is the read under way. It and its function last as long as the connection, so a call allocates nothing.
type reading struct {
	mu      sync.Mutex
	attempt func(fd uintptr) (done bool)
	into    []byte
	n       uintptr
	errno   syscall.Errno
}

func (c *direct) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	r := &c.in
	r.mu.Lock()
	defer r.mu.Unlock()
	r.into = p
	err := c.raw.Read(r.attempt)
	switch r.into = nil; {
	case err != nil:
		return 0, c.failure("read", err)
	case r.errno != 0:
		return 0, c.failure("read", os.NewSyscallError("recv", r.errno))
	case r.n == 0:
		return 0, io.EOF
	}
	return int(r.n), nil
}

func (r *reading) try(fd uintptr) bool {
	r.n, _, r.errno = syscall.RawSyscall6(syscall.SYS_RECVFROM, fd, uintptr(unsafe.Pointer(&r.into[0])), uintptr(len(r.into)), 0, 0, 0)
	return r.errno != syscall.EAGAIN
}

// writing is the write under way.
type writing struct {
	mu      sync.Mutex
	attempt func(fd uintptr) (done bool)
	pieces  []syscall.Iovec
	unsent  []syscall.Iovec
	n       int
	errno   syscall.Errno
}

func (c *direct) Write(p []byte) (int, error) { return c.write(p) }

func (c *direct) WritePieces(pieces [][]byte) error {
	_, err := c.write(pieces...)
	return err
}

func (c *direct) write(pieces ...[]byte) (int, error) {
	w := &c.out
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pieces, w.n, w.errno = w.pieces[:0], 0, 0
	for _, piece := range pieces {
		if len(piece) > 0 {
			w.pieces = append(w.pieces, syscall.Iovec{Base: &piece[0]})
			w.pieces[len(w.pieces)-1].SetLen(len(piece))
		}
	}
	w.unsent = w.pieces
	err := c.raw.Write(w.attempt)
	if clear(w.pieces); err == nil && w.errno != 0 {
		err = os.NewSyscallError("send", w.errno)
	}
	if err != nil {
		return w.n, c.failure("write", err)
	}
	return w.n, nil
}

func (w *writing) try(fd uintptr) bool {
	for len(w.unsent) > 0 {
		n, errno := send(fd, w.unsent[:min(len(w.unsent), maxPieces)])
		if errno == syscall.EAGAIN {
			return false
		}
		if w.errno = errno; errno != 0 {
			return true
		}
		w.n += n
		for len(w.unsent) > 0 && n >= int(w.unsent[0].Len) {
			n, w.unsent = n-int(w.unsent[0].Len), w.unsent[1:]
		}
		if n > 0 {
			first := &w.unsent[0]
			first.Base = (*byte)(unsafe.Add(unsafe.Pointer(first.Base), n))
			first.SetLen(int(first.Len) - n)
		}
	}
	return true
}

func send(fd uintptr, pieces []syscall.Iovec) (int, syscall.Errno) {
	if first := pieces[0]; len(pieces) == 1 {
		n, _, errno := syscall.RawSyscall6(syscall.SYS_SENDTO, fd, uintptr(unsafe.Pointer(first.Base)), uintptr(first.Len), syscall.MSG_NOSIGNAL, 0, 0)
		return int(n), errno
	}
	n, _, errno := syscall.RawSyscall(syscall.SYS_WRITEV, fd, uintptr(unsafe.Pointer(&pieces[0])), uintptr(len(pieces)))
	return int(n), errno
}

// failure names the operation as net does, since net/http tells an ended connection from a bad request by that.
func (c *direct) failure(operation string, err error) error {
	if wrapped, ok := err.(*net.OpError); ok { //nolint:errorlint // only the outer error is meant
		wrapped.Op = operation
		return wrapped
	}
	return &net.OpError{Op: operation, Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: err}
}
