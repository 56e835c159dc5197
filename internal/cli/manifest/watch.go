package manifest

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// watchInterval is how often files are read again. Reading, unlike file events, also follows
// the symbolic links of a mounted ConfigMap, and works on network file systems.
const watchInterval = 400 * time.Millisecond

// Watch calls changed whenever the paths come to hold something other than they did, until ctx ends.
// A change counts once two readings in a row agree, so that a file being written is not taken half done.
func Watch(ctx context.Context, paths []string, current []File, changed func([]File, error)) {
	reported := snapshot{files: current}
	previous := reported
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(watchInterval):
		}
		var latest snapshot
		latest.files, latest.err = ReadFiles(paths, nil)
		if latest.equal(previous) && !latest.equal(reported) {
			changed(latest.files, latest.err)
			reported = latest
		}
		previous = latest
	}
}

type snapshot struct {
	files []File
	err   error
}

func (s snapshot) equal(other snapshot) bool {
	return slices.Equal(s.files, other.files) && fmt.Sprint(s.err) == fmt.Sprint(other.err)
}
