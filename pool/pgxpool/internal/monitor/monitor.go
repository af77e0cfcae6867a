package monitor

import (
	"bytes"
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
	refusedWrite, severed, failedPing bool

	keepOnCancel bool
	pinging      atomic.Bool
	awaiting     atomic.Bool // a request is unanswered, as far as the last bytes read show
	fault        atomic.Pointer[error]
	conn         atomic.Pointer[pgconn.PgConn]
	grace        time.Duration
}

// Hooks points to the fields that pgconn's two kinds of configuration have in common.
type Hooks struct {
	Frontend *pgconn.BuildFrontendFunc
	Watcher  *func(*pgconn.PgConn) ctxwatch.Handler
	OnError  *pgconn.PgErrorHandler
}

// Install chains m to the hooks, of which nil ones have pgconn's defaults.
// People open further connections from a connection's Config, hooks and all:
// m leaves those alone.
func (m *Monitor) Install(h Hooks, keepOnCancel bool) {
	m.keepOnCancel = keepOnCancel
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
		t := &tap{m, r, w}
		return frontend(t, t)
	}
	*h.OnError = func(conn *pgconn.PgConn, err *pgconn.PgError) bool {
		keep := onError(conn, err)
		if conn == m.conn.Load() {
			m.refusedWrite = m.refusedWrite || pgfault.RefusedWrite(err)
			if !keep {
				m.note(err)
			}
		}
		return keep
	}
	if keepOnCancel {
		*h.Watcher = func(conn *pgconn.PgConn) ctxwatch.Handler {
			c := &canceller{monitor: m, conn: conn, plain: &pgconn.DeadlineContextWatcherHandler{Conn: conn.Conn()}}
			if watcher != nil {
				c.plain = watcher(conn)
			}
			return c
		}
	}
}

// Attach starts the watch on the connection that the dial produced.
func (m *Monitor) Attach(conn *pgconn.PgConn, dialTook time.Duration) {
	// Longer than a close gets: only the caller waits, and giving up costs the connection.
	m.grace = min(200*time.Millisecond+2*dialTook, 5*time.Second)
	m.fault.Store(nil) // from hosts that were tried first
	m.conn.Store(conn)
}

// Grace is how long the server is given to answer a cancel request.
func (m *Monitor) Grace() time.Duration { return m.grace }

// Fault returns the first error that showed the connection to be broken, if any.
func (m *Monitor) Fault() error {
	if err := m.fault.Load(); err != nil {
		return *err
	}
	return nil
}

// RefusedWrite says whether the server refused a write since ForgetRefusal.
func (m *Monitor) RefusedWrite() bool { return m.refusedWrite }

// ForgetRefusal clears RefusedWrite.
func (m *Monitor) ForgetRefusal() { m.refusedWrite = false }

func (m *Monitor) note(err error) {
	if pgfault.Broken(err) {
		fault := err // only this copy escapes
		m.fault.CompareAndSwap(nil, &fault)
	}
}

// A tap lies between the protocol's codec and the network.
type tap struct {
	monitor *Monitor
	r       io.Reader
	w       io.Writer
}

// readyForQuery is how every reply ends, but for the last byte.
var readyForQuery = []byte("Z\x00\x00\x00\x05")

func (t *tap) Read(b []byte) (int, error) {
	n, err := t.r.Read(b)
	if err != nil {
		t.monitor.note(err)
	} else if t.monitor.keepOnCancel && n > 0 && bytes.HasSuffix(b[:n-1], readyForQuery) {
		t.monitor.awaiting.Store(false)
	}
	return n, err
}

func (t *tap) Write(b []byte) (int, error) {
	if t.monitor.keepOnCancel {
		t.monitor.awaiting.Store(true)
	}
	n, err := t.w.Write(b)
	if err != nil {
		t.monitor.note(err)
	}
	return n, err
}
