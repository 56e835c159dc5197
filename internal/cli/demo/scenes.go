package demo

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
)

// The sample tenants.
const (
	free    = "free"
	pro     = "pro"
	nightly = "nightly-eval"
)

var scenes = []struct {
	title string
	play  func(*demo, context.Context) error
}{
	{"A huge paste never reaches the GPU", (*demo).hugePaste},
	{"Concurrency holds across pods", (*demo).thirdChat},
	{"A leaked key cannot melt the bill", (*demo).leakedKey},
	{"A closed stream is charged for what it used", (*demo).closedStream},
	{"There is no way around the limiter", (*demo).noWayAround},
	{"An edit or a revocation is in force at once", (*demo).edit},
	{"The fill rate follows latency and scale", (*demo).fillRate},
}

// chatOn is a request by a tenant. Pods take turns as n grows.
func (d *demo) chatOn(n int, tenant string, promptTokens, maxTokens int) chat {
	return chat{url: d.pods[n%len(d.pods)].url, key: d.keys[tenant], promptTokens: promptTokens, maxTokens: maxTokens}
}

func (d *demo) hugePaste(ctx context.Context) error {
	d.say("free may use %d tokens a minute. It sends 50000, with max_tokens 4096.", *d.tenant(free).Spec.Limits.TokensPerMinute)
	a, err := d.send(ctx, d.chatOn(0, free, 50_000, 4096))
	if err != nil {
		return err
	}
	d.show("", a)
	started := d.engineCounters().Requests
	d.check(a.status == http.StatusTooManyRequests && a.limit() == "tenant/tokensPerMinute" && started == 0,
		"Refused for its tokens. The engines started %d generations.", started)
	return nil
}

func (d *demo) thirdChat(ctx context.Context) error {
	const patience = 1500 * time.Millisecond
	allowed := int(*d.tenant(free).Spec.Limits.Concurrency)
	d.say("free may have %d requests open. It streams from both pods, sends a third, and after %s closes a stream.", allowed, patience)
	var streams []*stream
	for n := range allowed {
		st, err := d.startStream(ctx, d.chatOn(n, free, 20, 4096), 1)
		if err != nil {
			return err
		}
		defer st.hangUp()
		streams = append(streams, st)
	}
	gotThrough := make(chan int64, 1)
	before := d.engineCounters().Requests
	time.AfterFunc(patience, func() {
		gotThrough <- d.engineCounters().Requests - before
		streams[1].hangUp()
	})
	a, err := d.send(ctx, d.chatOn(0, free, 20, 8))
	if err != nil {
		return err
	}
	d.show("the third, after "+seconds(a.took)+": ", a)
	early := <-gotThrough
	d.check(early == 0 && (a.status == http.StatusOK || a.limit() == "tenant/concurrency"),
		"While both streams were open, the engines saw %d more requests.", early)
	return nil
}

func (d *demo) leakedKey(ctx context.Context) error {
	if err := d.spendDollars(ctx); err != nil {
		return err
	}
	return d.spendGPUTime(ctx)
}

func (d *demo) spendDollars(ctx context.Context) error {
	const markup = 100
	budget, usual := float64(*d.tenant(free).Spec.Limits.USDPerDay), d.pool().Spec.Pricing
	d.say("free may spend $%.2f a day. A loop with its key calls both pods.", budget)
	d.aside("For this scene the pool's prices are %d times the sample's, so that it takes seconds.", markup)
	d.pool().Spec.Pricing = &v1alpha1.Pricing{
		InputPerMillion: new(*usual.InputPerMillion * markup), OutputPerMillion: new(*usual.OutputPerMillion * markup),
	}
	used, limit, err := d.loopUntilSpent(ctx, free, 1000, 25)
	if err != nil {
		return err
	}
	d.check(limit == "tenant/usdPerDay" && used.Today.USD <= budget, "Stopped at $%.4f.", used.Today.USD)
	d.pool().Spec.Pricing = usual
	return d.publish(ctx)
}

func (d *demo) spendGPUTime(ctx context.Context) error {
	const allowance = 2
	limits := d.tenant(pro).Spec.Limits
	usual := limits.GPUSecondsPerDay
	d.say("pro's GPU time is cut from %d seconds a day to %d for a moment, and it loops too.", *usual, allowance)
	limits.GPUSecondsPerDay = new(v1alpha1.Count(allowance))
	used, limit, err := d.loopUntilSpent(ctx, pro, 20, 25)
	if err != nil {
		return err
	}
	d.check(limit == "tenant/gpuSecondsPerDay" && used.Today.GPUSeconds >= allowance,
		"Stopped at %.2f GPU-seconds; a running request may finish.", used.Today.GPUSeconds)
	limits.GPUSecondsPerDay = usual
	return d.publish(ctx)
}

// loopUntilSpent publishes the manifests and calls until a budget refuses. It returns the use and the limit.
func (d *demo) loopUntilSpent(ctx context.Context, tenant string, promptTokens, maxTokens int) (*quota, string, error) {
	const mostCalls = 50
	if err := d.publish(ctx); err != nil {
		return nil, "", err
	}
	for n := range mostCalls {
		a, err := d.send(ctx, d.chatOn(n, tenant, promptTokens, maxTokens))
		if err != nil {
			return nil, "", err
		}
		if a.Error.Code == "insufficient_quota" {
			d.show("call "+strconv.Itoa(n+1)+": ", a)
			used, err := d.settledQuota(ctx, tenant)
			return used, a.limit(), err
		}
	}
	return nil, "", fmt.Errorf("no budget stopped %s in %d calls", tenant, mostCalls)
}

func (d *demo) closedStream(ctx context.Context) error {
	const bound, read = 4096, 40
	d.say("pro streams with max_tokens %d, and hangs up after %d tokens.", bound, read)
	before, err := d.settledQuota(ctx, pro)
	if err != nil {
		return err
	}
	generated := -d.engineCounters().GeneratedTokens
	st, err := d.startStream(ctx, d.chatOn(0, pro, 20, bound), read)
	if err != nil {
		return err
	}
	st.hangUp()
	after, err := d.settledQuota(ctx, pro)
	if err != nil {
		return err
	}
	generated += d.engineCounters().GeneratedTokens
	charged := after.Today.OutputTokens - before.Today.OutputTokens
	d.say("While it was open, %s of its %s tokens a minute were free.",
		st.header.Get("X-Ratelimit-Remaining-Tokens"), st.header.Get("X-Ratelimit-Limit-Tokens"))
	d.check(charged >= read && charged < bound/20, "Charged %d output tokens. The engine generated %d.", charged, generated)
	return nil
}

func (d *demo) noWayAround(ctx context.Context) error {
	anonymous, err := d.send(ctx, chat{url: d.pods[0].url, promptTokens: 20, maxTokens: 8})
	if err != nil {
		return err
	}
	d.show("with no key: ", anonymous)
	d.aside("On a cluster vLLM is moved to its pod's loopback, out of other pods' reach. " +
		"Here all runs on one host, so each engine has an API key that only its limiter knows.")
	direct, err := d.send(ctx, chat{url: d.pods[0].engineURL, key: d.keys[pro], promptTokens: 20, maxTokens: 8})
	if err != nil {
		return err
	}
	d.show("straight to the engine, with pro's key: ", direct)
	probe, err := d.open(ctx, http.MethodGet, d.pods[0].url+"/health", "", nil)
	if err != nil {
		return err
	}
	defer probe.Body.Close()
	d.show("a probe of /health, with no key: ", &answer{status: probe.StatusCode})
	d.check(anonymous.status == http.StatusUnauthorized && direct.status == http.StatusUnauthorized && probe.StatusCode == http.StatusOK,
		"Only the probe got through.")
	return nil
}

func (d *demo) edit(ctx context.Context) error {
	limits := d.tenant(pro).Spec.Limits
	raised := *limits.RequestsPerMinute * 2
	d.say("free's leaked key is removed, and pro goes from %d requests a minute to %d.", *limits.RequestsPerMinute, raised)
	d.aside("On a cluster that is kubectl apply, and Ready waits for the pods' confirmations. Here the policy is handed over directly.")
	limits.RequestsPerMinute, d.tenant(free).Spec.Keys = &raised, nil
	started := time.Now()
	if err := d.publish(ctx); err != nil {
		return err
	}
	took, inForce := time.Since(started), true
	for n, p := range d.pods {
		revoked, err := d.send(ctx, d.chatOn(n, free, 20, 1))
		if err != nil {
			return err
		}
		edited, err := d.send(ctx, d.chatOn(n, pro, 20, 1))
		if err != nil {
			return err
		}
		limit := edited.header.Get("X-Ratelimit-Limit-Requests")
		d.say("→ %s: the old key gets %d, and pro gets %d with a limit of %s", p.name, revoked.status, edited.status, limit)
		inForce = inForce && revoked.status == http.StatusUnauthorized && limit == fmt.Sprint(raised)
	}
	d.check(inForce && took < 3*time.Second, "Both limiters confirmed it in %s, with no restart.", seconds(took))
	return nil
}
