package sqldiff_test

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"log/slog"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/lib/pq"

	"github.com/tidemark-pool/tidemark/pool/pgxpool"
	"github.com/tidemark-pool/tidemark/pool/sqlpool"
)

// plenty is the most connections that a program with no limit uses at once.
const plenty = 20

// A setup is how a program wants its DB.
type setup struct {
	*engine
	limit   int  // on connections, or 0 for none
	tenants bool // hooks set each loan's tenant from the context
}

// A subject is one way to get a sql.DB.
type subject struct {
	name string
	// maxConns is the pool's own limit, given the program's. It is nil for none.
	maxConns func(limit int) int
	// setsMaxOpen means that the program's limit goes to SetMaxOpenConns.
	setsMaxOpen bool
	// extraOpen is added to it there, so that callers queue in both the DB and the pool.
	extraOpen int
	dial      func(s setup, dsn string, maxConns int) (db *sql.DB, closeAll func() error, err error)
}

var (
	plain         = &subject{name: "plain", setsMaxOpen: true, dial: dialPlain}
	noMaxConns    = &subject{name: "sqlpool", setsMaxOpen: true, dial: dialSQLPool}
	withMaxConns  = &subject{name: "MaxConns", maxConns: same, dial: dialSQLPool}
	withBoth      = &subject{name: "both-limits", maxConns: same, setsMaxOpen: true, dial: dialSQLPool}
	withRoomAbove = &subject{name: "MaxConns-higher", maxConns: oneMore, setsMaxOpen: true, dial: dialSQLPool}
	withTwoQueues = &subject{name: "MaxConns-lower", maxConns: same, setsMaxOpen: true, extraOpen: 2, dial: dialSQLPool}
	openDB        = &subject{name: "OpenDB", maxConns: same, dial: dialOpenDB}

	sqlpools = []*subject{noMaxConns, withMaxConns, withBoth, withRoomAbove, withTwoQueues}
)

func same(limit int) int    { return cmp.Or(limit, plenty) }
func oneMore(limit int) int { return same(limit) + 1 }

// subjects lists the pools that run on the engine.
func (e *engine) subjects() []*subject {
	if e == onPgx {
		return append([]*subject{openDB}, sqlpools...)
	}
	return sqlpools
}

func (sub *subject) open(s setup, dsn string) (db *sql.DB, closeAll func() error, err error) {
	maxConns := 0
	if sub.maxConns != nil {
		maxConns = sub.maxConns(s.limit)
	}
	db, closeAll, err = sub.dial(s, dsn, maxConns)
	if err == nil && sub.setsMaxOpen && s.limit > 0 {
		sub.setMaxOpenConns(db, s, s.limit+sub.extraOpen)
	}
	return db, closeAll, err
}

func dialPlain(s setup, dsn string, _ int) (*sql.DB, func() error, error) {
	if !s.tenants {
		db, err := sql.Open(s.driver, dsn)
		return db, db.Close, err
	}
	connector, err := tenantConnector(s.engine, dsn)
	if err != nil {
		return nil, nil, err
	}
	db := sql.OpenDB(connector)
	return db, db.Close, nil
}

func dialSQLPool(s setup, dsn string, maxConns int) (*sql.DB, func() error, error) {
	p, err := newSQLPool(s, dsn, sqlpool.Config{MaxConns: maxConns, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return nil, nil, err
	}
	return p.DB(), p.Close, nil
}

func newSQLPool(s setup, dsn string, config sqlpool.Config) (*sqlpool.Pool, error) {
	if !s.tenants {
		return sqlpool.Open(s.driver, dsn, config)
	}
	connector, err := tenantConnector(s.engine, dsn)
	if err != nil {
		return nil, err
	}
	return sqlpool.New(connector, config)
}

func dialOpenDB(s setup, dsn string, maxConns int) (*sql.DB, func() error, error) {
	config, err := pgxpool.ParseConfig(dsn)
	if err != nil {
		return nil, nil, err
	}
	config.MaxConns = int32(maxConns)
	if s.tenants {
		config.PrepareConn = prepareTenant
	}
	p, err := pgxpool.NewWithConfig(context.Background(), config)
	if err != nil {
		return nil, nil, err
	}
	db := p.OpenDB()
	return db, func() error { defer p.Close(); return db.Close() }, nil
}

type tenantKey struct{}

func asTenant(ctx context.Context, tenant string) context.Context {
	return context.WithValue(ctx, tenantKey{}, tenant)
}

func tenantSQL(ctx context.Context) string {
	tenant, _ := ctx.Value(tenantKey{}).(string)
	return "SET app.tenant = '" + tenant + "'"
}

func setTenant(ctx context.Context, conn *pgx.Conn) error {
	_, err := conn.Exec(ctx, tenantSQL(ctx))
	return err
}

func prepareTenant(ctx context.Context, conn *pgx.Conn) (bool, error) {
	err := setTenant(ctx, conn)
	return err == nil, err
}

// tenantConnector sets the context's tenant when it connects and when it resets a session.
func tenantConnector(e *engine, dsn string) (driver.Connector, error) {
	if e == onPq {
		connector, err := pq.NewConnector(dsn)
		return pqTenantConnector{connector}, err
	}
	config, err := pgx.ParseConfig(dsn)
	if err != nil {
		return nil, err
	}
	return stdlib.GetConnector(*config, stdlib.OptionAfterConnect(setTenant), stdlib.OptionResetSession(setTenant)), nil
}

// A pqTenantConnector adds the hooks that lib/pq lacks, as a driver wrapper would.
type pqTenantConnector struct{ driver.Connector }

func (c pqTenantConnector) Connect(ctx context.Context) (driver.Conn, error) {
	inner, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	conn := pqTenantConn{inner.(fullConn)}
	if err := conn.ResetSession(ctx); err != nil {
		conn.Close()
		return nil, cmp.Or(ctx.Err(), err)
	}
	return conn, nil
}

// A fullConn has the optional interfaces that lib/pq and SQLite share.
type fullConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
	driver.Pinger
	driver.SessionResetter
	driver.Validator
}

type pqTenantConn struct{ fullConn }

func (c pqTenantConn) ResetSession(ctx context.Context) error {
	if _, err := c.ExecContext(ctx, tenantSQL(ctx), nil); err != nil {
		return driver.ErrBadConn
	}
	return c.fullConn.ResetSession(ctx)
}

func (c pqTenantConn) Unwrap() driver.Conn { return c.fullConn }
