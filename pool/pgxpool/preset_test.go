package pgxpool_test

import (
	"cmp"
	"fmt"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/internal/fakepg"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

func TestPaymentsPresetIsTheCores(t *testing.T) {
	t.Parallel()
	want := pool.PaymentsSQL[int]()
	applied := parse(t, "")
	applied.ApplyPaymentsPreset()
	p, err := new2(t, fakepg.DSN, pgxpool.Options{PaymentsPreset: true})
	ok(t, err)
	for _, c := range []*pgxpool.Config{applied, p.Config(), parse(t, "pool_preset=Payments")} {
		equal(t, "settings",
			fmt.Sprint(c.MaxConns, c.MinIdleConns, c.AcquireTimeout, c.MaxWaiters, c.MaxConnIdleTime,
				c.MaxConnLifetime+c.MaxConnLifetimeJitter, c.Heartbeat, c.ControllerConfig, c.Watermarks, c.Breaker),
			fmt.Sprint(want.MaxConns, want.MinIdle, want.AcquireTimeout, want.MaxWaiters, want.MaxIdleTime,
				want.MaxLifetime, want.Heartbeat, want.Controller, true, true))
	}
}

func TestAPresetNeverOverrulesASizeThatWasSet(t *testing.T) {
	t.Parallel()
	type sizes struct{ minIdle, limit, capacity int }
	for set, want := range map[struct{ maxConns, maxCapacity int32 }]sizes{
		{0, 0}:    {10, 50, 100},
		{10, 0}:   {10, 10, 10},
		{5, 0}:    {5, 5, 5},
		{70, 0}:   {10, 70, 70},
		{200, 0}:  {10, 200, 200},
		{10, 100}: {10, 10, 100},
		{0, 8}:    {8, 8, 8},
		{0, 300}:  {10, 50, 300},
	} {
		keys := fmt.Sprint("pool_max_capacity=", set.maxCapacity)
		if set.maxConns != 0 {
			keys += fmt.Sprint(" pool_max_conns=", set.maxConns)
		}
		fields := func(c *pgxpool.Config) {
			c.MaxConns, c.MaxCapacity = cmp.Or(set.maxConns, c.MaxConns), set.maxCapacity
		}
		check := func(way string) func(*pgxpool.Pool, error) {
			return func(p *pgxpool.Pool, err error) {
				ok(t, err)
				s := p.Stats()
				equal(t, fmt.Sprint(way, set), sizes{s.MinIdle, s.MaxConnections, s.MaxCapacity}, want)
			}
		}
		apply := (*pgxpool.Config).ApplyPaymentsPreset
		check("keys")(new1(t, keys+" pool_preset=payments"))
		check("keys to New2")(new2(t, "pool_preset=payments "+keys, pgxpool.Options{}))
		check("keys, then the method")(new1(t, keys, apply))
		check("keys, and the option")(new2(t, keys, pgxpool.Options{PaymentsPreset: true}))
		check("the key, then fields")(new1(t, "pool_preset=payments", fields))
		check("the method, then fields")(new1(t, "", apply, fields))
		check("options")(new2(t, "", pgxpool.Options{PaymentsPreset: true, MaxConns: set.maxConns, MaxCapacity: set.maxCapacity}))
	}
}

func TestTheCapacityFollowsMaxConnsOnlyIfThatWasSet(t *testing.T) {
	t.Parallel()
	for settings, want := range map[string]int{"pool_max_conns=50": 50, "pool_min_conns=60": 100} {
		bothWays(t, "pool_preset=payments "+settings, func(t *testing.T, p *pgxpool.Pool, err error) {
			ok(t, err)
			equal(t, "capacity", p.Stats().MaxCapacity, want)
		})
	}
}

func TestTheDefaultLimitStaysWithinACapacityThatWasSet(t *testing.T) {
	t.Parallel()
	bothWays(t, "pool_max_capacity=2", func(t *testing.T, p *pgxpool.Pool, err error) {
		ok(t, err)
		equal(t, "limit", p.Stats().MaxConnections, 2)
	})
}

func TestKeysOverruleAPresetThatIsAppliedLater(t *testing.T) {
	t.Parallel()
	const keys = "pool_max_conns=7 pool_min_idle_conns=2 pool_acquire_timeout=1s pool_max_waiters=3 pool_max_conn_idle_time=1m " +
		"pool_heartbeat=off pool_max_conn_lifetime=2m pool_max_conn_lifetime_jitter=1s pool_watermarks=off pool_breaker=off"
	config := parse(t, keys)
	config.ApplyPaymentsPreset()
	equal(t, "settings", plain(config), plain(parse(t, keys)))
}

func TestThePresetsJitterDoesNotLengthenALifetimeThatWasSet(t *testing.T) {
	t.Parallel()
	longest := func(t *testing.T, p *pgxpool.Pool, err error) time.Duration {
		ok(t, err)
		return p.Config().MaxConnLifetime + p.Config().MaxConnLifetimeJitter
	}
	for settings, want := range map[string]time.Duration{
		"":                          30 * time.Minute,
		"pool_max_conn_lifetime=1m": time.Minute,
		"pool_max_conn_lifetime=1m pool_max_conn_lifetime_jitter=1m": 2 * time.Minute,
	} {
		bothWays(t, "pool_preset=payments "+settings, func(t *testing.T, p *pgxpool.Pool, err error) {
			equal(t, "the longest life", longest(t, p, err), want)
		})
	}
	minute := time.Minute
	p, err := new2(t, "", pgxpool.Options{PaymentsPreset: true, MaxConnLifetime: &minute})
	equal(t, "the longest life by Options", longest(t, p, err), minute)
}

func TestThePresetsJitterDoesNotLengthenALifetimeInAField(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, "pool_preset=payments", func(c *pgxpool.Config) { c.MaxConnLifetime, c.MinIdleConns = time.Second, 0 })
		first := pid(t, r.Pool)
		pass(time.Second + ms)
		equal(t, "the session is the same", pid(t, r.Pool) == first, false)
	})
}
