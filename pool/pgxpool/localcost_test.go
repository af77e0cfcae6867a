package pgxpool_test

import (
	"bytes"
	"context"
	"errors"
	"net"
	"runtime"
	"testing"
	"time"
	"weak"

	"github.com/jackc/pgx/v5"

	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

// A losesRollback is a network that goes silent at a ROLLBACK.
type losesRollback struct {
	net.Conn
	onLoss func()
}

func (c losesRollback) Write(b []byte) (int, error) {
	if bytes.Contains(b, []byte("rollback")) {
		c.onLoss()
		return len(b), nil
	}
	return c.Conn.Write(b)
}

func TestWithLocalAwaitsItsRollbackNoLongerThanItsContext(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(context.Context, *pgxpool.Pool) error{
		"statement": func(ctx context.Context, p *pgxpool.Pool) error { return exec(ctx, p, "select 1/0") },
		"prepare": func(ctx context.Context, p *pgxpool.Pool) error {
			return second(p.Exec(ctx, "select nothing limit $1", 1))
		},
		"bracket": func(ctx context.Context, p *pgxpool.Pool) error {
			return second(p.Exec(ctx, "select 1/0", pgx.QueryExecModeSimpleProtocol))
		},
		"Begin": func(ctx context.Context, p *pgxpool.Pool) error {
			return second(p.Begin(pgxpool.WithLocal(ctx, "work_mem", "much")))
		},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithCancel(asTenant(t, "a"))
			defer cancel()
			var lostAt time.Time
			p := open(t, postgres.DSN(), func(c *pgxpool.Config) {
				dial := c.ConnConfig.DialFunc
				c.ConnConfig.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
					conn, err := dial(ctx, network, address)
					return losesRollback{conn, func() { lostAt = time.Now(); cancel() }}, err
				}
			})
			var cause interface{ SQLState() string }
			if err := fail(ctx, p); !errors.As(err, &cause) {
				t.Errorf("got %v, want the server's error", err)
			}
			if waited := time.Since(lostAt); waited > 4*time.Second { // The rollback's own limit is 5 s.
				t.Errorf("the call returned %v after its context had ended", waited)
			}
			ok(t, p.Ping(t.Context()))
		})
	}
}

func TestClosedRowsUnderWithLocalLetGoOfTheirContext(t *testing.T) {
	p := newLocalPipe(t, "default_query_exec_mode=simple_protocol")
	type key struct{}
	query := func() weak.Pointer[[64]byte] {
		value := new([64]byte)
		rows, err := p.pool.Query(context.WithValue(asTenant(t, "a"), key{}, value), "select 1")
		ok(t, err)
		rows.Close()
		return weak.Make(value)
	}
	first := query()
	query() // pgconn keeps the last context.
	runtime.GC()
	equal(t, "the context's value", first.Value(), nil)
}
