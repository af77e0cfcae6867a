package pipeline

import (
	"cmp"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark-pool/tidemark/pool/internal/batch"
)

// Lead gives a call that has got the connection its turn. Once the call's statements are prepared, it
// calls takeAlong. If that returns a batch, so does Lead, and RunBatch must follow.
//
// Otherwise it runs the call as pgx would, with no timeout but the caller's own. Small results are copied, so that the
// loan can end. Others stream, and keep the connection until they are closed. If the outcome is ForPgx, the loan goes on.
func (c *Conn) Lead(call *Call, takeAlong func() *batch.Batch) (b *batch.Batch) {
	c.users.Store(1)
	trial, shown := c.common.outliers.beginTrial(call), unproven
	call.Outcome = Again
	defer func() {
		c.common.outliers.endTrial(trial, shown, c.common.networkTime())
		if b == nil && call.Outcome != ForPgx {
			c.done()
		}
	}()

	goesOn := c.setUp(call)
	if goesOn && call.err == nil {
		b = takeAlong()
	}
	if b != nil || call.Outcome == Withdrawn {
		return b
	}
	c.common.Lone.Add(int64(len(call.statements)))
	if goesOn {
		shown = c.runAlone(call)
	}
	return nil
}

// setUp starts a call's traces and prepares it. Unless it returns true, the call has its outcome.
// A batch is traced only after it has been encoded: see pgxShouldRepeat.
func (c *Conn) setUp(call *Call) bool {
	canRun := c.canRun(call)
	switch {
	case !c.startTraces(call, canRun && call.kind != sendBatch):
		call.Outcome = call.withdraw()
		return false
	case !canRun:
		call.endTrace(pgconn.CommandTag{}, errForPgx)
		call.Outcome = ForPgx
		return false
	}
	if !c.lookUp(call) {
		call.err = c.prepare(call)
	}
	return true
}

func (c *Conn) runAlone(call *Call) verdict {
	c.common.Load.Conns.Add(1)
	defer c.common.Load.Conns.Add(-1)
	size := c.encodeAlone(call)
	if call.Outcome != Sent {
		return unproven
	}
	defer func() { c.common.Load.NoteOutcome(call.hasFailed()) }()
	if call.isSimpleQuery() && call.settings == nil {
		return c.runSimpleQuery(call)
	}
	c.sendAlone(call, c.pg.StartPipeline(call.ctx))
	return c.readAhead(call, size)
}

func (c *Conn) runSimpleQuery(call *Call) verdict {
	s, cutCommits := &call.statements[0], c.monitor.CutCommits()
	replies := c.pg.Exec(call.ctx, s.text)
	if replies.NextResult() {
		s.tag, _ = replies.ResultReader().Close() // Close repeats its error.
	}
	call.err = cmp.Or(replies.Close(), c.checkCommit(cutCommits))
	if call.err != nil {
		return unproven
	}
	return small
}

// encodeAlone follows setUp, and gives the call its outcome. That is Sent if it is ready to be.
func (c *Conn) encodeAlone(call *Call) (size int) {
	if call.err == nil {
		size, call.err = c.encode(call)
	}
	if call.kind == sendBatch && call.err != nil && c.pgxShouldRepeat(call) {
		call.Outcome = ForPgx
		return 0
	}
	switch {
	case !c.startTraces(call, true):
		call.Outcome = call.withdraw()
	case call.err != nil:
		call.Outcome = Refused
	default:
		call.Outcome = Sent
	}
	return size
}

// pgxShouldRepeat reports whether to let pgx fail a batch that could not be prepared or encoded, since
// only pgx can make a pgx.ErrPreprocessingBatch. That must not cost a second trace or a second wait.
func (c *Conn) pgxShouldRepeat(call *Call) bool {
	return call.tracedOn == nil && !c.pg.IsClosed() && !gaveUpWaiting(call.err)
}

// sendAlone adds the call's statements to p in their frame, and writes them.
func (c *Conn) sendAlone(call *Call, p *pgconn.Pipeline) {
	call.stream = stream{conn: c, pipeline: p, cutCommits: c.monitor.CutCommits()}
	f := c.frameOf(call)
	f.sendStart(p)
	for i := range call.statements {
		call.statements[i].send(p)
	}
	f.sendEnd(p)
	_ = p.Sync() // GetResults repeats its error.
	call.stream.startErr = f.receiveStart(p)
}

// readAhead copies the call's results, unless they are large or the pool holds too many. sent is the size of its request.
func (c *Conn) readAhead(call *Call, sent int) verdict {
	most := largeResult
	if c.common.full() {
		most = smallResult
	}
	if !call.copyReplies(most) {
		call.countMemory()
		call.keep(c)
		if most < largeResult {
			return unproven
		}
		c.common.outliers.bar(call.statements[call.stream.opened-1])
		return large
	}
	call.endStream()
	call.keepResults(c)
	switch {
	case sent > maxWrite:
		return large
	case call.hasFailed():
		return unproven
	}
	return small
}
