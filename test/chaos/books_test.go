package chaos

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tokenweir/tokenweir/internal/ledger"
	"github.com/tokenweir/tokenweir/internal/meter"
	"github.com/tokenweir/tokenweir/internal/policy"
)

// count is an amount of work, by anyone's reckoning.
type count struct{ Requests, Tokens, NanoUSD int64 }

// priced is the bill for some work at the site's prices.
func priced(requests, input, output int64) count {
	return count{requests, input + output, input*600 + output*2400}
}

func (c count) plus(d count) count {
	return count{c.Requests + d.Requests, c.Tokens + d.Tokens, c.NanoUSD + d.NanoUSD}
}

func (c count) minus(d count) count { return c.plus(count{-d.Requests, -d.Tokens, -d.NanoUSD}) }

func (c count) String() string {
	return fmt.Sprintf("%d requests, %d tokens, $%.6f", c.Requests, c.Tokens, float64(c.NanoUSD)/1e9)
}

// worked is the engines' own count.
func (s *site) worked() (total count) {
	for _, p := range s.pods {
		c := p.engine.Counters()
		total = total.plus(priced(c.Requests, c.PromptTokens, c.GeneratedTokens))
	}
	return total
}

// balance is an account as Redis has it.
type balance struct {
	spent count
	// held sums the slots and the parts of budgets that are held.
	held  int64
	epoch int64
	// budgets is what the manager would keep in status.
	budgets []meter.Spend
}

func (s *site) store() meter.Store { return meter.NewRedis(s.redis) }

func (s *site) balance(account *meter.Account) (b balance) {
	s.t.Helper()
	var snapshots []meter.Snapshot
	eventually(s.t, func() (err error) {
		snapshots, err = s.store().Read(s.t.Context(), account)
		return err
	})
	b.epoch = snapshots[0].Epoch
	for i, m := range account.Meters {
		reading := snapshots[0].Readings[i]
		b.held += reading.Held
		if m.Shape.IsBudget() {
			b.budgets = append(b.budgets, meter.Spend{Shape: m.Shape, Unit: m.Unit, Spent: reading.Spent, ResetAt: reading.ResetAt})
		}
		if field := map[policy.Kind]*int64{
			policy.RequestsPerDay: &b.spent.Requests, policy.TokensPerDay: &b.spent.Tokens, policy.USDPerDay: &b.spent.NanoUSD,
		}[policy.KindOf(m)]; field != nil {
			*field = reading.Spent
		}
	}
	return b
}

func (s *site) spent(tenant string) count { return s.balance(s.tenant(tenant).Account()).spent }

// billed is the tenant's use today by the ledger.
func (s *site) billed(tenant string) (total count) {
	s.t.Helper()
	today := ledger.TenantDay{Tenant: idOf(tenant), Day: time.Now().In(s.tenant(tenant).Zone()).Format(time.DateOnly)}
	var rows []ledger.Row
	eventually(s.t, func() (err error) {
		rows, err = ledger.NewRedis(s.redis).Days(s.t.Context(), today)
		return err
	})
	for i := range rows {
		total = total.plus(count{rows[i].Requests, rows[i].InputTokens + rows[i].OutputTokens, rows[i].NanoUSD})
	}
	return total
}

// awaitCharged waits until the tenant's budgets and its ledger both show exactly this work, with nothing held.
func (s *site) awaitCharged(tenant string, want count) {
	s.t.Helper()
	s.awaitNoHold(s.tenant(tenant).Account())
	eventually(s.t, func() error {
		if spent, billed := s.spent(tenant), s.billed(tenant); spent != want || billed != want {
			return fmt.Errorf("%s used %v; its budgets show %v; the ledger shows %v", tenant, want, spent, billed)
		}
		return nil
	})
}

func (s *site) awaitNoHold(account *meter.Account) {
	s.t.Helper()
	eventually(s.t, func() error {
		if held := s.balance(account).held; held != 0 {
			return fmt.Errorf("%s of %s still holds %d", account.Name, account.Tag, held)
		}
		return nil
	})
}

// checkKeys requires of every key in Redis that it expires and that its name holds no secret.
func (s *site) checkKeys() {
	s.t.Helper()
	check := func(ctx context.Context, server *redis.Client) error {
		keys, err := server.Keys(ctx, "*").Result()
		for _, key := range keys {
			checkNoSecret(s.t, "a Redis key", key)
			ttl, err := server.TTL(ctx, key).Result()
			if err != nil {
				return err
			}
			if ttl == -1 {
				s.t.Errorf("%s never expires", key)
			}
		}
		return err
	}
	eventually(s.t, func() error {
		if cluster, ok := s.redis.Client().(*redis.ClusterClient); ok {
			return cluster.ForEachMaster(s.t.Context(), check)
		}
		return check(s.t.Context(), s.redis.Client().(*redis.Client))
	})
}
