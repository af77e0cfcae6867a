package compare

import (
	"cmp"
	"context"
	"database/sql"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	upstream "github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/tidemark-pool/tidemark/internal/fakepg"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
	"github.com/tidemark-pool/tidemark/pool/sqlpool"
)

// A Pool is what callers use, whichever API it has.
type Pool interface {
	Exec(ctx context.Context, statement string) error
	Acquire(ctx context.Context) (Conn, error)
	Close()
}

// A Conn is a loan from a [Pool].
type Conn interface {
	Exec(ctx context.Context, statement string) error
	Release()
}

// An Opener makes a pool of connections to a server.
type Opener func(Settings, *pgx.ConnConfig) (Pool, error)

var (
	preset = sqlpool.Payments()
	quiet  = slog.New(slog.DiscardHandler)
)

func (s Settings) minIdle() int {
	if !s.Preset {
		return 0
	}
	return s.Size * preset.MinIdle / preset.MaxConns
}

// capacity is the most connections that the settings allow the new pool.
func (s Settings) capacity() int {
	if !s.Preset {
		return s.Size
	}
	return 2 * s.Size // as the preset can grow from 50 to 100
}

func (s Settings) acquireTimeout() time.Duration {
	if !s.Preset {
		return s.AcquireTimeout
	}
	return cmp.Or(s.AcquireTimeout, preset.AcquireTimeout)
}

// Old opens pgxpool or database/sql, with the sizes and expiry that [New] has.
// database/sql keeps all its connections idle, where its default keeps two.
func Old(s Settings, server *pgx.ConnConfig) (Pool, error) {
	if s.SQL {
		db := stdlib.OpenDB(*server)
		db.SetMaxOpenConns(s.Size)
		db.SetMaxIdleConns(s.Size)
		if s.Preset {
			db.SetConnMaxLifetime(preset.MaxLifetime)
			db.SetConnMaxIdleTime(preset.MaxIdleTime)
		}
		return sqlAPI{db, func() { _ = db.Close() }}, nil
	}
	config, err := upstream.ParseConfig(fakepg.DSN)
	if err != nil {
		return nil, err
	}
	config.ConnConfig, config.MaxConns, config.MinIdleConns = server, int32(s.Size), int32(s.minIdle())
	if s.Preset {
		config.MaxConnLifetime, config.MaxConnIdleTime = preset.MaxLifetime, preset.MaxIdleTime
	}
	p, err := upstream.NewWithConfig(context.Background(), config)
	return pgxAPI[*upstream.Conn]{p}, err
}

// New opens the drop-in or sqlpool.
func New(s Settings, server *pgx.ConnConfig) (Pool, error) {
	if s.SQL {
		return newSQLPool(s, server)
	}
	config, err := pgxpool.ParseConfig(fakepg.DSN)
	if err != nil {
		return nil, err
	}
	if s.Preset {
		config.ApplyPaymentsPreset()
	}
	config.MaxConns, config.MaxCapacity, config.MinIdleConns = int32(s.Size), int32(s.capacity()), int32(s.minIdle())
	config.ConnConfig, config.AcquireTimeout, config.Logger = server, s.acquireTimeout(), quiet
	config.Breaker = config.Breaker && !s.BreakerOff
	p, err := pgxpool.NewWithConfig(context.Background(), config)
	return pgxAPI[*pgxpool.Conn]{p}, err
}

func newSQLPool(s Settings, server *pgx.ConnConfig) (Pool, error) {
	var config sqlpool.Config
	if s.Preset {
		config = preset
	}
	config.MaxConns, config.MaxCapacity, config.MinIdle = s.Size, s.capacity(), s.minIdle()
	config.AcquireTimeout, config.Logger = s.acquireTimeout(), quiet
	config.Breaker = config.Breaker && !s.BreakerOff
	p, err := sqlpool.New(stdlib.GetConnector(*server), config)
	if err != nil {
		return nil, err
	}
	return sqlAPI{p.DB(), func() { p.Close() }}, nil
}

type pgxLoan interface {
	Exec(context.Context, string, ...any) (pgconn.CommandTag, error)
	Release()
}

type pgxAPI[L pgxLoan] struct {
	pool interface {
		Acquire(context.Context) (L, error)
		Exec(context.Context, string, ...any) (pgconn.CommandTag, error)
		Close()
	}
}

func (p pgxAPI[L]) Close() { p.pool.Close() }

func (p pgxAPI[L]) Exec(ctx context.Context, statement string) error {
	_, err := p.pool.Exec(ctx, statement)
	return err
}

func (p pgxAPI[L]) Acquire(ctx context.Context) (Conn, error) {
	loan, err := p.pool.Acquire(ctx)
	return pgxConn{loan}, err
}

type pgxConn struct{ pgxLoan }

func (c pgxConn) Exec(ctx context.Context, statement string) error {
	_, err := c.pgxLoan.Exec(ctx, statement)
	return err
}

type sqlAPI struct {
	db    *sql.DB
	close func()
}

func (p sqlAPI) Close() { p.close() }

// Exec goes through sql.DB, so that its retry of a bad connection applies.
func (p sqlAPI) Exec(ctx context.Context, statement string) error {
	_, err := p.db.ExecContext(ctx, statement)
	return err
}

func (p sqlAPI) Acquire(ctx context.Context) (Conn, error) {
	conn, err := p.db.Conn(ctx)
	return sqlConn{conn}, err
}

type sqlConn struct{ conn *sql.Conn }

func (c sqlConn) Release() { _ = c.conn.Close() } // It fails only on a connection that was found bad.

func (c sqlConn) Exec(ctx context.Context, statement string) error {
	_, err := c.conn.ExecContext(ctx, statement)
	return err
}
