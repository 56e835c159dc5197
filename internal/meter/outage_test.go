package meter

import (
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tokenweir/tokenweir/internal/testkit/redistest"
)

// outage is one of four pods, whose way to Redis can be cut.
type outage struct {
	*Resilient
	server *redistest.Server
	cutter *cutter
	clock  *clock
}

func startOutage(t *testing.T) outage {
	o := outage{server: redistest.Start(t), clock: newClock()}
	o.cutter = startCutter(t, o.server.Addr)
	o.Resilient = NewResilient(newRedis(t, o.cutter.config(), o.clock))
	o.Configure(false, 4)
	return o
}

func (o outage) begin(t *testing.T) {
	flush(t, o)
	o.cutter.severed.Store(true)
}

func (o outage) end(t *testing.T) {
	o.cutter.severed.Store(false)
	awaitRecovery(t, o.Resilient)
}

func (o outage) lanes() int {
	o.primary.mu.Lock()
	defer o.primary.mu.Unlock()
	return len(o.primary.lanes)
}

func awaitRecovery(t *testing.T, store *Resilient) {
	t.Helper()
	flush(t, store)
	redistest.Await(t, "the store to recover", func() bool { return !store.Health().Degraded })
}

func wantUnavailable(t *testing.T, store Store, h *Hold) Verdict {
	t.Helper()
	verdict, err := store.Take(h)
	if !errors.Is(err, ErrUnavailable) || verdict.Admitted {
		t.Fatalf("got %+v and %v", verdict, err)
	}
	return verdict
}

func TestBrokenConnectionsChargeOnce(t *testing.T) {
	o := startOutage(t)
	a := account("t", tokensPerMinute(1e6), slots(1), usdPerDay(dollar))
	user := &Account{Tag: "t", Name: "user:ada", Meters: a.Meters, Group: "user", GroupSize: 9}
	cuts := []cut{beforeCommand, midCommand, afterCommand, delayCommand}
	for _, where := range cuts {
		o.cutter.cutNext(where)
		h := admit(t, o, holdOf(10, 5*cent, a, user))
		o.cutter.cutNext(where)
		o.Renew(h, usage(1, 2*cent))
		flush(t, o)
		o.cutter.cutNext(where)
		o.Settle(h, usage(2, cent))
		flush(t, o)
		o.server.WantEveryKeyToExpire()
	}
	o.cutter.release()
	if got := int(o.cutter.cuts.Load()); got != 3*len(cuts) {
		t.Fatalf("%d connections were cut", got)
	}
	wantBudget(t, o, a, 4*cent, 0)
	wantBudget(t, o, user, 4*cent, 0)
	wantLedger(t, o.primary, "t", 4, 4*cent)
}

func TestFrozenRedis(t *testing.T) {
	server := redistest.Start(t)
	store := NewResilient(newRedis(t, server.Config(), newClock()))
	a := account("t", tokensPerMinute(1000), slots(1), usdPerDay(dollar))
	spend(t, store, cent, a)
	flush(t, store)

	store.primary.SetTimeout(DefaultTimeout)
	server.Freeze()
	h := holdOf(500, cent, a)
	if verdict := take(t, store, h); !verdict.Admitted || !verdict.Degraded {
		t.Fatalf("%+v", verdict)
	}
	store.Settle(h, usage(9, cent))
	if health := store.Health(); !health.Degraded || health.Unreplayed != 1 {
		t.Fatalf("%+v", health)
	}
	if _, err := store.Read(t.Context(), a); !errors.Is(err, ErrUnavailable) {
		t.Fatalf("reading: %v", err)
	}

	store.primary.SetTimeout(patience)
	server.Thaw()
	awaitRecovery(t, store)
	// The take that timed out has run by now. Its slot and tokens came back though no time has passed.
	if r := read(t, store, a).Readings; r[0].Remaining != 999 || r[1].Held != 0 {
		t.Fatalf("%+v", r)
	}
	wantBudget(t, store, a, 2*cent, 0)
	wantLedger(t, store.primary, "t", 2, 2*cent)
}

func TestDegradedSharesOfRatesAndSlots(t *testing.T) {
	o := startOutage(t)
	rated, capped := account("rated", tokensPerMinute(1000)), account("capped", slots(6))
	earlier := admit(t, o, holdOf(0, 0, capped))
	o.begin(t)

	o.Settle(admit(t, o, holdOf(1000, 0, rated)), usage(1000, 0))
	o.clock.advance(time.Minute)
	refuse(t, o, holdOf(251, 0, rated))
	admit(t, o, holdOf(250, 0, rated))

	// 6 ÷ 4 is 2, of which a request from before the outage has one.
	running := admit(t, o, holdOf(0, 0, capped))
	refuse(t, o, holdOf(0, 0, capped))
	o.Settle(earlier, usage(0, 0))
	o.Settle(admit(t, o, holdOf(0, 0, capped)), usage(0, 0))

	o.end(t)
	wantBudget(t, o, capped, 0, 1)
	o.Settle(running, usage(0, 0))
	wantBudget(t, o, capped, 0, 0)
	admit(t, o, holdOf(1000, 0, rated))
}

func TestFlappingGivesNoNewShareOfABudget(t *testing.T) {
	o := startOutage(t)
	a := account("t", usdPerDay(8*dollar)) // a pod's share is 10 cents
	for range 5 {
		o.begin(t)
		spend(t, o, 2*cent, a)
		o.end(t)
	}
	spend(t, o, dollar, a)
	o.begin(t)
	if verdict := wantUnavailable(t, o, holdOf(0, 1, a)); !verdict.Degraded || !verdict.Readings[0].Short {
		t.Fatalf("%+v", verdict)
	}
	o.end(t)
	wantBudget(t, o, a, 110*cent, 0)
	wantLedger(t, o.primary, "t", 6, 110*cent)

	o.clock.advance(24 * time.Hour)
	o.begin(t)
	spend(t, o, 10*cent, a)
}

func TestNoShareOfWhatIsKnownToBeSpent(t *testing.T) {
	o := startOutage(t)
	spent, nearly := account("spent", usdPerDay(8*dollar)), account("nearly", usdPerDay(8*dollar))
	spend(t, o, 8*dollar, spent)
	spend(t, o, 8*dollar-4*cent, nearly)
	o.begin(t)
	wantUnavailable(t, o, holdOf(0, 0, spent))
	wantUnavailable(t, o, holdOf(0, cent+1, nearly))
	spend(t, o, cent, nearly)
	// A policy with a higher limit needs no Redis to take effect.
	spend(t, o, cent, account("spent", usdPerDay(9*dollar)))
}

func TestRefuseMode(t *testing.T) {
	o := startOutage(t)
	o.Configure(true, 4)
	a := account("t", usdPerDay(dollar))
	earlier := admit(t, o, holdOf(0, 5*cent, a))
	o.begin(t)
	wantUnavailable(t, o, holdOf(0, 1, a))
	o.Settle(earlier, usage(0, cent))

	observed := holdOf(0, cent, a)
	observed.Force = true
	take(t, o, observed)
	o.Settle(observed, usage(0, cent))
	o.end(t)
	wantBudget(t, o, a, 2*cent, 0)
}

func TestBacklogDoesNotGrowWithRequests(t *testing.T) {
	o := startOutage(t)
	o.primary.maxBacklog = 1000
	accounts := make([]*Account, 400)
	for i := range accounts {
		accounts[i] = account("t"+strconv.Itoa(i), usdPerDay(Unlimited))
	}
	o.begin(t)
	for range 50 {
		for _, a := range accounts {
			h := admit(t, o, holdOf(0, cent, a))
			o.Renew(h, usage(0, 1))
			o.Settle(h, usage(0, cent))
		}
	}
	if health := o.Health(); health.Unreplayed != 20_000 || health.Dropped != 0 {
		t.Fatalf("%+v", health)
	}
	o.end(t)
	for _, a := range accounts {
		wantBudget(t, o, a, 50*cent, 0)
	}
	wantLedger(t, o.primary, "t7", 50, 50*cent)
}

func TestFullBacklogShedsUsersBeforeTenants(t *testing.T) {
	o := startOutage(t)
	o.primary.maxBacklog = 200
	noisy, quiet := account("noisy", usdPerDay(Unlimited)), account("quiet", usdPerDay(Unlimited))
	o.begin(t)
	for i := range 1000 {
		spend(t, o, cent, noisy, &Account{Tag: "noisy", Name: strconv.Itoa(i), Meters: noisy.Meters, Group: "user", GroupSize: 1e4})
	}
	spend(t, o, cent, quiet)
	for i := range 1000 {
		spend(t, o, cent, account(strconv.Itoa(i), usdPerDay(Unlimited)))
	}
	o.primary.mu.Lock()
	backlog := o.primary.backlog
	o.primary.mu.Unlock()
	if health := o.Health(); health.Dropped < 1800 || backlog > 210 {
		t.Fatalf("%+v with a backlog of %d", health, backlog)
	}
	o.end(t)
	wantBudget(t, o, noisy, 1000*cent, 0)
	wantBudget(t, o, quiet, cent, 0)
}

func TestRedisComesBackEmpty(t *testing.T) {
	server := redistest.Start(t)
	store := NewResilient(newRedis(t, server.Config(), newClock()))
	a := account("t", slots(2), usdPerDay(dollar))
	spend(t, store, 30*cent, a)
	running, ending := admit(t, store, holdOf(0, 10*cent, a)), admit(t, store, holdOf(0, 10*cent, a))
	before := read(t, store, a)

	server.Kill()
	store.Settle(ending, usage(0, cent))
	spend(t, store, cent, a)
	server.Restart()
	awaitRecovery(t, store)
	store.Renew(running, usage(0, cent))
	wantBudget(t, store, a, 3*cent, 9*cent)

	lost := Spend{Shape: Day, Unit: NanoUSD, Spent: before.Readings[1].Spent, ResetAt: before.Readings[1].ResetAt}
	if err := store.Restore(t.Context(), a, before.Epoch, []Spend{lost}); err != nil {
		t.Fatal(err)
	}
	wantBudget(t, store, a, 33*cent, 9*cent)
}

func TestRedisThatAnswersButCannotWrite(t *testing.T) {
	for cause, commands := range map[string]struct{ begin, end []any }{
		"OOM":        {[]any{"config", "set", "maxmemory", 1}, []any{"config", "set", "maxmemory", 0}},
		"NOREPLICAS": {[]any{"config", "set", "min-replicas-to-write", 1}, []any{"config", "set", "min-replicas-to-write", 0}},
		"NOPERM":     {[]any{"acl", "setuser", "default", "-fcall"}, []any{"acl", "setuser", "default", "+fcall"}},
		"READONLY":   {[]any{"replicaof", "127.0.0.1"}, []any{"replicaof", "no", "one"}},
	} {
		t.Run(cause, func(t *testing.T) {
			o := startOutage(t)
			a := account("t", usdPerDay(dollar))
			spend(t, o, cent, a)
			flush(t, o)
			if cause == "READONLY" {
				// A master that never sends its data.
				master := redistest.Start(t)
				master.Freeze()
				commands.begin = append(commands.begin, strings.TrimPrefix(master.Addr, "127.0.0.1:"))
			}
			o.server.Do(commands.begin...)
			spend(t, o, cent, a)
			if health := o.Health(); !health.Degraded || !strings.Contains(health.Cause.Error(), cause) {
				t.Fatalf("%+v", health)
			}
			o.server.Do(commands.end...)
			o.end(t)
			wantBudget(t, o, a, 2*cent, 0)
		})
	}
}

func TestRedisThatIsLoading(t *testing.T) {
	// The server loads a key every 20 ms, and answers in between.
	server := redistest.Start(t, "--key-load-delay", "20000", "--loading-process-events-interval-bytes", "1024", "--rdbcompression", "no")
	store := NewResilient(newRedis(t, server.Config(), newClock()))
	a := account("t", usdPerDay(dollar))
	spend(t, store, cent, a)
	flush(t, store)
	server.Do("eval", "for i = 1, 5000 do redis.call('SET', i, string.rep('x', 1024)) end return 1", 0)
	server.Do("save")

	server.Kill()
	spend(t, store, cent, a)
	restarted := make(chan struct{})
	go func() {
		defer close(restarted)
		server.Restart()
	}()
	redistest.Await(t, "Redis to say that it is loading", func() bool { return strings.Contains(store.Health().Cause.Error(), "LOADING") })
	spend(t, store, 0, a)
	server.Do("config", "set", "key-load-delay", 0)
	<-restarted
	awaitRecovery(t, store)
	wantLedger(t, store.primary, "t", 3, 2*cent)
}

func TestForgottenScriptIsNoOutage(t *testing.T) {
	server := redistest.Start(t)
	store, a := newRedis(t, server.Config(), newClock()), account("t", usdPerDay(dollar))
	for range 2 {
		spend(t, store, cent, a)
		server.Do("function", "flush")
	}
	wantBudget(t, store, a, 2*cent, 0)
}

func TestDamagedKeyFailsOnlyItsTag(t *testing.T) {
	server := redistest.Start(t)
	store := newRedis(t, server.Config(), newClock())
	damaged, sound := account("damaged", usdPerDay(dollar)), account("sound", usdPerDay(dollar))
	server.Do("set", damaged.derive().key, "not a record", "ex", 600)
	wantUnavailable(t, store, holdOf(0, cent, damaged))
	spend(t, store, cent, sound)
	wantBudget(t, store, sound, cent, 0)
}

func TestCloseGivesUp(t *testing.T) {
	o := startOutage(t)
	o.begin(t)
	spend(t, o, cent, account("t", usdPerDay(dollar)))
	o.Close()
	redistest.Await(t, "the lane to end", func() bool { return o.lanes() == 0 })
	if health := o.Health(); health.Dropped != 1 {
		t.Fatalf("%+v", health)
	}
}
