package integration_test

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/tidemark-pool/tidemark/internal/faultproxy"
	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
	"github.com/tidemark-pool/tidemark/pool/sqlpool"
)

const limit = 8

// A frontEnd is the drop-in or sqlpool, with limit connections.
type frontEnd struct {
	exec  func(ctx context.Context, statement string) error
	begin func(ctx context.Context, options pgx.TxOptions) (end func(), err error)
	reset func()
}

func onEachFrontEnd(t *testing.T, test func(t *testing.T, open func(*pgx.ConnConfig) frontEnd)) {
	quiet := slog.New(slog.DiscardHandler)
	t.Run("pgxpool", func(t *testing.T) {
		t.Parallel()
		test(t, func(server *pgx.ConnConfig) frontEnd {
			config, err := pgxpool.ParseConfig("")
			check(t, err)
			config.ConnConfig, config.MaxConns, config.Logger = server, limit, quiet
			p, err := pgxpool.NewWithConfig(t.Context(), config)
			check(t, err)
			t.Cleanup(p.Close)
			return frontEnd{
				exec: func(ctx context.Context, statement string) error {
					_, err := p.Exec(ctx, statement)
					return err
				},
				begin: func(ctx context.Context, options pgx.TxOptions) (func(), error) {
					tx, err := p.BeginTx(ctx, options)
					return func() { check(t, tx.Rollback(ctx)) }, err
				},
				reset: p.Reset,
			}
		})
	})
	t.Run("sqlpool", func(t *testing.T) {
		t.Parallel()
		test(t, func(server *pgx.ConnConfig) frontEnd {
			p, err := sqlpool.New(stdlib.GetConnector(*server), sqlpool.Config{MaxConns: limit, Logger: quiet})
			check(t, err)
			t.Cleanup(func() { check(t, p.Close()) })
			return frontEnd{
				exec: func(ctx context.Context, statement string) error {
					_, err := p.DB().ExecContext(ctx, statement)
					return err
				},
				begin: func(ctx context.Context, options pgx.TxOptions) (func(), error) {
					var sqlOptions sql.TxOptions
					if options != (pgx.TxOptions{}) { // database/sql cannot ask for READ WRITE.
						sqlOptions.Isolation = sql.LevelSerializable
					}
					tx, err := p.DB().BeginTx(ctx, &sqlOptions)
					return func() { check(t, tx.Rollback()) }, err
				},
				reset: p.Reset,
			}
		})
	})
}

// fill leaves the pool with all its connections open and idle.
func (f frontEnd) fill(t *testing.T) {
	var ends [limit]func()
	var errs [limit]error
	var callers sync.WaitGroup
	for i := range limit {
		callers.Go(func() { ends[i], errs[i] = f.begin(t.Context(), pgx.TxOptions{}) })
	}
	callers.Wait()
	for i, end := range ends {
		if errs[i] == nil {
			end()
		}
	}
	check(t, errors.Join(errs[:]...))
}

func parse(t *testing.T, dsn string) *pgx.ConnConfig {
	config, err := pgx.ParseConfig(dsn)
	check(t, err)
	return config
}

// A lossyConn never delivers a cancel request, as behind a balancer that sends it to another server.
type lossyConn struct{ net.Conn }

func (c lossyConn) Write(b []byte) (int, error) {
	if len(b) >= 8 && string(b[4:8]) == "\x04\xd2\x16\x2e" {
		return len(b), c.Close()
	}
	return c.Conn.Write(b)
}

func TestLostCancelRequestsLeaveAtMostTwiceTheLimitOfBackends(t *testing.T) {
	onEachFrontEnd(t, func(t *testing.T, open func(*pgx.ConnConfig) frontEnd) {
		server := testserver.NewPostgres(t, testserver.PostgresOptions{})
		check(t, server.Exec("CREATE TABLE accounts (id int)"))
		locker, err := pgx.Connect(t.Context(), server.DSN())
		check(t, err)
		defer locker.Close(t.Context())

		config := parse(t, server.DSN("application_name=pool"))
		dial := config.DialFunc
		config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dial(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return lossyConn{conn}, nil
		}
		p := open(config)
		p.fill(t)
		_, err = locker.Exec(t.Context(), "BEGIN; LOCK accounts")
		check(t, err)
		stop := repeat(t, 2*limit, func(ctx context.Context) {
			ctx, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
			defer cancel()
			if p.exec(ctx, "SELECT FROM accounts") == nil {
				t.Error("a statement got past the lock")
			}
		})
		time.Sleep(7 * time.Second)
		// No backend can end while the lock is held, so this is the peak.
		backends, err := server.QueryInt("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pool'")
		check(t, err)
		stop()
		if t.Logf("%d backends", backends); backends < limit || backends > 2*limit {
			t.Errorf("want from %d to %d", limit, 2*limit)
		}
		_, err = locker.Exec(t.Context(), "ROLLBACK")
		check(t, err)
		check(t, p.exec(t.Context(), "SELECT FROM accounts"))
	})
}

func TestTransactionsThatAStandbyRefusesAtBeginFollowAFailover(t *testing.T) {
	primary := testserver.NewPostgres(t, testserver.PostgresOptions{})
	standby := primary.NewStandby(t, testserver.Asynchronous)
	onEachFrontEnd(t, func(t *testing.T, open func(*pgx.ConnConfig) frontEnd) {
		for _, options := range []pgx.TxOptions{{IsoLevel: pgx.Serializable}, {AccessMode: pgx.ReadWrite}} {
			name := faultproxy.New(t, primary.Addr())
			// The pool keeps its old sessions back for a few times its fastest dial. That must outlast a loaded machine's.
			name.SetDialDelay(400 * time.Millisecond)
			p := open(parse(t, primary.Via(name.Addr()).DSN()))
			check(t, p.exec(t.Context(), "SELECT"))
			name.SetTarget(standby.Addr())
			p.reset()
			p.fill(t)
			name.SetTarget(primary.Addr())
			name.SetDialDelay(0)

			var failures []error
			for range 50 {
				if end, err := p.begin(t.Context(), options); err != nil {
					failures = append(failures, err)
				} else {
					end()
				}
			}
			if t.Logf("%d of 50 failed", len(failures)); len(failures) < 1 || len(failures) > 2 {
				t.Errorf("%+v: want one or two failures, got %v", options, failures)
			}
		}
	})
}
