package sqlpool_test

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5/stdlib"

	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/pool/sqlpool"
)

func TestTheSettingsOfTheDBAreNotLoggedAsAnOperatorsMoves(t *testing.T) {
	bubble(t, func(t *testing.T, f *fake) {
		var log strings.Builder
		p, db := f.pool(sqlpool.Config{MaxConns: 8, Logger: slog.New(slog.NewTextHandler(&log, nil))})
		db.SetMaxIdleConns(0)
		for _, limit := range []int{2, 8} {
			db.SetMaxOpenConns(limit)
			crowd(t, f, db, 10, 2*time.Second)
			if got := p.Stats().MaxConnections; got != limit {
				t.Fatalf("the limit is %d, want %d", got, limit)
			}
		}
		p.Reset()
		synctest.Wait()
		if got := log.String(); strings.Count(got, "\n") != 1 || !strings.Contains(got, "tidemark: reset") {
			t.Errorf("want only the operator's reset, got\n%s", got)
		}
	})
}

func TestAReadyPoolNamesItsHoldersBackend(t *testing.T) {
	t.Parallel()
	server := testserver.NewPostgres(t, testserver.PostgresOptions{})
	p, err := sqlpool.New(stdlib.GetConnector(parse(t, server.DSN())), sqlpool.Config{MinIdle: 2})
	ok(t, err)
	defer p.Close()
	ok(t, p.Ready(t.Context()))
	if idle := p.Stats().IdleConnections; idle != 2 {
		t.Errorf("ready with %d connections, want 2", idle)
	}
	tx, err := p.DB().BeginTx(t.Context(), nil)
	ok(t, err)
	var pid uint32
	ok(t, tx.QueryRow("select pg_backend_pid()").Scan(&pid))
	if holders := p.Inspector().Inspect(5).Holders; len(holders) != 1 || holders[0].BackendPID != pid {
		t.Errorf("the holders are %+v, want one with process %d", holders, pid)
	}
	ok(t, tx.Rollback())
}
