package simengine

import "net/http"

// Fault is a way for requests that would use the GPU to go wrong. Set one of its first five fields.
type Fault struct {
	// Status answers with this status and an error body, doing no work.
	Status int
	// Hang sends nothing until the client gives up.
	Hang bool
	// Reset closes the connection with no answer, doing no work.
	Reset bool
	// FailAfter ends the request after so many tokens: a stream with an error event, any other call with a 500.
	FailAfter int
	// CutAfter closes the connection after so many tokens.
	CutAfter int

	// Times is how many requests it strikes; 0 means all of them.
	Times int
}

type faults struct {
	fault     Fault
	slowdown  float64
	unhealthy bool
	resumed   chan struct{} // not nil while paused
}

// Inject replaces the fault that new requests meet. The zero Fault is none.
func (e *Engine) Inject(f Fault) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.faults.fault = f
}

// SetSlowdown multiplies the time of every later step.
func (e *Engine) SetSlowdown(factor float64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.faults.slowdown = factor
}

// SetHealthy decides whether /health answers 200 or 503.
func (e *Engine) SetHealthy(healthy bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.faults.unhealthy = !healthy
}

// Pause stops the engine after its current step, until Resume. Requests are still accepted and stay open, even with
// Config.Instant, so a test can hold a known number in flight.
func (e *Engine) Pause() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.faults.resumed == nil {
		e.faults.resumed = make(chan struct{})
	}
}

// Resume ends a Pause.
func (e *Engine) Resume() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.faults.resumed != nil {
		close(e.faults.resumed)
		e.faults.resumed = nil
	}
}

func (e *Engine) nextFault() Fault {
	e.mu.Lock()
	defer e.mu.Unlock()
	f := e.faults.fault
	if f.Times == 1 {
		e.faults.fault = Fault{}
	} else if f.Times > 1 {
		e.faults.fault.Times--
	}
	return f
}

// strike applies the faults that come before any work, and tells whether one did.
func (f Fault) strike(c *call) bool {
	switch {
	case f.Status != 0:
		writeError(c.w, f.Status, "Injected fault.")
	case f.Hang:
		select {
		case <-c.r.Context().Done():
		case <-c.engine.life.Done():
		}
		panic(http.ErrAbortHandler)
	case f.Reset:
		panic(http.ErrAbortHandler)
	}
	return f.Status != 0
}
