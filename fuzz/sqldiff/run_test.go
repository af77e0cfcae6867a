package sqldiff_test

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"maps"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

var patience = flag.Duration("patience", 30*time.Second, "call it a hang when no step ends for this `long`")

const (
	// maxWorkers is the most goroutines that a step starts.
	maxWorkers = 8
	// idsEach is the size of a goroutine's range of ids. It touches no other rows, so the schedule cannot change what it sees.
	idsEach = 10_000
)

// A run is one program on one subject.
type run struct {
	setup
	subject *subject
	db      *sql.DB
	// version counts schema changes.
	version int
	lastID  [maxWorkers + 1]int
	// latest is the step that began last, and began counts them.
	latest atomic.Pointer[string]
	began  atomic.Int64
}

// A worker is one goroutine of a program. Number 0 is the main one.
type worker struct {
	number int
	trace  []string
	// dbStmts were prepared on the DB by this worker, and shared by the main one before this one started.
	dbStmts, shared map[string]*sql.Stmt
	lastResult      sql.Result
}

// A querier is a DB, a Conn or a Tx.
type querier interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	PrepareContext(context.Context, string) (*sql.Stmt, error)
}

// A scope is what a step runs in.
type scope struct {
	*run
	*worker
	ctx   context.Context
	on    querier
	stmts map[string]*sql.Stmt // prepared by on
	held  int                  // Conns
	doing string
}

// errHang is the error of a run that stopped making progress.
var errHang = errors.New("hung")

// execute returns all that p saw on the subject, ending with the rows that it stored.
func execute(p program, sub *subject) ([]string, error) {
	st, err := p.create()
	if err != nil {
		return nil, err
	}
	db, closeAll, err := sub.open(p.setup, st.dsn)
	if err != nil {
		return nil, err
	}
	ctx := context.Background()
	if p.cancellable {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
	}
	r := &run{setup: p.setup, subject: sub, db: db}
	s := (&scope{run: r, ctx: ctx}).newWorker(0)

	done := make(chan error, 1)
	go func() {
		s.begin("create the table")
		if err := execAll(db, p.schema, fences()); err != nil {
			done <- err
			return
		}
		s.runSteps(p.steps)
		s.begin("stored rows")
		s.closeStmts()
		s.saw(st.stored(db))
		s.begin("Close")
		s.saw(describe(closeAll()))
		done <- st.drop()
	}()
	for seen := int64(-1); ; {
		select {
		case err := <-done:
			return s.trace, err
		case <-time.After(*patience):
			if now := r.began.Load(); now != seen {
				seen = now
				continue
			}
			return nil, fmt.Errorf("%w after it began: %s\n%s", errHang, *r.latest.Load(), stacksInSQL())
		}
	}
}

// fences inserts a row at each end of every worker's range, so that InnoDB's gap locks stay within one.
func fences() string {
	text := "INSERT INTO items (id) VALUES (0)"
	for n := range maxWorkers + 1 {
		text += fmt.Sprintf(", (%d)", (n+1)*idsEach)
	}
	return text
}

// stacksInSQL returns the stacks of the goroutines that are in a call of database/sql or of a pool.
func stacksInSQL() string {
	buffer := make([]byte, 1<<20)
	var text strings.Builder
	for stack := range strings.SplitSeq(string(buffer[:runtime.Stack(buffer, true)]), "\n\n") {
		if strings.Contains(stack, "sqldiff_test.") && (strings.Contains(stack, "database/sql.") || strings.Contains(stack, "tidemark/pool")) {
			text.WriteString(stack + "\n\n")
		}
	}
	return text.String()
}

// describe keeps all of an error but the wording of a timeout, which says how far the call had come.
func describe(err error) string {
	switch {
	case err == nil:
		return "ok"
	case errors.Is(err, context.DeadlineExceeded):
		return "error: deadline"
	}
	return "error: " + err.Error()
}

func describeResult(result sql.Result, err error) string {
	if err != nil {
		return describe(err)
	}
	affected, err := result.RowsAffected()
	// SQLite's last id depends on the connection's history, so only its error counts.
	_, idErr := result.LastInsertId()
	return fmt.Sprintf("%d affected, %s, last id %s", affected, describe(err), describe(idErr))
}

func (s *scope) begin(text string) {
	s.doing = text
	s.latest.Store(&text)
	s.began.Add(1)
}

func (s *scope) runSteps(steps []step) {
	for _, st := range steps {
		inner := *s
		inner.begin(st.text)
		st.do(&inner, st.body)
	}
}

// saw adds an outcome to the trace.
func (s *scope) saw(outcome string) { s.trace = append(s.trace, s.doing+" -> "+outcome) }

// ok adds err to the trace, and reports whether it is nil.
func (s *scope) ok(err error) bool {
	s.saw(describe(err))
	return err == nil
}

// exec runs each statement that is not empty, and adds its error to the trace.
func (s *scope) exec(statements ...string) {
	for _, text := range statements {
		if text != "" {
			_, err := s.on.ExecContext(s.ctx, text)
			s.ok(err)
		}
	}
}

// quietly is exec with no trace.
func (s *scope) quietly(statements ...string) {
	kept := len(s.trace)
	s.exec(statements...)
	s.trace = s.trace[:kept]
}

// using returns the scope of a Conn or Tx.
func (s scope) using(q querier) *scope {
	s.on, s.stmts = q, map[string]*sql.Stmt{}
	return &s
}

// onDB returns the scope of calls that go to the DB, whatever the worker holds.
func (s scope) onDB() *scope {
	s.on, s.stmts = s.db, s.dbStmts
	return &s
}

func (s scope) with(ctx context.Context) *scope {
	s.ctx = ctx
	return &s
}

func (s scope) newWorker(number int) *scope {
	w := &worker{number: number, dbStmts: map[string]*sql.Stmt{}}
	if s.worker != nil {
		w.shared = maps.Clone(s.dbStmts)
	}
	s.worker = w
	return s.onDB()
}

// fork calls work on n new workers. join waits for them, and adds their traces in order.
func (s *scope) fork(n int, work func(w *scope)) (join func()) {
	var running sync.WaitGroup
	workers := make([]*scope, n)
	for i := range workers {
		w := s.newWorker(i + 1)
		workers[i] = w
		running.Go(func() {
			work(w)
			w.closeStmts()
		})
	}
	return func() {
		running.Wait()
		for _, w := range workers {
			for _, line := range w.trace {
				s.trace = append(s.trace, fmt.Sprintf("goroutine %d: %s", w.number, line))
			}
		}
	}
}

// withConn calls use on a Conn, and closes it.
func (s *scope) withConn(use func(*scope, *sql.Conn)) {
	conn, err := s.db.Conn(s.ctx)
	if !s.ok(err) {
		return
	}
	inner := s.using(conn)
	inner.held++
	use(inner, conn)
	inner.closeStmts()
	s.ok(conn.Close())
}

// holding calls use while it holds n Conns.
func (s *scope) holding(n int, use func(*scope)) {
	if n == 0 {
		use(s)
		return
	}
	s.withConn(func(inner *scope, _ *sql.Conn) { inner.onDB().holding(n-1, use) })
}

func (s *scope) closeStmts() {
	for text, stmt := range s.stmts {
		if err := stmt.Close(); err != nil {
			s.ok(err)
		}
		delete(s.stmts, text)
	}
}

// prepared returns the scope's statement for text, which it prepares if there is none.
func (s *scope) prepared(text string) (stmt *sql.Stmt, err error) {
	if stmt = s.stmts[text]; stmt == nil {
		if stmt, err = s.on.PrepareContext(s.ctx, text); err == nil {
			s.stmts[text] = stmt
		}
	}
	return stmt, err
}

// newID returns an id that no row has had, and recentID the one that it returned back calls ago.
func (s *scope) newID() int {
	s.lastID[s.number]++
	return s.recentID(0)
}

func (s *scope) recentID(back int) int { return s.number*idsEach + 1 + max(0, s.lastID[s.number]-back) }
