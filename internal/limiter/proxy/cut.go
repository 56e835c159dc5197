package proxy

import (
	"context"
	"errors"
	"sync"
	"time"
)

var errClientGone = errors.New("the client has gone")

// lifetime is a request's context. Unlike the standard ones it allocates nothing until something waits on it.
type lifetime struct {
	mu    sync.Mutex
	done  chan struct{}
	cause error
}

func (*lifetime) Deadline() (time.Time, bool) { return time.Time{}, false }

func (*lifetime) Value(any) any { return nil }

func (l *lifetime) Done() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.done == nil {
		if l.done = make(chan struct{}); l.cause != nil {
			close(l.done)
		}
	}
	return l.done
}

func (l *lifetime) Err() error {
	if l.why() != nil {
		return context.Canceled
	}
	return nil
}

func (l *lifetime) why() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.cause
}

func (l *lifetime) end(cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cause != nil {
		return
	}
	if l.cause = cause; l.done != nil {
		close(l.done)
	}
}

// cancel cuts the request, wherever it is. It may be called from any goroutine.
func (x *exchange) cancel(cause error) {
	x.life.end(cause)
	x.call.Abort()
}

// ClientGone implements clients.Watcher.
func (x *exchange) ClientGone() { x.cancel(errClientGone) }
