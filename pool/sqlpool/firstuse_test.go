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

// The dial has the context of the second caller. So if one came first,
// the connection goes to the first and only later to the caller that it was dialled for.
func TestPgxSkipsAResetOnlyStraightAfterTheCallersOwnDial(t *testing.T) {
	type tenant struct{}
	for name, c := range map[string]struct {
		hasFirst bool
		want     []any
	}{
		"alone":               {false, []any{"second"}},
		"after another's use": {true, []any{"second", "first", "second"}},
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
				call := func(name string) {
					if _, err := p.DB().ExecContext(context.WithValue(t.Context(), tenant{}, name), "select 1"); err != nil {
						t.Error(err)
					}
				}
				if c.hasFirst {
					go call("first")
					synctest.Wait()
				}
				go call("second")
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
