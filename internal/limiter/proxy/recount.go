package proxy

import (
	"context"
	"errors"
	"time"

	"github.com/tokenweir/tokenweir/internal/limiter/quota"
)

// Most replies give the prompt's count only at their end. So that one which is cut can still be charged exactly,
// its request is kept until then, and counted if need be.
const (
	maxKeptBody = 1 << 20
	// The request's quota stays held during a count.
	recountTimeout = time.Second
)

// worthKeeping leaves out media, which a count would load again, and everything once memory is wanted for other requests.
func (x *exchange) worthKeeping() bool {
	memory := &x.proxy.memory
	return x.terms != nil && x.grant.Countable() && x.request.MediaTokens == 0 &&
		cap(x.body) <= maxKeptBody && memory.inUse() < memory.total/4
}

func (x *exchange) dropRequest() {
	x.request = nil
	x.releaseBody()
}

// recount replaces an estimated prompt with the engine's count. It leaves alone an engine that broke or a pod that is stopping.
func (x *exchange) recount(use *quota.Use, how outcome) {
	if x.request == nil || use.Input == 0 || use.InputCounted || (how != finished && !errors.Is(x.life.why(), errClientGone)) {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), recountTimeout)
	defer cancel()
	use.Input = max(x.tally.usage.Input, x.grant.CountPrompt(ctx))
}
