package sim

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/bench/load"
	"github.com/tidemark-pool/tidemark/internal/faultproxy"
	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
	"github.com/tidemark-pool/tidemark/wm"
)

var (
	onPostgres = flag.Bool("postgres", false, "compare the limit found with the best size, on a throwaway PostgreSQL")
	roundTrip  = flag.Duration("roundtrip", 10*time.Millisecond, "the network's share of each query there")
)

// This runs in real time, for about three minutes, and needs a quiet machine.
// The best size is the smallest that gives 95% of the highest throughput.
func TestReportOnPostgreSQL(t *testing.T) {
	if !*onPostgres {
		t.Skip("a report, not a check: give -postgres")
	}
	server := testserver.NewPostgres(t, testserver.PostgresOptions{})
	proxy := faultproxy.New(t, server.Addr())
	proxy.SetLatency(*roundTrip)
	dsn, capacity := server.Via(proxy.Addr()).DSN(), min(24*runtime.NumCPU(), 90)

	rates := map[int]float64{}
	for size := 1; size <= capacity; size += max(1, size/5) {
		rates[size], _ = saturate(t, fmt.Sprintf("%s&pool_max_conns=%d", dsn, size), 2*capacity, 4*time.Second)
		t.Logf("fixed at %2d: %4.0f queries/s", size, rates[size])
	}
	sizes, highest := slices.Sorted(maps.Keys(rates)), slices.Max(slices.Collect(maps.Values(rates)))
	best := sizes[slices.IndexFunc(sizes, func(size int) bool { return rates[size] >= 0.95*highest })]

	rate, limit := saturate(t, fmt.Sprintf("%s&pool_max_conns=1&pool_max_capacity=%d&pool_watermarks=on", dsn, capacity), 2*capacity, 2*time.Minute)
	t.Logf("best size %d; the controller ended at %d of a possible %d, with %.0f%% of the highest throughput", best, limit, capacity, 100*rate/highest)
}

// saturate sends CPU-bound queries, and returns the throughput of the second half and the last limit.
func saturate(t *testing.T, dsn string, callers int, lasts time.Duration) (rate float64, limit int) {
	t.Helper()
	cfg, err := pgxpool.ParseConfig(dsn)
	if err != nil {
		t.Fatal(err)
	}
	generator := load.Start(time.Minute)
	cfg.OnEvent = func(e wm.Event) {
		if e.Kind == wm.EventResize {
			t.Logf("%5.1f s: limit %d: %s", e.Time.Sub(generator.Origin).Seconds(), e.Count, e.Reason)
		}
	}
	p, err := pgxpool.NewWithConfig(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	ctx, stop := context.WithTimeout(t.Context(), lasts)
	defer stop()
	results := generator.Callers(ctx, callers, 0, lasts, func(ctx context.Context, _ func()) error {
		_, err := p.Exec(ctx, "select count(md5(i::text)) from generate_series(1, 8000) i")
		return err
	})
	mark, err := p.CurrentWatermark(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return float64(len(results.Served().EndedIn(lasts/2, lasts))) / (lasts / 2).Seconds(), mark.MaxConnections
}
