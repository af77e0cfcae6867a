package subject

import (
	"context"
	"database/sql"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/tidemark-pool/tidemark/pool/sqlpool"
)

type sqlAPI struct{ db *sql.DB }

// Exec goes through sql.DB, not sql.Conn, so that database/sql's retry of a bad connection applies.
func (p sqlAPI) Exec(ctx context.Context, statement string, _ func()) error {
	_, err := p.db.ExecContext(ctx, statement)
	return err
}

func (p sqlAPI) Hold(ctx context.Context, statement string) (func(), error) {
	conn, err := p.db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	release := func() { _ = conn.Close() } // fails only if repeated
	if _, err := conn.ExecContext(ctx, statement); err != nil {
		release()
		return nil, err
	}
	return release, nil
}

type plainSQL struct {
	sqlAPI
	opened *opened
}

// openDatabaseSQL keeps every connection, where the default would close all but two idle ones.
func openDatabaseSQL(server *pgx.ConnConfig, settings Settings) Pool {
	counter := new(opened)
	db := stdlib.OpenDB(*server, stdlib.OptionAfterConnect(counter.count))
	db.SetMaxOpenConns(settings.MaxConns)
	db.SetMaxIdleConns(settings.MaxConns)
	return plainSQL{sqlAPI{db}, counter}
}

func (p plainSQL) Counts() Counts {
	s := p.db.Stats()
	return Counts{Active: s.InUse, Open: s.InUse + s.Idle, Limit: s.MaxOpenConnections, Opened: int(p.opened.Load())}
}

func (p plainSQL) Shutdown(context.Context) error { return p.db.Close() }

type pooledSQL struct {
	sqlAPI
	pool   *sqlpool.Pool
	opened *opened
}

func openSQLPool(server *pgx.ConnConfig, settings Settings) (Pool, error) {
	counter := new(opened)
	p, err := sqlpool.New(stdlib.GetConnector(*server, stdlib.OptionAfterConnect(counter.count)), sqlpool.Config{
		MaxConns:       settings.MaxConns,
		AcquireTimeout: settings.AcquireTimeout,
		Heartbeat:      settings.Heartbeat,
		Watermarks:     settings.Watermarks,
		Breaker:        settings.Breaker,
	})
	if err != nil {
		return nil, err
	}
	return pooledSQL{sqlAPI{p.DB()}, p, counter}, nil
}

func (p pooledSQL) Counts() Counts {
	s := p.pool.Stats()
	return Counts{Active: s.ActiveConnections, Open: s.ActiveConnections + s.IdleConnections, Limit: s.MaxConnections, Opened: int(p.opened.Load())}
}

func (p pooledSQL) Shutdown(ctx context.Context) error { return p.pool.Shutdown(ctx) }
