package chaos

import (
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tokenweir/tokenweir/internal/policy"
	"github.com/tokenweir/tokenweir/internal/redisconn"
	"github.com/tokenweir/tokenweir/internal/testkit/redistest"
)

// cutter stands between limiters and Redis, and cuts connections: before a command, within it, and before its reply, in turn.
type cutter struct {
	redis        string
	on           atomic.Bool
	writes, cuts atomic.Int64
}

// cutEvery is prime, so that cuts do not keep falling on one kind of command, and leaves room to reconnect between them.
const cutEvery = 23

func (c *cutter) serve(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go c.relay(conn)
	}
}

func (c *cutter) relay(limiter net.Conn) {
	defer limiter.Close()
	redis, err := net.Dial("tcp", c.redis)
	if err != nil {
		return
	}
	defer redis.Close()
	go func() { _, _ = io.Copy(limiter, redis) }()
	for buffer := make([]byte, 64<<10); ; {
		n, err := limiter.Read(buffer)
		if err != nil {
			return
		}
		cut := c.on.Load() && c.writes.Add(1)%cutEvery == 0
		if cut {
			_ = limiter.Close()
			n = n * int(c.cuts.Add(1)%3) / 2
		}
		if _, err := redis.Write(buffer[:n]); err != nil || cut {
			return
		}
	}
}

func TestConnectionsCutAroundCommands(t *testing.T) {
	t.Parallel()
	server, config := startRedis(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	wire := &cutter{redis: server.Addr}
	go wire.serve(listener)

	s := newSite(t, config)
	s.policy.Redis.Addresses = []string{listener.Addr().String()}
	s.policy.Pool.Limits = policy.Limits{policy.Concurrency: 1000, policy.TokensPerMinute: 1e9}
	limitEveryScope(s.addTenant("steady", nil))
	s.start(2)
	wire.on.Store(true)
	steady := s.repeat(append(mixed("steady"), chat{tenant: "steady", tokens: 2, header: idHeaders(1)})...)
	time.Sleep(lasting(0, time.Minute))
	eventually(t, func() error {
		if cuts := wire.cuts.Load(); cuts < 9 {
			return fmt.Errorf("only %d cuts so far", cuts)
		}
		return nil
	})
	steady.stop()
	wire.on.Store(false)
	s.awaitRest()
	t.Logf("%d cuts", wire.cuts.Load())
	steady.only(t, "the tenant", served)
	within(t, "longest stall", steady.stall, longestStall)
	s.awaitCharged("steady", s.worked())
	s.checkLoss("steady", s.worked(), count{})
	s.awaitNoHold(s.policy.Pool.Account())
	s.checkKeys()
}

func limitEveryScope(tenant *policy.Tenant) {
	roomy := policy.Limits{policy.TokensPerMinute: 1e9, policy.Concurrency: 1000, policy.RequestsPerDay: 1e7, policy.TokensPerDay: 1e10, policy.USDPerDay: 1e13}
	tenant.Keys[0].Limits, tenant.PoolLimits, tenant.UserLimits = roomy, roomy, roomy
	tenant.Session = &policy.Session{Limits: policy.Limits{policy.MaxRequests: 1e6}, IdleTimeout: time.Hour}
}

func idHeaders(n int64) map[string][]string {
	return map[string][]string{"X-User-Id": {fmt.Sprint("user{", n, "}")}, "X-Session-Id": {fmt.Sprint("}session{", n)}}
}

func TestClusterChargesAllShardsOrNone(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	s := newSite(t, cluster.Config())
	// Refuse mode turns a command that Redis rejects into an error, where Degrade would hide it.
	s.policy.Pool.RefuseOnOutage = true
	s.policy.Cluster.Limits = policy.Limits{policy.Concurrency: 1000}
	const poolAllows = 30
	s.policy.Pool.Limits = policy.Limits{policy.RequestsPerMinute: 1, policy.RequestBurst: poolAllows, policy.Concurrency: 1000}
	tenants := map[*redistest.Server]string{}
	for i := 0; len(tenants) < len(cluster.Masters); i++ {
		name := fmt.Sprint("tenant-", i)
		tenants[cluster.MasterOf(redisconn.Key(idOf(name), "", ""))] = name
	}
	for _, name := range tenants {
		tenant := s.addTenant(name, nil)
		tenant.MaxWait = 0
		limitEveryScope(tenant)
	}
	s.start(2)
	loads := map[string]load{}
	for _, name := range tenants {
		c := chat{tenant: name, tokens: 2, header: idHeaders(1)}
		first := s.pods[0].awaitOutcome(c, served)
		s.awaitCharged(name, first)
	}
	for _, name := range tenants {
		loads[name] = s.repeat(chat{tenant: name, tokens: 2, header: idHeaders(1)})
	}
	allowed := []string{served, "429 pool/requestsPerMinute"}
	if !full {
		allowed = append(allowed, "503") // a starved Redis counts as down
	}
	for name, l := range loads {
		l.await(t, "429 pool/requestsPerMinute", 10)
		l.stop()
		l.only(t, name, allowed...)
	}
	s.awaitRest()
	// Every call is alike, so each tenant's first cost the same.
	worked := s.worked()
	first := count{1, worked.Tokens / worked.Requests, worked.NanoUSD / worked.Requests}
	for name, l := range loads {
		tenant, used := s.tenant(name), l.used.plus(first)
		s.awaitCharged(name, used)
		if key := s.balance(tenant.KeyAccount(&tenant.Keys[0])); key.spent != used || key.held != 0 {
			t.Errorf("%s used %v, but its key shows %+v", name, used, key)
		}
	}
	s.awaitNoHold(s.policy.Pool.Account())
	s.awaitNoHold(s.policy.Cluster.Account())
	s.checkKeys()
}
