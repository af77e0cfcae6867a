package monitor

import (
	"context"
	"io"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/tidemark-pool/tidemark/pool/internal/pgfault"
)

// A Monitor sees what happens on one connection, also what its borrower does
// through pgx or pgconn directly. It sits in pgconn's hooks, so the connection's
// net.Conn keeps its type. Call Install before the dial, and Attach after it.
type Monitor struct {
	// Only the connection's holder touches these.
	refusedWrite, failedPing bool
	target                   pgfault.Target

	statements *statements // those of the latest tap: a dial may still be closing a host that it has given up on
	cutCommits int

	reads   atomic.Uint32
	pinging atomic.Bool
	severed atomic.Bool
	noReply atomic.Bool // A cancelled call gave up waiting for its reply.
	fault   atomic.Pointer[error]
	conn    atomic.Pointer[pgconn.PgConn]
	cancel  canceller
}

// Hooks points to the fields that pgconn's two kinds of configuration have in common.
type Hooks struct {
	Frontend       *pgconn.BuildFrontendFunc
	Watcher        *func(*pgconn.PgConn) ctxwatch.Handler
	OnError        *pgconn.PgErrorHandler
	OnNotice       *pgconn.NoticeHandler
	OnNotification *pgconn.NotificationHandler
}

// Install chains m to the hooks. A nil hook stands for pgconn's default.
// Programs open further connections from a connection's Config, which has these
// hooks in it, so each hook checks that it is called for m's own connection.
func (m *Monitor) Install(h Hooks, keepOnCancel bool) {
	frontend, watcher, onError := *h.Frontend, *h.Watcher, *h.OnError
	if frontend == nil {
		frontend = pgproto3.NewFrontend
	}
	if onError == nil {
		onError = func(_ *pgconn.PgConn, err *pgconn.PgError) bool { return !strings.EqualFold(err.Severity, "FATAL") }
	}
	*h.Frontend = func(r io.Reader, w io.Writer) *pgproto3.Frontend {
		if m.conn.Load() != nil {
			return frontend(r, w)
		}
		t := &tap{monitor: m, r: r, w: w}
		m.statements = &t.statements
		var stream io.ReadWriter = t
		if keepOnCancel {
			stream = &commitGuard{monitor: m, stream: stream}
		}
		return frontend(stream, stream)
	}
	*h.OnNotice, *h.OnNotification = m.watchCommits(guarded(m, *h.OnNotice)), guarded(m, *h.OnNotification)
	*h.OnError = func(conn *pgconn.PgConn, err *pgconn.PgError) (keep bool) {
		m.inMidReply(conn, func() { keep = onError(conn, err) })
		if conn == m.conn.Load() {
			m.statements.noteError()
			m.refusedWrite = m.refusedWrite || pgfault.RefusedWrite(err)
			if !keep {
				m.noteFault(err)
			}
		}
		return keep
	}
	if keepOnCancel {
		*h.Watcher = func(conn *pgconn.PgConn) ctxwatch.Handler {
			w := &contextHandler{monitor: m, conn: conn, original: &pgconn.DeadlineContextWatcherHandler{Conn: conn.Conn()}}
			if watcher != nil {
				w.original = watcher(conn)
			}
			return w
		}
	}
}

// guarded returns a hook that runs the given one through inMidReply. It keeps nil, which asks for pgx's default.
func guarded[Message any](m *Monitor, hook func(*pgconn.PgConn, Message)) func(*pgconn.PgConn, Message) {
	if hook == nil {
		return nil
	}
	return func(conn *pgconn.PgConn, message Message) { m.inMidReply(conn, func() { hook(conn, message) }) }
}

// inMidReply runs a hook that pgconn calls while it reads a reply. After a panic there pgconn may
// call the connection idle, and the next statement would get the rest of that reply for its own.
func (m *Monitor) inMidReply(conn *pgconn.PgConn, hook func()) {
	returned := false
	defer func() {
		if !returned && conn == m.conn.Load() {
			m.severed.Store(true)
		}
	}()
	hook()
	returned = true
}

// Attach starts the watch on the connection that the dial produced.
func (m *Monitor) Attach(conn *pgconn.PgConn, dialTook time.Duration) {
	// A cancel request gets longer than a close does, because only its caller
	// waits for it, and giving up costs the connection.
	m.cancel.conn, m.cancel.grace = conn, min(200*time.Millisecond+2*dialTook, 5*time.Second)
	m.fault.Store(nil) // Hosts that were tried first may have left one.
	m.conn.Store(conn)
}

// Grace is how long the server is given to answer a cancel request.
func (m *Monitor) Grace() time.Duration { return m.cancel.grace }

// Fault returns the first error that showed the connection to be broken, if any.
func (m *Monitor) Fault() error {
	if err := m.fault.Load(); err != nil {
		return *err
	}
	return nil
}

// Expect names the target that the session meets now, for RefusedWrite.
func (m *Monitor) Expect(target pgfault.Target) { m.target = target }

// RefusedWrite says whether the session shows a sign of a failover: the server refused a
// write since ForgetRefusal, or the session misses its target.
func (m *Monitor) RefusedWrite() bool {
	return m.refusedWrite || m.target != pgfault.NoTarget && m.missesTarget()
}

// missesTarget is apart so that RefusedWrite, which every release calls, can be inlined.
//
//go:noinline
func (m *Monitor) missesTarget() bool { return m.target.Misses(m.conn.Load()) }

// ForgetRefusal clears RefusedWrite.
func (m *Monitor) ForgetRefusal() { m.refusedWrite = false }

// Severed says whether a cancellation or a panic has left the connection unusable,
// although pgconn may not have noticed.
func (m *Monitor) Severed() bool { return m.severed.Load() }

// Reads counts the reads from the network, and so changes whenever a statement is answered.
func (m *Monitor) Reads() uint32 { return m.reads.Load() }

// Ping runs ping so that it gives up as soon as its context ends. A server that
// does not answer a ping would not answer a cancel request either.
func (m *Monitor) Ping(ctx context.Context, ping func(context.Context) error) error {
	m.pinging.Store(true)
	defer m.pinging.Store(false)
	err := ping(ctx)
	m.failedPing = err != nil
	return err
}

// FailedPing says whether the last Ping failed. Closing the connection then need
// not wait for a query to end.
func (m *Monitor) FailedPing() bool { return m.failedPing }

func (m *Monitor) noteFault(err error) {
	if pgfault.Broken(err) {
		fault := err // Only this copy escapes to the heap.
		m.fault.CompareAndSwap(nil, &fault)
	}
}

// A tap lies between the protocol's codec and the network, and shows the monitor
// the network's errors.
type tap struct {
	monitor *Monitor
	r       io.Reader
	w       io.Writer

	statements statements
}

func (t *tap) Read(b []byte) (int, error) {
	t.monitor.reads.Add(1)
	n, err := t.r.Read(b)
	if err != nil {
		t.monitor.noteFault(err)
	}
	return n, err
}

func (t *tap) Write(b []byte) (int, error) {
	t.statements.noteWrite(b)
	n, err := t.w.Write(b)
	if err != nil {
		t.monitor.noteFault(err)
	}
	return n, err
}
