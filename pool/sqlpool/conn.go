package sqlpool

import (
	"context"
	"database/sql/driver"
	"net"
	"sync"
	"time"
)

// closeTimeout is how long a connection that will not close keeps its place in the pool.
const closeTimeout = 2 * time.Second

// A conn is one connection of the driver's, with what the pool knows of it.
// It belongs to whoever the core says has it.
type conn struct {
	raw driver.Conn
	pg  session // nil unless the driver is pgx's

	// The optional interfaces of raw that every loan needs; nil where it has none.
	resetter  driver.SessionResetter
	validator driver.Validator
	face      face

	statements statementCache
	loans      uint64 // how many leases it has had
	checks     checks

	// errands is held by a driver call that the pool made itself, which it may
	// have stopped waiting for. Drivers allow one call at a time.
	errands sync.Mutex
}

func (p *Pool) dial(ctx context.Context) (*conn, error) {
	raw, err := p.source.Connect(ctx)
	if err != nil {
		return nil, err
	}
	c := &conn{raw: raw, pg: sessionOf(innermost(raw)), face: faceOf(raw)}
	c.resetter, _ = raw.(driver.SessionResetter)
	c.validator, _ = raw.(driver.Validator)
	c.statements.capacity = p.cacheSize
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

func (c *conn) socket() net.Conn {
	if c.pg == nil {
		return nil
	}
	return c.pg.Conn()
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
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	return c.errand(ctx, func() error {
		if c.pg != nil {
			closeSession(c.pg)
		}
		c.statements.closeAll()
		return c.raw.Close()
	})
}

// errand makes driver calls for the pool, and returns when ctx ends even if
// they do not: some take no context, and some drivers ignore theirs. After an
// error the connection is fit only to be closed, which is the next errand.
func (c *conn) errand(ctx context.Context, calls func() error) error {
	type outcome struct {
		err      error
		panicked any
	}
	done := make(chan outcome, 1)
	// The order of errands matters, and one that was given up before it began must not follow the close.
	first := c.errands.TryLock()
	go func() {
		if !first {
			c.errands.Lock()
		}
		var err error
		defer func() {
			c.errands.Unlock()
			done <- outcome{err, recover()}
		}()
		err = calls()
	}()
	select {
	case o := <-done:
		if o.panicked != nil {
			panic(o.panicked) // on the core's goroutine, which reports it
		}
		return o.err
	case <-ctx.Done():
		if socket := c.socket(); socket != nil {
			_ = socket.Close() // ends the calls
		}
		return ctx.Err()
	}
}
