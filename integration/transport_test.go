package integration_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark-pool/tidemark/internal/poll"
	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

// settling lets news of a socket reach the pool. It stays under the second after
// which Acquire would ping, and so find out by other means.
const settling = 400 * time.Millisecond

func TestTransports(t *testing.T) {
	pg := testserver.NewPostgres(t, testserver.PostgresOptions{TLS: true})
	for name, transport := range map[string]struct {
		dsn   func(...string) string
		proof string
	}{
		"TLS":         {pg.TLSDSN, "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"},
		"Unix socket": {pg.SocketDSN, "SELECT inet_client_addr() IS NULL"},
	} {
		t.Run(name+" carries queries", func(t *testing.T) {
			var used bool
			check(t, newPool(t, transport.dsn()).QueryRow(t.Context(), transport.proof).Scan(&used))
			if !used {
				t.Error("the session uses another transport")
			}
		})
		t.Run(name+" hides backends that were killed while idle", func(t *testing.T) {
			killedWhileIdle(t, pg, newPool(t, transport.dsn("pool_max_conns=4")))
		})
		t.Run(name+" keeps a notification that came while idle", func(t *testing.T) {
			notifiedWhileIdle(t, pg, newPool(t, transport.dsn()))
		})
		t.Run(name+" keeps a connection whose query was cancelled", func(t *testing.T) {
			t.Parallel()
			cancelledMidQuery(t, pg, newPool(t, transport.dsn("pool_keep_on_cancel=on"), slowDial))
		})
	}
}

// slowDial gives a cancel request over two seconds. On loopback it would get about 200 ms, and a loaded machine can take longer.
func slowDial(c *pgxpool.Config) {
	c.ConnConfig.AfterConnect = func(context.Context, *pgconn.PgConn) error { time.Sleep(time.Second); return nil }
}

func killedWhileIdle(t *testing.T, pg *testserver.Postgres, p *pgxpool.Pool) {
	pingAll := func() {
		for range p.Config().MaxConns {
			conn, err := p.Acquire(t.Context())
			check(t, err)
			defer conn.Release()
			check(t, conn.Ping(t.Context()))
		}
	}
	pingAll()
	killed, err := pg.KillBackends()
	check(t, err)
	if want := int(p.Config().MaxConns); killed < want {
		t.Fatalf("killed %d backends, want %d", killed, want)
	}
	time.Sleep(settling)
	pingAll()
}

func notifiedWhileIdle(t *testing.T, pg *testserver.Postgres, p *pgxpool.Pool) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	_, err := p.Exec(ctx, "LISTEN news")
	check(t, err)
	check(t, pg.Exec("NOTIFY news, 'paid'"))
	time.Sleep(settling)
	check(t, p.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		notification, err := conn.Conn().WaitForNotification(ctx)
		if err == nil && notification.Payload != "paid" {
			t.Errorf("got %q, want paid", notification.Payload)
		}
		return err
	}))
}

func cancelledMidQuery(t *testing.T, pg *testserver.Postgres, p *pgxpool.Pool) {
	backend := func() (pid int) {
		check(t, p.QueryRow(t.Context(), "SELECT pg_backend_pid()").Scan(&pid))
		return pid
	}
	before := backend()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result := make(chan error, 1)
	go func() {
		_, err := p.Exec(ctx, "SELECT pg_sleep(600)")
		result <- err
	}()
	poll.Until(t, "the query runs", func() bool {
		sleeping, err := pg.QueryInt(fmt.Sprint("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND pid = ", before))
		check(t, err)
		return sleeping > 0
	})
	cancel()
	if err := <-result; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want context.Canceled", err)
	}
	if after := backend(); after != before {
		t.Errorf("backend %d was replaced by %d", before, after)
	}
}
