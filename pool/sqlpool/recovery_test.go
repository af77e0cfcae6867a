package sqlpool_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5/stdlib"

	"github.com/tidemark-pool/tidemark/internal/fakepg"
	"github.com/tidemark-pool/tidemark/pool/sqlpool"
)

func TestATinyPoolOutlivesAFewLostCancelRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var server fakepg.Server
		defer server.Close()
		server.Set(fakepg.Behaviour{DropCancels: true})
		config := parse(t, fakepg.DSN)
		server.Wire(&config.Config)
		p, err := sqlpool.New(stdlib.GetConnector(config), sqlpool.Config{MaxConns: 1})
		ok(t, err)
		defer p.Close()
		run := func(statement time.Duration) error {
			ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
			defer cancel()
			_, err := p.DB().ExecContext(ctx, fakepg.Read(statement))
			return err
		}

		served := 0
		for range 12 {
			if err := run(time.Hour); !errors.Is(err, context.DeadlineExceeded) {
				t.Fatal(err)
			}
			if run(0) == nil {
				served++
			}
		}
		if backends := server.Counts().PeakOpen; served != 8 || backends != 9 {
			t.Errorf("%d statements were served, with %d backends at once; want 8 and 9", served, backends)
		}
	})
}
