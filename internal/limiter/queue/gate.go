package queue

import (
	"math"
	"time"
)

// roundTrip is the work, in time, that the gate always lets an engine have, however small its batch: enough to stay
// busy while a first token comes back and the next request goes out.
const roundTrip = 50 * time.Millisecond

// gate keeps the prompt tokens that the engine has yet to read to about one batch.
//
// The engine reads prompts in the order they came, so a first token shows that every earlier prompt has been read too.
// Between first tokens, and for calls that do not show theirs, the engine's progress is estimated from its speed.
type gate struct {
	batch float64 // negative when the gate is off
	speed speedometer

	unread  list
	tokens  float64 // in the prompts of unread
	read    float64 // how many of them the engine has probably read
	express *Ticket // the express request among them
}

// showsPrefill tells whether we will see the moment at which the engine has read t's prompt.
func (t *Ticket) showsPrefill() bool { return t.request.Stream || !t.request.Generates }

// prompt is the reading that t gives the engine. A prompt past longestPrompt is all but sure to be rejected unread,
// and must not hold the gate shut while the server parses it.
func (t *Ticket) prompt() float64 {
	const longestPrompt = 1 << 20
	if t.request.PromptTokens > longestPrompt*int64(t.request.Sequences) {
		return 0
	}
	return float64(t.request.PromptTokens)
}

func (g *gate) off() bool { return g.batch < 0 }

func (g *gate) backlog() float64 { return g.tokens - g.read }

func (g *gate) open() bool { return g.off() || g.backlog() < g.allowance() }

func (g *gate) allowance() float64 { return max(g.batch, g.speed.tokensPerSecond*roundTrip.Seconds()) }

// timeUntilOpen is when to look again, if no first token comes sooner.
func (g *gate) timeUntilOpen() time.Duration {
	const longest = 250 * time.Millisecond
	if g.speed.tokensPerSecond == 0 || g.stuck() {
		return longest
	}
	return min(duration((g.backlog()-g.allowance())/g.speed.tokensPerSecond), longest)
}

// stuck tells whether the estimate has gone as far as it may without the oldest request's first token.
func (g *gate) stuck() bool {
	oldest := g.unread.head
	return oldest != nil && oldest.showsPrefill() && g.read >= g.readLimit(oldest)
}

// readLimit is how far the engine can have read while we have not heard of the oldest prompt. Embeddings and the like
// are answered a whole step at a time, and the next step must find a full batch waiting.
func (g *gate) readLimit(oldest *Ticket) float64 {
	if oldest.request.Generates {
		return oldest.prompt()
	}
	return oldest.prompt() + max(g.batch, 0)
}

func (g *gate) admit(t *Ticket, express bool) {
	g.unread.push(t)
	g.tokens += t.prompt()
	g.speed.sent(t)
	if express {
		g.express = t
	}
	g.advance(t.dispatched, 0)
}

// advance moves the estimate on. While the speed is unknown, it goes as far as it may.
func (g *gate) advance(now time.Duration, seconds float64) {
	if g.unread.head == nil {
		return
	}
	g.speed.age(now)
	if g.speed.tokensPerSecond == 0 {
		g.read = math.Inf(1)
	} else {
		g.read += g.speed.tokensPerSecond * seconds
	}
	for oldest := g.unread.head; oldest != nil && g.read >= oldest.prompt(); oldest = g.unread.head {
		if oldest.showsPrefill() {
			g.read = min(g.read, g.readLimit(oldest))
			break
		}
		g.drop(oldest)
	}
	g.read = min(g.read, g.tokens)
}

// confirm notes that the engine has read t's prompt.
func (g *gate) confirm(t *Ticket, now time.Duration) {
	if t.list == nil {
		return
	}
	for t.list != nil {
		g.drop(g.unread.head)
	}
	if t.showsPrefill() {
		g.speed.read(t, now, g.batch)
	} else {
		g.speed.finished(t, now)
	}
	g.advance(now, 0)
}

// withdraw forgets a request that ended with its prompt perhaps unread.
func (g *gate) withdraw(t *Ticket) {
	if t.list != nil {
		g.drop(t)
		g.read = min(g.read, g.tokens)
		g.speed.discard()
	}
}

func (g *gate) drop(t *Ticket) {
	if t == g.unread.head {
		g.read = max(g.read-t.prompt(), 0)
	}
	if t == g.express {
		g.express = nil
	}
	g.tokens -= t.prompt()
	g.unread.remove(t)
}
