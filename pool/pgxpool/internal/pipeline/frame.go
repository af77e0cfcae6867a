package pipeline

import (
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/tidemark-pool/tidemark/pool/internal/local"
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
// The zero frame sends nothing.
type frame struct {
	settings *local.Settings
	byName   bool
}

var (
	// It does not return the value, which may be large.
	setLocal        = newOwnStatement("select pg_catalog.set_config($1, $2, true) is null", pgtype.TextOID, pgtype.TextOID)
	frameStatements = []*ownStatement{begin, setLocal, commit}
)

func (c *Call) isFramed() bool { return c.settings != nil && !c.inTx }

// isNamed reports whether the call runs prepared statements by name. If not, it may be behind a pooler that cannot.
func (c *Call) isNamed() bool {
	d := c.statements[0].description
	return d != nil && d.Name != ""
}

func (c *Call) frame() frame {
	if !c.isFramed() {
		return frame{}
	}
	return frame{c.settings, c.isNamed()}
}

func (f frame) sendStart(p *pgconn.Pipeline) {
	if f.settings != nil {
		begin.send(p, f.byName)
		sendSettings(p, f.settings, f.byName)
	}
}

func (f frame) receiveStart(p *pgconn.Pipeline) error {
	if f.settings == nil {
		return nil
	}
	return receiveBegin(p, f.settings)
}

// sendEnd leaves its reply, and any error of the commit, to drain.
func (f frame) sendEnd(p *pgconn.Pipeline) {
	if f.settings != nil {
		commit.send(p, f.byName)
	}
}

// abortFrame follows an error in a transaction that the caller knows nothing of, once the pipeline is closed.
func (c *Conn) abortFrame(err error) {
	if sqlState(err) == unknownStatement { // as after DISCARD ALL
		c.forgetStatements()
	}
	c.rollBack()
}

func sendSettings(p *pgconn.Pipeline, settings *local.Settings, byName bool) {
	list := settings.List()
	for i := range list {
		setLocal.send(p, byName, list[i][:]...)
	}
}

// receiveBegin reads the replies to a BEGIN and the settings that follow it.
func receiveBegin(p *pgconn.Pipeline, settings *local.Settings) error {
	if err := skipReply(p); err != nil {
		return err
	}
	return receiveSettings(p, settings)
}

func receiveSettings(p *pgconn.Pipeline, settings *local.Settings) error {
	for range settings.List() {
		if err := skipReply(p); err != nil {
			return err
		}
	}
	return nil
}

// settingsSize returns about how many bytes the settings take in a write, in any query mode.
func settingsSize(settings *local.Settings) int {
	return settings.Size() + len(settings.List())*2*len(setLocal.SQL)
}
