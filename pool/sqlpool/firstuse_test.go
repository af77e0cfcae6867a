package sqlpool_test

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/tidemark-pool/tidemark/internal/fakepg"
	"github.com/tidemark-pool/tidemark/pool/sqlpool"
)

// pgx's ResetSession asks ShouldPing first, so that shows whether it ran.
func TestANewPgxSessionIsResetOnlyIfThereIsAHook(t *testing.T) {
	type tenant struct{}
	for name, hasHook := range map[string]bool{"with a hook": true, "without": false} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var server fakepg.Server
				defer server.Close()
				config := parse(t, fakepg.DSN)
				server.Wire(&config.Config)
				var wasReset, sawTenant bool
				options := []stdlib.OptionOpenDB{stdlib.OptionShouldPing(func(context.Context, stdlib.ShouldPingParams) bool {
					wasReset = true
					return false
				})}
				if hasHook {
					options = append(options, stdlib.OptionResetSession(func(ctx context.Context, _ *pgx.Conn) error {
						sawTenant = ctx.Value(tenant{}) == "a"
						return nil
					}))
				}
				p, err := sqlpool.New(stdlib.GetConnector(config, options...), sqlpool.Config{MaxConns: 1})
				ok(t, err)
				defer p.Close()

				_, err = p.DB().ExecContext(context.WithValue(t.Context(), tenant{}, "a"), "select 1")
				ok(t, err)
				if wasReset != hasHook || sawTenant != hasHook {
					t.Errorf("the session was reset: %v, for its tenant: %v; want %v", wasReset, sawTenant, hasHook)
				}
			})
		})
	}
}
