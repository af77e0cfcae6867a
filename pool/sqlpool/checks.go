package sqlpool

import (
	"context"
	"database/sql/driver"
	"errors"
	"time"
)

// This file readies a connection for its next borrower. The core calls plan,
// then check if plan asks for it, then ready. A ping goes in check, which the core
// runs beside the caller, on a part of its time, so that a new connection can
// still serve the caller if this one has gone silent.

const (
	pingAfter = time.Second

	// pgx's ResetSession pings by itself unless it has run within a second. The
	// margin makes sure that this happens inside check.
	pgxPingsAfter = 900 * time.Millisecond
)

// checks is what a connection's next borrower needs, and what has been done for it.
type checks struct {
	resetter driver.SessionResetter // nil if the driver has none

	forCaller  bool // the next check is a borrower's, not one in the background
	needsPing  bool
	needsReset bool
	tooOld     bool // for SetConnMaxLifetime
	refused    bool // ResetSession has returned ErrBadConn before the first loan

	// Times count from the dial, which takes half the clock reads that time.Now does.
	dialed               time.Time
	plannedAt, lastReset time.Duration // kept for pgx only
	lastHeartbeat        time.Duration
}

func (k *checks) age() time.Duration { return time.Since(k.dialed) }

// plan says whether the borrower needs a check.
func plan(ctx context.Context, c *conn, idle time.Duration) bool {
	// Borrow closes a connection that is too old, so that needs nothing. A new
	// one is lent once, or a very short lifetime would have its caller dial for ever.
	c.tooOld = c.used && c.pool.follower.hasExpired(c)
	if c.tooOld {
		return false
	}
	// The first loan too: the connection may have been dialled for another caller, or for none.
	c.needsReset = c.resetter != nil
	if c.InProcess {
		return false
	}
	c.needsPing = idle > c.pool.trustFor && c.age()-c.lastHeartbeat > c.pool.trustFor
	// Closing statements takes round trips too, and a caller who leaves meanwhile must not cost the connection.
	c.forCaller = c.needsPing || (c.Untidy() && ctx.Done() != nil)
	if c.needsReset && c.PG != nil {
		c.needsPing = false // one ping will do, and stdlib.OptionShouldPing decides on it
		c.plannedAt = c.age()
		c.forCaller = c.forCaller || c.plannedAt-c.lastReset > pgxPingsAfter
	}
	return c.forCaller
}

// check is the core's Ping, for borrowers and in the background.
func check(ctx context.Context, c *conn) error {
	switch {
	case c.InProcess:
		return nil // It has no network to fail, and a ping that ran out of time would close it.
	case !c.forCaller:
		c.lastHeartbeat = c.age()
		err := c.Interruptibly(ctx, func() error { return c.Ping(ctx) })
		if err == nil {
			c.pool.recovery.AfterPing(ctx)
		}
		return err
	}
	c.forCaller = false
	return c.Interruptibly(ctx, func() error {
		if err := c.reset(ctx); err != nil || c.refused {
			return err
		}
		if c.needsPing {
			if err := c.Ping(ctx); err != nil {
				return err
			}
		}
		return c.Tidy()
	})
}

// ready is the core's Prepare.
func ready(ctx context.Context, c *conn) (keep bool, _ error) {
	if c.tooOld {
		return true, nil
	}
	err := c.reset(ctx)
	if c.refused {
		// Another new connection may fare no better, as the plain DB does not reset those.
		return c.redial(ctx) == nil, nil
	}
	if err == nil && c.Untidy() {
		err = c.Tidy()
	}
	if err != nil && ctx.Err() == nil {
		c.pool.core.Recheck() // connections tend to break together
	}
	return err == nil, nil
}

// reset calls ResetSession if that is still due. As in database/sql, no error
// but ErrBadConn counts.
func (c *conn) reset(ctx context.Context) error {
	if !c.needsReset {
		return nil
	}
	c.needsReset, c.lastReset = false, c.plannedAt
	if !c.used && c.plannedAt <= pgxPingsAfter {
		// On a plain DB, pgx pings before a connection's second use and not before its first. An
		// earlier ping would fail every caller whose deadline just covers a dial and a statement.
		c.SetLastReset(time.Now())
		defer c.SetLastReset(time.Time{})
		c.lastReset = -pingAfter
	}
	err := c.resetter.ResetSession(ctx)
	if !errors.Is(err, driver.ErrBadConn) {
		return nil
	}
	c.refused = !c.used && ctx.Err() == nil
	if c.refused {
		return nil
	}
	return err
}
