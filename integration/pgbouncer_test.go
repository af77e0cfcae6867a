package integration_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/internal/faultproxy"
	"github.com/tidemark-pool/tidemark/internal/poll"
	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

func TestBehindPgBouncerNoCancelReachesAnotherCallersQuery(t *testing.T) {
	pg := testserver.NewPostgres(t, testserver.PostgresOptions{})
	for _, keepOnCancel := range []string{"off", "on"} {
		t.Run("pool_keep_on_cancel="+keepOnCancel, func(t *testing.T) {
			// Callers share the pool's connections, and those share the server's.
			bouncer := pg.NewPgBouncer(t, 4)
			// A cancel request needs a dial of its own, so this makes many of them late.
			proxy := faultproxy.New(t, bouncer.Addr())
			proxy.SetDialDelay(4 * time.Millisecond)
			p := newPool(t, bouncer.Via(proxy.Addr()).DSN(
				"default_query_exec_mode=exec", "pool_max_conns=6", "pool_keep_on_cancel="+keepOnCancel))

			var patient, impatient outcomes
			var turn, gaveUp atomic.Int64
			stopPatient := repeat(t, 4, func(ctx context.Context) {
				sent, got := turn.Add(1), int64(0)
				err := p.QueryRow(ctx, "SELECT $1::bigint FROM pg_sleep(0.01)", sent).Scan(&got)
				if err == nil && got != sent {
					err = fmt.Errorf("asked for %d and got %d", sent, got)
				}
				patient.record(err)
			})
			stopImpatient := repeat(t, 4, func(ctx context.Context) {
				impatient.record(p.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
					// Deadlines fall on both sides of the query's end, where a
					// cancel can arrive too late.
					ctx, cancel := context.WithTimeout(ctx, time.Duration(1+turn.Add(1)%14)*time.Millisecond)
					defer cancel()
					_, err := conn.Exec(ctx, "SELECT pg_sleep(0.01)")
					if errors.Is(err, context.DeadlineExceeded) {
						gaveUp.Add(1)
						return nil
					}
					return err
				}))
			})
			poll.Until(t, "200 cancel requests are sent", func() bool {
				return proxy.Counts().Cancels >= 200 && gaveUp.Load() >= 100 && patient.total() >= 100
			})
			stopImpatient()
			stopPatient()

			dials := p.Stat().NewConnsCount()
			t.Logf("%d queries given up, %d cancel requests, %d patient ones, %d dials",
				gaveUp.Load(), proxy.Counts().Cancels, patient.total(), dials)
			patient.wantNoFailure(t, "callers who cancel nothing")
			impatient.wantNoFailure(t, "callers who cancel, their own deadlines aside")
			if keepOnCancel == "on" && dials > gaveUp.Load()/4 {
				t.Errorf("%d dials for %d cancellations: connections are not kept", dials, gaveUp.Load())
			}
		})
	}
}
