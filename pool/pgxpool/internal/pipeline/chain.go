package pipeline

import (
	"cmp"
	"context"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// A chain is the one exchange of a run with the server.
type chain struct {
	*run
	pipeline *pgconn.Pipeline
	sent     time.Time
	// boundPassed is when no more links can start.
	boundPassed time.Time

	first, last reading // the openings that have been read
	// previous is the call whose link has committed, but has yet to be timed by the next reading.
	previous int
	timed    int
	copied   int // bytes of rows
}

// runChain sends the calls and settles them. Their encoding began at the given time.
func (r *run) runChain(ctx context.Context, began time.Time) {
	c := chain{run: r, previous: nobody, sent: time.Now()}
	encoding := c.sent.Sub(began)
	if !c.send(ctx) {
		return
	}
	end := c.receive()
	// Encoders run one after another too, so slow ones make for short batches.
	if c.timed > 0 {
		r.common.Load.Note(end.sub(c.first.at)/time.Duration(c.timed) + encoding/time.Duration(len(c.links)))
	}
}

// send writes the chain, and reports whether there are replies to read.
func (c *chain) send(ctx context.Context) bool {
	var at serverTime
	at, c.boundPassed = c.clock.boundAt(c.sent, c.common.limit)
	for c.current = range c.calls {
		c.guard(c.admit)
	}
	c.current = nobody
	if len(c.links) == 0 {
		return false
	}
	c.pipeline, c.inDoubt = c.pg.StartPipeline(ctx), errPanic
	c.pg.Frontend().Send(&c.buffer)
	b := newBound(at, c.common.limit)
	for _, i := range c.links {
		c.sendLink(c.pipeline, c.calls[i].settings, c.calls[i].statements, b)
	}
	c.sendOwn(c.pipeline, readClock)
	err := c.pipeline.Sync()
	switch {
	case pgconn.SafeToRetry(err): // No byte went out.
		c.inDoubt = nil
	case err != nil:
		c.inDoubt = err
	}
	return err == nil
}

// admit makes a call a link, unless its context has ended. Its caller must then stay
// until its last statement has either ended or can no longer start.
func (c *chain) admit(call *Call) {
	if err := call.ctx.Err(); err != nil {
		call.err = call.interrupted(err)
		c.finish(c.current, Refused)
		return
	}
	runsFor := c.common.limit
	if len(call.statements) > 1 {
		runsFor *= 2
	}
	call.Member.Detain(c.boundPassed.Add(runsFor))
	call.written = true
	c.links = append(c.links, c.current)
}

// receive reads the replies and settles the links. It returns the server's time at the end of the last link that it timed.
func (c *chain) receive() serverTime {
	for _, c.current = range c.links {
		call := c.calls[c.current]
		opened, err := receiveOpening(c.pipeline, call.settings)
		if err != nil {
			end := c.estimateEnd()
			c.notStarted(call, err, end)
			return end
		}
		c.finishPrevious(opened.at)
		c.first, c.last = cmp.Or(c.first, opened), opened

		f := c.receiveBody(c.pipeline, call, opened.at)
		c.forgetIfStale(call, f.err != nil)
		c.common.Load.NoteOutcome(f.err != nil)
		if f.err != nil {
			c.failed(call, f)
			return opened.at
		}
		c.previous = c.current
		c.holdBack(call)
	}
	// The last caller is finished only after this read. If the network goes silent, its leaving is what ends the wait.
	c.current = nobody
	end, err := receiveReading(c.pipeline)
	if cmp.Or(err, c.pipeline.Close()) == nil {
		c.setClock(c.first.at, end.at, c.sent)
	} else {
		end.at = c.last.at
	}
	c.inDoubt = nil
	c.finishPrevious(end.at)
	return end.at
}

// finishPrevious finishes the link that has committed, and ended at the given time. No
// timeout stops a slow commit, so this is where one shows.
func (c *chain) finishPrevious(end serverTime) {
	if c.previous == nobody {
		return
	}
	c.common.outliers.noteLink(c.calls[c.previous], end.sub(c.last.at))
	c.timed++
	c.finish(c.previous, Sent)
	c.previous = nobody
}

// estimateEnd returns about when the server sent the error that has just been read.
func (c *chain) estimateEnd() serverTime {
	return max(c.last.at, c.first.at.add(time.Since(c.sent)-c.clock.roundTrip))
}

// holdBack keeps a chain of large results from overshooting the pool's bound by much. While nothing is read,
// the server blocks in sending, and once the chain's bound has passed it starts no further link.
func (c *chain) holdBack(call *Call) {
	c.copied += call.size
	if c.copied > largeResult && c.common.held.Load()+int64(call.size) > maxHeld {
		time.Sleep(time.Until(c.boundPassed))
	}
}
