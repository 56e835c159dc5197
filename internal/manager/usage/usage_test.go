package usage

import (
	"testing"
	"time"

	"github.com/tokenweir/tokenweir/internal/compiler"
	"github.com/tokenweir/tokenweir/internal/meter"
	"github.com/tokenweir/tokenweir/internal/policy"
)

func TestRestoreCoversEveryAccountForItsOwnPeriod(t *testing.T) {
	budgets := policy.Limits{policy.USDPerDay: 100, policy.USDPerMonth: 1000}
	for name, subject := range map[string]Subject{
		"tenant": OfTenant(&compiler.Tenant{
			Tenant: policy.Tenant{ID: "a/t", Keys: []policy.Key{{Name: "web", Limits: budgets}}},
			Grants: []compiler.Grant{{Pool: "a/chat", Limits: budgets}},
		}),
		"pool":    OfPool(&policy.Pool{ID: "a/chat", Limits: budgets}),
		"cluster": OfCluster(&policy.Cluster{Limits: budgets}),
	} {
		t.Run(name, func(t *testing.T) {
			now := time.Date(2027, 3, 10, 12, 0, 0, 0, time.UTC)
			var reader Reader
			loseEverything := func(after time.Duration) {
				now = now.Add(after)
				store := meter.NewMemory(func() time.Time { return now })
				reader = Reader{Store: store, Ledger: store}
			}
			read := func() *Sample {
				samples, err := reader.Read(t.Context(), now, subject)
				if err != nil {
					t.Fatal(err)
				}
				return samples[0]
			}

			loseEverything(0)
			hold := &meter.Hold{Accounts: subject.Accounts, Budget: meter.Amounts{meter.NanoUSD: 30}}
			if verdict, err := reader.Store.Take(hold); err != nil || !verdict.Admitted {
				t.Fatal(verdict, err)
			}
			reader.Store.Settle(hold, meter.Usage{Amounts: hold.Budget})
			checkpoints := read().Checkpoints

			expect := func(when string, day, month int64) {
				t.Helper()
				if _, err := reader.Restore(t.Context(), now, subject, checkpoints, read()); err != nil {
					t.Fatal(err)
				}
				meters := read().Meters
				for _, account := range subject.Accounts {
					gotDay, gotMonth := meters[MeterID{account.Name, policy.USDPerDay}], meters[MeterID{account.Name, policy.USDPerMonth}]
					if gotDay.Used != day || gotMonth.Used != month {
						t.Errorf("%s, %s has spent %d today and %d this month; want %d and %d", when, account.Name, gotDay.Used, gotMonth.Used, day, month)
					}
				}
			}
			expect("with nothing lost", 30, 30)
			loseEverything(time.Hour)
			expect("after a loss", 30, 30)
			expect("restored twice", 30, 30)
			loseEverything(24 * time.Hour)
			expect("the next day", 0, 30)
			loseEverything(31 * 24 * time.Hour)
			expect("the next month", 0, 0)
		})
	}
}

func TestABackupThatComesBackIsNotCountedTwice(t *testing.T) {
	subject := OfCluster(&policy.Cluster{Limits: policy.Limits{policy.USDPerMonth: 1000}})
	now := time.Date(2027, 3, 10, 12, 0, 0, 0, time.UTC)
	spendIn := func(amount int64) (Reader, func() *Sample) {
		now = now.Add(time.Minute)
		store := meter.NewMemory(func() time.Time { return now })
		hold := &meter.Hold{Accounts: subject.Accounts}
		_, _ = store.Take(hold)
		store.Settle(hold, meter.Usage{Amounts: meter.Amounts{meter.NanoUSD: amount}})
		reader := Reader{Store: store, Ledger: store}
		return reader, func() *Sample {
			samples, err := reader.Read(t.Context(), now, subject)
			if err != nil {
				t.Fatal(err)
			}
			return samples[0]
		}
	}
	backup, readBackup := spendIn(600)
	_, readInterim := spendIn(650) // the 600 restored, and 50 more
	if _, err := backup.Restore(t.Context(), now, subject, readInterim().Checkpoints, readBackup()); err != nil {
		t.Fatal(err)
	}
	if got := readBackup().Meters[MeterID{subject.Accounts[0].Name, policy.USDPerMonth}].Used; got != 650 {
		t.Errorf("the month's spend is %d, want 650", got)
	}
}
