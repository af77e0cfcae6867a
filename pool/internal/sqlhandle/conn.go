package sqlhandle

import (
	"context"
	"database/sql/driver"
	"net"
	"strings"

	"github.com/tidemark-pool/tidemark/pool/internal/pgfault"
)

// A Conn is one of the driver's connections, with what the handles know of it.
type Conn struct {
	Raw   driver.Conn
	Owner Owner
	// Explain, if set, may add to the error of a call whose context has ended.
	Explain func(context.Context, error) error
	// PG and Socket are set only if the driver is pgx's.
	PG     Session
	Socket net.Conn
	// InProcess says that the database is a library, and so has no network to fail.
	InProcess bool
	// Hung says that Interruptibly has given up on a call.
	Hung bool

	via          driver.Conn // Statements go through it. It is Raw, unless ApplyLocal has replaced it.
	refusesLocal bool
	validator    driver.Validator // nil if Raw is none
	// keepsOnRollback says whether database/sql would keep Raw when a context rolls its transaction back.
	keepsOnRollback bool
	statements      statements
	status          status
	carriedFor      *DB // set while it has a raw transaction that its next borrower is to find open

	background chan struct{} // closed when the last call of Interruptibly has ended; nil before the first
}

// An Owner is the pool's record of a connection.
type Owner interface {
	// End ends the connection's loan.
	End(Ending)
}

// An Ending says what is to become of a connection.
type Ending struct {
	// Reuse says that it is fit for another borrower.
	Reuse bool
	// Fault is set if it broke through the fault of the server or the network.
	Fault error
	// RefusedWrite says that PostgreSQL refused a write on it, as it does after a failover.
	RefusedWrite bool
	// Retried is the context of a call that the fault failed with ErrBadConn, and that database/sql may try again.
	Retried context.Context
}

// NewConn returns the Conn for a connection that has just been opened.
func NewConn(raw driver.Conn, owner Owner) *Conn {
	c := &Conn{Raw: raw, via: raw, Owner: owner}
	c.validator, _ = raw.(driver.Validator)
	_, resets := raw.(driver.SessionResetter)
	c.keepsOnRollback = resets && c.validator != nil
	inner := innermost(raw)
	c.InProcess = strings.Contains(packageOf(inner), "sqlite")
	c.status = statusOf(inner)
	c.PG = sessionOf(inner)
	if c.PG != nil {
		c.Socket = pgfault.Socket(c.PG)
	}
	c.refusesLocal = c.PG != nil || c.status.pq.IsValid()
	return c
}

// ApplyLocal sends statements through a wrapper of Raw that applies the settings of their
// contexts. Without one, a connection to PostgreSQL refuses a statement that has any.
func (c *Conn) ApplyLocal(via driver.Conn) { c.via, c.refusesLocal = via, false }

// lost says whether the driver has given up on the connection.
func (c *Conn) lost() bool {
	return c.sessionClosed() || c.validator != nil && !c.validator.IsValid()
}

func (c *Conn) sessionClosed() bool { return c.PG != nil && c.PG.IsClosed() }

// Ping pings the connection, if its driver can.
func (c *Conn) Ping(ctx context.Context) error {
	if pinger, ok := c.Raw.(driver.Pinger); ok {
		return pinger.Ping(ctx)
	}
	return nil
}

// Untidy says whether the connection has statements to close before its next loan.
func (c *Conn) Untidy() bool {
	c.statements.retireOutdated()
	return len(c.statements.due) > 0
}

// Tidy closes those statements. After an error the connection is fit only to be closed.
func (c *Conn) Tidy() error {
	if err := c.statements.closeDue(); err != nil || !c.lost() {
		return err
	}
	return errLost
}

// Close closes the statements and then the connection, as drivers expect: SQLite's
// keep the file open while a statement is.
func (c *Conn) Close() (err error) {
	defer func() { err = c.Raw.Close() }() // also if the driver panics over a statement
	c.dropTransaction()
	c.statements.closeAll()
	return nil
}

// Interruptibly makes driver calls for the pool, and returns when ctx ends even if
// they do not: some take no context, and some drivers ignore theirs. After that
// the connection is fit only to be closed, through this function,
// since drivers allow one call at a time. A database in this process is never
// given up on: it has no network to wait for, and may live in its connection.
func (c *Conn) Interruptibly(ctx context.Context, calls func() error) error {
	if ctx.Done() == nil && !c.Hung || c.InProcess {
		return calls()
	}
	var (
		err      = errLost // unless the calls return, which they do not after runtime.Goexit
		panicked any
	)
	previous, done := c.background, make(chan struct{})
	c.background = done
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
			panic(panicked) // where the pool sees it
		}
		return err
	case <-ctx.Done():
		c.Hung = true
		if c.Socket != nil {
			_ = c.Socket.Close() // ends the calls
		}
		return ctx.Err()
	}
}
