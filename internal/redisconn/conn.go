package redisconn

import (
	"context"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

const (
	// commandTimeout bounds a command whose context has no earlier deadline.
	commandTimeout = 3 * time.Second
	// dialTimeout is short so that a dead sentinel or cluster node is passed over quickly.
	dialTimeout = time.Second
	// topologyInterval is how old the map of a cluster's slots may grow while it is in use.
	topologyInterval = 10 * time.Second
	poolSize         = 16
)

// Conn is a pool of connections whose configuration can change while it is in use.
type Conn struct {
	mu      sync.Mutex // orders Update and Close
	closed  atomic.Bool
	current atomic.Pointer[session]
}

// session is one client. Its configuration changes only in the credentials.
type session struct {
	client redis.UniversalClient
	config atomic.Pointer[Config]
}

// Open prepares a connection. It does not wait for the network, so it succeeds while Redis is down.
func Open(config Config) (*Conn, error) {
	conn := new(Conn)
	if err := conn.Update(config); err != nil {
		return nil, err
	}
	return conn, nil
}

// Client returns the client to use for the next few commands. Do not keep it: Update may replace it.
func (c *Conn) Client() redis.UniversalClient { return c.current.Load().client }

// Update switches to a new configuration, or keeps the old one and says why.
// When only the user or password differs, open connections stay, so it does not
// matter whether the server or we learn of a rotation first.
func (c *Conn) Update(config Config) error {
	if err := config.Validate(); err != nil {
		return err
	}
	config.Addresses = slices.Clone(config.Addresses)

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed.Load() {
		return redis.ErrClosed
	}
	old := c.current.Load()
	if old != nil && sameServers(*old.config.Load(), config) {
		old.config.Store(&config)
		return nil
	}
	next, err := newSession(config)
	if err != nil {
		return err
	}
	c.current.Store(next)
	if old != nil {
		// Commands under way get their time to finish.
		time.AfterFunc(2*commandTimeout, func() { _ = old.client.Close() })
	}
	return nil
}

// Close ends all connections.
func (c *Conn) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed.Load() {
		return nil
	}
	c.closed.Store(true)
	return c.Client().Close()
}

// Closed reports whether Close was called.
func (c *Conn) Closed() bool { return c.closed.Load() }

func sameServers(a, b Config) bool {
	a.Username, a.Password = b.Username, b.Password
	return reflect.DeepEqual(a, b)
}

func newSession(config Config) (*session, error) {
	tlsConfig, err := config.tlsConfig()
	if err != nil {
		return nil, err
	}
	s := new(session)
	s.config.Store(&config)
	options := &redis.UniversalOptions{
		Addrs:            config.Addresses,
		MasterName:       config.MasterName,
		DB:               config.DB,
		SentinelUsername: config.SentinelUsername,
		SentinelPassword: config.SentinelPassword,
		CredentialsProvider: func() (string, string) {
			latest := s.config.Load()
			return latest.Username, latest.Password
		},
		TLSConfig: tlsConfig,

		// Callers know whether a command may be repeated, and how long they can wait.
		MaxRetries:            -1,
		DialerRetries:         1,
		ContextTimeoutEnabled: true,
		DialTimeout:           dialTimeout,
		ReadTimeout:           commandTimeout,
		WriteTimeout:          commandTimeout,
		PoolSize:              poolSize,

		// RESP3 costs a check for pushed messages on every command, and we use none.
		Protocol:                 2,
		DisableIdentity:          true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}
	switch config.mode() {
	case Sentinel:
		s.client = redis.NewFailoverClient(options.Failover())
	case Cluster:
		cluster := options.Cluster()
		cluster.ClusterStateReloadInterval = topologyInterval
		s.client = redis.NewClusterClient(cluster)
	default:
		s.client = redis.NewClient(options.Simple())
	}
	return s, nil
}

// The client library would print a line of plain text for every failed dial.
// Callers get the same errors, and report them once.
func init() { redis.SetLogger(debugLogger{}) }

type debugLogger struct{}

func (debugLogger) Printf(ctx context.Context, format string, args ...any) {
	slog.DebugContext(ctx, fmt.Sprintf(format, args...))
}
