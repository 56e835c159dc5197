package proxy

import (
	"errors"
	"fmt"
	"io"
	"math/bits"
	"math/rand/v2"
	"net/http"
	"os"
	"runtime"
	"sync"
	"time"
	"unsafe"

	"github.com/tokenweir/tokenweir/internal/limiter/queue"
)

const (
	// ReadTimeout is how long a client has to send a request.
	ReadTimeout = 60 * time.Second
	// firstChunked is the room that a body of unknown length starts with.
	firstChunked    = 16 << 10
	lastChunkedStep = 4 << 20
	// Buffers of 2^smallestClass to 2^largestClass bytes are reused.
	smallestClass = 11
	largestClass  = 20
	hugeBody      = 4 << 20
)

// readBody reads the body into x.body, within the pod's memory. After a problem x.body has what was read.
func (x *exchange) readBody() *problem {
	limit, length := x.pool.MaxBodyBytes, x.r.ContentLength
	if length > limit {
		return tooLarge(limit)
	}
	if x.terms != nil {
		x.claim.tenant = x.terms.Credential.Owner.ID
	}
	// One spare byte shows the end of a body of known length, and an excess in one that fills the limit.
	room := length + 1
	if length < 0 {
		room = min(firstChunked, limit+1)
	}
	for {
		if problem := x.growBody(room); problem != nil {
			return problem
		}
		x.bodyTouched = true
		for len(x.body) < cap(x.body) {
			n, err := x.r.Body.Read(x.body[len(x.body):cap(x.body)])
			if x.body = x.body[:len(x.body)+n]; int64(len(x.body)) > limit {
				return tooLarge(limit)
			}
			switch {
			case err == nil:
			case errors.Is(err, io.EOF):
				x.bodyRead = true
				return nil
			case errors.Is(err, os.ErrDeadlineExceeded):
				return invalid(http.StatusRequestTimeout, fmt.Sprintf("The request body did not arrive within %s.", ReadTimeout))
			default:
				return invalid(http.StatusBadRequest, "The request body ended early, or its chunks are malformed.")
			}
		}
		// Large steps would each leave megabytes of garbage, so the last one goes all the way.
		if room = 4 * int64(cap(x.body)); room > min(limit, lastChunkedStep) {
			room = min(limit+1, max(x.proxy.memory.largest()/2, 2*int64(cap(x.body))))
		}
	}
}

func tooLarge(limit int64) *problem {
	return invalid(http.StatusRequestEntityTooLarge,
		fmt.Sprintf("The request body is larger than the pool's maxBodyBytes of %d.", limit))
}

func (x *exchange) growBody(room int64) *problem {
	memory, old := &x.proxy.memory, x.body
	need := int64(bufferSize(int(room)))
	if x.claim.bytes == 0 {
		need += requestBytes
	}
	if x.claim.bytes+need > memory.largest() {
		return invalid(http.StatusRequestEntityTooLarge,
			"The request body is larger than the limiter's memory allows; an administrator can raise it with tokenweir.io/limiter-memory.")
	}
	deadline := x.start
	// Bodies that wait while they hold megabytes would all wait for each other.
	if x.terms != nil && !x.observe && len(old) <= smallBody {
		deadline = deadline.Add(min(x.terms.Tenant.MaxWait, ReadTimeout/2))
	}
	if !memory.acquire(&x.life, &x.claim, need, deadline) {
		return outOfMemory()
	}
	if need >= hugeBody && memory.inUse() > memory.total/2 {
		// The bodies whose room this one takes are still garbage, and GOMEMLIMIT does not hold back a large allocation.
		runtime.GC()
	}
	x.body = append(getBuffer(int(room))[:0], old...)
	x.dropBuffer(old)
	return nil
}

func outOfMemory() *problem {
	return podIsFull(&queue.Refusal{
		Reason:     "this tenant's open requests fill its share of the limiter's memory",
		RetryAfter: time.Second + rand.N(time.Second),
	})
}

func (x *exchange) releaseBody() {
	x.dropBuffer(x.body)
	x.body = nil
}

func (x *exchange) dropBuffer(buffer []byte) {
	if buffer != nil {
		putBuffer(buffer)
		x.proxy.memory.release(&x.claim, int64(cap(buffer)))
	}
}

// buffers holds pointers to first bytes, since a slice would have to be allocated to go into a pool.
var buffers [largestClass + 1]sync.Pool

func bufferClass(size int) int { return max(bits.Len(uint(size-1)), smallestClass) }

func bufferSize(size int) int {
	if class := bufferClass(size); class <= largestClass {
		return 1 << class
	}
	return size
}

// getBuffer returns bufferSize(size) bytes, which may hold anything.
func getBuffer(size int) []byte {
	if class := bufferClass(size); class <= largestClass {
		if first, ok := buffers[class].Get().(*byte); ok {
			return unsafe.Slice(first, 1<<class)
		}
	}
	return make([]byte, bufferSize(size))
}

func putBuffer(buffer []byte) {
	if class := bufferClass(cap(buffer)); class <= largestClass {
		buffers[class].Put(&buffer[:1][0])
	}
}
