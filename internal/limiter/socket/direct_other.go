//go:build !(linux && (amd64 || arm64))

package socket

import "net"

// Direct leaves the connection's reads and writes as they are.
func Direct(conn net.Conn) Conn { return plain{conn} }
