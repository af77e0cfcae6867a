package monitor

import (
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgproto3"
)

const (
	// maxHeld bounds the memory of a reply that is held back. It is more than
	// the socket buffers that a cancelled query may have filled.
	maxHeld  = 16 << 20
	readSize = 32 << 10
)

// A commitGuard keeps a cancel request from turning a commit that no standby has
// into a success. A cancel ends the wait for a synchronous standby, and the
// server then answers as usual, but for a warning that its settings can hide.
//
// The guard lies under the codec, so it covers every way to use the connection.
// Once a cancel request may be out, it holds each reply back until its end. The
// codec gets a reply that acknowledges a commit only if the server has no
// synchronous standby. Otherwise the read fails, and pgconn closes the
// connection, as it would have without a cancel request. Keeping the connection
// would also keep what the "failed" statement did, such as an advisory lock.
type commitGuard struct {
	monitor *Monitor
	stream  io.ReadWriter

	// During a COPY, Read and Write run at once. Both use these.
	unanswered atomic.Int32 // So many Query and Sync messages have had no ReadyForQuery.
	unsynced   atomic.Bool  // Requests have been written since the last of those.

	requests scanner // Only Write uses it.

	replies  scanner
	tracker  commitTracker
	unread   []byte // These bytes came from the network, and are yet to be scanned.
	released []byte // These were held back, and are yet to be read by the codec.
	err      error  // It fails every read once part of the stream has been dropped.
}

func (g *commitGuard) Write(b []byte) (int, error) {
	if g.monitor.conn.Load() != nil { // The start-up message has another format.
		g.countRequests(b)
	}
	g.monitor.cancel.writing.Store(true)
	defer g.monitor.cancel.writing.Store(false)
	return g.stream.Write(b)
}

func (g *commitGuard) countRequests(b []byte) {
	for len(b) > 0 {
		n, kind, _ := g.requests.scan(b)
		b = b[n:]
		switch kind {
		case 'Q', 'S', 'F': // Query, Sync and FunctionCall
			g.unanswered.Add(1)
			g.unsynced.Store(false)
		case 'P', 'B', 'E': // Parse, Bind and Execute
			g.unsynced.Store(true)
		}
	}
}

func (g *commitGuard) Read(b []byte) (int, error) {
	cancel := &g.monitor.cancel
	for {
		switch {
		case g.err != nil:
			return 0, g.err
		case len(g.released) > 0:
			return take(b, &g.released), nil
		case cancel.started.Load():
			if err := g.holdReply(); err != nil {
				return 0, err
			}
			continue
		}
		n, err := take(b, &g.unread), error(nil)
		if n == 0 {
			n, err = g.stream.Read(b)
		}
		switch {
		case cancel.started.Load(): // It began during the read, so these bytes may show its effect.
			g.unread = slices.Concat(b[:n], g.unread)
		case n == 0 && isTimeout(err) && cancel.resume():
		default:
			for rest := b[:n]; len(rest) > 0; {
				used, _, _ := g.scanReply(rest)
				rest = rest[used:]
			}
			g.tracker.committed = false // No cancel request can have touched these.
			return n, err
		}
	}
}

// take moves bytes from the front of a buffer to b, and frees the buffer once it is empty.
func take(b []byte, buffer *[]byte) int {
	n := copy(b, *buffer)
	if *buffer = (*buffer)[n:]; len(*buffer) == 0 {
		*buffer = nil
	}
	return n
}

func isTimeout(err error) bool {
	var netErr net.Error
	return errors.As(err, &netErr) && netErr.Timeout()
}

func (g *commitGuard) scanReply(b []byte) (n int, kind byte, body []byte) {
	n, kind, body = g.replies.scan(b)
	g.tracker.observe(kind, body)
	if kind == readyForQuery && g.unanswered.Load() > 0 { // ExecBatch's Sync was never counted.
		g.unanswered.Add(-1)
	}
	return n, kind, body
}

// holdMore appends the stream to held, up to the end of a message at most.
func (g *commitGuard) holdMore(held *[]byte) (kind byte, body []byte, err error) {
	if len(g.unread) == 0 {
		buffer := make([]byte, readSize)
		n, err := g.stream.Read(buffer)
		if n == 0 {
			return 0, nil, err
		}
		g.unread = buffer[:n]
	}
	n, kind, body := g.scanReply(g.unread)
	*held, g.unread = append(*held, g.unread[:n]...), g.unread[n:]
	return kind, body, nil
}

// holdReply reads until it is known whether the codec may have the reply.
func (g *commitGuard) holdReply() error {
	var held []byte
	for t := &g.tracker; ; {
		kind, _, err := g.holdMore(&held)
		if err != nil {
			g.monitor.noReply.Store(true)
		}
		switch {
		case err != nil && len(held) == 0:
			return err
		case err != nil:
			return g.fail()
		case kind == readyForQuery && t.committed && !g.hasNoSynchronousStandby(&held):
			return g.fail()
		case len(held) > maxHeld && kind != readyForQuery && (t.committed || t.commitDue):
			return g.fail()
		// After an error a COPY or a pipeline must act before ReadyForQuery can come.
		case kind == readyForQuery, kind == errorResponse && !t.committed, len(held) > maxHeld:
			g.released, t.committed = held, false
			return nil
		}
	}
}

func (g *commitGuard) fail() error {
	g.monitor.severed.Store(true)
	g.err = fmt.Errorf("%w: the statement may or may not have committed", g.monitor.cancel.cause())
	return g.err
}

// A proxy may send this question to a standby, whose own setting says nothing.
const noSynchronousStandby = "select not pg_catalog.pg_is_in_recovery() and " +
	"pg_catalog.current_setting('synchronous_standby_names') = ''"

// rowOfTrue is the body of a DataRow with one column of one byte.
const rowOfTrue = "\x00\x01\x00\x00\x00\x01t"

// hasNoSynchronousStandby asks the server whether its commits wait for nobody, in
// which case a cancel request cannot have cut one short. If it cannot ask, or
// gets no clear answer, it says no. Messages that the server sends of its own
// accord meanwhile are added to held.
func (g *commitGuard) hasNoSynchronousStandby(held *[]byte) bool {
	// The question must not join a transaction or a pipeline of the borrower's.
	if g.tracker.inTransaction || g.unanswered.Load() > 0 || g.unsynced.Load() || !g.monitor.cancel.stopSending() {
		return false
	}
	question, _ := (&pgproto3.Query{String: noSynchronousStandby}).Encode(nil) // Only a huge query fails to encode.
	if _, err := g.stream.Write(question); err != nil {
		return false
	}
	var message []byte
	for yes := false; ; {
		kind, body, err := g.holdMore(&message)
		switch {
		case err != nil, kind == errorResponse:
			return false
		case kind == 0:
			continue
		case kind == readyForQuery:
			return yes
		case kind == dataRow:
			yes = string(body) == rowOfTrue
		case kind == notification, kind == parameterStatus:
			*held = append(*held, message...)
		}
		message = message[:0]
	}
}
