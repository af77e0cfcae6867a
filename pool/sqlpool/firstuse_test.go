package sqlpool_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/tidemark-pool/tidemark/internal/fakepg"
	"github.com/tidemark-pool/tidemark/pool/sqlpool"
)

func TestANewPgxSessionIsResetForItsBorrowerWithoutAPing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const roundTrip = 10 * time.Millisecond
		var server fakepg.Server
		defer server.Close()
		server.Set(fakepg.Behaviour{RoundTrip: roundTrip})
		config := parse(t, fakepg.DSN)
		server.Wire(&config.Config)
		var (
			dialed   time.Time
			resetFor string
		)
		connector := stdlib.GetConnector(config,
			stdlib.OptionAfterConnect(func(context.Context, *pgx.Conn) error {
				dialed = time.Now()
				return nil
			}),
			stdlib.OptionResetSession(func(ctx context.Context, _ *pgx.Conn) error {
				resetFor = tenantOf(ctx)
				return nil
			}))
		p, err := sqlpool.New(connector, sqlpool.Config{MaxConns: 1})
		ok(t, err)
		defer p.Close()

		_, err = p.DB().ExecContext(asTenant(t.Context(), "a"), "select 1")
		ok(t, err)
		if took := time.Since(dialed); resetFor != "a" || took != roundTrip {
			t.Errorf("the session was reset for %q, and answered %v after its dial; want a and %v", resetFor, took, roundTrip)
		}
	})
}
