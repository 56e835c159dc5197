//go:build chaos && linux

package chaos

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

func (p *pod) proc(name string) string { return fmt.Sprintf("/proc/%d/%s", p.process.Pid, name) }

func (p *pod) residentPeakMiB() float64 {
	p.t.Helper()
	status, err := os.ReadFile(p.proc("status"))
	must(p.t, err)
	return numberAfter(p.t, string(status), "VmHWM:") / 1024
}

// footprint is the resident bytes, and those queued in the process's sockets, which a container's limit counts too.
func (p *pod) footprint() (bytes int) {
	own := map[string]bool{}
	descriptors, _ := filepath.Glob(p.proc("fd/*"))
	for _, descriptor := range descriptors {
		target, _ := os.Readlink(descriptor)
		own[target] = true
	}
	table, _ := os.ReadFile(p.proc("net/tcp"))
	for line := range strings.Lines(string(table)) {
		const queues, inode = 4, 9
		if fields := strings.Fields(line); own["socket:["+fields[inode]+"]"] {
			var unsent, unread int
			_, _ = fmt.Sscanf(fields[queues], "%x:%x", &unsent, &unread)
			bytes += unsent + unread
		}
	}
	var size, resident int
	pages, _ := os.ReadFile(p.proc("statm"))
	_, _ = fmt.Sscan(string(pages), &size, &resident)
	return bytes + resident*os.Getpagesize()
}

// watchFootprint samples twice a second until the returned function is called, which gives the peak in MiB.
func (p *pod) watchFootprint() (stop func() float64) {
	ctx, cancel := context.WithCancel(p.t.Context())
	result := make(chan int, 1)
	go func() {
		peak := 0
		for ; ctx.Err() == nil; time.Sleep(500 * time.Millisecond) {
			peak = max(peak, p.footprint())
		}
		result <- peak
	}()
	return func() float64 {
		cancel()
		return float64(<-result) / (1 << 20)
	}
}
