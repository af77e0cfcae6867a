package sqlhandle

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"sync/atomic"
	"time"
)

// A Source is a pool as the handles see it.
type Source interface {
	// Borrow waits for a connection that is ready for the caller of ctx.
	Borrow(ctx context.Context) (*Conn, error)
	// Limit returns the pool's present limit.
	Limit() int
	Driver() driver.Driver
	// Close is called once, by DB.Close.
	Close() error
}

// Options says how a DB treats its source's connections.
type Options struct {
	// MaxStatements is how many of the DB's statements a connection keeps prepared between loans.
	MaxStatements int
	// Follow, if set, gets the DB's settings before each loan begins and ends, and must apply
	// them to the connections. Otherwise only the limit has an effect, which the DB applies to its callers.
	Follow func(Settings)
}

// Settings holds the arguments of a DB's setters. Zero means none.
type Settings struct {
	MaxOpen, MaxIdle   int
	Lifetime, IdleTime time.Duration
}

// DefaultMaxIdle is MaxIdle until SetMaxIdleConns is called.
const DefaultMaxIdle = 2

// A DB is a sql.DB on the connections of a source.
type DB struct {
	SQL *sql.DB

	source     Source
	options    Options
	private    privateDB
	statements registry
	// lostTransaction says that a raw transaction was rolled back, and that no call has reported it yet.
	lostTransaction atomic.Bool

	// These do not change once Open has returned.
	openerArrived chan struct{}
	servesQueue   bool
}

// Open returns a DB on the connections of source. It fails on a Go release whose
// database/sql it does not know. Every call of that DB then returns the same error.
func Open(source Source, options Options) (*DB, error) {
	db := &DB{source: source, options: options}
	db.SQL = sql.OpenDB(connector{db})
	if fields.err != nil {
		return db, fields.err
	}
	db.private = newPrivateDB(db.SQL)
	db.replaceOpener()
	return db, nil
}

// Settings returns the DB's present settings.
func (db *DB) Settings() Settings { return db.private.settings() }

func (db *DB) followSettings() {
	if db.options.Follow != nil {
		db.options.Follow(db.Settings())
	}
}

// A connector is a DB as database/sql sees it.
type connector struct{ db *DB }

func (c connector) Driver() driver.Driver { return c.db.source.Driver() }
func (c connector) Close() error          { return c.db.source.Close() }

func (c connector) Connect(ctx context.Context) (driver.Conn, error) {
	db := c.db
	switch {
	case fields.err != nil:
		return nil, fields.err
	case !db.servesQueue:
		db.serveQueue(ctx) // It does not return.
	case isForSpare(ctx):
		return resettable{&handle{db: db, spare: true}}, nil
	}
	h := &handle{db: db}
	if err := h.beginLoan(ctx); err != nil {
		return nil, err
	}
	if h.conn.keepsOnRollback {
		return resettable{h}, nil
	}
	return h, nil
}
