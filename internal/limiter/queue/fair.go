package queue

import (
	"maps"
	"slices"

	"github.com/tokenweir/tokenweir/internal/policy"
)

const (
	// outputCost is the service that an output token counts for; an input token counts for 1.
	outputCost = 2
	// idleCredit is the most service that a tenant can be owed for time in which it asked for nothing:
	// enough for a few large prompts in a row to go ahead of a flood.
	idleCredit = 16384
	// keptTenants is how many tenants are remembered before the idle ones are dropped.
	keptTenants = 4096
)

// tenant is one tenant's standing on this pod.
type tenant struct {
	priority policy.Priority
	waiting  list
	running  int
	// service is what the tenant has had, divided by its weight.
	service float64
	// usualOutput is charged at dispatch and corrected later. Otherwise a tenant with short prompts and long
	// answers would take every free slot before its first answer counted.
	usualOutput float64
}

// fairOrder orders waiting requests by priority, then by their tenant's least weighted service, then by arrival.
type fairOrder struct {
	tenants    map[string]*tenant
	sweepAt    int
	backlogged []*tenant // those with requests waiting
	length     int
	// front is, for each priority, the service of the tenants that are being served now.
	front [policy.Critical - policy.Batch + 1]float64
}

func (o *fairOrder) frontOf(p policy.Priority) *float64 {
	return &o.front[min(max(p, policy.Batch), policy.Critical)-policy.Batch]
}

// arrive returns the request's tenant, with no more credit than idleness may earn.
func (o *fairOrder) arrive(r Request) *tenant {
	t := o.tenants[r.Tenant]
	if t == nil {
		o.sweep()
		t = &tenant{priority: r.Priority}
		o.tenants[r.Tenant] = t
	}
	front := *o.frontOf(r.Priority)
	if t.priority != r.Priority {
		t.priority, t.service = r.Priority, front
	}
	if t.waiting.length == 0 {
		t.service = max(t.service, front-idleCredit/float64(r.Weight))
	}
	return t
}

func (o *fairOrder) sweep() {
	if len(o.tenants) >= max(o.sweepAt, keptTenants) {
		maps.DeleteFunc(o.tenants, func(_ string, t *tenant) bool { return t.running == 0 && t.waiting.length == 0 })
		o.sweepAt = 2 * len(o.tenants)
	}
}

func (o *fairOrder) push(t *Ticket) {
	if t.tenant.waiting.length == 0 {
		o.backlogged = append(o.backlogged, t.tenant)
	}
	t.tenant.waiting.push(t)
	o.length++
}

func (o *fairOrder) remove(t *Ticket) {
	t.tenant.waiting.remove(t)
	o.length--
	if t.tenant.waiting.length == 0 {
		i := slices.Index(o.backlogged, t.tenant)
		o.backlogged = slices.Delete(o.backlogged, i, i+1)
	}
}

// first returns the request whose turn it is. Service changes with every token, so a scan is cheaper than a heap.
func (o *fairOrder) first() *Ticket {
	best := o.backlogged[0]
	for _, t := range o.backlogged[1:] {
		if t.priority > best.priority || t.priority == best.priority && t.service < best.service {
			best = t
		}
	}
	return best.waiting.head
}

// toShed returns the newest request of the tenant with most waiting. Of equals, the lowest priority loses, then the newcomer.
func (o *fairOrder) toShed(newcomer *tenant) *Ticket {
	worst := newcomer
	for _, t := range o.backlogged {
		if t.waiting.length > worst.waiting.length || t.waiting.length == worst.waiting.length && t.priority < worst.priority {
			worst = t
		}
	}
	return worst.waiting.tail
}

func (o *fairOrder) start(t *Ticket) {
	front := o.frontOf(t.tenant.priority)
	*front = max(*front, t.tenant.service)
	t.tenant.running++
	var output float64
	if t.request.Generates {
		output = t.tenant.usualOutput
	}
	t.charge(float64(t.request.PromptTokens), output)
}

func (o *fairOrder) finish(t *Ticket, input, output float64) {
	t.tenant.running--
	t.charge(input, output)
	if t.request.Generates {
		t.tenant.usualOutput += (output - t.tenant.usualOutput) / 8
	}
}

// charge replaces what the tenant has been charged for t.
func (t *Ticket) charge(input, output float64) {
	t.tenant.service += (input - t.input + outputCost*(output-t.output)) / float64(t.request.Weight)
	t.input, t.output = input, output
}
