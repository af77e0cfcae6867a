package sqlpool

import (
	"context"
	"database/sql/driver"
	"net"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/pgfault"
)

// closeTimeout is how long a driver that does not return from Close keeps its place in the pool.
const closeTimeout = 2 * time.Second

// A conn is one connection of the driver's, with what the pool knows of it.
// It belongs to whoever the core says has it.
type conn struct {
	pool *Pool
	raw  driver.Conn

	// The optional interfaces of raw that every loan needs; nil where it has none.
	resetter  driver.SessionResetter
	validator driver.Validator
	face      face

	// These are set only if the driver is pgx's.
	pg           session
	socket       net.Conn
	bornWritable bool

	statements statementCache
	open       []*stmt // those that the present lease has not closed
	loans      uint64  // how many leases it has had
	checks     checks
	hung       bool          // an errand ran out of time
	lastErrand chan struct{} // closed when that has ended; nil before the first
}

func (p *Pool) dial(ctx context.Context) (*conn, error) {
	<-p.built
	start := time.Now()
	raw, err := p.source.Connect(ctx)
	if err != nil {
		return nil, err
	}
	c := &conn{pool: p, raw: raw, face: faceOf(raw), statements: statementCache{capacity: p.cacheSize}}
	c.checks.dialed = time.Now()
	c.resetter, _ = raw.(driver.SessionResetter)
	c.validator, _ = raw.(driver.Validator)
	if c.pg = sessionOf(innermost(raw)); c.pg != nil {
		c.socket, c.bornWritable = pgfault.Socket(c.pg), p.failover.Opened(c.pg)
		p.fastest.Note(c.checks.dialed.Sub(start))
	}
	return c, nil
}

// innermost looks through wrappers that give up their connection, as tracing drivers do.
func innermost(c driver.Conn) driver.Conn {
	for {
		wrapper, ok := c.(interface{ Raw() driver.Conn })
		if !ok {
			return c
		}
		c = wrapper.Raw()
	}
}

// lost says whether the driver has given up on the connection.
func (c *conn) lost() bool {
	return c.pg != nil && c.pg.IsClosed() || c.validator != nil && !c.validator.IsValid()
}

func (c *conn) ping(ctx context.Context) error {
	if pinger, ok := c.raw.(driver.Pinger); ok {
		return pinger.Ping(ctx)
	}
	return nil
}

func (c *conn) close() error {
	var grace time.Duration
	if c.pg != nil && !c.hung {
		grace = c.pool.fastest.Grace()
	}
	ctx, cancel := context.WithTimeout(context.Background(), grace+closeTimeout)
	defer cancel()
	return c.errand(ctx, func() error {
		// First, so that pgx spends no round trip on each statement.
		if c.pg != nil && pgfault.Close(c.pg, grace) {
			c.pool.core.Recheck()
		}
		c.statements.closeAll()
		return c.raw.Close()
	})
}

// errand makes driver calls for the pool, and returns when ctx ends even if
// they do not: some take no context, and some drivers ignore theirs. After an
// error the connection is fit only to be closed. That is an errand too, and
// waits its turn, since drivers allow one call at a time.
func (c *conn) errand(ctx context.Context, calls func() error) error {
	var (
		err      error
		panicked any
	)
	previous, done := c.lastErrand, make(chan struct{})
	c.lastErrand = done
	go func() {
		defer close(done)
		defer func() { panicked = recover() }()
		if previous != nil {
			<-previous
		}
		err = calls()
	}()
	select {
	case <-done:
		if panicked != nil {
			panic(panicked) // on the core's goroutine, which reports it
		}
		return err
	case <-ctx.Done():
		c.hung = true
		if c.socket != nil {
			_ = c.socket.Close() // ends the calls
		}
		return ctx.Err()
	}
}
