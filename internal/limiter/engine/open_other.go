//go:build !unix

package engine

import "net"

// stillOpen cannot peek here, so a connection that has rested is not used again.
func stillOpen(net.Conn) bool { return false }
