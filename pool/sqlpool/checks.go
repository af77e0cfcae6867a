package sqlpool

import (
	"context"
	"database/sql/driver"
	"errors"
	"time"
)

// This file readies a connection for its next borrower. The core calls plan,
// then check if plan asks for it, then ready. Whatever may wait on the network
// goes in check, which the core runs beside the caller, on a part of its time.

const (
	pingAfter = time.Second
	freshFor  = time.Millisecond // a dial that a caller was waiting for reaches it sooner

	// pgx's ResetSession pings by itself, the first time and when it last ran over
	// a second ago. The margin makes sure that this happens inside check.
	pgxPingsAfter = 900 * time.Millisecond
)

// checks is what a connection's next borrower needs, and what has been done for it.
type checks struct {
	forCaller  bool // the next check is a borrower's, not one in the background
	needsPing  bool
	needsReset bool

	// Times count from the dial, which takes half the clock reads that time.Now does.
	dialed               time.Time
	plannedAt, lastReset time.Duration // kept for pgx only
	lastHeartbeat        time.Duration
}

func (k *checks) now() time.Duration { return time.Since(k.dialed) }

// plan says whether the borrower needs a check.
func plan(_ context.Context, c *conn, idle time.Duration) bool {
	k := &c.checks
	// An unused session has nothing to reset, but where the pool cannot watch the
	// socket, ResetSession is also how a driver finds that it has been killed.
	k.needsReset = c.resetter != nil && (c.loans > 0 || c.socket == nil && idle > freshFor)
	k.needsPing = idle > c.pool.trustFor && k.now()-k.lastHeartbeat > c.pool.trustFor
	k.forCaller = k.needsPing || c.statements.untidy()
	if k.needsReset && c.pg != nil {
		k.needsPing = false // one ping will do, and stdlib.OptionShouldPing decides on it
		k.plannedAt = k.now()
		k.forCaller = k.forCaller || k.lastReset == 0 || k.plannedAt-k.lastReset > pgxPingsAfter
	}
	return k.forCaller
}

// check is the core's Ping, for borrowers and in the background.
func check(ctx context.Context, c *conn) error {
	k := &c.checks
	if !k.forCaller {
		k.lastHeartbeat = k.now()
		return c.errand(ctx, func() error { return c.ping(ctx) })
	}
	k.forCaller = false
	return c.errand(ctx, func() error {
		if err := c.reset(ctx); err != nil {
			return err
		}
		if k.needsPing {
			if err := c.ping(ctx); err != nil {
				return err
			}
		}
		if err := c.statements.tidy(); err != nil || !c.lost() {
			return err
		}
		return errLost
	})
}

// ready is the core's Prepare.
func ready(ctx context.Context, c *conn) (keep bool, err error) {
	if c.reset(ctx) == nil {
		return true, nil
	}
	if ctx.Err() == nil {
		c.pool.core.Recheck() // connections tend to break together
	}
	return false, nil
}

// reset calls ResetSession if that is still due. As in database/sql, no error
// but ErrBadConn counts.
func (c *conn) reset(ctx context.Context) error {
	k := &c.checks
	if !k.needsReset {
		return nil
	}
	k.needsReset, k.lastReset = false, k.plannedAt
	if err := c.resetter.ResetSession(ctx); errors.Is(err, driver.ErrBadConn) {
		return err
	}
	return nil
}
