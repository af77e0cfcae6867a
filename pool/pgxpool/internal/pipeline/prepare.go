package pipeline

import (
	"cmp"
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// prepare gets the descriptions that lookUp did not find, under the call's settings.
func (c *Conn) prepare(call *Call) error {
	if call.kind == sendBatch {
		return c.prepareBatch(call)
	}
	return c.prepareOne(call, &call.statements[0])
}

// prepareOne has the errors and the trace of pgx's Prepare.
func (c *Conn) prepareOne(call *Call, s *statement) (err error) {
	ctx := call.ctx
	if len(c.cache.unwanted) > 0 && call.settings == nil {
		if _, err := c.describe(ctx, call, nil); err != nil {
			return err
		}
	}
	d := &pgconn.StatementDescription{Name: c.nameFor(call, s.text), SQL: s.text}
	name := d.Name
	if tracer, ok := c.tracer.(pgx.PrepareTracer); ok {
		ctx = tracer.TracePrepareStart(ctx, c.conn, pgx.TracePrepareStartData{Name: name, SQL: s.text})
		defer func() { tracer.TracePrepareEnd(ctx, c.conn, pgx.TracePrepareEndData{Err: err}) }()
	}
	if call.settings == nil {
		d, err = c.pg.Prepare(ctx, name, s.text, nil)
	} else {
		_, err = c.describe(ctx, call, []*pgconn.StatementDescription{d})
	}
	if err != nil {
		c.cache.discard(name) // The server may have parsed it, and PgBouncer keeps the name even if not.
		return err
	}
	s.description = d
	c.remember(call, d)
	return nil
}

func (c *Conn) remember(call *Call, d *pgconn.StatementDescription) {
	if c.caches(call) {
		c.cache.put(call.keyOf(d.SQL), d)
	}
}

// prepareBatch takes one round trip for all of a batch's statements.
func (c *Conn) prepareBatch(call *Call) error {
	var missing []*pgconn.StatementDescription
	byText := map[string]*pgconn.StatementDescription{}
	for i := range call.statements {
		s := &call.statements[i]
		if s.description != nil {
			continue
		}
		if byText[s.text] == nil {
			byText[s.text] = &pgconn.StatementDescription{Name: c.nameFor(call, s.text), SQL: s.text}
			missing = append(missing, byText[s.text])
		}
		s.description = byText[s.text]
	}
	done, err := c.describe(call.ctx, call, missing)
	for _, d := range missing[:done] {
		c.remember(call, d)
	}
	for _, d := range missing[done:] {
		c.cache.discard(d.Name)
	}
	if done < len(missing) {
		return fmt.Errorf("error preprocessing batch (prepare): %w", err)
	}
	return err
}

// describe closes the unwanted statements, prepares the given ones in the call's frame, and
// fills their descriptions in. It returns how many it has done.
func (c *Conn) describe(ctx context.Context, call *Call, descriptions []*pgconn.StatementDescription) (done int, err error) {
	var own []*ownStatement
	if call.settings != nil && !c.framePrepared && c.modeOf(call) == pgx.QueryExecModeCacheStatement {
		own = c.common.frameStatements()
	}
	f := c.frameOf(call)
	f.byName = false
	p := c.pg.StartPipeline(ctx)
	c.sendCloses(p)
	sendPrepares(p, own)
	f.sendStart(p)
	for _, d := range descriptions {
		p.SendPrepare(d.Name, d.SQL, nil)
	}
	f.sendEnd(p)
	err = p.Sync()
	if err == nil {
		err = skipResults(p, len(c.cache.unwanted)+2*len(own))
		c.cache.unwanted = nil
	}
	if err == nil {
		c.framePrepared = c.framePrepared || own != nil
		err = f.receiveStart(p)
	}
	for err == nil && done < len(descriptions) {
		if err = receiveDescription(p, descriptions[done]); err == nil {
			done++
		}
	}
	err = cmp.Or(err, drain(p))
	if err != nil && call.isFramed() {
		c.abortFrame(ctx, err)
	}
	return done, err
}

func receiveDescription(p *pgconn.Pipeline, d *pgconn.StatementDescription) error {
	reply, err := p.GetResults()
	described, ok := reply.(*pgconn.StatementDescription)
	if !ok {
		return cmp.Or(err, errOutOfStep)
	}
	d.ParamOIDs, d.Fields = described.ParamOIDs, described.Fields
	return nil
}

// sendPrepares gives two results for each statement.
func sendPrepares(p *pgconn.Pipeline, own []*ownStatement) {
	for _, s := range own {
		p.SendDeallocate(s.Name) // The session may have some of them.
		p.SendPrepare(s.Name, s.SQL, s.ParamOIDs)
	}
}

func skipResults(p *pgconn.Pipeline, n int) (err error) {
	for ; n > 0 && err == nil; n-- {
		_, err = p.GetResults()
	}
	return err
}

func (c *Conn) sendCloses(p *pgconn.Pipeline) {
	for _, name := range c.cache.unwanted {
		p.SendDeallocate(name)
	}
}
