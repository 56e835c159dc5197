package meter

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"fmt"

	"github.com/redis/go-redis/v9"
)

var (
	//go:embed account.lua
	accountLua string
	//go:embed batch.lua
	batchLua string

	// The script is a Redis function, because that is set up once, where EVAL would build its closures and tables
	// on every call. It is named for its text, so that limiters of different releases each run their own.
	functionName = fmt.Sprintf("tokenweir_%.8x", sha256.Sum256([]byte(accountLua+batchLua)))
	// Lua's libraries are out of reach while a function loads, so the setting up waits for the first call.
	functionLibrary = fmt.Sprintf(`#!lua name=%[1]s
local function setUp() %[2]s end
local run
redis.register_function('%[1]s', function(keys, arguments)
  run = run or setUp()
  return run(keys, arguments)
end)`, functionName, accountLua+batchLua)
)

// scriptCall is a batch as the arguments of one command. A lane reuses it.
type scriptCall struct {
	writerKey                         string
	accountKeys, otherKeys, calendars []any
	calendarNumbers                   map[*calendar]int64
	messages                          message
	args                              []any
	// oneSlot says that a cluster can run the call.
	oneSlot bool
}

// The lists of keys and calendars count from 1, as Lua does.

func (c *scriptCall) accountKey(d *derived) int64 {
	c.accountKeys = append(c.accountKeys, d.keyArgument)
	return int64(len(c.accountKeys))
}

// otherKey is 0 for no key.
func (c *scriptCall) otherKey(key string) int64 {
	if key == "" {
		return 0
	}
	c.otherKeys = append(c.otherKeys, key)
	return int64(len(c.otherKeys))
}

func (c *scriptCall) calendar(cal *calendar) int64 {
	number, ok := c.calendarNumbers[cal]
	if !ok {
		c.calendars = append(c.calendars, cal.packed)
		number = int64(len(c.calendars))
		c.calendarNumbers[cal] = number
	}
	return number
}

// encode prepares the call. fixedTime, unless it is 0, replaces Redis's clock.
func (c *scriptCall) encode(writerKey string, sequence int64, parcels []*parcel, now, fixedTime int64) {
	if c.calendarNumbers == nil {
		c.calendarNumbers = map[*calendar]int64{}
	}
	clear(c.calendarNumbers)
	c.writerKey, c.messages = writerKey, c.messages[:0]
	c.accountKeys, c.otherKeys, c.calendars = c.accountKeys[:0], c.otherKeys[:0], c.calendars[:0]
	ends := make([]int, 0, 64)
	for _, p := range parcels {
		c.messages = p.encode(c.messages, c, now)
		ends = append(ends, len(c.messages))
	}
	header := len(c.messages)
	c.messages = c.messages.ints(sequence, int64(len(c.accountKeys)), int64(len(parcels)), fixedTime)

	c.args = append(c.args[:0], "fcall", functionName, 1+len(c.accountKeys)+len(c.otherKeys), writerKey)
	c.args = append(append(c.args, c.accountKeys...), c.otherKeys...)
	c.args = append(c.args, []byte(c.messages[header:]))
	start := 0
	for _, end := range ends {
		c.args, start = append(c.args, []byte(c.messages[start:end])), end
	}
	c.args = append(c.args, c.calendars...)
}

// run sends the call, and loads the function into a server that does not have it.
func (c *scriptCall) run(ctx context.Context, client redis.UniversalClient) ([]byte, error) {
	reply, err := c.send(ctx, client)
	if err == nil || !redis.HasErrorPrefix(err, "Function not found") {
		return reply, err
	}
	server := client
	if cluster, ok := client.(*redis.ClusterClient); ok {
		if server, err = cluster.MasterForKey(ctx, c.writerKey); err != nil {
			return nil, err
		}
	}
	if err := server.FunctionLoadReplace(ctx, functionLibrary).Err(); err != nil {
		return nil, err
	}
	return c.send(ctx, client)
}

func (c *scriptCall) send(ctx context.Context, client redis.UniversalClient) ([]byte, error) {
	cmd := redis.NewStringCmd(ctx, c.args...)
	cmd.SetFirstKeyPos(3)
	_ = client.Process(ctx, cmd)
	return cmd.Bytes()
}
