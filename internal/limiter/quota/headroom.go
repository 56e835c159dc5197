package quota

import (
	"context"
	"time"

	"github.com/tokenweir/tokenweir/internal/ledger"
	"github.com/tokenweir/tokenweir/internal/meter"
	"github.com/tokenweir/tokenweir/internal/policy"
)

// Headroom is the tightest request limit and the tightest token limit, as the rate headers show them.
type Headroom struct {
	Requests, Tokens Level
}

// Level is the state of one limit, if Known.
type Level struct {
	Known            bool
	Limit, Remaining int64
	ResetAt          int64 // Unix milliseconds
}

func (h *Headroom) note(m *meter.Meter, reading *meter.Reading) {
	if m.Limit == meter.Unlimited || m.Shape == meter.Slots || m.Unit == meter.NanoUSD || m.Unit == meter.GPUMicros {
		return
	}
	level := &h.Tokens
	if m.Unit == meter.Requests {
		level = &h.Requests
	}
	if remaining := max(reading.Remaining, 0); !level.Known || remaining < level.Remaining {
		*level = Level{Known: true, Limit: m.Limit, Remaining: remaining, ResetAt: reading.ResetAt}
	}
}

// State is the answer to GET /v1/quota.
type State struct {
	Tenant string       `json:"tenant"`
	Limits []LimitState `json:"limits"`
	Today  Today        `json:"today"`
}

// LimitState is one limit, in the units of its field.
type LimitState struct {
	Scope     policy.Scope `json:"scope"`
	Name      policy.Kind  `json:"name"`
	Limit     float64      `json:"limit"`
	Remaining float64      `json:"remaining"`
	Held      float64      `json:"held"`
	// ResetAt is null for concurrency and session limits.
	ResetAt *time.Time `json:"resetAt"`
}

// Today is the tenant's use since its midnight, over all its keys and pools.
type Today struct {
	Requests     int64   `json:"requests"`
	InputTokens  int64   `json:"inputTokens"`
	OutputTokens int64   `json:"outputTokens"`
	USD          float64 `json:"usd"`
	GPUSeconds   float64 `json:"gpuSeconds"`
}

// State reads the caller's limits and use.
func (t *Terms) State(ctx context.Context, now time.Time) (State, error) {
	keeper := t.rules.keeper
	var accounts []*meter.Account
	for _, group := range t.groups {
		accounts = append(accounts, group...)
	}
	var snapshots []meter.Snapshot
	var rows []ledger.Row
	err := keeper.sideCall(ctx, t.Tenant.ID, func() (err error) {
		if err = keeper.store.Flush(ctx); err != nil {
			return err
		}
		if snapshots, err = keeper.store.Read(ctx, accounts...); err != nil {
			return err
		}
		rows, err = keeper.ledger.Days(ctx, ledger.TenantDay{Tenant: t.Tenant.ID, Day: t.row(now).Day})
		return err
	})
	if err != nil {
		return State{}, err
	}

	state := State{Tenant: t.Tenant.ID, Limits: []LimitState{}, Today: todayOf(rows)}
	for i, account := range accounts {
		for j, m := range account.Meters {
			if m.Limit != meter.Unlimited {
				state.Limits = append(state.Limits, limitState(account, m, snapshots[i].Readings[j]))
			}
		}
	}
	return state, nil
}

func limitState(account *meter.Account, m meter.Meter, reading meter.Reading) LimitState {
	state := LimitState{
		Scope: policy.ScopeOf(account), Name: policy.KindOf(m), Limit: policy.Figure(m.Unit, m.Limit),
		Remaining: policy.Figure(m.Unit, max(reading.Remaining, 0)), Held: policy.Figure(m.Unit, reading.Held),
	}
	if reading.ResetAt > 0 && m.Shape != meter.Lifetime {
		state.ResetAt = new(time.UnixMilli(reading.ResetAt).UTC())
	}
	return state
}

func todayOf(rows []ledger.Row) Today {
	var sum ledger.Totals
	for i := range rows {
		sum.Add(&rows[i])
	}
	return Today{
		Requests: sum.Requests, InputTokens: sum.InputTokens, OutputTokens: sum.OutputTokens,
		USD: policy.Figure(meter.NanoUSD, sum.NanoUSD), GPUSeconds: policy.Figure(meter.GPUMicros, sum.GPUMicros),
	}
}
