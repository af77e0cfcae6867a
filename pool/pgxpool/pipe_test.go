package pgxpool_test

import (
	"context"
	"database/sql/driver"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/tidemark-pool/tidemark/internal/fakepg"
	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

// A pipe is a pool of one connection on a database of its own, so that a test decides who shares a batch.
type pipe struct {
	*pgxpool.Pipelined
	t      *testing.T
	pool   *pgxpool.Pool
	db     testserver.Login
	writes fakepg.Writes
	dials  atomic.Int32 // cancel requests included
}

// newPipe returns a pipe on which no statement overstays or is late, however busy the machine.
func newPipe(t *testing.T, settings string, edits ...edit) *pipe {
	p := newStrictPipe(t, settings, edits...)
	p.SetLimit(2 * patience)
	return p
}

// newStrictPipe returns a pipe with the product's own limit. Any of its statements may overstay.
func newStrictPipe(t *testing.T, settings string, edits ...edit) *pipe {
	t.Parallel()
	return pipeOn(t, postgres.NewDatabase(t), settings, edits...)
}

func pipeOn(t *testing.T, db testserver.Login, settings string, edits ...edit) *pipe {
	ok(t, db.Exec("create table t (n int unique deferrable initially deferred)"))
	return countingPipe(t, db, settings, edits...)
}

// countingPipe adds nothing to its database, which may be shared.
func countingPipe(t *testing.T, db testserver.Login, settings string, edits ...edit) *pipe {
	p := &pipe{t: t, db: db}
	count := func(c *pgxpool.Config) {
		c.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return false } // it would count as a write
		dial := c.ConnConfig.DialFunc
		c.ConnConfig.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
			p.dials.Add(1)
			return p.writes.Count(dial(ctx, network, address))
		}
	}
	p.pool = open(t, db.DSN(append([]string{"pool_max_conns=1"}, strings.Fields(settings)...)...), append(edits, count)...)
	p.Pipelined = p.pool.Pipelined()
	fill(t, p.pool, p.size())
	return p
}

func (p *pipe) size() int { return p.pool.Stats().MaxConnections }

// line queues the calls in order while the connections are held. release lets them go, and wait awaits them.
func (p *pipe) line(calls ...func()) (release, wait func()) {
	p.t.Helper()
	release = hold(p.t, p.pool, p.size())
	return release, p.queue(calls...)
}

func (p *pipe) queue(calls ...func()) (wait func()) {
	p.t.Helper()
	var callers sync.WaitGroup
	before := p.pool.Stats().WaitingRequests
	for i, call := range calls {
		callers.Go(call)
		eventually(p.t, "a caller waits", func() bool { return p.pool.Stats().WaitingRequests == before+i+1 })
	}
	return callers.Wait
}

// together lets the calls go at once, and returns the number of writes. Those that are prepared form one batch.
func (p *pipe) together(calls ...func()) int32 {
	p.t.Helper()
	release, wait := p.line(calls...)
	before := p.writes.Load()
	release()
	wait()
	return p.writes.Load() - before
}

// warmUp readies the connection for a batch, and for echo.
func (p *pipe) warmUp() {
	p.together(p.echo(-1), p.echo(-2))
	eventually(p.t, "the batch has ended", func() bool { return p.pool.Stats().ActiveConnections == 0 })
}

// prepare has every connection prepare a statement, by running it in a transaction that it rolls back.
func (p *pipe) prepare(sql string, args ...any) {
	p.t.Helper()
	for range p.size() {
		tx, err := p.Begin(p.t.Context())
		ok(p.t, err)
		defer func() { ok(p.t, tx.Rollback(p.t.Context())) }()
		rows, _ := tx.Query(p.t.Context(), sql, args...)
		rows.Close()
		ok(p.t, rows.Err())
		if p.size() > 1 {
			ok(p.t, second(tx.Exec(p.t.Context(), "rollback; begin"))) // The next one must not wait for its locks.
		}
	}
}

const echoSQL = "select $1::int"

// echo is a call that must get its own number back.
func (p *pipe) echo(n int) func() {
	return func() {
		var got int
		if err := p.QueryRow(within(p.t, patience), echoSQL, n).Scan(&got); err != nil || got != n {
			p.t.Errorf("asked for %d, and got %d and %v", n, got, err)
		}
	}
}

// exec is a call that leaves its error in *err.
func (p *pipe) exec(ctx context.Context, err *error, sql string, args ...any) func() {
	return func() { _, *err = p.Exec(ctx, sql, args...) }
}

func (p *pipe) count(sql string) int {
	p.t.Helper()
	return p.number("select count(*) from " + sql)
}

func (p *pipe) number(sql string) int {
	p.t.Helper()
	n, err := p.db.QueryInt(sql)
	ok(p.t, err)
	return n
}

// block runs sql in a transaction of another client, which lasts until commit is called.
func (p *pipe) block(sql string) (commit func()) {
	conn, err := pgx.Connect(p.t.Context(), p.db.DSN())
	ok(p.t, err)
	p.t.Cleanup(func() { _ = conn.Close(context.Background()) })
	ok(p.t, second(conn.Exec(p.t.Context(), "begin; "+sql)))
	return func() { ok(p.t, second(conn.Exec(p.t.Context(), "commit"))) }
}

const (
	lockSQL = "select pg_advisory_xact_lock(1)"
	blocked = "pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'"
)

func (p *pipe) awaitBlocked(n int) {
	p.t.Helper()
	eventually(p.t, fmt.Sprint(n, " statements wait for a lock"), func() bool { return p.count(blocked) == n })
}

// A blob shows its size only once it is encoded, so unlike a large []byte it joins a batch.
type blob []byte

type valuer func() (driver.Value, error)

func (v valuer) Value() (driver.Value, error) { return v() }

type lockedLog struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *lockedLog) Write(b []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(b)
}

func (l *lockedLog) count(s string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Count(l.text.String(), s)
}

// replacingReplies rewrites what the server sends, as far as each read has it whole.
func replacingReplies(r *strings.Replacer) edit {
	return func(c *pgxpool.Config) {
		c.ConnConfig.TLSConfig, c.ConnConfig.Fallbacks = nil, nil
		c.ConnConfig.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, address)
			return replacingConn{conn, r}, err
		}
	}
}

type replacingConn struct {
	net.Conn
	replacer *strings.Replacer
}

func (c replacingConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	return copy(b, c.replacer.Replace(string(b[:n]))), err
}
