package fleet

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tokenweir/tokenweir/internal/redisconn"
)

// ruleLifetime lets a limiter that starts during a long absence of the manager find the last rule.
const ruleLifetime = 7 * 24 * time.Hour

// A pool has a hash of reports by pod, a sorted set of when each stops counting by Redis's clock, and a rule.
// Both scripts begin by removing the reports that no longer count.
const removeOld = `
local reports, deadlines, rule = KEYS[1], KEYS[2], KEYS[3]
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
for _, pod in ipairs(redis.call('ZRANGE', deadlines, '-inf', now, 'BYSCORE')) do
  redis.call('HDEL', reports, pod)
  redis.call('ZREM', deadlines, pod)
end
`

var (
	postScript = redis.NewScript("#!lua" + removeOld + `
local pod, report, lifetime = ARGV[1], ARGV[2], ARGV[3]
redis.call('HSET', reports, pod, report)
redis.call('PEXPIRE', reports, lifetime)
redis.call('ZADD', deadlines, now + lifetime, pod)
redis.call('PEXPIRE', deadlines, lifetime)
return redis.call('GET', rule) or '{}'`)

	listScript = redis.NewScript("#!lua flags=allow-oom" + removeOld + `return redis.call('HVALS', reports)`)
)

// Redis is the Board that a fleet shares.
type Redis struct {
	conn     *redisconn.Conn
	lifetime time.Duration
}

// NewRedis posts through conn.
func NewRedis(conn *redisconn.Conn) *Redis { return &Redis{conn: conn, lifetime: ReportLifetime} }

func key(pool, name string) string { return redisconn.Key("pool:"+pool, "fleet", name) }

func keys(pool string) []string {
	return []string{key(pool, "reports"), key(pool, "deadlines"), key(pool, "rule")}
}

// Report implements Board.
func (b *Redis) Report(ctx context.Context, pool string, r Report) (Rule, error) {
	report, err := json.Marshal(r)
	if err != nil {
		return Rule{}, fmt.Errorf("encoding a report: %w", err)
	}
	reply, err := postScript.Run(ctx, b.conn.Client(), keys(pool), r.Pod, report, b.lifetime.Milliseconds()).Text()
	if err != nil {
		return Rule{}, fmt.Errorf("posting a report: %w", err)
	}
	var rule Rule
	if err := json.Unmarshal([]byte(reply), &rule); err != nil {
		return Rule{}, fmt.Errorf("reading the rule of %s: %w", pool, err)
	}
	return rule, nil
}

// Withdraw implements Board.
func (b *Redis) Withdraw(ctx context.Context, pool, pod string) error {
	if err := b.conn.Client().HDel(ctx, key(pool, "reports"), pod).Err(); err != nil {
		return fmt.Errorf("withdrawing a report: %w", err)
	}
	return nil
}

// Reports implements Board.
func (b *Redis) Reports(ctx context.Context, pool string) ([]Report, error) {
	values, err := listScript.Run(ctx, b.conn.Client(), keys(pool)).StringSlice()
	if err != nil {
		return nil, fmt.Errorf("reading the reports of %s: %w", pool, err)
	}
	var reports []Report
	for _, value := range values {
		// An unreadable report counts as a missing one, so that it cannot hide the other pods'.
		var report Report
		if json.Unmarshal([]byte(value), &report) == nil {
			reports = append(reports, report)
		}
	}
	return sortedByPod(reports), nil
}

// SetRule implements Board.
func (b *Redis) SetRule(ctx context.Context, pool string, r Rule) error {
	rule, err := json.Marshal(r)
	if err == nil {
		err = b.conn.Client().Set(ctx, key(pool, "rule"), rule, ruleLifetime).Err()
	}
	if err != nil {
		return fmt.Errorf("posting the rule of %s: %w", pool, err)
	}
	return nil
}
