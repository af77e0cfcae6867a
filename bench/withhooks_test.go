package bench_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"flag"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	upstream "github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/tidemark-pool/tidemark/bench/cycle"
	"github.com/tidemark-pool/tidemark/internal/fakepg"
	"github.com/tidemark-pool/tidemark/internal/sqlsuite"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

var allShapes = flag.Bool("all-shapes", false, "run BenchmarkDB and BenchmarkHook on every shape and on a large pool, not only on two shapes")

// A hook is a feature that touches every cycle. Each does as little as it can.
type hook struct {
	name     string
	ours     func(*pgxpool.Config)
	theirs   func(*upstream.Config) // nil if pgx's pool has nothing like it
	priority pool.Priority
}

func hooks() []hook {
	prepare := func(context.Context, *pgx.Conn) (bool, error) { return true, nil }
	keep := func(*pgx.Conn) bool { return true }
	return []hook{
		{
			name:   "PrepareConn", // BeforeAcquire takes the same path in both pools.
			ours:   func(c *pgxpool.Config) { c.PrepareConn = prepare },
			theirs: func(c *upstream.Config) { c.PrepareConn = prepare },
		},
		{
			name:   "ShouldPing",
			ours:   func(c *pgxpool.Config) { c.ShouldPing = never[pgxpool.ShouldPingParams] },
			theirs: func(c *upstream.Config) { c.ShouldPing = never[upstream.ShouldPingParams] },
		},
		{
			name:   "AfterRelease",
			ours:   func(c *pgxpool.Config) { c.AfterRelease = keep },
			theirs: func(c *upstream.Config) { c.AfterRelease = keep },
		},
		{
			name:   "Tracer",
			ours:   func(c *pgxpool.Config) { c.ConnConfig.Tracer = idleTracer{} },
			theirs: func(c *upstream.Config) { c.ConnConfig.Tracer = idleTracer{} },
		},
		{name: "AcquireTimeout+Heartbeat", ours: func(c *pgxpool.Config) { c.AcquireTimeout, c.Heartbeat = time.Minute, time.Second }},
		{name: "LeakThreshold", ours: func(c *pgxpool.Config) { c.LeakThreshold = time.Minute }},
		// Once a program has used a priority, every acquire looks for one. So these come last, and so does this file.
		{name: "High", priority: pool.High},
		{name: "Low", priority: pool.Low},
	}
}

func featureShapes() []cycle.Shape {
	return slices.DeleteFunc(append(cycle.Shapes(), cycle.Shape{Name: "large", Conns: 2000, Callers: 1}), func(s cycle.Shape) bool {
		return !*allShapes && s.Name != "one" && s.Name != "crowd"
	})
}

// BenchmarkDB times DB.Conn and Close, for each way to a DB on pgx's driver.
func BenchmarkDB(b *testing.B) {
	server := new(fakepg.Server)
	defer server.Close()
	connector := func(b *testing.B) driver.Connector {
		config, err := pgx.ParseConfig(inMemory)
		check(b, err)
		server.Wire(&config.Config)
		return stdlib.GetConnector(*config)
	}
	subject := func(name string, open func(b *testing.B, conns int) *sql.DB) cycle.Subject {
		return cycle.Subject{Name: name, Run: func(b *testing.B, shape cycle.Shape) {
			db := open(b, shape.Conns)
			defer db.Close()
			cycle.Time(b, shape, db.Conn, func(c *sql.Conn) { _ = c.Close() })
		}}
	}
	cycle.RunAll(b, featureShapes(),
		subject("tidemark", func(b *testing.B, n int) *sql.DB { return sqlsuite.Pooled.Open(b, connector(b), n) }),
		subject("sql", func(b *testing.B, n int) *sql.DB { return sqlsuite.Plain.Open(b, connector(b), n) }),
		subject("OpenDB", func(b *testing.B, n int) *sql.DB { return hook{}.openOurs(b, n, server).OpenDB() }),
		subject("OpenDBFromPool", func(b *testing.B, n int) *sql.DB { return stdlib.OpenDBFromPool(hook{}.openTheirs(b, n, server)) }),
	)
}

func BenchmarkHook(b *testing.B) {
	server := new(fakepg.Server)
	defer server.Close()
	for _, h := range hooks() {
		subjects := []cycle.Subject{{Name: "tidemark", Run: func(b *testing.B, shape cycle.Shape) {
			p := h.openOurs(b, shape.Conns, server)
			if h.priority != pool.Normal {
				shape.Context = func(ctx context.Context) context.Context { return pool.WithPriority(ctx, h.priority) }
			}
			cycle.Time(b, shape, func(ctx context.Context) (*pgxpool.Conn, error) { return p.Acquire(ctx) }, (*pgxpool.Conn).Release)
		}}}
		if h.theirs != nil {
			subjects = append(subjects, cycle.Subject{Name: "pgxpool", Run: func(b *testing.B, shape cycle.Shape) {
				p := h.openTheirs(b, shape.Conns, server)
				cycle.Time(b, shape, func(ctx context.Context) (*upstream.Conn, error) { return p.Acquire(ctx) }, (*upstream.Conn).Release)
			}})
		}
		b.Run("hook="+h.name, func(b *testing.B) { cycle.RunAll(b, featureShapes(), subjects...) })
	}
}

// A cycle sends nothing, so the server is one in memory, which has room for a large pool.
const inMemory = "host=127.0.0.1 sslmode=disable"

func (h hook) openOurs(b *testing.B, conns int, server *fakepg.Server) *pgxpool.Pool {
	config, err := pgxpool.ParseConfig(inMemory)
	check(b, err)
	server.Wire(&config.ConnConfig.Config)
	if config.MaxConns = int32(conns); h.ours != nil {
		h.ours(config)
	}
	p, err := pgxpool.NewWithConfig(b.Context(), config)
	check(b, err)
	b.Cleanup(p.Close)
	return p
}

func (h hook) openTheirs(b *testing.B, conns int, server *fakepg.Server) *upstream.Pool {
	config, err := upstream.ParseConfig(inMemory)
	check(b, err)
	server.Wire(&config.ConnConfig.Config)
	if config.MaxConns = int32(conns); h.theirs != nil {
		h.theirs(config)
	}
	p, err := upstream.NewWithConfig(b.Context(), config)
	check(b, err)
	b.Cleanup(p.Close)
	return p
}

func never[P any](context.Context, P) bool { return false }

// An idleTracer is written for pgx's pool, as the tracers in use are. No query is run.
type idleTracer struct{ pgx.QueryTracer }

func (idleTracer) TraceAcquireStart(ctx context.Context, _ *upstream.Pool, _ upstream.TraceAcquireStartData) context.Context {
	return ctx
}
func (idleTracer) TraceAcquireEnd(context.Context, *upstream.Pool, upstream.TraceAcquireEndData) {}
func (idleTracer) TraceRelease(*upstream.Pool, upstream.TraceReleaseData)                        {}
