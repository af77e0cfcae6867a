package cycle

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"testing"

	"github.com/jackc/puddle/v2"

	"github.com/tidemark-pool/tidemark/pool"
)

// A Conn is a connection that costs nothing.
type Conn struct{ _ int }

// Dial opens a Conn.
func Dial(context.Context) (*Conn, error) { return new(Conn), nil }

// Close implements driver.Conn.
func (*Conn) Close() error { return nil }

// Prepare implements driver.Conn.
func (*Conn) Prepare(string) (driver.Stmt, error) { return nil, errors.ErrUnsupported }

// Begin implements driver.Conn.
func (*Conn) Begin() (driver.Tx, error) { return nil, errors.ErrUnsupported }

type connector struct{}

func (connector) Connect(ctx context.Context) (driver.Conn, error) { return Dial(ctx) }
func (connector) Driver() driver.Driver                            { return nil }

// Generic returns Tidemark's core on default settings, and the rivals that can pool anything.
func Generic() []Subject {
	return []Subject{
		Core("tidemark", pool.Config[*Conn]{}),
		{"puddle", runPuddle},
		{"sql", runSQL},
		{"channel", runChannel},
		{"none", runNone},
	}
}

// NewCore returns a pool of Conns that is closed with b.
func NewCore(b *testing.B, cfg pool.Config[*Conn]) *pool.Pool[*Conn] {
	b.Helper()
	cfg.Dial, cfg.Close = Dial, (*Conn).Close
	p, err := pool.New(cfg)
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(p.Close)
	return p
}

// Core returns Tidemark's core with the settings in cfg.
func Core(name string, cfg pool.Config[*Conn]) Subject {
	return Subject{name, func(b *testing.B, shape Shape) {
		cfg.MaxConns = shape.Conns
		p := NewCore(b, cfg)
		Time(b, shape, func(ctx context.Context) (pool.Lease[*Conn], error) { return p.Acquire(ctx) },
			func(l pool.Lease[*Conn]) { l.Release() })
	}}
}

// NewPuddle returns a puddle pool of Conns that is closed with b.
func NewPuddle(b *testing.B, size int) *puddle.Pool[*Conn] {
	b.Helper()
	p, err := puddle.NewPool(&puddle.Config[*Conn]{Constructor: Dial, Destructor: func(*Conn) {}, MaxSize: int32(size)})
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(p.Close)
	return p
}

func runPuddle(b *testing.B, shape Shape) {
	p := NewPuddle(b, shape.Conns)
	Time(b, shape, func(ctx context.Context) (*puddle.Resource[*Conn], error) { return p.Acquire(ctx) },
		func(r *puddle.Resource[*Conn]) { r.Release() })
}

func runSQL(b *testing.B, shape Shape) {
	db := sql.OpenDB(connector{})
	b.Cleanup(func() { _ = db.Close() })
	db.SetMaxOpenConns(shape.Conns)
	db.SetMaxIdleConns(shape.Conns)
	Time(b, shape, db.Conn, func(c *sql.Conn) { _ = c.Close() })
}

// runChannel times the pool that people write by hand, which can only wait and be cancelled.
func runChannel(b *testing.B, shape Shape) {
	idle := make(chan *Conn, shape.Conns)
	for range shape.Conns {
		idle <- new(Conn)
	}
	Time(b, shape, func(ctx context.Context) (*Conn, error) {
		select {
		case c := <-idle:
			return c, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}, func(c *Conn) { idle <- c })
}

// runNone has no pool at all. Its mean is the cost of the loop, and its worst
// wait is what the scheduler alone does to that many busy goroutines.
func runNone(b *testing.B, shape Shape) {
	Time(b, shape, func(context.Context) (*Conn, error) { return nil, nil }, func(*Conn) {})
}
