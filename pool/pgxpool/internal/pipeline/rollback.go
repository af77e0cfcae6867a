package pipeline

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// No caller's context covers what follows a failed chain, so it has a limit of its own.
const cleanUpTimeout = 5 * time.Second

const failedTransaction = 'E'

// A session's advisory locks outlive a rollback. This releases any, and then returns a row.
const releaseAdvisoryLocks = `select pg_catalog.pg_advisory_unlock_all() from pg_catalog.pg_locks
where locktype = 'advisory' and pid = pg_catalog.pg_backend_pid() limit 1`

// rollBack ends the transaction that a failed chain has left open, if any.
func (c *Conn) rollBack() {
	if c.pg.TxStatus() == failedTransaction {
		c.cleanUp(func(p *pgconn.Pipeline) error {
			c.sendCloses(p)
			c.cache.unwanted = nil
			return p.Sync()
		})
	}
}

// undoOverstay is rollBack for a statement that will run again, and must not find a lock of its own taken. The
// locks go in the same request, since behind a pooler the next one may reach another session. Whoever
// else took one on this session expects it to last as long as the connection, so that is closed.
func (c *Conn) undoOverstay() {
	c.cleanUp(func(p *pgconn.Pipeline) error {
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
func (c *Conn) cleanUp(rest func(*pgconn.Pipeline) error) {
	if c.afterRollback(rest) != nil {
		c.unsound = true
	}
}

func (c *Conn) afterRollback(rest func(*pgconn.Pipeline) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), cleanUpTimeout)
	defer cancel()
	p := c.pg.StartPipeline(ctx)
	p.SendQueryParams("rollback", nil, nil, nil, nil)
	return cmp.Or(rest(p), p.Close())
}

// isStatementTimeout tells a timeout from an operator's cancel, which differs only in its text. A text that
// is not English is compared with that of a timeout that is provoked for the purpose. It needs a failed
// transaction, and leaves one.
func (c *Conn) isStatementTimeout(err error) bool {
	var got, provoked *pgconn.PgError
	// Another routine would be passing on the error of a function, or of a foreign server.
	if !errors.As(err, &got) || got.Code != queryCanceled || got.Routine != "ProcessInterrupts" {
		return false
	}
	switch got.Message {
	case "canceling statement due to statement timeout":
		return true
	case "canceling statement due to user request":
		return false
	}
	err = c.afterRollback(func(p *pgconn.Pipeline) error {
		for _, sql := range []string{"begin", "set local statement_timeout = 1", "select pg_catalog.pg_sleep(1)"} {
			p.SendQueryParams(sql, nil, nil, nil, nil)
		}
		return p.Sync()
	})
	return errors.As(err, &provoked) && provoked.Message == got.Message
}
