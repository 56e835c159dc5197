//go:build !linux

package clients

import "net"

// limitUnsent matters only under a container's memory limit.
func limitUnsent(net.Conn) {}
