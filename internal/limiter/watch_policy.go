package limiter

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/tokenweir/tokenweir/internal/policy"
)

// Polling costs two system calls, and unlike notification it cannot miss the kubelet's swap of symbolic links.
const policyInterval = 100 * time.Millisecond

// WatchPolicy applies the policy in a folder, and each change to it, until ctx ends.
// A policy that is unreadable or missing leaves the last good one in force.
func (l *Limiter) WatchPolicy(ctx context.Context, dir string) {
	policyFile := watchedFile{path: filepath.Join(dir, policy.File)}
	podsFile := watchedFile{path: filepath.Join(dir, policy.PodsFile)}
	for {
		if content, changed, _ := podsFile.read(); changed {
			if pods, err := strconv.Atoi(strings.TrimSpace(string(content))); err == nil {
				l.reconfigure(func() { l.pods = max(pods, 1) })
			}
		}
		if content, changed, err := policyFile.read(); changed {
			if err == nil {
				err = l.applyEncoded(content)
			}
			if err != nil {
				l.rejectPolicy(err)
			}
		}
		if !sleep(ctx, policyInterval) {
			return
		}
	}
}

func (l *Limiter) applyEncoded(encoded []byte) error {
	l.mu.Lock()
	inForce := l.policyError == "" && l.version == policy.VersionOf(encoded)
	l.mu.Unlock()
	if inForce {
		return nil
	}
	document, err := policy.Decode(encoded)
	if err != nil {
		return err
	}
	return l.Apply(document)
}

func (l *Limiter) rejectPolicy(err error) {
	if errors.Is(err, fs.ErrNotExist) {
		err = errors.New("the policy is missing")
	}
	l.log.Error("policy not applied", "error", err)
	l.reconfigure(func() { l.policyError = err.Error() })
	l.reportSoon()
}

type watchedFile struct {
	path   string
	looked bool
	last   fs.FileInfo // nil if it could not be read
}

// read returns the content or the error, and whether that is news.
func (f *watchedFile) read() (content []byte, changed bool, err error) {
	info, err := os.Stat(f.path)
	if err == nil {
		if f.last != nil && os.SameFile(info, f.last) && info.ModTime().Equal(f.last.ModTime()) && info.Size() == f.last.Size() {
			return nil, false, nil
		}
		content, err = os.ReadFile(f.path)
	}
	changed = err == nil || f.last != nil || !f.looked
	f.looked, f.last = true, info
	if err != nil {
		f.last = nil
	}
	return content, changed, err
}
