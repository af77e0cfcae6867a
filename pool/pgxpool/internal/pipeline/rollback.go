package pipeline

import (
	"cmp"
	"context"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// What follows a failure has a limit of its own, since it may have no caller, or one whose context has ended.
const cleanUpTimeout = 5 * time.Second

const failedTransaction = 'E'

// A session's advisory locks outlive a rollback. This releases any, and then returns a row.
const releaseAdvisoryLocks = `select pg_catalog.pg_advisory_unlock_all() from pg_catalog.pg_locks
where locktype = 'advisory' and pid = pg_catalog.pg_backend_pid() limit 1`

// rollBack ends the transaction that a failed chain or frame has left open, if any. caller is as for cleanUp.
func (c *Conn) rollBack(caller context.Context) {
	if c.pg.TxStatus() == failedTransaction {
		c.cleanUp(caller, func(p *pgconn.Pipeline) error {
			c.sendCloses(p)
			c.cache.unwanted = nil
			return p.Sync()
		})
	}
}

// rollBackForRerun is rollBack for a statement that will run again, and must not find a lock of its own taken. The
// locks go in the same request, since behind a pooler the next one may reach another session. Whoever
// else took one on this session expects it to last as long as the connection, so that is closed.
func (c *Conn) rollBackForRerun() {
	c.cleanUp(context.Background(), func(p *pgconn.Pipeline) error {
		p.SendQueryParams(releaseAdvisoryLocks, nil, nil, nil, nil)
		if err := cmp.Or(p.Sync(), skipReply(p)); err != nil {
			return err
		}
		reader, err := nextReader(p)
		if err == nil && reader.NextRow() {
			c.unsound = true
		}
		return err
	})
}

// cleanUp sends ROLLBACK and what rest adds, which includes the Sync. If anything fails the connection is unsound.
//
// caller is the context of a call that waits for it, and cuts it short as it would a statement. One that has
// ended already does not: under KeepOnCancel that is why the statement failed, and the connection is to be kept.
func (c *Conn) cleanUp(caller context.Context, rest func(*pgconn.Pipeline) error) {
	ctx, cancel := context.WithTimeout(context.Background(), cleanUpTimeout)
	defer cancel()
	p := c.pg.StartPipeline(ctx)
	if caller.Err() == nil {
		stop := context.AfterFunc(caller, cancel)
		defer stop()
	}
	p.SendQueryParams("rollback", nil, nil, nil, nil)
	if cmp.Or(rest(p), p.Close()) != nil {
		c.unsound = true
	}
}
