package proxy

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/tokenweir/tokenweir/internal/limiter/clients"
	"github.com/tokenweir/tokenweir/internal/limiter/engine"
	"github.com/tokenweir/tokenweir/internal/limiter/identity"
	"github.com/tokenweir/tokenweir/internal/limiter/llmapi"
	"github.com/tokenweir/tokenweir/internal/limiter/queue"
	"github.com/tokenweir/tokenweir/internal/limiter/quota"
	"github.com/tokenweir/tokenweir/internal/policy"
)

// exchange is one request and its answer.
type exchange struct {
	proxy *Proxy
	w     http.ResponseWriter
	r     *http.Request
	start time.Time
	path  string
	route *llmapi.Route
	pool  *policy.Pool
	id    string

	standing identity.Standing
	observe  bool
	// decided says that the request has been counted in the decision metric.
	decided bool

	client *clients.Conn
	life   lifetime
	// chunking says that the head of a chunked reply has been sent, and that net/http has nothing of it left to send.
	chunking bool

	claim                 claim
	body                  []byte
	bodyTouched, bodyRead bool
	request               *llmapi.Request
	pieces                [8][]byte
	info                  engine.Info
	call                  engine.Call
	grant                 quota.Grant

	// index is the place in the list of flights, and is guarded by its lock.
	index int

	// mu guards the rest against the ticker and policy changes. The request's goroutine reads without it.
	mu      sync.Mutex
	terms   *quota.Terms // nil when nobody pays
	ticket  *queue.Ticket
	tally   tally
	running bool // it has gone to the engine
	settled bool
	left    bool // the handler has returned
}

// serveMetered is the life of a request: read and bound, hold, queue, relay, settle.
func (x *exchange) serveMetered(s *snapshot) {
	if x.terms != nil && !x.terms.Credential.ActsForOthers() {
		if refusal := x.terms.Remembered(x.start); refusal != nil {
			x.refuse(overQuota(refusal, x.start))
			return
		}
	}
	x.begin(s)
	defer x.end()
	if x.read(s) && x.hold() && x.queue() {
		x.relay()
	}
}

func (x *exchange) begin(s *snapshot) {
	x.client = clients.Of(x.r)
	x.client.Watch(x)
	x.proxy.flights.add(x)
	if current := x.proxy.current.Load(); current != s {
		x.review(current)
	}
}

// end releases whatever the request still has, however it ended.
func (x *exchange) end() {
	x.call.Close()
	x.settle(abandoned)
	x.mu.Lock()
	x.left = true
	x.mu.Unlock()
	x.proxy.flights.remove(x)
	x.releaseBody()
	x.proxy.memory.release(&x.claim, x.claim.bytes)
	x.client.Watch(nil)
}

// read takes in the body and works out what it can cost.
func (x *exchange) read(s *snapshot) bool {
	problem := x.readBody()
	if problem == nil {
		var err *llmapi.Error
		options := llmapi.Options{AllowedFields: x.pool.AllowedFields, TokensPerMediaItem: x.pool.TokensPerMediaItem}
		if x.request, err = llmapi.ParseRequest(x.route, x.r.Header.Get("Content-Type"), x.body, options); err != nil {
			problem = invalidRequest(err)
		}
	}
	if problem != nil {
		if x.life.Err() != nil {
			return x.interrupted()
		}
		if x.refuseUnlessObserving(problem) {
			x.forwardRead()
		}
		return false
	}
	return x.completeCaller(s)
}

// completeCaller takes in what the body says of the caller.
func (x *exchange) completeCaller(s *snapshot) bool {
	if x.terms == nil {
		return true
	}
	if x.request.User != "" && !x.charge(s, s.directory.Resolve(x.terms.Credential, x.r.Header, x.request.User)) {
		return false
	}
	if x.terms == nil {
		return true
	}
	x.observe = x.terms.Observe
	if session := x.terms.Tenant.Session; session != nil && session.Required && x.terms.Session == "" {
		return x.refuseUnlessObserving(noSession)
	}
	return true
}

func invalidRequest(err *llmapi.Error) *problem { return &problem{cause: causeInvalid, answer: *err} }

// hold takes the request's quota and waits out any debt that this makes.
func (x *exchange) hold() bool {
	if x.info = x.proxy.config.Engine.Info(&x.life); x.terms == nil {
		return true
	}
	request, info := x.request, x.info
	ask := quota.Ask{
		Prompt: request.PromptBound, Longest: request.LongestPromptBound, Estimate: request.PromptEstimate,
		Exact: request.PromptExact || x.route.Class == llmapi.Counted, Prompts: request.Prompts,
		MaxOutput: request.MaxOutput, ContextLength: info.ContextLength,
	}
	if x.route.Generates {
		ask.Sequences = request.Prompts * request.Choices
	}
	var counter quota.Counter
	if info.VLLM {
		counter = x
	}
	refusal, err := x.terms.Admit(&x.life, &x.grant, ask, counter, time.Now())
	switch {
	case errors.Is(err, quota.ErrRulesChanged):
		return x.identifyAgain() && x.hold()
	case err != nil:
		return x.interrupted()
	case refusal != nil:
		x.refuse(overQuota(refusal, time.Now()))
		return false
	case x.grant.WouldRefuse != nil:
		x.record(overQuota(x.grant.WouldRefuse, time.Now()), true)
	case x.grant.Delay > 0:
		timer := time.NewTimer(x.grant.Delay)
		defer timer.Stop()
		select {
		case <-timer.C:
		case <-x.life.Done():
			return x.interrupted()
		}
	}
	return true
}

// CountPrompt implements quota.Counter.
func (x *exchange) CountPrompt(ctx context.Context) (total, longest int64, err error) {
	total, longest, err = x.request.CountPrompt(func(body [][]byte) (int64, error) { return x.proxy.config.Engine.Tokenize(ctx, body) })
	if errors.Is(err, engine.ErrNoTokenize) {
		err = quota.ErrCannotCount
	}
	return total, longest, err
}

// queue waits for a place at the engine.
func (x *exchange) queue() bool {
	for {
		var ticket *queue.Ticket
		if x.route.Class == llmapi.Metered {
			var err error
			if ticket, err = x.proxy.config.Queue.Enter(&x.life, x.queueRequest()); err != nil {
				if refusal, full := errors.AsType[*queue.Refusal](err); full {
					x.settle(abandoned)
					x.refuse(podIsFull(refusal))
					return false
				}
				return x.interrupted()
			}
		}
		var refusal *quota.Refusal
		if x.terms != nil {
			refusal = x.grant.HoldDeferred(&x.life)
		}
		if refusal == nil {
			x.dispatch(ticket)
			return true
		}
		if ticket != nil {
			ticket.Return()
		}
		if !x.grant.AwaitRetry(&x.life, refusal) {
			if x.life.Err() != nil {
				return x.interrupted()
			}
			x.settle(abandoned)
			x.refuse(overQuota(refusal, time.Now()))
			return false
		}
	}
}

func (x *exchange) queueRequest() queue.Request {
	request := queue.Request{
		Sequences: int(x.request.Prompts * x.request.Choices), PromptTokens: x.request.PromptEstimate,
		Generates: x.route.Generates, Stream: x.request.Stream, Observe: x.observe,
	}
	if x.terms != nil {
		tenant := x.terms.Tenant
		request.Tenant, request.Priority, request.Weight = tenant.ID, tenant.Priority, tenant.Weight
		request.PromptTokens, request.MaxWait = x.grant.Prompt(), max(time.Until(x.grant.Deadline), 0)
	}
	if context := x.info.ContextLength; context > 0 && request.PromptTokens/x.request.Prompts > quota.HopelessContexts*context {
		// The engine will reject it unread, so it must not hold the prefill gate shut.
		request.PromptTokens = 0
	}
	return request
}

// dispatch starts the count of what the request uses. Ticket is nil on routes that use no GPU.
func (x *exchange) dispatch(ticket *queue.Ticket) {
	started := tally{
		dispatched: time.Now(), stream: x.request.Stream, metered: ticket != nil,
		prompt: x.request.PromptEstimate, mostOutput: x.request.MaxOutput * x.request.Prompts * x.request.Choices,
	}
	if x.route.Generates {
		started.sequences = x.request.Prompts * x.request.Choices
	}
	if x.terms != nil {
		started.prompt, started.mostOutput = x.grant.Prompt(), x.grant.MostOutput()
	}
	started.fitsContext = started.prompt/x.request.Prompts < x.info.ContextLength
	x.mu.Lock()
	x.ticket, x.tally, x.running = ticket, started, true
	x.mu.Unlock()
	x.recordAdmission()
}

// interrupted ends a request whose client has gone, or that the limiter itself has cut. It is always false.
func (x *exchange) interrupted() bool {
	x.settle(abandoned)
	if cut, ours := errors.AsType[*problem](x.life.why()); ours {
		x.refuse(cut)
		return false
	}
	// Returning would send 200 to a client that has only closed its own half.
	panic(http.ErrAbortHandler)
}
