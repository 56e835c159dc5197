//go:build !linux

package clients

import "net"

// limitBuffers matters only under a container's memory limit.
func limitBuffers(net.Conn) {}
