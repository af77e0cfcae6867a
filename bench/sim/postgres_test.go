package sim

import (
	"context"
	"flag"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidemark-pool/tidemark/bench/load"
	"github.com/tidemark-pool/tidemark/internal/faultproxy"
	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
	"github.com/tidemark-pool/tidemark/wm"
)

var (
	onPostgres = flag.Bool("postgres", false, "compare the controller with the best fixed size, on a throwaway PostgreSQL")
	roundTrip  = flag.Duration("roundtrip", 20*time.Millisecond, "the network's share of each query there")
)

// All the pools together have at most pgCapacity connections, and pgCallers callers.
const pgCapacity, pgCallers = 90, 200

var pgWorkloads = []struct{ name, query string }{
	{"cpu", "select count(md5(i::text)) from generate_series(1, 8000) i"},
	// One statement in ten is heavy. The scheduler lets the others pass.
	{"mixed", "select count(md5(i::text)) from generate_series(1, case when random() < 0.1 then 60000 else 1 end) i"},
	{"hot_row", "with locked as (update hot set n = n + 1 returning n) select pg_sleep(0.001) from locked"},
}

// This runs in real time, for about thirteen minutes, and needs a quiet machine.
func TestReportOnPostgreSQL(t *testing.T) {
	if !*onPostgres {
		t.Skip("a report, not a check: give -postgres")
	}
	server := testserver.NewPostgres(t, testserver.PostgresOptions{})
	conn, err := pgx.Connect(t.Context(), server.DSN())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(context.Background())
	if _, err := conn.Exec(t.Context(), "create table hot as select 0 n"); err != nil {
		t.Fatal(err)
	}
	proxy := faultproxy.New(t, server.Addr())
	proxy.SetLatency(*roundTrip)
	dsn := server.Via(proxy.Addr()).DSN()

	for _, w := range pgWorkloads {
		t.Run(w.name, func(t *testing.T) {
			fixed := func(t *testing.T, size int, lasts time.Duration) float64 {
				t.Helper()
				rate, _ := saturate(t, fmt.Sprintf("%s&pool_max_conns=%d", dsn, size), w.query, 1, lasts)
				return rate
			}
			best, highest := 0, 0.0
			for _, size := range []int{5, 8, 12, 16, 22, 30, 45, pgCapacity} {
				rate := fixed(t, size, 6*time.Second)
				if t.Logf("fixed at %2d: %4.0f queries/s", size, rate); rate > highest {
					best, highest = size, rate
				}
			}
			for _, pools := range []int{1, 5} {
				for _, from := range []int{1, pgCapacity / pools} {
					t.Run(fmt.Sprintf("%d_from_%d", pools, from), func(t *testing.T) {
						settings := fmt.Sprintf("%s&pool_max_conns=%d&pool_max_capacity=%d&pool_watermarks=on", dsn, from, pgCapacity/pools)
						rate, limit := saturate(t, settings, w.query, pools, 45*time.Second)
						// The best size is measured again beside each run, since a machine's speed drifts.
						t.Logf("%4.0f queries/s, %3.0f%% of a pool fixed at %d; the limits end at %d in all",
							rate, 100*rate/fixed(t, best, 9*time.Second), best, limit)
					})
				}
			}
		})
	}
}

// This runs in real time, for half a minute.
func TestReportOnSlowStatementsOnPostgreSQL(t *testing.T) {
	if !*onPostgres {
		t.Skip("a report, not a check: give -postgres")
	}
	const turnsAt, settled, lasts = 5 * time.Second, 10 * time.Second, 30 * time.Second
	dsn := testserver.NewPostgres(t, testserver.PostgresOptions{}).DSN()
	for _, from := range []int{4, 10} {
		t.Run(fmt.Sprint("from_", from), func(t *testing.T) {
			t.Parallel()
			p, err := pgxpool.New(t.Context(), fmt.Sprintf("%s&pool_max_conns=%d&pool_max_capacity=32&pool_watermarks=on", dsn, from))
			if err != nil {
				t.Fatal(err)
			}
			defer p.Close()
			generator := load.Start(time.Minute)
			var calls atomic.Int64
			results := generator.Run(t.Context(), load.Poisson(1, load.Steady(100, lasts)), func(ctx context.Context, _ func()) error {
				query, timeout := "select 1", 500*time.Millisecond
				if calls.Add(1)%10 == 0 && generator.Now() >= turnsAt {
					query, timeout = "select pg_sleep(2)", time.Minute
				}
				ctx, cancel := context.WithTimeout(ctx, timeout)
				defer cancel()
				_, err := p.Exec(ctx, query)
				return err
			})
			stats, late := p.Stats(), len(results.PlannedIn(settled, lasts).Failed())
			t.Logf("%d calls failed, %d of them late; the limit ends at %d; holds are %+v", len(results.Failed()), late, stats.MaxConnections, stats.PresentHold)
			if late > 0 {
				t.Fail()
			}
		})
	}
}

// saturate keeps some pools busy with a query. It returns their throughput in the last third of the time, and the sum of their limits at the end.
func saturate(t *testing.T, dsn, query string, pools int, lasts time.Duration) (rate float64, limits int) {
	t.Helper()
	generator := load.Start(time.Minute)
	var (
		running sync.WaitGroup
		mu      sync.Mutex
	)
	defer running.Wait()
	for i := range pools {
		cfg, err := pgxpool.ParseConfig(dsn)
		if err != nil {
			t.Fatal(err)
		}
		cfg.OnEvent = func(e wm.Event) {
			if *showEvents && i == 0 && e.Kind == wm.EventResize {
				t.Logf("%5.1f s: limit %d: %s", e.Time.Sub(generator.Origin).Seconds(), e.Count, e.Reason)
			}
		}
		p, err := pgxpool.NewWithConfig(t.Context(), cfg)
		if err != nil {
			t.Fatal(err)
		}
		running.Go(func() {
			defer p.Close()
			results := generator.Callers(t.Context(), pgCallers/pools, 0, lasts, func(ctx context.Context, _ func()) error {
				_, err := p.Exec(ctx, query)
				return err
			})
			if failed := results.Failed(); len(failed) > 0 {
				t.Errorf("%d queries failed, the first with %v", len(failed), failed[0].Err)
			}
			mu.Lock()
			defer mu.Unlock()
			rate += float64(len(results.Served().EndedIn(lasts*2/3, lasts))) / (lasts / 3).Seconds()
			limits += p.Stats().MaxConnections
		})
	}
	running.Wait()
	return rate, limits
}
