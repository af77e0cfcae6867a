package integration_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidemark-pool/tidemark/internal/poll"
	"github.com/tidemark-pool/tidemark/internal/testserver"
)

func TestPipelinedBehindPgBouncerEachCallerGetsItsOwnResult(t *testing.T) {
	pg := testserver.NewPostgres(t, testserver.PostgresOptions{})
	for _, mode := range []string{"exec", "cache_describe"} {
		t.Run(mode, func(t *testing.T) {
			// Callers share the pool's connections, and those share the server's.
			p := newPool(t, pg.NewPgBouncer(t, 2).DSN("default_query_exec_mode="+mode, "pool_max_conns=4"))
			q := p.Pipelined()
			var results outcomes
			var turn atomic.Int64
			stop := repeat(t, 40, func(ctx context.Context) {
				sent, got := turn.Add(1), int64(0)
				ask := func(db interface {
					QueryRow(context.Context, string, ...any) pgx.Row
				}) error {
					return db.QueryRow(ctx, "select $1::bigint / sign($1 % 10)::int", sent).Scan(&got)
				}
				var err error
				switch sent % 50 {
				case 1:
					err = pgx.BeginFunc(ctx, q, func(tx pgx.Tx) error { return ask(tx) })
				case 2:
					var cancel context.CancelFunc
					ctx, cancel = context.WithCancel(ctx)
					defer time.AfterFunc(time.Duration(sent%40)*100*time.Microsecond, cancel).Stop()
					fallthrough
				default:
					err = ask(q)
				}
				var failure interface{ SQLState() string }
				switch {
				case sent%10 == 0 && errors.As(err, &failure) && failure.SQLState() == "22012", sent%50 == 2 && errors.Is(err, context.Canceled):
					err = nil
				case err == nil && got != sent:
					err = fmt.Errorf("asked for %d and got %d", sent, got)
				}
				results.record(err)
			})
			poll.Until(t, "5,000 statements have run", func() bool { return results.total() >= 5000 })
			stop()
			results.wantNoFailure(t, "callers, their own errors aside")
		})
	}
}
