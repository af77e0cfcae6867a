package pipelining

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime"
	"slices"
	"sync"
	"time"

	upstream "github.com/jackc/pgx/v5/pgxpool"

	"github.com/tidemark-pool/tidemark/bench/load"
	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

// No request comes near this deadline. It is there for its cost.
const deadline = time.Minute

// ServerOptions are those of a server on which every shape can run.
var ServerOptions = testserver.PostgresOptions{TLS: true, Settings: map[string]string{"fsync": "on", "max_connections": "200"}}

// A Plan says how long each pool runs a shape: Turns times, for Turn each, after one turn to warm up.
type Plan struct {
	Turns int
	Turn  time.Duration
}

// Print compares the pools on each shape, and writes a table.
func (p Plan) Print(ctx context.Context, out io.Writer, server *testserver.Postgres, shapes []Shape) error {
	if err := server.Exec(schema); err != nil {
		return err
	}
	if slices.ContainsFunc(shapes, func(s Shape) bool { return s.tenancy != nil }) {
		if err := server.Exec(tenantSchema); err != nil {
			return err
		}
	}
	fmt.Fprintf(out, "%d connections. Each pair is pgxpool | Pipelined, and CPU is the client's.\n%-41s %15s %6s %15s %13s %11s\n",
		Conns, "", "requests/s", "ratio", "p99 ms", "CPU µs each", "allocs each")
	for _, s := range shapes {
		sides, err := p.compare(ctx, server, s)
		if err != nil {
			return fmt.Errorf("%s: %w", s.Name, err)
		}
		a, b := &sides[0], &sides[1]
		fmt.Fprintf(out, "%-41s %6.0f | %6.0f %5.2fx %6.1f | %6.1f %5.1f | %5.1f %4.1f | %4.1f\n", s.Name,
			a.rate(), b.rate(), b.rate()/a.rate(), a.p99(), b.p99(),
			a.each(a.cpu.Seconds()*1e6), b.each(b.cpu.Seconds()*1e6), a.each(float64(a.allocs)), b.each(float64(b.allocs)))
	}
	return nil
}

// A tally adds up one pool's turns.
type tally struct {
	latencies []time.Duration
	took, cpu time.Duration
	allocs    uint64
}

func (t *tally) rate() float64              { return float64(len(t.latencies)) / t.took.Seconds() }
func (t *tally) each(total float64) float64 { return total / float64(len(t.latencies)) }

func (t *tally) p99() float64 {
	slices.Sort(t.latencies)
	return t.latencies[len(t.latencies)*99/100].Seconds() * 1000
}

func (p Plan) compare(ctx context.Context, server *testserver.Postgres, s Shape) (sides [2]tally, err error) {
	dsn := server.DSN
	if s.TLS {
		dsn = server.TLSDSN
	}
	if s.PgBouncer {
		bouncer, err := server.StartPgBouncer(Conns)
		if err != nil {
			return sides, err
		}
		defer bouncer.Close()
		// Of the modes that PgBouncer 1.18 can serve, this is pgx's fastest.
		dsn = func(params ...string) string {
			return bouncer.DSN(append(params, "default_query_exec_mode=cache_describe")...)
		}
	}
	if s.tenancy != nil {
		dsn = func(params ...string) string { return server.DSN(append(params, tenantRole)...) }
	}
	size := func(n int) string { return dsn(fmt.Sprint("pool_max_conns=", n), fmt.Sprint("pool_min_conns=", n)) }
	theirConns, ourConns := cmp.Or(s.TheirConns, Conns), cmp.Or(s.OurConns, Conns)
	theirConfig, theirErr := upstream.ParseConfig(size(theirConns))
	ourConfig, ourErr := pgxpool.ParseConfig(size(ourConns))
	if err := errors.Join(theirErr, ourErr); err != nil {
		return sides, err
	}
	theirConfig.ConnConfig.DialFunc, ourConfig.ConnConfig.DialFunc = s.dial, s.dial
	if s.tenancy != nil {
		s.tenancy.configure(theirConfig)
	}
	theirs, err := upstream.NewWithConfig(ctx, theirConfig)
	if err != nil {
		return sides, err
	}
	defer theirs.Close()
	ours, err := pgxpool.NewWithConfig(ctx, ourConfig)
	if err != nil {
		return sides, err
	}
	defer ours.Close()
	if err := errors.Join(fill(ctx, theirs.Acquire, theirConns), fill(ctx, ours.Acquire, ourConns)); err != nil {
		return sides, err
	}

	pools := [2]database{theirs, ours.Pipelined()}
	if s.tenancy != nil {
		var closeAll func()
		pools, closeAll = s.tenancy.sides(theirs, ours)
		defer closeAll()
	}
	return p.takeTurns(ctx, s, pools)
}

func (p Plan) takeTurns(ctx context.Context, s Shape, pools [2]database) (sides [2]tally, err error) {
	for turn := range 1 + p.Turns {
		if turn == 1 {
			sides = [2]tally{}
		}
		for _, side := range [2]int{turn % 2, 1 - turn%2} {
			if err := sides[side].add(ctx, s, pools[side], p.Turn); err != nil {
				return sides, err
			}
		}
	}
	return sides, nil
}

// fill returns once a pool has n connections open.
func fill[C interface{ Release() }](ctx context.Context, acquire func(context.Context) (C, error), n int) error {
	for range n {
		conn, err := acquire(ctx)
		if err != nil {
			return err
		}
		defer conn.Release()
	}
	return nil
}

func (s Shape) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil || s.RoundTrip == 0 {
		return conn, err
	}
	return distant{conn, s.RoundTrip}, nil
}

type distant struct {
	net.Conn
	roundTrip time.Duration
}

func (d distant) Write(b []byte) (int, error) {
	time.Sleep(d.roundTrip)
	return d.Conn.Write(b)
}

// add runs one turn, which lasts until its last request has ended.
func (t *tally) add(ctx context.Context, s Shape, db database, length time.Duration) error {
	run := s.closedLoop
	if s.Rate > 0 {
		run = s.openLoop
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	began, cpu := time.Now(), cpuTime()
	latencies, err := run(ctx, db, length)
	t.took, t.cpu = t.took+time.Since(began), t.cpu+cpuTime()-cpu
	runtime.ReadMemStats(&after)
	t.allocs += after.Mallocs - before.Mallocs
	t.latencies = append(t.latencies, latencies...)
	return err
}

// closedLoop keeps less than [load.Generator.Callers] does, whose records would slow the faster pool.
func (s Shape) closedLoop(ctx context.Context, db database, length time.Duration) ([]time.Duration, error) {
	latencies, errs := make([][]time.Duration, s.Callers), make([]error, s.Callers)
	until := time.Now().Add(length)
	var callers sync.WaitGroup
	for i := range s.Callers {
		callers.Go(func() {
			own, stop := context.WithCancel(ctx) // as a server's requests have no parent to contend for
			defer stop()
			var took []time.Duration
			for n, now := 7919*i, time.Now(); errs[i] == nil && (took == nil || now.Before(until)); n++ {
				ctx, cancel := context.WithDeadline(own, now.Add(deadline))
				if err := s.request(ctx, db, n); err != nil {
					errs[i] = err
				}
				cancel()
				began := now
				now = time.Now()
				took = append(took, now.Sub(began))
			}
			latencies[i] = took
		})
	}
	callers.Wait()
	return slices.Concat(latencies...), cmp.Or(errs...)
}

func (s Shape) openLoop(ctx context.Context, db database, length time.Duration) (latencies []time.Duration, err error) {
	trace := load.Poisson(1, load.Steady(s.Rate, length))
	results := load.Start(deadline).Run(ctx, trace, func(ctx context.Context, _ func()) error {
		return s.request(ctx, db, time.Now().Nanosecond())
	})
	for _, r := range results {
		latencies, err = append(latencies, r.Latency()), cmp.Or(err, r.Err)
	}
	return latencies, cmp.Or(err, ctx.Err())
}
