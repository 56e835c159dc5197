//go:build chaos

package chaos

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/tokenweir/tokenweir/internal/policy"
	"github.com/tokenweir/tokenweir/internal/redisconn"
	"github.com/tokenweir/tokenweir/internal/testkit/redistest"
)

// lastMoment covers what a server has answered but not yet passed on to its disk or replica.
const lastMoment = 2 * time.Second

func TestRedisKilledWhileSyncingEverySecond(t *testing.T) {
	server, config := startRedis(t, "--appendonly", "yes", "--appendfsync", "everysec")
	ride(t, outage{redis: config, begin: server.Kill, end: server.Restart, mayLose: lastMoment})
}

func TestRedisEmptiedUnderLoad(t *testing.T) {
	server, config := startRedis(t)
	s := newSite(t, config)
	account := s.addTenant("steady", nil).Account()
	s.start(2)
	steady := s.repeat(mixed("steady")...)
	time.Sleep(10 * time.Second)
	status := s.balance(account)
	time.Sleep(5 * time.Second)
	server.Kill()
	atRisk := s.worked()
	server.Restart()
	time.Sleep(10 * time.Second)
	steady.stop()
	s.awaitRest()
	steady.only(t, "the tenant", served)
	within(t, "longest stall", steady.stall, longestStall)
	t.Log("before restoring:")
	s.checkLoss("steady", s.worked(), atRisk)
	must(t, s.store().Restore(t.Context(), account, status.epoch, status.budgets))
	t.Log("after restoring from a reading taken 5 s before the loss:")
	s.checkLoss("steady", s.worked(), atRisk.minus(status.spent))
	s.checkKeys()
}

func TestRedisFlapping(t *testing.T) {
	server, config := startRedis(t, durable...)
	s := newSite(t, config)
	s.addTenant("steady", nil)
	s.start(2)
	steady := s.repeat(mixed("steady")...)
	random := rand.New(rand.NewPCG(1, 1))
	pause := func() { time.Sleep(time.Duration(50+random.IntN(1500)) * time.Millisecond) }
	for range 10 {
		for _, step := range []func(){server.Kill, server.Restart, server.Freeze, server.Thaw} {
			pause()
			step()
		}
	}
	steady.stop()
	s.awaitRest()
	steady.only(t, "the tenant", served)
	within(t, "longest stall", steady.stall, longestStall)
	s.awaitCharged("steady", s.worked())
	s.checkLoss("steady", s.worked(), count{})
	s.checkKeys()
}

// failures are the two ways to lose a master: its connections are reset, or they fall silent.
var failures = map[string]func(*redistest.Server){"killed": (*redistest.Server).Kill, "frozen": (*redistest.Server).Freeze}

func TestSentinelFailover(t *testing.T) {
	for name, fail := range failures {
		t.Run(name, func(t *testing.T) {
			sentinel := redistest.StartSentinel(t)
			ride(t, outage{redis: sentinel.Config(), begin: func() { fail(sentinel.Master) }, mayLose: lastMoment})
		})
	}
}

func TestClusterFailover(t *testing.T) {
	for name, fail := range failures {
		t.Run(name, func(t *testing.T) {
			cluster := redistest.StartCluster(t)
			master := cluster.MasterOf(redisconn.Key(idOf("steady"), "", ""))
			cluster.AddReplica(master)
			ride(t, outage{redis: cluster.Config(), begin: func() { fail(master) }, mayLose: lastMoment})
		})
	}
}

// A request asks the tenant's, the pool's and the cluster's shard in turn, and must not wait out each one's silence.
func TestWholeClusterFrozen(t *testing.T) {
	cluster := redistest.StartCluster(t)
	s := newSite(t, cluster.Config())
	s.policy.Pool.Limits, s.policy.Cluster.Limits = policy.Limits{policy.Concurrency: 1000}, policy.Limits{policy.Concurrency: 1000}
	s.addTenant("steady", nil)
	s.start(1)
	steady := s.repeat(chat{tenant: "steady", tokens: 2})
	steady.await(t, served, 10)
	steady.stop()
	time.Sleep(time.Second)

	for _, master := range cluster.Masters {
		master.Freeze()
	}
	steady = s.repeat(chat{tenant: "steady", tokens: 2})
	time.Sleep(10 * time.Second)
	for _, master := range cluster.Masters {
		master.Thaw()
	}
	steady.stop()
	s.awaitRest()
	steady.only(t, "the tenant", served)
	within(t, "longest stall", steady.stall, longestStall)
	s.awaitCharged("steady", s.worked())
	s.awaitNoHold(s.policy.Pool.Account())
}
