package pipeline

import (
	"cmp"
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// prepare gets the descriptions that lookUp did not find.
func (c *Conn) prepare(call *Call) error {
	if call.kind == sendBatch {
		return c.prepareBatch(call)
	}
	return c.prepareOne(call.ctx, &call.statements[0])
}

// prepareOne has the errors and the trace of pgx's Prepare.
func (c *Conn) prepareOne(ctx context.Context, s *statement) (err error) {
	if len(c.cache.unwanted) > 0 {
		if _, err := c.describe(ctx, nil); err != nil {
			return err
		}
	}
	name := c.nameFor(s.text)
	if tracer, ok := c.tracer.(pgx.PrepareTracer); ok {
		ctx = tracer.TracePrepareStart(ctx, c.conn, pgx.TracePrepareStartData{Name: name, SQL: s.text})
		defer func() { tracer.TracePrepareEnd(ctx, c.conn, pgx.TracePrepareEndData{Err: err}) }()
	}
	s.description, err = c.pg.Prepare(ctx, name, s.text, nil)
	if err != nil {
		c.cache.discard(name) // The server may have parsed it, and PgBouncer keeps the name even if not.
		return err
	}
	c.cache.put(s.description)
	return nil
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
			byText[s.text] = &pgconn.StatementDescription{Name: c.nameFor(s.text), SQL: s.text}
			missing = append(missing, byText[s.text])
		}
		s.description = byText[s.text]
	}
	done, err := c.describe(call.ctx, missing)
	for _, d := range missing[:done] {
		c.cache.put(d)
	}
	for _, d := range missing[done:] {
		c.cache.discard(d.Name)
	}
	if done < len(missing) {
		return fmt.Errorf("error preprocessing batch (prepare): %w", err)
	}
	return err
}

// describe closes the unwanted statements, prepares the given ones, and fills their
// descriptions in. It returns how many it has done.
func (c *Conn) describe(ctx context.Context, descriptions []*pgconn.StatementDescription) (done int, err error) {
	p := c.pg.StartPipeline(ctx)
	c.sendCloses(p)
	for _, d := range descriptions {
		p.SendPrepare(d.Name, d.SQL, nil)
	}
	err = p.Sync()
	if err == nil {
		c.cache.unwanted = nil
	}
	for err == nil && done < len(descriptions) {
		var reply any
		reply, err = p.GetResults()
		switch reply := reply.(type) {
		case *pgconn.StatementDescription:
			descriptions[done].ParamOIDs, descriptions[done].Fields = reply.ParamOIDs, reply.Fields
			done++
		case *pgconn.CloseComplete:
		default:
			err = cmp.Or(err, errOutOfStep)
		}
	}
	return done, cmp.Or(err, p.Close())
}

func (c *Conn) sendCloses(p *pgconn.Pipeline) {
	for _, name := range c.cache.unwanted {
		p.SendDeallocate(name)
	}
}
