package bench_test

import (
	"context"
	"flag"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	upstream "github.com/jackc/pgx/v5/pgxpool"

	"github.com/tidemark-pool/tidemark/bench/cycle"
	"github.com/tidemark-pool/tidemark/internal/fakepg"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

var allShapes = flag.Bool("all-shapes", false, "run BenchmarkHook on every shape and on a large pool, not only on two shapes")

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
		{name: "High", ours: func(*pgxpool.Config) {}, priority: pool.High},
		{name: "Low", ours: func(*pgxpool.Config) {}, priority: pool.Low},
	}
}

// A cycle sends nothing, so the server is one in memory, which has room for a large pool.
func BenchmarkHook(b *testing.B) {
	shapes := slices.DeleteFunc(append(cycle.Shapes(), cycle.Shape{Name: "large", Conns: 2000, Callers: 1}), func(s cycle.Shape) bool {
		return !*allShapes && s.Name != "one" && s.Name != "crowd"
	})
	server := new(fakepg.Server)
	defer server.Close()
	for _, h := range hooks() {
		subjects := []cycle.Subject{{Name: "tidemark", Run: func(b *testing.B, shape cycle.Shape) { h.timeOurs(b, shape, server) }}}
		if h.theirs != nil {
			subjects = append(subjects, cycle.Subject{Name: "pgxpool", Run: func(b *testing.B, shape cycle.Shape) { h.timeTheirs(b, shape, server) }})
		}
		b.Run("hook="+h.name, func(b *testing.B) { cycle.RunAll(b, shapes, subjects...) })
	}
}

const inMemory = "host=127.0.0.1 sslmode=disable"

func (h hook) timeOurs(b *testing.B, shape cycle.Shape, server *fakepg.Server) {
	config, err := pgxpool.ParseConfig(inMemory)
	check(b, err)
	server.Wire(&config.ConnConfig.Config)
	config.MaxConns = int32(shape.Conns)
	h.ours(config)
	p, err := pgxpool.NewWithConfig(b.Context(), config)
	check(b, err)
	b.Cleanup(p.Close)
	if h.priority != pool.Normal {
		shape.Context = func(ctx context.Context) context.Context { return pool.WithPriority(ctx, h.priority) }
	}
	cycle.Time(b, shape, func(ctx context.Context) (*pgxpool.Conn, error) { return p.Acquire(ctx) }, (*pgxpool.Conn).Release)
}

func (h hook) timeTheirs(b *testing.B, shape cycle.Shape, server *fakepg.Server) {
	config, err := upstream.ParseConfig(inMemory)
	check(b, err)
	server.Wire(&config.ConnConfig.Config)
	config.MaxConns = int32(shape.Conns)
	h.theirs(config)
	p, err := upstream.NewWithConfig(b.Context(), config)
	check(b, err)
	b.Cleanup(p.Close)
	cycle.Time(b, shape, func(ctx context.Context) (*upstream.Conn, error) { return p.Acquire(ctx) }, (*upstream.Conn).Release)
}

func never[P any](context.Context, P) bool { return false }

// An idleTracer is written for pgx's pool, as the tracers in use are. No query is run.
type idleTracer struct{ pgx.QueryTracer }

func (idleTracer) TraceAcquireStart(ctx context.Context, _ *upstream.Pool, _ upstream.TraceAcquireStartData) context.Context {
	return ctx
}
func (idleTracer) TraceAcquireEnd(context.Context, *upstream.Pool, upstream.TraceAcquireEndData) {}
func (idleTracer) TraceRelease(*upstream.Pool, upstream.TraceReleaseData)                        {}
