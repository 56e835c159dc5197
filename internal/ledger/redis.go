package ledger

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tokenweir/tokenweir/internal/redisconn"
)

// Reading goes in small steps, so that admissions never wait long behind it.
const (
	hashesPerTrip = 64
	scanStep      = 1000
)

// Redis reads the rows that the Redis meter store wrote.
type Redis struct {
	conn *redisconn.Conn
}

// NewRedis reads through conn.
func NewRedis(conn *redisconn.Conn) *Redis { return &Redis{conn: conn} }

// hashScan is the reading of the fields of one hash that match a pattern.
type hashScan struct {
	key, match string
	cursor     uint64
	rows       rowSet
}

// Days implements Reader.
func (r *Redis) Days(ctx context.Context, days ...TenantDay) ([]Row, error) {
	scans := make([]hashScan, len(days))
	for i, d := range days {
		if _, err := time.Parse(time.DateOnly, d.Day); err != nil {
			return nil, fmt.Errorf("the day %q is not of the form 2006-01-02", d.Day)
		}
		scans[i] = hashScan{key: Key{Tenant: d.Tenant, Day: d.Day}.RedisKey(), match: d.Day + separator + "*"}
	}
	var rows []Row
	if err := r.read(ctx, scans, func(row Row) { rows = append(rows, row) }); err != nil {
		return nil, err
	}
	return rows, nil
}

// Month implements Reader.
func (r *Redis) Month(ctx context.Context, month string, visit func(Row)) error {
	if err := checkMonth(month); err != nil {
		return err
	}
	keys, err := r.keys(ctx, redisconn.Key("*", keyKind, month))
	if err != nil {
		return fmt.Errorf("listing the ledger: %w", err)
	}
	var scans []hashScan
	for _, key := range keys {
		// The pattern also matches an account whose name a client made to end like a ledger's.
		if key == (Key{Tenant: redisconn.TagOf(key), Day: month}).RedisKey() {
			scans = append(scans, hashScan{key: key})
		}
	}
	return r.read(ctx, scans, visit)
}

// keys lists the matching keys of all shards, each once.
func (r *Redis) keys(ctx context.Context, pattern string) ([]string, error) {
	var mu sync.Mutex
	found := map[string]bool{}
	scan := func(ctx context.Context, server redis.Cmdable) error {
		keys := server.Scan(ctx, 0, pattern, scanStep).Iterator()
		for key := range keys.Vals(ctx) {
			mu.Lock()
			found[key] = true
			mu.Unlock()
		}
		return keys.Err()
	}
	var err error
	if cluster, ok := r.conn.Client().(*redis.ClusterClient); ok {
		err = cluster.ForEachMaster(ctx, func(ctx context.Context, master *redis.Client) error { return scan(ctx, master) })
	} else {
		err = scan(ctx, r.conn.Client())
	}
	return slices.Sorted(maps.Keys(found)), err
}

func (r *Redis) read(ctx context.Context, scans []hashScan, visit func(Row)) error {
	for group := range slices.Chunk(scans, hashesPerTrip) {
		for len(group) > 0 {
			var err error
			if group, err = r.step(ctx, slices.Clone(group), visit); err != nil {
				return fmt.Errorf("reading the ledger: %w", err)
			}
		}
	}
	return nil
}

// step advances each scan once, visits the rows of those that end, and returns the others.
func (r *Redis) step(ctx context.Context, scans []hashScan, visit func(Row)) ([]hashScan, error) {
	pipeline := r.conn.Client().Pipeline()
	replies := make([]*redis.ScanCmd, len(scans))
	for i, scan := range scans {
		replies[i] = pipeline.HScan(ctx, scan.key, scan.cursor, scan.match, scanStep)
	}
	if _, err := pipeline.Exec(ctx); err != nil {
		return nil, err
	}
	var unfinished []hashScan
	for i, scan := range scans {
		if scan.rows == nil {
			scan.rows = rowSet{}
		}
		var pairs []string
		pairs, scan.cursor = replies[i].Val()
		tenant := redisconn.TagOf(scan.key)
		for pair := range slices.Chunk(pairs, 2) {
			if err := scan.rows.addStored(tenant, pair[0], pair[1]); err != nil {
				return nil, err
			}
		}
		if scan.cursor != 0 {
			unfinished = append(unfinished, scan)
			continue
		}
		for _, row := range scan.rows {
			visit(*row)
		}
	}
	return unfinished, nil
}
