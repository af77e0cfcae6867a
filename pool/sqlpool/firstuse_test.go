package sqlpool_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/tidemark-pool/tidemark/internal/fakepg"
	"github.com/tidemark-pool/tidemark/pool/sqlpool"
)

// A dial takes 300 ms here. The first caller waits throughout, and the dial has the context of the
// second, so the connection goes to the first and only later to the caller that it was dialled for.
func TestPgxSkipsAResetOnlyStraightAfterTheCallersOwnDial(t *testing.T) {
	type tenant struct{}
	for name, c := range map[string]struct {
		firstWaits time.Duration // zero if there is no first caller
		want       []any
	}{
		"alone":                         {0, []any{"second"}},
		"after another's use":           {time.Minute, []any{"second", "first", "second"}},
		"after another left in a reset": {350 * time.Millisecond, []any{"second", "first", "second"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var server fakepg.Server
				defer server.Close()
				server.Set(fakepg.Behaviour{RoundTrip: 100 * time.Millisecond})
				config := parse(t, fakepg.DSN)
				server.Wire(&config.Config)
				var setFor []any
				set := func(ctx context.Context, _ *pgx.Conn) error {
					setFor = append(setFor, ctx.Value(tenant{}))
					return nil
				}
				p, err := sqlpool.New(stdlib.GetConnector(config, stdlib.OptionAfterConnect(set), stdlib.OptionResetSession(set)), sqlpool.Config{MaxConns: 1})
				ok(t, err)
				defer p.Close()

				held, err := p.DB().Conn(t.Context())
				ok(t, err)
				setFor = nil
				call := func(name string, timeout time.Duration) {
					ctx, cancel := context.WithTimeout(context.WithValue(t.Context(), tenant{}, name), timeout)
					defer cancel()
					_, _ = p.DB().ExecContext(ctx, "select 1") // The hooks show who got how far.
				}
				if c.firstWaits > 0 {
					go call("first", c.firstWaits)
					synctest.Wait()
				}
				go call("second", time.Minute)
				synctest.Wait()
				p.Reset()
				ok(t, held.Close())
				time.Sleep(time.Minute)
				if synctest.Wait(); !slices.Equal(setFor, c.want) {
					t.Errorf("the session was set up for %v, want %v", setFor, c.want)
				}
			})
		})
	}
}
