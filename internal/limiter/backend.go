package limiter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tokenweir/tokenweir/internal/fleet"
	"github.com/tokenweir/tokenweir/internal/ledger"
	"github.com/tokenweir/tokenweir/internal/limiter/quota"
	"github.com/tokenweir/tokenweir/internal/meter"
	"github.com/tokenweir/tokenweir/internal/redisconn"
)

// NewMemory makes state that limiters in this process can share.
func NewMemory(now func() time.Time) *Memory {
	store := meter.NewMemory(now)
	return &Memory{Store: store, Ledger: store, Board: fleet.NewMemory()}
}

// backend is where a limiter's shared state lives.
type backend struct {
	store  meter.Store
	board  fleet.Board
	keeper *quota.Keeper
	// conn and resilient are nil without Redis.
	conn      *redisconn.Conn
	resilient *meter.Resilient
}

func openBackend(options *Options, config *redisconn.Config) (*backend, error) {
	if memory := options.Memory; memory != nil {
		return &backend{store: memory.Store, board: memory.Board, keeper: quota.NewKeeper(memory.Store, memory.Ledger)}, nil
	}
	if config == nil {
		return nil, errors.New("the policy names no Redis")
	}
	conn, err := redisconn.Open(*config)
	if err != nil {
		return nil, fmt.Errorf("the policy's Redis settings: %w", err)
	}
	primary := meter.NewRedis(conn)
	primary.SetTimeout(cmp.Or(options.RedisTimeout, meter.DefaultTimeout))
	resilient := meter.NewResilient(primary)
	store := meter.WithTabs(resilient)
	return &backend{
		store: store, board: fleet.NewRedis(conn), keeper: quota.NewKeeper(store, ledger.NewRedis(conn)), conn: conn, resilient: resilient,
	}, nil
}

func (b *backend) update(config *redisconn.Config) error {
	if b.conn == nil || config == nil {
		return nil
	}
	return b.conn.Update(*config)
}

func (b *backend) configure(refuse bool, pods int) {
	if b.resilient != nil {
		b.resilient.Configure(refuse, pods)
	}
}

func (b *backend) health() meter.Health {
	if b == nil || b.resilient == nil {
		return meter.Health{}
	}
	return b.resilient.Health()
}

// close stores what is still in memory, as far as ctx allows.
func (b *backend) close(ctx context.Context) error {
	b.keeper.Tick(time.Now())
	err := b.store.Flush(ctx)
	if b.conn != nil {
		b.resilient.Close()
		_ = b.conn.Close()
	}
	return err
}
