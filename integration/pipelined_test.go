package integration_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidemark-pool/tidemark/internal/faultproxy"
	"github.com/tidemark-pool/tidemark/internal/poll"
	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

// A packetConn delivers a write as a real network may, and loopback does not: in packets, one by one.
type packetConn struct{ net.Conn }

func dialInPackets(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return packetConn{conn}, nil
}

func (c packetConn) Write(b []byte) (written int, err error) {
	const smallestPacket = 1208 // what IPv6 guarantees, less its headers and TCP's
	for packet := range slices.Chunk(b, smallestPacket) {
		if written > 0 {
			time.Sleep(3 * time.Millisecond)
		}
		n, err := c.Conn.Write(packet)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

func TestPipelinedBehindPgBouncerEachCallerGetsItsOwnResult(t *testing.T) {
	pg := testserver.NewPostgres(t, testserver.PostgresOptions{})
	for _, mode := range []string{"exec", "cache_describe"} {
		t.Run(mode, func(t *testing.T) {
			// Callers share the pool's connections, and those share the server's.
			dsn := pg.NewPgBouncer(t, 2).DSN("default_query_exec_mode="+mode, "pool_max_conns=4")
			p := newPool(t, dsn, func(c *pgxpool.Config) { c.ConnConfig.DialFunc = dialInPackets })
			q := p.Pipelined()
			var results outcomes
			var turn atomic.Int64
			stop := repeat(t, 200, func(ctx context.Context) {
				sent, got := turn.Add(1), int64(0)
				ask := func(db interface {
					QueryRow(context.Context, string, ...any) pgx.Row
				}) error {
					return db.QueryRow(ctx, "select $1::bigint / sign($1 % 10)::int", sent).Scan(&got)
				}
				var err error
				switch sent % 200 {
				case 1:
					err = pgx.BeginFunc(ctx, q, func(tx pgx.Tx) error { return ask(tx) })
				case 2:
					var cancel context.CancelFunc
					ctx, cancel = context.WithCancel(ctx)
					defer time.AfterFunc(time.Duration(sent%70)*300*time.Microsecond, cancel).Stop()
					fallthrough
				default:
					err = ask(q)
				}
				var failure interface{ SQLState() string }
				switch {
				case sent%10 == 0 && errors.As(err, &failure) && failure.SQLState() == "22012", sent%200 == 2 && errors.Is(err, context.Canceled):
					err = nil
				case err == nil && got != sent:
					err = fmt.Errorf("asked for %d and got %d", sent, got)
				}
				results.record(err)
			})
			poll.Until(t, "2,000 statements have run", func() bool { return results.total() >= 2000 })
			stop()
			results.wantNoFailure(t, "callers, their own errors aside")
		})
	}
}

// An old PgBouncer takes the server for idle after a pipeline's first answer, and lends it on if the client is lost.
func TestPipelinedBehindPgBouncerALostClientLeavesNoResultBehind(t *testing.T) {
	pg := testserver.NewPostgres(t, testserver.PostgresOptions{})
	bouncer := pg.NewPgBouncer(t, 1)
	proxy := faultproxy.New(t, bouncer.Addr())
	lost := newPool(t, bouncer.Via(proxy.Addr()).DSN("default_query_exec_mode=exec", "pool_max_conns=1"))
	held, err := lost.Acquire(t.Context())
	check(t, err)
	var callers sync.WaitGroup
	const slow = "select 'stale' from pg_sleep(0.5)"
	for i, sql := range []string{"select 1", slow} {
		callers.Go(func() { _, _ = lost.Pipelined().Exec(t.Context(), sql) })
		poll.Until(t, "the caller waits", func() bool { return lost.Stats().WaitingRequests == i+1 })
	}
	held.Release()
	poll.Until(t, "the slow statement has begun", func() bool {
		n, err := pg.QueryInt("select count(*) from pg_stat_activity where query = $$" + slow + "$$")
		return err == nil && n > 0
	})
	proxy.Cut()
	callers.Wait()

	var got string
	check(t, newPool(t, bouncer.DSN("default_query_exec_mode=exec")).QueryRow(t.Context(), "select 'own'").Scan(&got))
	if got != "own" {
		t.Errorf("another client got the result %q", got)
	}
}
