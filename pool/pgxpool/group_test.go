package pgxpool_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/puddle/v2"

	"github.com/tidemark-pool/tidemark/internal/fakepg"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/dashboard"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
	"github.com/tidemark-pool/tidemark/wm"
)

const dropAfter = time.Second

func openGroup(t *testing.T, dsn string, group pgxpool.GroupConfig, edits ...edit) *pgxpool.Group {
	t.Helper()
	config := parse(t, dsn)
	for _, e := range edits {
		e(config)
	}
	g, err := pgxpool.NewGroup(t.Context(), config, group)
	ok(t, err)
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		ok(t, g.Shutdown(ctx))
	})
	return g
}

func keyIsDatabase(_ context.Context, key string, c *pgx.ConnConfig) error {
	c.Database = key
	return nil
}

// A groupRig is a group in virtual time, with an in-memory server for each key.
type groupRig struct {
	*pgxpool.Group
	servers sync.Map
}

func newGroupRig(t *testing.T, limit int, settings string, edits ...edit) *groupRig {
	t.Helper()
	t.Cleanup(func() { pass(time.Minute) })
	r := new(groupRig)
	configure := func(_ context.Context, key string, c *pgx.ConnConfig) error {
		c.Database = key
		r.server(key).Wire(&c.Config)
		return nil
	}
	r.Group = openGroup(t, fakepg.DSN+settings, pgxpool.GroupConfig{MaxConns: limit, Configure: configure, DropAfter: dropAfter}, edits...)
	return r
}

func (r *groupRig) server(key string) *fakepg.Server {
	server, _ := r.servers.LoadOrStore(key, new(fakepg.Server))
	return server.(*fakepg.Server)
}

func (r *groupRig) awaitDrop(t *testing.T) {
	t.Helper()
	pass(2 * dropAfter)
	equal(t, "keys left", keysOf(r.Group), 0)
}

func keysOf(g *pgxpool.Group) int { return len(slices.Collect(g.Pools())) }

// waysToRun returns each way to run a statement on p. They keep the handles that a program would keep.
func waysToRun(t *testing.T, p *pgxpool.Pool) map[string]func(sql string) error {
	ctx, q, db := t.Context(), p.Pipelined(), p.OpenDB()
	t.Cleanup(func() { ok(t, db.Close()) })
	return map[string]func(string) error{
		"Pool":      func(sql string) error { return exec(ctx, p, sql) },
		"Pipelined": func(sql string) error { return second(q.Exec(ctx, sql)) },
		"OpenDB":    func(sql string) error { return second(db.ExecContext(ctx, sql)) },
		"Pipelined.Begin": func(sql string) error {
			// Conn sends BEGIN by itself, which is all that the server in memory understands.
			return pgx.BeginFunc(ctx, q, func(tx pgx.Tx) error { return second(tx.Conn().Exec(ctx, sql)) })
		},
	}
}

func TestGroupPoolsThatAreKeptOutliveTheirKeyButNotTheGroup(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newGroupRig(t, 2, "")
		p := r.Pool("a")
		equal(t, "the same key's pool", r.Pool("a"), p)
		ways := waysToRun(t, p)
		for name, run := range ways {
			ok(t, run(fakepg.Read(0)))
			equal(t, name+": acquires since the drop", p.Stat().AcquireCount(), 1)
			r.awaitDrop(t)
			equal(t, name+": open after the drop", r.server("a").Counts().Open, 0)
		}
		equal(t, "the group's acquires", r.Stats().Acquires, int64(len(ways)))

		r.Close()
		for _, run := range ways {
			is(t, run(fakepg.Read(0)), pool.ErrClosed, puddle.ErrClosedPool)
		}
		for _, p := range []*pgxpool.Pool{p, r.Pool("new")} {
			is(t, p.Ping(t.Context()), pool.ErrClosed, puddle.ErrClosedPool)
			is(t, p.Ready(t.Context()), pool.ErrClosed, puddle.ErrClosedPool)
			is(t, second(p.ResizePool(t.Context(), 1)), pool.ErrClosed, puddle.ErrClosedPool)
			equal(t, "connections", p.Stat().TotalConns(), 0)
			p.Close()
		}
		equal(t, "dials", r.server("a").Counts().Dials, len(ways))
	})
}

func TestGroupCloseFailsWaitersAndAwaitsLoans(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newGroupRig(t, 1, "")
		held := acquire(t, r.Pool("a"))
		var waiters sync.WaitGroup
		for _, key := range []string{"a", "b"} {
			for _, run := range waysToRun(t, r.Pool(key)) {
				waiters.Go(func() { is(t, run("select 1"), pool.ErrClosed) })
			}
		}
		synctest.Wait()
		var left *pool.ShutdownError
		if err := r.Shutdown(within(t, time.Second)); !errors.As(err, &left) || left.Out != 1 {
			t.Errorf("got %v, want one connection still out", err)
		}
		waiters.Wait()
		held.Release()
		r.Close()
		synctest.Wait()
		equal(t, "open", r.server("a").Counts().Open, 0)
	})
}

// The calls are due at the same instant as the group's look for unused keys, so the two race.
func TestGroupDropsFailNoCall(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newGroupRig(t, 100, "")
		var callers sync.WaitGroup
		for i := range 16 {
			p := r.Pool(fmt.Sprint(i))
			ways := waysToRun(t, p)
			callers.Go(func() {
				for _, run := range ways {
					time.Sleep(dropAfter + time.Duration(i%4)*dropAfter/8)
					if err := errors.Join(second(p.CurrentWatermark(t.Context())), run(fakepg.Read(0))); err != nil {
						t.Error(err)
					}
				}
			})
		}
		callers.Wait()
		equal(t, "acquires", r.Stats().Acquires, 16*4)
	})
}

func TestGroupCloseAwaitsTheCancelRequestOfAnUnusedKey(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newGroupRig(t, 2, "")
		fill(t, r.Pool("a"), 1)
		r.server("a").Set(fakepg.Behaviour{RoundTrip: 3 * dropAfter})
		is(t, exec(within(t, ms), r.Pool("a"), "hang"), context.DeadlineExceeded)
		pass(2 * dropAfter)
		var left *pool.ShutdownError
		if err := r.Shutdown(within(t, ms)); !errors.As(err, &left) || left.Pending != 1 {
			t.Errorf("got %v, want the cancel request to be pending", err)
		}
		r.Close()
		r.server("a").Close()
	})
}

func TestGroupPoolsCloseOnlyTheirOwnConnections(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newGroupRig(t, 4, "")
		fill(t, r.Pool("a"), 2)
		fill(t, r.Pool("b"), 1)
		held := acquire(t, r.Pool("a"))
		r.Pool("a").Close()
		ok(t, held.Ping(t.Context()))
		held.Release()
		synctest.Wait()
		equal(t, "open for the key", r.server("a").Counts().Open, 0)
		equal(t, "open for another", r.server("b").Counts().Open, 1)
		ok(t, r.Pool("a").Ping(t.Context()))
	})
}

func TestGroupPoolsGetReadyAtTheLimit(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newGroupRig(t, 2, "")
		release := hold(t, r.Pool("a"), 2)
		ok(t, r.Pool("a").Ready(within(t, ms)))
		release()
		ok(t, r.Pool("b").Ready(within(t, dropAfter/2)))

		r.server("down").Set(fakepg.Behaviour{DialErr: fakepg.ErrRefused})
		is(t, r.Pool("down").Ready(within(t, 3*dropAfter)), context.DeadlineExceeded, fakepg.ErrRefused)
		time.AfterFunc(3*dropAfter, func() { r.server("down").Set(fakepg.Behaviour{}) })
		ok(t, r.Pool("down").Ready(within(t, time.Minute)))
	})
}

func TestGroupRunsEveryHookInOrder(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var log lockedLog
		note := func(hook string, c *pgx.ConnConfig) { fmt.Fprint(&log, hook, " ", c.Database, ";") }
		r := newGroupRig(t, 2, "", func(c *pgxpool.Config) {
			c.BeforeConnect = func(_ context.Context, c *pgx.ConnConfig) error { note("dial", c); return nil }
			c.AfterConnect = func(_ context.Context, c *pgx.Conn) error { note("open", c.Config()); return nil }
			c.PrepareConn = func(_ context.Context, c *pgx.Conn) (bool, error) { note("lend", c.Config()); return true, nil }
			c.AfterRelease = func(c *pgx.Conn) bool { note("back", c.Config()); return true }
			c.BeforeClose = func(c *pgx.Conn) { note("close", c.Config()) }
		})
		for key, run := range map[string]string{"a": "Pool", "b": "Pipelined", "c": "OpenDB"} {
			ok(t, waysToRun(t, r.Pool(key))[run]("select 1"))
			r.awaitDrop(t)
			equal(t, run, log.count(strings.ReplaceAll("dial K;open K;lend K;back K;close K;", "K", key)), 1)
		}
	})
}

func TestGroupTracersGetTheKeysPool(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var tracer recorder[pgxpool.Pool]
		r := newGroupRig(t, 2, "", func(c *pgxpool.Config) { c.ConnConfig.Tracer = &tracer })
		for _, key := range []string{"Pool", "Pipelined", "OpenDB"} {
			tracer.calls = nil
			ok(t, waysToRun(t, r.Pool(key))[key](fakepg.Read(0)))
			equal(t, key, strings.Join(tracer.calls, "; "), "span true <nil>; release true")
			equal(t, key+": the tracer's pool", tracer.pool, r.Pool(key))
		}
	})
}

func TestGroupConfiguresEachDialAfresh(t *testing.T) {
	bubble(t, func(t *testing.T) {
		t.Cleanup(func() { pass(time.Minute) })
		var (
			server     fakepg.Server
			calls      atomic.Int32
			errUnknown = errors.New("no such customer")
		)
		configure := func(_ context.Context, key string, c *pgx.ConnConfig) error {
			if key == "unknown" {
				return errUnknown
			}
			c.RuntimeParams["application_name"] += fmt.Sprint(key, calls.Add(1))
			return nil
		}
		g := openGroup(t, fakepg.DSN, pgxpool.GroupConfig{MaxConns: 1, Configure: configure},
			func(c *pgxpool.Config) { server.Wire(&c.ConnConfig.Config) })
		for i, key := range []string{"a", "a", "b"} {
			is(t, g.Pool("unknown").Ping(t.Context()), errUnknown)
			c := acquire(t, g.Pool(key))
			equal(t, "name", c.Conn().Config().RuntimeParams["application_name"], fmt.Sprint(key, i+1))
			g.Pool(key).Reset()
			c.Release()
		}
		equal(t, "dials", server.Counts().Dials, 3)
	})
}

func TestGroupFailsOverOneKeyAlone(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newGroupRig(t, 8, "pool_max_conns=4")
		for _, key := range []string{"moved", "steady"} {
			r.server(key).Set(fakepg.Behaviour{RoundTrip: ms})
			fill(t, r.Pool(key), 4)
		}
		r.server("moved").DemoteOpen()
		failed := 0
		for range 20 {
			if exec(t.Context(), r.Pool("moved"), fakepg.Write(0)) != nil {
				failed++
			}
			ok(t, exec(t.Context(), r.Pool("steady"), fakepg.Write(0)))
		}
		equal(t, "failed writes", failed, 1)
		equal(t, "dials of the other key", r.server("steady").Counts().Dials, 4)
	})
}

// A connect_timeout protects a lone pool's dial from being cut short. It must not let a key keep the group's room.
func TestGroupTakesRoomBackFromAKeyWhoseDialsHang(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newGroupRig(t, 4, "pool_max_conns=4 connect_timeout=60")
		fill(t, r.Pool("well"), 1)
		r.server("dark").Set(fakepg.Behaviour{Dark: true})
		var callers sync.WaitGroup
		for range 8 {
			callers.Go(func() { is(t, r.Pool("dark").Ping(within(t, 30*time.Second)), context.DeadlineExceeded) })
		}
		r.Pool("well").Reset()
		pass(5 * time.Second)
		ok(t, r.Pool("well").Ping(within(t, 2*time.Second)))
		callers.Wait()
	})
}

func TestGroupCutsSizesToItsLimit(t *testing.T) {
	bubble(t, func(t *testing.T) {
		for _, c := range []struct {
			settings string
			limit    int
			want     string
		}{
			{"pool_preset=payments", 6, "limit 6, capacity 6, idle 6"},
			{"pool_preset=payments", 70, "limit 50, capacity 70, idle 10"},
			{"pool_preset=payments pool_max_conns=3", 70, "limit 3, capacity 3, idle 3"},
			{"pool_max_conns=9 pool_max_capacity=20 pool_min_idle_conns=8", 2, "limit 2, capacity 2, idle 2"},
			{"pool_max_conns=5", math.MaxInt, "limit 5, capacity 5, idle 0"},
		} {
			r := newGroupRig(t, c.limit, c.settings)
			p := r.Pool("a")
			synctest.Wait()
			s := p.Stats()
			equal(t, c.settings, fmt.Sprintf("limit %d, capacity %d, idle %d", s.MaxConnections, s.MaxCapacity, s.IdleConnections), c.want)
			ok(t, r.Pool("b").Ping(t.Context())) // The first key's minimum gives way.
			r.awaitDrop(t)
		}
	})
}

func TestGroupNamesWhatIsWrongInItsConfig(t *testing.T) {
	t.Parallel()
	good := pgxpool.GroupConfig{MaxConns: 4, Configure: keyIsDatabase}
	for word, spoil := range map[string]func(*pgxpool.Config, *pgxpool.GroupConfig){
		"the group's MaxConns": func(_ *pgxpool.Config, g *pgxpool.GroupConfig) { g.MaxConns = 0 },
		"Configure":            func(_ *pgxpool.Config, g *pgxpool.GroupConfig) { g.Configure = nil },
		"DropAfter":            func(_ *pgxpool.Config, g *pgxpool.GroupConfig) { g.DropAfter = -1 },
		"MaxConns must":        func(c *pgxpool.Config, _ *pgxpool.GroupConfig) { c.MaxConns = 0 },
		"MaxCapacity":          func(c *pgxpool.Config, _ *pgxpool.GroupConfig) { c.MaxConns, c.MaxCapacity = 3, 2 },
		"HealthCheckPeriod":    func(c *pgxpool.Config, _ *pgxpool.GroupConfig) { c.HealthCheckPeriod = 0 },
		"AcquireTimeout":       func(c *pgxpool.Config, _ *pgxpool.GroupConfig) { c.AcquireTimeout = -1 },
	} {
		config, group := parse(t, fakepg.DSN), good
		spoil(config, &group)
		mentions(t, second(pgxpool.NewGroup(t.Context(), config, group)), word)
	}
	panics(t, func() { _, _ = pgxpool.NewGroup(t.Context(), new(pgxpool.Config), good) })
}

func TestGroupIsShownAndSteeredByTheDashboard(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newGroupRig(t, 4, "pool_name=customers")
		board, err := dashboard.New(dashboard.Config{Groups: []dashboard.Group{r.Group}, Authorize: func(*http.Request) bool { return true }})
		ok(t, err)
		defer board.Close()
		defer hold(t, r.Pool("acme"), 2)()

		request := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(`{"pool":"customers","route":"acme","action":"open-breaker"}`))
		request.Header.Set("Content-Type", "application/json")
		board.ServeHTTP(httptest.NewRecorder(), request)
		equal(t, "breaker", r.Pool("acme").Stats().Circuit, wm.CircuitOpen)
		ok(t, r.Pool("other").Ping(t.Context()))

		answer := httptest.NewRecorder()
		board.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/?format=json", nil))
		var state struct {
			Pools []struct {
				Name   string
				Routes struct{ Shown []struct{ Name string } }
			}
		}
		ok(t, json.Unmarshal(answer.Body.Bytes(), &state))
		equal(t, "shown", fmt.Sprint(state.Pools), "[{customers {[{acme} {other}]}}]")
	})
}

// It is not parallel, since it measures the whole process. Every key gets a pool. To save time only one in
// ten goes on to a dial, and one in a hundred to a session.
func TestGroupKeepsNothingOfTenThousandKeysUsedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { pass(time.Minute) })
		var server fakepg.Server
		errGone := errors.New("the customer has left")
		configure := func(_ context.Context, key string, c *pgx.ConnConfig) error {
			if strings.HasPrefix(key, "gone") {
				return errGone
			}
			server.Wire(&c.Config)
			return nil
		}
		g := openGroup(t, fakepg.DSN, pgxpool.GroupConfig{MaxConns: 10, Configure: configure, DropAfter: dropAfter})
		use := func(from, to int) (heap int64, goroutines int) {
			for i := from; i < to; i++ {
				switch {
				case i%100 == 0:
					pass(dropAfter)
					ok(t, second(g.Pool(fmt.Sprint(i)).Pipelined().Exec(t.Context(), "select 1")))
				case i%10 == 0:
					is(t, g.Pool(fmt.Sprint("gone", i)).Ping(t.Context()), errGone)
				default:
					g.Pool(fmt.Sprint(i)).Pipelined()
				}
			}
			pass(time.Minute)
			runtime.GC()
			runtime.GC() // The first only sets the contents of sync.Pools aside.
			var m runtime.MemStats
			runtime.ReadMemStats(&m)
			return int64(m.HeapAlloc), runtime.NumGoroutine()
		}
		heap, goroutines := use(-100, 0)
		heapAfter, goroutinesAfter := use(0, 10_000)
		equal(t, "keys", keysOf(g), 0)
		equal(t, "open", server.Counts().Open, 0)
		t.Logf("%d more bytes and %d more goroutines", heapAfter-heap, goroutinesAfter-goroutines)
		if heapAfter-heap > 1<<20 || goroutinesAfter-goroutines > 20 {
			t.Error("the keys have left something behind")
		}
	})
}

func TestGroupPoolsTakeLocalSettingsToTheirOwnDatabase(t *testing.T) {
	t.Parallel()
	g := openGroup(t, postgres.DSN(), pgxpool.GroupConfig{MaxConns: 1, Configure: keyIsDatabase})
	const sql = "select current_database() || '/' || current_setting('app.tenant', true)"
	for _, key := range []string{postgres.Database, postgres.NewDatabase(t).Database} {
		p := g.Pool(key)
		db := p.OpenDB()
		defer db.Close()
		as := func(tenant string) context.Context { return pgxpool.WithLocal(t.Context(), "app.tenant", tenant) }
		var got [4]string
		ok(t, p.QueryRow(as("pool"), sql).Scan(&got[0]))
		ok(t, p.Pipelined().QueryRow(as("pipelined"), sql).Scan(&got[1]))
		ok(t, db.QueryRowContext(as("db"), sql).Scan(&got[2]))
		ok(t, p.QueryRow(t.Context(), sql).Scan(&got[3]))
		equal(t, "seen", got, [4]string{key + "/pool", key + "/pipelined", key + "/db", key + "/"})
	}
}

func TestGroupPipelinesForAKeyThatWasDropped(t *testing.T) {
	t.Parallel()
	g := openGroup(t, postgres.DSN(), pgxpool.GroupConfig{MaxConns: 1, Configure: keyIsDatabase, DropAfter: 20 * ms})
	p := g.Pool(postgres.Database)
	q := p.Pipelined()
	for range 2 {
		eventually(t, "the key is dropped", func() bool { return keysOf(g) == 0 })
		before := g.Stats().SharedStatements
		eventually(t, "statements share a connection", func() bool {
			held := acquire(t, p)
			var callers sync.WaitGroup
			for _, tenant := range []string{"a", "b", "c"} {
				callers.Go(func() {
					var got string
					err := q.QueryRow(pgxpool.WithLocal(t.Context(), "app.tenant", tenant), "select current_setting('app.tenant')").Scan(&got)
					equal(t, "tenant and error", fmt.Sprint(got, err), tenant+"<nil>")
				})
			}
			eventually(t, "the callers wait", func() bool { return p.Stats().WaitingRequests == 3 })
			held.Release()
			callers.Wait()
			return g.Stats().SharedStatements > before
		})
	}
}
