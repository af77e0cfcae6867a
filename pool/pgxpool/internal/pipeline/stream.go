package pipeline

import (
	"cmp"

	"github.com/jackc/pgx/v5/pgconn"
)

// A stream is the replies to a call that runs alone, for as long as some are unread.
type stream struct {
	conn       *Conn
	pipeline   *pgconn.Pipeline     // nil once all have been read
	reader     *pgconn.ResultReader // that of the statement opened last, until it has ended
	opened     int                  // how many statements' replies have begun
	unreadRow  bool                 // the reader is at a row that the caller has yet to get
	startErr   error                // that of the frame's start, which the first statement reports
	cutCommits int                  // what the monitor had counted at the start
}

// copyReplies reports whether it has read all that there is, which it stops doing at so many bytes.
func (c *Call) copyReplies(most int) (all bool) {
	for i := range c.statements {
		s := c.open(i)
		if c.stream.reader != nil && !c.copyRows(&s.result, c.stream.reader, most) {
			c.stream.unreadRow = true
			return false
		}
		c.endReply()
		if s.err != nil {
			break
		}
	}
	return true
}

// open returns a statement of the call once its reply has begun. Those before it must have succeeded.
func (c *Call) open(i int) *statement {
	s, st := &c.statements[i], &c.stream
	if st.pipeline != nil && st.opened == i {
		if s.err = st.startErr; s.err == nil {
			st.reader = s.open(st.pipeline)
		}
		st.opened++
	}
	return s
}

// isStreaming reports whether the rest of a statement's reply is still on the connection.
func (c *Call) isStreaming(s *statement) bool {
	return c.stream.reader != nil && s == &c.statements[c.stream.opened-1]
}

// nextRow returns a statement's next row, from the copy and then from the connection.
func (c *Call) nextRow(s *statement) (row [][]byte, ok bool) {
	row, ok = s.next()
	if ok || !c.isStreaming(s) {
		return row, ok
	}
	st := &c.stream
	ok = st.unreadRow || st.reader.NextRow()
	st.unreadRow = false
	return st.reader.Values(), ok
}

// endReply skips what is left of the reply that is being read.
func (c *Call) endReply() {
	st := &c.stream
	if reader := st.reader; reader != nil {
		s := &c.statements[st.opened-1]
		st.reader, st.unreadRow = nil, false
		s.tag, s.err = reader.Close()
	}
}

// endStream reads all that is left. Until then the call can still fail, in its commit.
func (c *Call) endStream() {
	st := &c.stream
	if st.pipeline == nil {
		return
	}
	c.endReply()
	p, conn := st.pipeline, st.conn
	st.pipeline = nil
	c.err = cmp.Or(c.err, drain(p), conn.checkCommit(st.cutCommits))
	if c.err != nil && conn.pg.IsClosed() && c.kind != sendBatch {
		c.statements[0].tag = pgconn.CommandTag{}
	}
	conn.forgetIfStale(c, c.hasFailed())
	if c.isFramed() && c.hasFailed() {
		conn.abortFrame(c.ctx, cmp.Or(st.startErr, c.err))
	}
}

// drain closes a pipeline, and returns the first error among its unread replies. Close
// returns the last, so it would hide a fatal error of a frame's commit behind "conn closed".
func drain(p *pgconn.Pipeline) error {
	for {
		if reply, err := p.GetResults(); err != nil || reply == nil {
			return cmp.Or(err, p.Close())
		}
	}
}

func (c *Call) hasFailed() bool {
	opened := c.stream.opened
	return c.err != nil || opened > 0 && c.statements[opened-1].err != nil
}
