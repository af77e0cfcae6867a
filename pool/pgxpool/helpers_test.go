package pgxpool_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark-pool/tidemark/internal/fakepg"
	"github.com/tidemark-pool/tidemark/internal/poll"
	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

const ms = time.Millisecond

// postgres is shared. A test that disturbs a whole server starts its own.
var postgres *testserver.Postgres

func TestMain(m *testing.M) {
	var err error
	if postgres, err = testserver.StartPostgres(testserver.PostgresOptions{TLS: true, Settings: map[string]string{"max_connections": "300"}}); err != nil {
		log.Fatal(err)
	}
	defer postgres.Close()
	os.Setenv("DATABASE_URL", postgres.DSN()) // for the examples
	slog.SetDefault(slog.New(slog.DiscardHandler))
	m.Run()
}

type edit = func(*pgxpool.Config)

func open(tb testing.TB, dsn string, edits ...edit) *pgxpool.Pool {
	tb.Helper()
	config := parse(tb, dsn)
	for _, e := range edits {
		e(config)
	}
	p, err := pgxpool.NewWithConfig(tb.Context(), config)
	ok(tb, err)
	tb.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		ok(tb, p.Shutdown(ctx))
	})
	return p
}

func parse(tb testing.TB, dsn string) *pgxpool.Config {
	tb.Helper()
	config, err := pgxpool.ParseConfig(dsn)
	ok(tb, err)
	return config
}

// A rig is a pool on an in-memory server, in virtual time.
type rig struct {
	*pgxpool.Pool
	server *fakepg.Server
}

func bubble(t *testing.T, test func(t *testing.T)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, test)
}

func newRig(t *testing.T, settings string, edits ...edit) rig {
	t.Helper()
	t.Cleanup(func() { pass(time.Minute) }) // after the pool's: the server and pgconn's cancel requests wind down
	server := new(fakepg.Server)
	wire := func(c *pgxpool.Config) { server.Wire(&c.ConnConfig.Config) }
	r := rig{open(t, fakepg.DSN+settings, append(edits, wire)...), server}
	synctest.Wait()
	return r
}

// pass lets virtual time go by, and everything that it set off.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func acquire(tb testing.TB, p *pgxpool.Pool) *pgxpool.Conn {
	tb.Helper()
	c, err := p.Acquire(tb.Context())
	ok(tb, err)
	tb.Cleanup(c.Release)
	return c
}

func hold(tb testing.TB, p *pgxpool.Pool, n int) (release func()) {
	tb.Helper()
	conns := make([]*pgxpool.Conn, n)
	for i := range conns {
		conns[i] = acquire(tb, p)
	}
	return func() {
		for _, c := range conns {
			c.Release()
		}
	}
}

// fill leaves p with n idle connections.
func fill(tb testing.TB, p *pgxpool.Pool, n int) {
	tb.Helper()
	hold(tb, p, n)()
}

// pid borrows a connection to see which it is.
func pid(tb testing.TB, p *pgxpool.Pool) uint32 {
	tb.Helper()
	c := acquire(tb, p)
	defer c.Release()
	return c.Conn().PgConn().PID()
}

func exec(ctx context.Context, p *pgxpool.Pool, sql string) error {
	_, err := p.Exec(ctx, sql)
	return err
}

func within(tb testing.TB, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(tb.Context(), d)
	tb.Cleanup(cancel)
	return ctx
}

// patience is how long a real server may take on a loaded machine.
const patience = 30 * time.Second

var eventually = poll.Until

var roles atomic.Int32

func newRole(t *testing.T, connLimit int) testserver.Login {
	t.Helper()
	login, err := postgres.CreateRole(fmt.Sprint("role", roles.Add(1)), connLimit)
	ok(t, err)
	return login
}

func ok(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func equal[T comparable](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if got != want {
		tb.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func is(tb testing.TB, err error, targets ...error) {
	tb.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			tb.Errorf("got error %v, want one that is %q", err, target)
		}
	}
}

func sqlState(err error) string {
	if pgErr := (*pgconn.PgError)(nil); errors.As(err, &pgErr) {
		return pgErr.Code
	}
	return fmt.Sprint("none in ", err)
}

func panics(tb testing.TB, f func()) {
	tb.Helper()
	defer func() {
		if recover() == nil {
			tb.Error("no panic")
		}
	}()
	f()
}

func mentions(tb testing.TB, err error, words ...string) {
	tb.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			tb.Errorf("got error %v, want one that mentions %q", err, word)
		}
	}
}

func second[T any](_ T, err error) error { return err }
