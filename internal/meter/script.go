package meter

import (
	"context"
	_ "embed"

	"github.com/redis/go-redis/v9"
)

var (
	//go:embed account.lua
	accountLua string
	//go:embed batch.lua
	batchLua string

	// With a first line like this, a server that is read-only or out of memory refuses before anything runs.
	scriptSource = "#!lua\n" + accountLua + batchLua
	scriptHash   = redis.NewScript(scriptSource).Hash()
)

// scriptCall is a batch as the arguments of one command. A lane reuses it.
type scriptCall struct {
	accountKeys, otherKeys, texts []any
	calendars                     map[*calendar]int64
	numbers                       words
	args                          []any
	// oneSlot says that a cluster can run the call.
	oneSlot bool
}

// The lists of keys and texts count from 1, as Lua does.

func (c *scriptCall) accountKey(d *derived) int64 {
	c.accountKeys = append(c.accountKeys, d.key)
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

func (c *scriptCall) text(text string) int64 {
	c.texts = append(c.texts, text)
	return int64(len(c.texts))
}

func (c *scriptCall) calendar(cal *calendar) int64 {
	number, ok := c.calendars[cal]
	if !ok {
		number = c.text(cal.packed)
		c.calendars[cal] = number
	}
	return number
}

// encode prepares the call. fixedTime, unless it is 0, replaces Redis's clock.
func (c *scriptCall) encode(writerKey string, sequence int64, parcels []*parcel, now, fixedTime int64) {
	if c.calendars == nil {
		c.calendars = map[*calendar]int64{}
	}
	clear(c.calendars)
	c.accountKeys, c.otherKeys, c.texts, c.numbers = c.accountKeys[:0], c.otherKeys[:0], c.texts[:0], c.numbers[:0]
	ends := make([]int, 0, 64)
	for _, p := range parcels {
		c.numbers = p.encode(c.numbers, c, now)
		ends = append(ends, len(c.numbers))
	}
	header := len(c.numbers)
	c.numbers = c.numbers.ints(sequence, int64(len(c.accountKeys)), int64(len(parcels)), fixedTime)

	c.args = append(c.args[:0], nil, nil, 1+len(c.accountKeys)+len(c.otherKeys), writerKey)
	c.args = append(append(c.args, c.accountKeys...), c.otherKeys...)
	c.args = append(c.args, []byte(c.numbers[header:]))
	start := 0
	for _, end := range ends {
		c.args, start = append(c.args, []byte(c.numbers[start:end])), end
	}
	c.args = append(c.args, c.texts...)
}

// run sends the call, and with it the script if the server does not have that.
func (c *scriptCall) run(ctx context.Context, client redis.UniversalClient) ([]byte, error) {
	reply, err := c.send(ctx, client, "evalsha", scriptHash)
	if err != nil && redis.HasErrorPrefix(err, "NOSCRIPT") {
		return c.send(ctx, client, "eval", scriptSource)
	}
	return reply, err
}

func (c *scriptCall) send(ctx context.Context, client redis.UniversalClient, command, script any) ([]byte, error) {
	c.args[0], c.args[1] = command, script
	cmd := redis.NewStringCmd(ctx, c.args...)
	cmd.SetFirstKeyPos(3)
	_ = client.Process(ctx, cmd)
	return cmd.Bytes()
}
