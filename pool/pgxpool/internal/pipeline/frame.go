package pipeline

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/tidemark-pool/tidemark/pool/internal/local"
	"github.com/tidemark-pool/tidemark/pool/pgxpool/internal/topology"
)

// A frame is the transaction that gives a call its settings, in the same write and under one Sync:
//
//	BEGIN
//	  set_config(name, value, true), for each setting
//	  the call's statements, or the requests that prepare them
//	COMMIT
//
// If the server refuses a setting it skips the rest. Nothing is set on the session, so nothing can leak. The
// implicit transaction of a Sync would not do: a procedure may commit that, and go on without the settings.
//
// A reader's check comes first, and is committed first: under REPEATABLE READ it would otherwise fix a snapshot that is
// older than what it has seen. Its BEGIN follows it, so that a check that fails leaves nothing to roll back.
//
// The zero frame sends nothing.
type frame struct {
	conn     *Conn
	settings *local.Settings
	byName   bool
}

// It does not return the value, which may be large.
var setLocal = newOwnStatement("select pg_catalog.set_config($1, $2, true) is null", pgtype.TextOID, pgtype.TextOID)

var check = newOwnStatement(topology.CheckSQL, topology.CheckParams...)

func (c *Common) frameStatements() []*ownStatement {
	if c.HasReaders {
		return []*ownStatement{check, begin, setLocal, commit}
	}
	return []*ownStatement{begin, setLocal, commit}
}

func (c *Call) isFramed() bool { return c.settings != nil && !c.inTx }

// isNamed reports whether the call runs prepared statements by name. If not, it may be behind a pooler that cannot.
func (c *Call) isNamed() bool {
	d := c.statements[0].description
	return d != nil && d.Name != ""
}

func (c *Conn) frameOf(call *Call) frame {
	if !call.isFramed() {
		return frame{}
	}
	return frame{c, call.settings, call.isNamed()}
}

func (f frame) sendStart(p *pgconn.Pipeline) {
	if f.settings != nil {
		f.conn.sendCheck(p, f.settings, f.byName)
		begin.send(p, f.byName)
		sendSettings(p, f.settings, f.byName)
	}
}

func (f frame) receiveStart(p *pgconn.Pipeline) error {
	if f.settings == nil {
		return nil
	}
	if err := receiveCheck(p, f.settings); err != nil {
		return err
	}
	return skipReplies(p, 1+len(f.settings.List()))
}

// sendEnd leaves its reply, and any error of the commit, to drain.
func (f frame) sendEnd(p *pgconn.Pipeline) {
	if f.settings != nil {
		commit.send(p, f.byName)
	}
}

// abortFrame follows an error in a transaction that the caller knows nothing of, once the pipeline is closed.
func (c *Conn) abortFrame(ctx context.Context, err error) {
	if sqlState(err) == unknownStatement { // as after DISCARD ALL
		c.forgetStatements()
	}
	c.rollBack(ctx)
}

func (c *Conn) sendCheck(p *pgconn.Pipeline, settings *local.Settings, byName bool) {
	if params := settings.Check(); params != nil {
		check.send(p, byName && c.common.HasReaders, params...)
		begin.send(p, byName)
		commit.send(p, byName)
	}
}

func receiveCheck(p *pgconn.Pipeline, settings *local.Settings) error {
	if settings.Check() == nil {
		return nil
	}
	return skipReplies(p, 3)
}

func skipReplies(p *pgconn.Pipeline, n int) (err error) {
	for ; n > 0 && err == nil; n-- {
		err = skipReply(p)
	}
	return err
}

func sendSettings(p *pgconn.Pipeline, settings *local.Settings, byName bool) {
	list := settings.List()
	for i := range list {
		setLocal.send(p, byName, list[i][:]...)
	}
}

// settingsSize returns about how many bytes the settings take in a write, in any query mode.
func (c *Conn) settingsSize(settings *local.Settings) int {
	size := settings.Size() + len(settings.List())*2*len(setLocal.SQL)
	if settings.Check() != nil && c.mode != pgx.QueryExecModeCacheStatement {
		size += len(check.SQL)
	}
	return size
}
