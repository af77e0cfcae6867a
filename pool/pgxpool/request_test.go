package pgxpool_test

import (
	"context"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/bench/load"
	"github.com/tidemark-pool/tidemark/internal/fakepg"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

// bench/compare has the same for Pool itself, and for sqlpool.
func TestOverloadFinishesRequestsThroughEachAPI(t *testing.T) {
	type call = func(ctx context.Context, sql string) error
	for name, api := range map[string]func(*testing.T, *pgxpool.Pool) call{
		"Pipelined": func(_ *testing.T, p *pgxpool.Pool) call {
			return func(ctx context.Context, sql string) error { return second(p.Pipelined().Exec(ctx, sql)) }
		},
		"OpenDB": func(t *testing.T, p *pgxpool.Pool) call {
			db := p.OpenDB()
			t.Cleanup(func() { ok(t, db.Close()) })
			return func(ctx context.Context, sql string) error { return second(db.ExecContext(ctx, sql)) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				const lasts, capacity = 30 * time.Second, 3 / 0.033
				run := api(t, newRig(t, "pool_max_conns=3").Pool)
				trace := load.Poisson(1, load.Steady(3*capacity, lasts))
				results := load.Start(700*ms).Run(t.Context(), trace, func(ctx context.Context, paid func()) error {
					if err := run(ctx, fakepg.Write(30*ms)); err != nil {
						return err
					}
					paid()
					return run(ctx, fakepg.Read(3*ms))
				})
				most := capacity * lasts.Seconds()
				answered := float64(len(results.Served().EndedIn(0, lasts)))
				halfDone := float64(len(results.Failed().Where(func(r load.Result) bool { return r.HadConn })))
				if answered < 0.9*most || halfDone > 0.05*most {
					t.Errorf("of a capacity of %.0f, %.0f are answered and %.0f fail half done", most, answered, halfDone)
				}
			})
		})
	}
}
