package pool_test

import (
	"cmp"
	"context"
	"math"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/breaker"
	"github.com/tidemark-pool/tidemark/internal/fakeconn"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/wm"
)

func wired(t *testing.T, cfg config) config { return fakeconn.NewServer(t, behaviour{}).Wire(cfg) }

func refusesNaming(t *testing.T, cfg config, fields ...string) {
	t.Helper()
	p, err := pool.New(cfg)
	for _, field := range fields {
		if p != nil || err == nil || !strings.Contains(err.Error(), field) {
			t.Errorf("New returned the error %v, want one that names %s", err, field)
		}
	}
}

func TestEveryNegativeSettingIsRefusedByName(t *testing.T) {
	for _, field := range reflect.VisibleFields(reflect.TypeFor[config]()) {
		cfg := wired(t, config{})
		if v := reflect.ValueOf(&cfg).Elem().FieldByIndex(field.Index); v.CanInt() {
			v.SetInt(-2)
			refusesNaming(t, cfg, field.Name)
		}
	}
}

func TestContradictionsAreRefusedByName(t *testing.T) {
	for fields, cfg := range map[string]config{
		"MinIdle MaxConns":           {MinIdle: 5, MaxConns: 4},
		"MinConns MaxConns":          {MinConns: 5, MaxConns: 4},
		"MaxConns MaxCapacity":       {MaxConns: 5, MaxCapacity: 4},
		"MinIdle":                    {MinIdle: 5, MaxCapacity: 4},
		"MaxConns 65536":             {MaxConns: pool.MaxSize + 1},
		"MaxCapacity 65536":          {MaxCapacity: math.MaxInt},
		"LifetimeJitter MaxLifetime": {MaxLifetime: time.Second, LifetimeJitter: time.Minute},
		"LowMark HighMark":           {Controller: wm.Config{LowMark: 60, HighMark: 50}},
		"Breaker Probes":             {Breaker: breaker.Config{Probes: -1}},
	} {
		refusesNaming(t, wired(t, cfg), strings.Fields(fields)...)
	}
}

func TestMissingFunctionsAreRefusedByName(t *testing.T) {
	for field, remove := range map[string]func(*config){
		"Dial":  func(c *config) { c.Dial = nil },
		"Close": func(c *config) { c.Close = nil },
		"Ping":  func(c *config) { c.Ping = nil },
	} {
		cfg := wired(t, config{Heartbeat: time.Second})
		remove(&cfg)
		refusesNaming(t, cfg, field)
	}
}

func TestADefaultNeverOverrulesAValueThatWasSet(t *testing.T) {
	usual := max(4, runtime.NumCPU(), runtime.GOMAXPROCS(0))
	for _, c := range []struct {
		cfg             config
		limit, capacity int
	}{
		{config{}, usual, usual},
		{config{MaxConns: 1}, 1, 1},
		{config{MaxCapacity: 2}, 2, 2},
		{config{MaxCapacity: usual + 9}, usual, usual + 9},
		{config{MinIdle: usual + 3}, usual + 3, usual + 3},
		{config{MinConns: usual + 3}, usual + 3, usual + 3},
	} {
		bubble(t, c.cfg, behaviour{}, func(r *rig) {
			s := r.Stats()
			r.equal("limit and capacity", [2]int{s.MaxConnections, s.MaxCapacity}, [2]int{c.limit, c.capacity})
		})
	}
}

// People write the longest duration to mean never.
func TestExtremeDurationsWork(t *testing.T) {
	for _, field := range reflect.VisibleFields(reflect.TypeFor[config]()) {
		if field.Type != reflect.TypeFor[time.Duration]() {
			continue
		}
		for _, d := range []time.Duration{1, math.MaxInt64} {
			t.Run(field.Name+"="+d.String(), func(t *testing.T) {
				cfg := config{MaxConns: 2, MinIdle: 1, MaxLifetime: math.MaxInt64}
				reflect.ValueOf(&cfg).Elem().FieldByIndex(field.Index).SetInt(int64(d))
				bubble(t, cfg, behaviour{}, func(r *rig) {
					lasts := 5 * time.Second
					if d == 1 {
						lasts = 10 * time.Microsecond
					}
					for range 3 {
						r.warm(2)
						r.pass(lasts)
					}
					between(r, "dials", r.seen().Dials, 2, 20)
				})
			})
		}
	}
}

func TestTheLargestPoolCostsAFewWordsAConnection(t *testing.T) {
	var before, after runtime.MemStats
	bubble(t, config{MaxConns: pool.MaxSize}, behaviour{}, func(r *rig) {
		runtime.ReadMemStats(&before)
		large := rigOn(r.T, r.server, config{MaxConns: pool.MaxSize, Controller: controlled})
		large.warm(2)
		large.pass(time.Second)
		runtime.ReadMemStats(&after)
		between(r, "bytes", int(after.TotalAlloc-before.TotalAlloc), 0, 2<<20)
	})
}

func TestThePaymentsPresets(t *testing.T) {
	for _, c := range []struct {
		cfg   config
		sizes [4]int
	}{
		{pool.PaymentsSQL[conn](), [4]int{50, 100, 10, 5000}},
		{pool.PaymentsCache[conn](), [4]int{20, 20, 5, 2000}},
		{pool.PaymentsRPC[string, conn]().Route, [4]int{50, 50, 0, 5000}},
	} {
		bubble(t, c.cfg, behaviour{}, func(r *rig) {
			r.equal("sizes", [4]int{c.cfg.MaxConns, r.Stats().MaxCapacity, c.cfg.MinIdle, c.cfg.MaxWaiters}, c.sizes)
			r.equal("times", [4]time.Duration{c.cfg.AcquireTimeout, c.cfg.MaxIdleTime, c.cfg.MaxLifetime, c.cfg.Heartbeat},
				[4]time.Duration{5 * time.Second, 10 * time.Minute, 30 * time.Minute, 30 * time.Second})
			r.expect(0, c.cfg.MinIdle, 0)
		})
	}
}

func TestAPresetGivesWayToTheSizesThatAreSet(t *testing.T) {
	for _, c := range []struct {
		cfg                   config
		maxConns, maxCapacity int
		want                  [3]int
	}{
		{pool.PaymentsSQL[conn](), 10, 0, [3]int{10, 10, 10}},
		{pool.PaymentsSQL[conn](), 4, 0, [3]int{4, 4, 4}},
		{pool.PaymentsSQL[conn](), 200, 0, [3]int{10, 200, 200}},
		{pool.PaymentsSQL[conn](), 10, 100, [3]int{10, 10, 100}},
		{pool.PaymentsSQL[conn](), 0, 8, [3]int{8, 8, 8}},
		{pool.PaymentsCache[conn](), 8, 0, [3]int{5, 8, 8}},
		{pool.PaymentsCache[conn](), 40, 0, [3]int{5, 40, 40}},
		{pool.PaymentsRPC[string, conn]().Route, 8, 0, [3]int{0, 8, 8}},
	} {
		c.cfg.MaxConns, c.cfg.MaxCapacity = cmp.Or(c.maxConns, c.cfg.MaxConns), cmp.Or(c.maxCapacity, c.cfg.MaxCapacity)
		bubble(t, c.cfg, behaviour{}, func(r *rig) {
			s := r.Stats()
			r.equal("sizes", [3]int{s.MinIdle, s.MaxConnections, s.MaxCapacity}, c.want)
		})
	}
}

func TestAGroupsPresetGivesWayToTheGroupsLimit(t *testing.T) {
	cfg := pool.PaymentsRPC[string, int]()
	cfg.MaxConns, cfg.Route.Heartbeat = 30, 0
	cfg.Dial = func(context.Context, string) (int, error) { return 0, nil }
	cfg.Route.Close = func(int) error { return nil }
	g, err := pool.NewGroup(cfg)
	if err != nil {
		t.Fatal(err)
	}
	g.Close()
}

func TestAPresetTripsWhileAcquiresKeepTimingOutAndThenHeals(t *testing.T) {
	bubble(t, pool.PaymentsCache[conn](), behaviour{}, func(r *rig) {
		stuck := r.hold(20)
		results := r.offer(20, 20*time.Second, time.Minute, r.query(ms))
		r.is(results[0].Err, pool.ErrTimeout)
		between(r, "refused", r.Stats().Refused, 1, int64(len(results)))
		releaseAll(stuck)
		r.pass(3 * time.Second)
		r.equal("failures after the cure", len(r.offer(20, time.Second, time.Minute, r.query(ms)).Failed()), 0)
	})
}
