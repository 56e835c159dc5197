package redistest

import (
	"fmt"
	"slices"
	"testing"

	"github.com/tokenweir/tokenweir/internal/redisconn"
)

// replicated makes a new replica synchronise at once.
var replicated = []string{"--repl-diskless-sync-delay", "0"}

const masterName = "main"

// Sentinel is a master and its replica under one sentinel, which promotes the
// replica about two seconds after the master stops answering.
type Sentinel struct {
	// Master and Replica are the servers that began in those roles.
	Master, Replica, Watcher *Server
}

// StartSentinel returns once a failover would succeed.
func StartSentinel(t testing.TB) *Sentinel {
	t.Helper()
	s := &Sentinel{Master: Start(t, replicated...)}
	s.Replica = Start(t, "--replicaof", "127.0.0.1", s.Master.port)
	awaitReplica(s.Replica)
	s.Watcher = start(t, func(*Server) []string { return []string{"--sentinel"} })
	s.Watcher.Do("sentinel", "monitor", masterName, "127.0.0.1", s.Master.port, 1)
	s.Watcher.Do("sentinel", "set", masterName, "down-after-milliseconds", 2000, "failover-timeout", 5000)
	Await(t, "the sentinel to find the replica", func() bool {
		return s.Watcher.says("master-link-status ok", "sentinel", "replicas", masterName)
	})
	return s
}

// Config reaches whichever server is the master.
func (s *Sentinel) Config() redisconn.Config {
	return redisconn.Config{Mode: redisconn.Sentinel, MasterName: masterName, Addresses: []string{s.Watcher.Addr}}
}

// URL is Config as a URL.
func (s *Sentinel) URL() string { return s.Watcher.URL() + "?master_name=" + masterName }

// Cluster is three shards. A shard that is down leaves the others serving.
type Cluster struct {
	// Masters are the servers that began as masters.
	Masters []*Server
}

const clusterSlots, clusterShards = 16384, 3

// StartCluster returns once every slot is served. The shards have no replicas until AddReplica.
func StartCluster(t testing.TB) *Cluster {
	t.Helper()
	c := new(Cluster)
	for shard := range clusterShards {
		node := startNode(t, c.Masters)
		node.Do("cluster", "addslotsrange", firstSlot(shard), firstSlot(shard+1)-1)
		c.Masters = append(c.Masters, node)
	}
	for _, node := range c.Masters {
		Await(t, "the cluster to form", func() bool {
			return node.says("cluster_state:ok", "cluster", "info") &&
				node.says(fmt.Sprint("cluster_slots_ok:", clusterSlots), "cluster", "info")
		})
	}
	return c
}

func firstSlot(shard int) int { return shard * clusterSlots / clusterShards }

// startNode runs a cluster node and introduces its peers to it.
func startNode(t testing.TB, peers []*Server) *Server {
	t.Helper()
	var busPort string
	node := start(t, func(*Server) []string {
		busPort = freePort(t)
		return slices.Concat(replicated, []string{
			"--save", "", "--cluster-enabled", "yes", "--cluster-port", busPort, "--cluster-node-timeout", "2000",
			"--cluster-require-full-coverage", "no", "--cluster-replica-validity-factor", "0",
		})
	})
	for _, peer := range peers {
		peer.Do("cluster", "meet", "127.0.0.1", node.port, busPort)
	}
	return node
}

// AddReplica gives a master a replica, which takes over a few seconds after the master stops answering.
func (c *Cluster) AddReplica(master *Server) *Server {
	t := master.t
	t.Helper()
	replica := startNode(t, c.Masters)
	id := fmt.Sprint(master.Do("cluster", "myid"))
	Await(t, "the replica to learn of its master", func() bool { return replica.try("cluster", "replicate", id).Err() == nil })
	awaitReplica(replica)
	for _, node := range c.Masters {
		Await(t, "the masters to learn of the replica", func() bool { return node.says(replica.Addr, "cluster", "replicas", id) })
	}
	return replica
}

// MasterOf returns the one of Masters that began with the key's slot.
func (c *Cluster) MasterOf(key string) *Server {
	slot, _ := c.Masters[0].Do("cluster", "keyslot", key).(int64)
	shard := 0
	for int(slot) >= firstSlot(shard+1) {
		shard++
	}
	return c.Masters[shard]
}

// Config reaches the cluster.
func (c *Cluster) Config() redisconn.Config {
	config := redisconn.Config{Mode: redisconn.Cluster}
	for _, node := range c.Masters {
		config.Addresses = append(config.Addresses, node.Addr)
	}
	return config
}

// URL is Config as a URL.
func (c *Cluster) URL() string {
	url := c.Masters[0].URL() + "?mode=cluster"
	for _, node := range c.Masters[1:] {
		url += "&addr=" + node.Addr
	}
	return url
}

func awaitReplica(replica *Server) {
	replica.t.Helper()
	Await(replica.t, "the replica to synchronise", func() bool {
		return replica.says("master_link_status:up", "info", "replication")
	})
}
