package ledger

import (
	"encoding/binary"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/tokenweir/tokenweir/internal/redisconn"
)

// In Redis, a tenant's month is one hash, with a field day|key|pool|kind|cause for each entry.
// A value is the entry's Counts and then the Unix milliseconds of its last change, as little-endian float64s.

const (
	keyKind   = "ledger"
	separator = "|"
	valueSize = 8 * (numCounts + 1)
)

// RedisKey names the hash that holds the row.
func (k Key) RedisKey() string { return redisconn.Key(k.Tenant, keyKind, monthOf(k.Day)) }

// AppendRedisField appends the name of the entry within its hash.
func (e *Entry) AppendRedisField(field []byte) []byte {
	field = append(field, e.Day...)
	for _, part := range [...]string{e.Key.Key, e.Pool, string(e.Kind), e.Cause} {
		field = append(append(field, separator...), redisconn.Escape(part)...)
	}
	return field
}

// addStored adds one field of a tenant's hash.
func (s rowSet) addStored(tenant, field, value string) error {
	parts := strings.Split(field, separator)
	if len(parts) != 5 || len(value) < valueSize {
		return fmt.Errorf("the ledger of %q has an unreadable entry %q", tenant, field)
	}
	number := func(i int) int64 {
		return int64(math.Float64frombits(binary.LittleEndian.Uint64([]byte(value[8*i : 8*i+8]))))
	}
	var counts Counts
	for i := range counts {
		counts[i] = max(0, number(i)) // a correction can outlive, in a crash, the usage that it corrects
	}
	row := Key{Day: parts[0], Tenant: tenant, Key: redisconn.Unescape(parts[1]), Pool: redisconn.Unescape(parts[2])}
	s.add(Entry{Key: row, Kind: Kind(parts[3]), Cause: redisconn.Unescape(parts[4])}, counts, time.UnixMilli(number(numCounts)))
	return nil
}

func checkMonth(month string) error {
	if _, err := time.Parse("2006-01", month); err != nil {
		return fmt.Errorf("the month %q is not of the form 2006-01", month)
	}
	return nil
}
