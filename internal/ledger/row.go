// Package ledger holds daily usage rows, which outlive the tenants they describe.
package ledger

import (
	"context"
	"time"
)

// Retention is how long a row is kept after its day.
const Retention = 400 * 24 * time.Hour

// Key names a row.
type Key struct {
	Day    string // 2006-01-02, in the tenant's time zone at admission
	Tenant string // namespace/name
	Key    string // the credential's name, never its value
	Pool   string // namespace/name
}

// Totals are the counts of a row, or of several.
type Totals struct {
	Requests     int64
	Refusals     int64
	InputTokens  int64 // cached tokens included
	CachedTokens int64
	OutputTokens int64
	GPUMicros    int64
	NanoUSD      int64
}

// Row is one day of one key's use of one pool.
type Row struct {
	Key
	Totals
	// LastUsed is the time of the latest request or refusal.
	LastUsed time.Time
	// RefusedBy splits Refusals by cause, such as "tenant/tokensPerMinute".
	RefusedBy map[string]int64
	// WouldRefuse counts, by cause, requests that only Observe mode let through.
	WouldRefuse map[string]int64
}

// Add adds a row's counts.
func (t *Totals) Add(other *Row) {
	t.Requests += other.Requests
	t.Refusals += other.Refusals
	t.InputTokens += other.InputTokens
	t.CachedTokens += other.CachedTokens
	t.OutputTokens += other.OutputTokens
	t.GPUMicros += other.GPUMicros
	t.NanoUSD += other.NanoUSD
}

// TenantDay selects one tenant's rows of one day.
type TenantDay struct {
	Tenant, Day string
}

// Reader reads rows. They are written by the meter store, together with the usage that they record.
type Reader interface {
	// Days returns the rows of the given days, in no particular order.
	Days(ctx context.Context, days ...TenantDay) ([]Row, error)
	// Month visits every row of a month (2006-01) once, in no particular order.
	Month(ctx context.Context, month string, visit func(Row)) error
}
