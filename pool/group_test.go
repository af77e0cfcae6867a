package pool_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-pool/tidemark/internal/fakeconn"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/wm"
)

type groupConn struct {
	*fakeconn.Conn
	route string
}

type (
	groupConfig = pool.GroupConfig[string, *groupConn]
	groupLease  = pool.Lease[*groupConn]
)

// A groupRig is a group and the servers behind it. A route whose name starts
// with "dead" refuses dials, one that starts with "silent" never answers, and
// "far" takes a hundred times as long as the others to answer.
// Every dial checks both caps, counting from a dial's start to a close's end.
type groupRig struct {
	*pool.Group[string, *groupConn]
	t                   *testing.T
	overall, perRoute   int
	dialTime, closeTime time.Duration
	tune                func(*groupConfig)
	cured               sync.Map // routes that work now, whatever their name

	healthy, far, dead, silent *fakeconn.Server

	mu            sync.Mutex
	live          map[string]int
	total         int
	dials, closes int
}

func (r *groupRig) start(t *testing.T) *groupRig {
	t.Helper()
	r.t, r.live = t, map[string]int{}
	server := func(dialTime time.Duration, err error) *fakeconn.Server {
		return fakeconn.NewServer(t, fakeconn.Behaviour{DialTime: dialTime, DialErr: err, CloseTime: r.closeTime})
	}
	r.healthy, r.far = server(r.dialTime, nil), server(100*r.dialTime, nil)
	r.dead, r.silent = server(r.dialTime, fakeconn.ErrRefused), server(fakeconn.Forever, nil)
	cfg := groupConfig{
		MaxConns: r.overall,
		Dial:     r.dial,
		Route:    pool.Config[*groupConn]{MaxConns: r.perRoute, Close: r.close, Logger: slog.New(slog.DiscardHandler)},
	}
	if r.tune != nil {
		r.tune(&cfg)
	}
	var err error
	if r.Group, err = pool.NewGroup(cfg); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		if err := r.Shutdown(ctx); err != nil {
			t.Error(err)
		} else if n := r.connections(""); n != 0 {
			t.Errorf("%d connections outlived the group", n)
		}
	})
	return r
}

func (r *groupRig) serverOf(route string) *fakeconn.Server {
	switch _, cured := r.cured.Load(route); {
	case route == "far":
		return r.far
	case !cured && strings.HasPrefix(route, "dead"):
		return r.dead
	case !cured && strings.HasPrefix(route, "silent"):
		return r.silent
	}
	return r.healthy
}

func (r *groupRig) dial(ctx context.Context, route string) (*groupConn, error) {
	r.count(route, +1, &r.dials)
	conn, err := r.serverOf(route).Dial(ctx)
	if err != nil {
		r.count(route, -1, new(int))
		return nil, err
	}
	return &groupConn{conn, route}, nil
}

func (r *groupRig) close(c *groupConn) error {
	defer r.count(c.route, -1, &r.closes)
	return c.Close()
}

func (r *groupRig) count(route string, by int, calls *int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	*calls++
	r.total += by
	r.live[route] += by
	if r.total > r.overall || r.live[route] > cmp.Or(r.perRoute, r.overall) {
		r.t.Errorf("%d connections on %s and %d in all, with caps of %d and %d", r.live[route], route, r.total, r.perRoute, r.overall)
	}
}

// connections counts those of a route or, for "", all.
func (r *groupRig) connections(route string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	if route == "" {
		return r.total
	}
	return r.live[route]
}

func (r *groupRig) traffic() (dials, closes int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.dials, r.closes
}

func (r *groupRig) acquire(route string, within time.Duration) (groupLease, error) {
	ctx, cancel := context.WithTimeout(context.Background(), within)
	defer cancel()
	return r.Acquire(ctx, route)
}

// hold takes n connections at once, and returns the function that releases them.
func (r *groupRig) hold(route string, n int) (release func()) {
	r.t.Helper()
	leases := make([]groupLease, n)
	var wg sync.WaitGroup
	for i := range leases {
		wg.Go(func() {
			var err error
			if leases[i], err = r.acquire(route, 30*time.Second); err != nil {
				r.t.Errorf("%s: %v", route, err)
			}
		})
	}
	wg.Wait()
	return func() {
		for _, l := range leases {
			l.Release()
		}
	}
}

func (r *groupRig) route(name string) pool.Managed {
	r.t.Helper()
	p, err := r.Route(name)
	if err != nil {
		r.t.Fatal(err)
	}
	return p
}

func (r *groupRig) routeNames() []string { return slices.Sorted(maps.Keys(maps.Collect(r.Routes()))) }

// A groupLoad is some callers on one route, each in a loop, and what came of them.
type groupLoad struct {
	route       string
	callers     int
	hold, pause time.Duration // each varies by a quarter either way
	patience    time.Duration // the default is a minute

	mu             sync.Mutex
	served, failed int
	worstWait      time.Duration
}

// run keeps the loads up for a while, and counts afresh.
func (r *groupRig) run(d time.Duration, loads ...*groupLoad) {
	end := time.Now().Add(d)
	var wg sync.WaitGroup
	for i, load := range loads {
		load.served, load.failed, load.worstWait = 0, 0, 0
		for j := range load.callers {
			random := rand.New(rand.NewPCG(uint64(i), uint64(j)))
			vary := func(d time.Duration) time.Duration { return time.Duration(float64(d) * (0.75 + random.Float64()/2)) }
			wg.Go(func() {
				for time.Now().Before(end) {
					if !r.call(load, vary(load.hold)) {
						time.Sleep(10 * time.Millisecond)
					}
					time.Sleep(vary(load.pause))
				}
			})
		}
	}
	wg.Wait()
}

func (r *groupRig) call(load *groupLoad, hold time.Duration) bool {
	start := time.Now()
	lease, err := r.acquire(load.route, cmp.Or(load.patience, time.Minute))
	load.mu.Lock()
	load.worstWait = max(load.worstWait, time.Since(start))
	if err == nil {
		load.served++
	} else {
		load.failed++
	}
	load.mu.Unlock()
	if err == nil {
		r.use(lease.Value(), load.route, hold)
		lease.Release()
	}
	return err == nil
}

func (r *groupRig) use(c *groupConn, route string, d time.Duration) {
	if err := c.Use(context.Background(), d); err != nil || c.route != route {
		r.t.Errorf("%s was lent a connection for %s, which gave %v", route, c.route, err)
	}
}

func groupLoads(prefix string, routes, callers int, hold, pause time.Duration) []*groupLoad {
	loads := make([]*groupLoad, routes)
	for i := range loads {
		loads[i] = &groupLoad{route: fmt.Sprint(prefix, i), callers: callers, hold: hold, pause: pause}
	}
	return loads
}

func groupOutcome(loads []*groupLoad) (served, failed int, worstWait time.Duration) {
	for _, l := range loads {
		served, failed, worstWait = served+l.served, failed+l.failed, max(worstWait, l.worstWait)
	}
	return served, failed, worstWait
}

func groupCase(t *testing.T, name string, test func(*testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func TestGroupNamesTheSettingAtFault(t *testing.T) {
	for field, spoil := range map[string]func(*groupConfig){
		"Dial": func(c *groupConfig) { c.Dial = nil },
		"Route.Dial": func(c *groupConfig) {
			c.Route.Dial = func(context.Context) (*groupConn, error) { return nil, fakeconn.ErrRefused }
		},
		"Close":          func(c *groupConfig) { c.Route.Close = nil },
		"MaxConns":       func(c *groupConfig) { c.MaxConns = 0 },
		"Route.MaxConns": func(c *groupConfig) { c.Route.MaxConns = 9 },
		"MinIdle":        func(c *groupConfig) { c.Route.MinIdle = 9 },
		"DropAfter":      func(c *groupConfig) { c.DropAfter = -1 },
		"Breaker":        func(c *groupConfig) { c.Route.Breaker.Window = -1 },
		"LowMark":        func(c *groupConfig) { c.Route.Controller.LowMark = 90 },
	} {
		var r groupRig
		cfg := groupConfig{MaxConns: 8, Dial: r.dial, Route: pool.Config[*groupConn]{Close: r.close}}
		spoil(&cfg)
		if _, err := pool.NewGroup(cfg); err == nil || !strings.Contains(err.Error(), field) {
			t.Errorf("got %v, want an error that names %s", err, field)
		}
	}
}

func TestGroupPresetAllows50ARouteAnd200InAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := (&groupRig{overall: 200, perRoute: 50, tune: func(c *groupConfig) {
			preset := pool.PaymentsRPC[string, *groupConn]()
			preset.Dial, preset.Route.Close, preset.Route.Logger = c.Dial, c.Route.Close, c.Route.Logger
			preset.Route.Ping = func(context.Context, *groupConn) error { return nil }
			*c = preset
		}}).start(t)
		for _, route := range []string{"a", "b", "c", "d"} {
			defer r.hold(route, 50)()
			if _, err := r.acquire(route, time.Second); !errors.Is(err, pool.ErrTimeout) {
				t.Errorf("the 51st on %s: got %v, want ErrTimeout", route, err)
			}
		}
		if _, err := r.acquire("e", time.Hour); !errors.Is(err, pool.ErrTimeout) {
			t.Errorf("the 201st: got %v, want ErrTimeout", err)
		}
	})
}

func TestGroupReusesARoutesConnectionWithoutAllocating(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := (&groupRig{overall: 4}).start(t)
		ctx := t.Context()
		allocs := testing.AllocsPerRun(1000, func() {
			for _, route := range [...]string{"a", "b"} {
				lease, err := r.Acquire(ctx, route)
				if err != nil || lease.Value().route != route {
					t.Fatalf("%s got %v, %v", route, lease.Value(), err)
				}
				lease.Release()
			}
		})
		if dials, _ := r.traffic(); dials != 2 || allocs != 0 {
			t.Errorf("%d dials and %v allocations a cycle, want 2 and 0", dials, allocs)
		}
	})
}

func TestGroupCountsClosingConnectionsAgainstTheOverallCap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := (&groupRig{overall: 1, closeTime: time.Second}).start(t)
		r.hold("a", 1)()
		start := time.Now()
		r.hold("b", 1)()
		if waited := time.Since(start); waited < time.Second || waited > 1100*time.Millisecond {
			t.Errorf("waited %v for a close that takes 1s", waited)
		}
	})
}

func TestGroupGivesAnEndedLoansPlaceToAWaitingRoute(t *testing.T) {
	for name, end := range map[string]func(*groupRig, groupLease){
		"Release": func(_ *groupRig, l groupLease) { l.Release() },
		"Destroy": func(_ *groupRig, l groupLease) { l.Destroy() },
		"Fail":    func(_ *groupRig, l groupLease) { l.Fail(fakeconn.ErrRefused) },
		"Detach":  func(r *groupRig, l groupLease) { _ = r.close(l.Value()); l.Detach() },
	} {
		groupCase(t, name, func(t *testing.T) {
			r := (&groupRig{overall: 1}).start(t)
			lease, err := r.acquire("a", time.Second)
			if err != nil {
				t.Fatal(err)
			}
			time.AfterFunc(time.Second, func() { end(r, lease) })
			if lease, err := r.acquire("b", 1050*time.Millisecond); err != nil {
				t.Error(err)
			} else {
				lease.Release()
			}
		})
	}
}

func TestGroupClosesNothingForAWaiterThatHasLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := (&groupRig{overall: 2}).start(t)
		release := r.hold("a", 2)
		if _, err := r.acquire("b", time.Second); !errors.Is(err, pool.ErrTimeout) {
			t.Fatalf("got %v, want ErrTimeout", err)
		}
		time.Sleep(time.Second)
		release()
		time.Sleep(time.Second)
		if _, closes := r.traffic(); closes != 0 {
			t.Errorf("%d connections were closed", closes)
		}
	})
}

func TestGroupBoundsTheQueueAtTheOverallCap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := (&groupRig{overall: 4, tune: func(c *groupConfig) { c.Route.MaxWaiters = pool.NoWaiting }}).start(t)
		release := r.hold("a", 4)
		start := time.Now()
		if _, err := r.acquire("b", time.Minute); !errors.Is(err, pool.ErrQueueFull) || time.Since(start) > 100*time.Millisecond {
			t.Errorf("with every connection in use: got %v after %v, want ErrQueueFull at once", err, time.Since(start))
		}
		release()
		time.Sleep(time.Second)
		r.hold("b", 4)() // idle capacity elsewhere is room
	})
}

func TestGroupKeepsABreakerForEachRoute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := (&groupRig{overall: 8, perRoute: 4, dialTime: time.Millisecond}).start(t)
		if err := r.route("stopped").SetCircuitBreaker(t.Context(), wm.CircuitOpen); err != nil {
			t.Fatal(err)
		}
		if _, err := r.acquire("stopped", time.Second); !errors.Is(err, pool.ErrCircuitOpen) {
			t.Errorf("opened by hand: got %v, want ErrCircuitOpen", err)
		}
		var err error
		for start := time.Now(); !errors.Is(err, pool.ErrCircuitOpen) && time.Since(start) < 10*time.Second; {
			_, err = r.acquire("dead", time.Second)
		}
		if !errors.Is(err, pool.ErrCircuitOpen) || !errors.Is(err, fakeconn.ErrRefused) {
			t.Errorf("dials refused: got %v, want ErrCircuitOpen with its cause", err)
		}
		r.hold("healthy", 4)()
		if state := r.route("healthy").Stats().Circuit; state != wm.CircuitClosed {
			t.Errorf("the healthy route's breaker is %v", state)
		}
	})
}

func TestGroupKeepsWatermarksForEachRouteAndAddsThemUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := (&groupRig{overall: 10, perRoute: 4, tune: func(c *groupConfig) {
			c.Route.Name, c.Route.DisableController = "rpc", true
		}}).start(t)
		r.hold("a", 3)()
		defer r.hold("a", 1)()
		if _, err := r.route("b").ResizePool(t.Context(), 2); err != nil {
			t.Fatal(err)
		}
		defer r.hold("b", 2)()
		go func() { _, _ = r.acquire("b", time.Second) }()
		synctest.Wait()

		for name, c := range map[string]struct {
			got  pool.Stats
			want wm.Watermark
			peak int
		}{
			"rpc/a": {r.route("a").Stats(), wm.Watermark{ActiveConnections: 1, IdleConnections: 2, MaxConnections: 4, UtilizationPercent: 25}, 3},
			"rpc/b": {r.route("b").Stats(), wm.Watermark{ActiveConnections: 2, WaitingRequests: 1, MaxConnections: 2, UtilizationPercent: 100}, 2},
			"rpc":   {r.Stats(), wm.Watermark{ActiveConnections: 3, IdleConnections: 2, WaitingRequests: 1, MaxConnections: 10, UtilizationPercent: 30}, 5},
		} {
			if c.got.Name != name || c.got.Watermark != c.want || c.got.Peak.ActiveConnections != c.peak {
				t.Errorf("%s: got %+v, want %+v and a peak of %d", name, c.got, c.want, c.peak)
			}
		}
		time.Sleep(2 * time.Second)
		if s := r.Stats(); s.Acquires != 6 || s.Dials != 5 || s.Timeouts != 1 {
			t.Errorf("got %+v, want 6 acquires, 5 dials and 1 timeout", s.Totals)
		}
	})
}

func TestGroupObservesPresentAndFutureRoutesUntilStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := (&groupRig{overall: 4}).start(t)
		r.hold("early", 1)()
		var acquired, released, dialed atomic.Int32
		stop := r.Observe(pool.Observer{
			Acquired: func(time.Duration) { acquired.Add(1) },
			Released: func(time.Duration) { released.Add(1) },
			Dialed:   func(time.Duration) { dialed.Add(1) },
		})
		r.hold("early", 1)()
		r.hold("late", 1)()
		stop()
		for _, route := range []string{"early", "late", "later"} {
			r.hold(route, 1)()
		}
		if got := [...]int32{acquired.Load(), released.Load(), dialed.Load()}; got != [...]int32{2, 2, 1} {
			t.Errorf("acquires, releases and dials: got %v, want [2 2 1]", got)
		}
	})
}

func TestGroupLetsABusyRouteTakeOverIdleCapacity(t *testing.T) {
	for _, minIdle := range []int{0, 8} {
		groupCase(t, fmt.Sprint("MinIdle=", minIdle), func(t *testing.T) {
			r := (&groupRig{overall: 40, dialTime: 10 * time.Millisecond, tune: func(c *groupConfig) { c.Route.MinIdle = minIdle }}).start(t)
			for _, route := range []string{"a", "b", "c", "d"} {
				r.hold(route, 10)()
			}
			defer r.hold("a", 1)()
			time.Sleep(time.Second)
			start := time.Now()
			defer r.hold("busy", 39)()
			if took := time.Since(start); took > 100*time.Millisecond {
				t.Errorf("took %v, with dials of 10ms", took)
			}
		})
	}
}

func TestGroupTakesNoMoreIdleCapacityThanIsNeeded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := (&groupRig{overall: 20, dialTime: 10 * time.Millisecond, closeTime: 200 * time.Millisecond}).start(t)
		r.hold("a", 20)()
		time.Sleep(time.Second)
		r.hold("b", 3)()
		time.Sleep(time.Second)
		if left := r.connections("a"); left < 16 {
			t.Errorf("%d of 20 connections are left after another route needed 3", left)
		}
	})
}

func TestGroupSharesTheOverallCapEquallyAmongBusyRoutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := (&groupRig{overall: 12, dialTime: 5 * time.Millisecond}).start(t)
		r.hold("greedy", 12)()
		loads := append(groupLoads("modest", 2, 8, 20*time.Millisecond, 0), &groupLoad{route: "greedy", callers: 60, hold: 20 * time.Millisecond})
		r.run(5*time.Second, loads...)
		for _, l := range loads {
			// Four connections serve 1,000 in that time.
			if l.failed > 0 || l.served < 850 {
				t.Errorf("%s: %d served and %d failed, want about 1000 and 0", l.route, l.served, l.failed)
			}
		}
	})
}

func TestGroupStarvesNoRoute(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		overall, routes, callers int
		dial, hold, worstWait    time.Duration
	}{
		"one connection":         {1, 2, 3, ms, 20 * ms, 1500 * ms},
		"one route too many":     {4, 5, 3, ms, 20 * ms, 1500 * ms},
		"many more routes":       {4, 60, 2, 5 * ms, 20 * ms, 2000 * ms},
		"slow dials":             {4, 12, 2, 1500 * ms, 20 * ms, 10000 * ms},
		"long holds":             {4, 12, 2, 5 * ms, 2000 * ms, 20000 * ms},
		"slow dials, few routes": {6, 3, 6, 1500 * ms, 50 * ms, 4000 * ms},
	} {
		groupCase(t, name, func(t *testing.T) {
			r := (&groupRig{overall: c.overall, dialTime: c.dial}).start(t)
			loads := groupLoads("route", c.routes, c.callers, c.hold, 0)
			r.run(3*c.worstWait, loads...)
			if served, failed, worst := groupOutcome(loads); failed > 0 || worst > c.worstWait {
				t.Errorf("%d served, %d failed, worst wait %v; want no failure and at most %v", served, failed, worst, c.worstWait)
			}
		})
	}
}

func TestGroupServesAQuietRoutePromptlyBesideAFlood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := (&groupRig{overall: 8, dialTime: 5 * time.Millisecond}).start(t)
		r.hold("flood", 8)()
		quiet := &groupLoad{route: "quiet", callers: 1, hold: 10 * time.Millisecond, pause: 300 * time.Millisecond}
		r.run(5*time.Second, quiet, &groupLoad{route: "flood", callers: 100, hold: 20 * time.Millisecond})
		if quiet.failed > 0 || quiet.worstWait > 50*time.Millisecond {
			t.Errorf("%d failed, worst wait %v; want none, and about a hold and a dial", quiet.failed, quiet.worstWait)
		}
	})
}

func TestGroupDoesNotChurnUnderSteadyLoadAtTheOverallCap(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		overall, routes, callers int
		hold, pause              time.Duration
	}{
		"even shares":           {12, 3, 8, 20 * ms, 0},
		"uneven shares":         {13, 3, 8, 20 * ms, 0},
		"long holds":            {12, 3, 8, 3000 * ms, 0},
		"demand around the cap": {16, 4, 10, 20 * ms, 40 * ms},
		"a route too many":      {4, 5, 3, 20 * ms, 0},
	} {
		groupCase(t, name, func(t *testing.T) {
			r := (&groupRig{overall: c.overall, dialTime: 30 * ms}).start(t)
			loads := groupLoads("route", c.routes, c.callers, c.hold, c.pause)
			settling := min(100*c.hold, time.Minute)
			var callers sync.WaitGroup
			defer callers.Wait()
			callers.Go(func() { r.run(3*settling, loads...) })
			time.Sleep(settling)
			settled := r.Stats()
			time.Sleep(2 * settling)
			last := r.Stats()
			dials, acquires := last.Dials-settled.Dials, last.Acquires-settled.Acquires
			// Routes that must take turns do have to dial, but not for every few calls.
			allowed := acquires / 100
			if c.routes > c.overall {
				allowed = acquires / 10
			}
			if dials > allowed {
				t.Errorf("%d dials for %d acquires after settling, want at most %d", dials, acquires, allowed)
			}
		})
	}
}

func TestGroupIsNotSlowedByRoutesThatAreDown(t *testing.T) {
	for _, kind := range []string{"dead", "silent"} {
		for _, c := range []struct{ down, spare int }{{1, 8}, {1, 0}, {4, 8}, {40, 8}} {
			groupCase(t, fmt.Sprintf("%d %s, %d to spare", c.down, kind, c.spare), func(t *testing.T) {
				r := (&groupRig{overall: 16 + c.spare, dialTime: 10 * time.Millisecond}).start(t)
				healthy := groupLoads("healthy", 2, 8, 50*time.Millisecond, 0)
				r.run(10*time.Second, healthy...)
				alone, _, _ := groupOutcome(healthy)

				down := groupLoads(kind, c.down, max(2, 30/c.down), 0, 200*time.Millisecond)
				for _, l := range down {
					l.patience = time.Second
				}
				r.run(10*time.Second, slices.Concat(healthy, down)...)
				served, failed, worst := groupOutcome(healthy)
				if failed > 0 || served < alone*85/100 || worst > 250*time.Millisecond {
					t.Errorf("healthy routes: %d served (%d when alone), %d failed, worst wait %v", served, alone, failed, worst)
				}
			})
		}
	}
}

func TestGroupTakesCapacityBackFromSilentRoutes(t *testing.T) {
	for _, silent := range []int{1, 8} {
		groupCase(t, fmt.Sprint(silent, " silent"), func(t *testing.T) {
			r := (&groupRig{overall: 8, dialTime: 10 * time.Millisecond}).start(t)
			var callers sync.WaitGroup
			defer callers.Wait()
			callers.Go(func() { r.run(time.Second, groupLoads("silent", silent, 8/silent, 0, 0)...) })
			time.Sleep(5 * time.Second)
			if n := r.connections(""); n != 8 {
				t.Fatalf("%d dials hang, want all 8", n)
			}
			healthy := &groupLoad{route: "healthy", callers: 4, hold: 50 * time.Millisecond, patience: time.Second}
			r.run(3*time.Second, healthy)
			if healthy.failed > 0 || healthy.served < 150 {
				t.Errorf("%d served and %d failed, want about 240 and 0", healthy.served, healthy.failed)
			}
		})
	}
}

func TestGroupServesARouteThatComesBackAmongOthersThatDoNot(t *testing.T) {
	for _, kind := range []string{"dead", "silent"} {
		for _, routes := range []int{1, 12} {
			groupCase(t, fmt.Sprint(routes, " ", kind), func(t *testing.T) {
				r := (&groupRig{overall: 8, dialTime: 20 * time.Millisecond}).start(t)
				down := groupLoads(kind, routes, 1, 100*time.Millisecond, 200*time.Millisecond)
				for _, l := range down {
					l.patience = time.Second
				}
				all := append(groupLoads("healthy", 2, 6, 200*time.Millisecond, 0), down...)
				r.run(90*time.Second, all...)
				r.cured.Store(down[0].route, true)
				r.run(15*time.Second, all...)
				r.run(5*time.Second, all...)
				if back := down[0]; back.failed > 0 {
					t.Errorf("15s after its return: %d served, %d failed", back.served, back.failed)
				}
			})
		}
	}
}

func TestGroupDoesNotMistakeAFarRouteForASilentOne(t *testing.T) {
	for _, silent := range []int{0, 3} {
		groupCase(t, fmt.Sprint(silent, " silent"), func(t *testing.T) {
			r := (&groupRig{overall: 8, dialTime: 10 * time.Millisecond}).start(t)
			far := &groupLoad{route: "far", callers: 2, hold: 100 * time.Millisecond}
			near := groupLoads("near", 2, 6, 100*time.Millisecond, 0)
			r.run(time.Second, near...)
			r.run(20*time.Second, slices.Concat(near, groupLoads("silent", silent, 1, 0, 0), []*groupLoad{far})...)
			if far.failed > 0 || far.worstWait > 10*time.Second {
				t.Errorf("%d served, %d failed, worst wait %v, with dials of 1s", far.served, far.failed, far.worstWait)
			}
		})
	}
}

func TestGroupServesEveryWorkingRouteAtAnySizeAndTiming(t *testing.T) {
	for seed := range uint64(16) {
		groupCase(t, fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 1))
			overall, routes := 1<<random.IntN(5), 1+random.IntN(12)
			dial, hold := time.Millisecond<<random.IntN(9), 20*time.Millisecond<<random.IntN(5)
			r := (&groupRig{overall: overall, perRoute: 1 + random.IntN(overall), dialTime: dial, closeTime: dial * time.Duration(random.IntN(2)),
				tune: func(c *groupConfig) { c.Route.MinIdle = random.IntN(2) }}).start(t)
			working := groupLoads("route", routes, 1+random.IntN(4), hold, hold*time.Duration(random.IntN(4)))
			down := slices.Concat(groupLoads("dead", random.IntN(3), 1, 0, time.Second), groupLoads("silent", random.IntN(3), 1, 0, 0))
			// Each route may have to wait for every other to have its turn, and then for its own callers.
			turn := 2*time.Second + 2*dial + 2*hold
			bound := turn*time.Duration(1+(routes+len(down))/overall) + 5*hold
			for _, l := range slices.Concat(working, down) {
				l.patience = 2 * bound
			}
			r.run(2*bound, slices.Concat(working, down)...)
			if served, failed, worst := groupOutcome(working); failed > 0 || worst > bound {
				t.Errorf("cap %d, %d routes and %d down, dial %v, hold %v: %d served, %d failed, worst wait %v, want at most %v",
					overall, routes, len(down), dial, hold, served, failed, worst, bound)
			}
		})
	}
}

func TestGroupDropsUnusedRoutesAndKeepsTheirTotals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := (&groupRig{overall: 20, perRoute: 4, tune: func(c *groupConfig) {
			c.DropAfter, c.Route.MinIdle, c.Route.Heartbeat = time.Minute, 1, 5*time.Second
			c.Route.Ping = func(context.Context, *groupConn) error { return nil }
		}}).start(t)
		r.hold("unused", 2)()
		unused := r.route("unused")
		defer r.hold("held", 1)()
		_, resizeErr := r.route("resized").ResizePool(t.Context(), 2)
		if err := cmp.Or(resizeErr, r.route("stopped").SetCircuitBreaker(t.Context(), wm.CircuitOpen)); err != nil {
			t.Fatal(err)
		}
		for elapsed := time.Duration(0); elapsed < 2*time.Minute; elapsed += 10 * time.Second {
			if elapsed < time.Minute && !slices.Contains(r.routeNames(), "unused") {
				t.Errorf("dropped after %v", elapsed)
			}
			r.hold("used", 1)()
			time.Sleep(10 * time.Second)
		}

		if got, want := r.routeNames(), []string{"held", "resized", "stopped", "used"}; !slices.Equal(got, want) {
			t.Errorf("routes: got %v, want %v", got, want)
		}
		if _, err := unused.CurrentWatermark(t.Context()); !errors.Is(err, pool.ErrClosed) || r.connections("unused") != 0 {
			t.Errorf("the dropped route has %d connections, and answers %v", r.connections("unused"), err)
		}
		if got := r.Stats().Acquires; got != 15 {
			t.Errorf("%d acquires in the totals, want 15", got)
		}
		r.hold("unused", 4)()
	})
}

func TestGroupKeepsARouteThatIsCalledInVain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := (&groupRig{overall: 4, tune: func(c *groupConfig) { c.DropAfter, c.Route.DisableBreaker = time.Minute, true }}).start(t)
		dead := r.route("dead")
		r.run(3*time.Minute, &groupLoad{route: "dead", callers: 1, pause: 5 * time.Second})
		if _, err := dead.CurrentWatermark(t.Context()); err != nil {
			t.Errorf("a route that is called every 5s was dropped: %v", err)
		}
	})
}

// groupGoroutines counts the goroutines of the running bubble that are blocked in
// the pool's code. runtime.NumGoroutine also counts those that are exiting.
func groupGoroutines() (n int) {
	synctest.Wait()
	dump := make([]byte, 1<<22)
	for stack := range strings.SplitSeq(string(dump[:runtime.Stack(dump, true)]), "\n\n") {
		state, frames, _ := strings.Cut(stack, "\n")
		if strings.Contains(state, "(durable)") && strings.Contains(frames, "tidemark/pool.") {
			n++
		}
	}
	return n
}

func TestGroupSpendsNoGoroutineOnAnIdleRoute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const routes = 500
		r := (&groupRig{overall: routes, perRoute: 1}).start(t)
		for i := range routes {
			r.hold(fmt.Sprint(i), 1)()
		}
		time.Sleep(2500 * time.Millisecond)
		if n, idle := groupGoroutines(), r.Stats().IdleConnections; n != 0 || idle != routes {
			t.Errorf("%d goroutines for %d idle connections", n, idle)
		}
		release := r.hold("0", 1)
		go func() { r.hold("0", 1)() }()
		if n := groupGoroutines(); n != 1 {
			t.Errorf("counted %d goroutines, with one caller waiting", n)
		}
		release()
		synctest.Wait()
	})
}

func TestGroupShutdownWakesWaitersAndNamesWhatIsOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := (&groupRig{overall: 3, tune: func(c *groupConfig) { c.Route.LeakThreshold = time.Hour }}).start(t)
		releaseA, releaseB := r.hold("a", 2), r.hold("b", 1)
		woken := make(chan error, 1)
		go func() {
			_, err := r.acquire("c", time.Hour)
			woken <- err
		}()
		synctest.Wait()

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		var left *pool.ShutdownError
		if err := r.Shutdown(ctx); !errors.As(err, &left) || !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("got %v, want a ShutdownError", err)
		}
		if left.Out != 3 || len(left.Holders) != 3 || !strings.Contains(left.Holders[0], "group_test.go") {
			t.Errorf("got %v, want 3 holders in this file", left)
		}
		_, known := r.acquire("a", time.Second)
		_, unknown := r.acquire("new", time.Second)
		_, route := r.Route("a")
		for _, err := range []error{<-woken, known, unknown, route} {
			if !errors.Is(err, pool.ErrClosed) {
				t.Errorf("got %v, want ErrClosed", err)
			}
		}
		releaseA()
		releaseB()
		r.Close()
	})
}

func TestGroupShowsNoPasswordOfARoute(t *testing.T) {
	r := (&groupRig{overall: 1}).start(t)
	for _, route := range []string{
		"redis://app:hunter2@cache:6379/0",
		" https://app:hunter2@cache ",
		"redis://app:hunter2%zz@cache",
		"redis://app:hunter2/x#y@cache",
		"postgres://app@cache/db?password=hunter2",
		"postgres://app:hunter2@cache:5432,other:5432/db",
		"host=cache password=hunter2",
		"host=cache PASSWORD = 'my hunter2' user=app",
		"app:hunter2@tcp(cache:3306)/db",
		"app:hunter2@cache:6379",
	} {
		if name := r.route(route).Stats().Name; strings.Contains(name, "hunter2") || !strings.Contains(name, "cache") {
			t.Errorf("%q is named %q, want its host and not its password", route, name)
		}
	}
}

// The stress tests run in real time, so that the scheduler picks the interleavings.

func groupStress(r *groupRig, seed uint64, calls int) {
	random := rand.New(rand.NewPCG(seed, 0))
	for range calls {
		route := fmt.Sprint("route", random.IntN(1+random.IntN(16)))
		patience := time.Minute
		switch random.IntN(40) {
		case 0:
			route, patience = "dead", time.Millisecond
		case 1:
			route, patience = "silent", time.Millisecond
		case 2, 3, 4:
			patience = time.Duration(random.IntN(300)) * time.Microsecond
		case 5:
			r.Stats()
			r.Observe(pool.Observer{})()
		case 6:
			if p, err := r.Route(route); err == nil {
				_, _ = p.DrainIdleConnections(context.Background(), 0) // fails if the route was just dropped
			}
		}
		lease, err := r.acquire(route, patience)
		if errors.Is(err, pool.ErrClosed) {
			if _, err := r.Route(route); err == nil {
				r.t.Error("an open group said that it is closed")
			}
			return
		}
		if err != nil {
			if patience == time.Minute {
				r.t.Errorf("%s: %v", route, err)
				return
			}
			continue
		}
		r.use(lease.Value(), route, time.Duration(random.IntN(2)*random.IntN(100))*time.Microsecond)
		if random.IntN(10) == 0 {
			lease.Destroy()
		}
		lease.Release()
	}
}

func TestGroupKeepsItsCapsAndLosesNoCapacityUnderStress(t *testing.T) {
	r := (&groupRig{overall: 6, perRoute: 3, closeTime: 20 * time.Microsecond, tune: func(c *groupConfig) {
		c.DropAfter = time.Millisecond
	}}).start(t)
	var wg sync.WaitGroup
	for seed := range uint64(16) {
		wg.Go(func() { groupStress(r, seed, 300) })
	}
	wg.Wait()
	defer r.hold("x", 3)()
	defer r.hold("y", 3)()
}

func TestGroupCloseRacesWithCallersAndDrops(t *testing.T) {
	for round := range uint64(60) {
		r := (&groupRig{overall: 4, perRoute: 2, tune: func(c *groupConfig) { c.DropAfter = time.Nanosecond }}).start(t)
		var wg sync.WaitGroup
		for i := range uint64(8) {
			wg.Go(func() { groupStress(r, round*8+i, 1000) })
		}
		for range 2 {
			wg.Go(func() {
				groupStress(r, round, int(round%12))
				r.Close()
				if n := r.connections(""); n != 0 {
					t.Errorf("Close returned with %d connections left", n)
				}
			})
		}
		wg.Wait()
	}
}

func TestASlowRouteGetsIdleCapacityAndKeepsItsDial(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := (&groupRig{overall: 200, perRoute: 50, dialTime: 40 * ms}).start(t)
		use := func(route string, timeout time.Duration) {
			ctx, cancel := context.WithTimeout(t.Context(), timeout)
			defer cancel()
			l, err := r.Acquire(ctx, route)
			if err != nil {
				t.Errorf("%s: %v", route, err)
			}
			l.Release()
		}
		for i := range 200 {
			use(fmt.Sprint("near", i), time.Second)
		}
		var callers sync.WaitGroup
		for i := range 100 { // Near routes go on needing room while the far one dials.
			if i%20 == 0 {
				callers.Go(func() { use("far", 5*time.Second) })
			}
			callers.Go(func() { use(fmt.Sprint("other", i), time.Second) })
			time.Sleep(100 * ms)
		}
		callers.Wait()
	})
}
