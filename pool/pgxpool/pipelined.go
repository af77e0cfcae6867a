package pgxpool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"runtime/debug"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/internal/batch"
	"github.com/tidemark-pool/tidemark/pool/pgxpool/internal/monitor"
	"github.com/tidemark-pool/tidemark/pool/pgxpool/internal/pipeline"
)

// ErrResultTooLarge is the error of a call of [Pipelined] whose rows exceed 16 MiB. The
// statement has run. The pool's own Query has no such limit.
var ErrResultTooLarge = pipeline.ErrResultTooLarge

// Pipelined runs statements on a pool so that, when callers outnumber connections, several
// share one round trip. Each still has its own transaction, result and error. With a
// connection free a statement runs at once. All methods are safe for concurrent use.
//
// It is for quick statements that do not depend on the session's state. A statement waits
// behind up to 63 others, so one that is slow or waits for a lock delays those, and
// deadlocks if the lock's holder is waiting for one of them.
type Pipelined struct {
	pool     *Pool
	load     batch.Load
	calls    pipeline.Calls
	unshared atomic.Bool // the pool's settings rule sharing out
}

// Pipelined returns the pool's [Pipelined]. It needs no closing, and changes nothing
// about the pool's own methods.
func (p *Pool) Pipelined() *Pipelined {
	p.pipelinedOnce.Do(func() {
		p.pipelined = &Pipelined{pool: p}
		if p.hasLoanHook {
			p.pipelined.stopSharing(errors.New("PrepareConn, BeforeAcquire or AfterRelease must run for each caller"))
		} else if err := pipeline.CheckMode(p.config.ConnConfig.DefaultQueryExecMode); err != nil {
			p.pipelined.stopSharing(err)
		}
	})
	return p.pipelined
}

func (q *Pipelined) stopSharing(reason error) {
	if !q.unshared.Swap(true) {
		q.logger().Warn("statements are not pipelined", "reason", reason.Error())
	}
}

func (q *Pipelined) logger() *slog.Logger {
	return cmp.Or(q.pool.config.Logger, slog.Default()).With("pool", q.pool.Stats().Name)
}

// Exec is [Pool.Exec] on a connection that it may share.
func (q *Pipelined) Exec(ctx context.Context, sql string, arguments ...any) (pgconn.CommandTag, error) {
	switch call, err := q.do(ctx, pipeline.Exec, sql, arguments); {
	case err != nil:
		return pgconn.CommandTag{}, err
	case call != nil:
		return call.Tag()
	}
	return q.pool.Exec(ctx, sql, arguments...)
}

// Query is [Pool.Query] on a connection that it may share. The rows are read whole before
// it returns, up to [ErrResultTooLarge], so they hold no connection and their Conn is nil.
// Close them all the same: some statements have to run alone, as on the pool.
func (q *Pipelined) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	switch call, err := q.do(ctx, pipeline.Query, sql, args); {
	case err != nil:
		return failedRows{err: err}, err
	case call != nil:
		return call.Rows()
	}
	return q.pool.Query(ctx, sql, args...)
}

// QueryRow is [Pool.QueryRow] on a connection that it may share.
func (q *Pipelined) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	switch call, err := q.do(ctx, pipeline.QueryRow, sql, args); {
	case err != nil:
		return failedRow{err}
	case call != nil:
		return call.Row()
	}
	return q.pool.QueryRow(ctx, sql, args...)
}

// SendBatch is [Pool.SendBatch]: it takes a connection of its own.
func (q *Pipelined) SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults {
	return q.pool.SendBatch(ctx, b)
}

// CopyFrom is [Pool.CopyFrom]: it takes a connection of its own.
func (q *Pipelined) CopyFrom(ctx context.Context, tableName pgx.Identifier, columnNames []string, rowSrc pgx.CopyFromSource) (int64, error) {
	return q.pool.CopyFrom(ctx, tableName, columnNames, rowSrc)
}

// do returns a statement's finished call, or the error of one that got no answer. It
// returns neither for a statement that has to run alone.
func (q *Pipelined) do(ctx context.Context, kind pipeline.Kind, sql string, args []any) (*pipeline.Call, error) {
	if q.unshared.Load() {
		return nil, nil
	}
	call := q.calls.New(ctx, kind, sql, args)
	if call == nil {
		return nil, nil
	}
	if err := q.share(ctx, call); err != nil {
		return nil, err
	}
	switch call.Outcome {
	case pipeline.Alone:
		call.End(pgconn.CommandTag{}, nil)
		return nil, nil
	case pipeline.Panicked:
		q.repeatPanic(call)
	default:
	}
	if q.pool.keepOnCancel {
		call.Explain(monitor.WithContextError)
	}
	return call, nil
}

// repeatPanic ends the caller's goroutine in the way that its code ended the runner's step.
// The value must stay what it was, for the caller's recover, so the stack goes to the log.
func (q *Pipelined) repeatPanic(call *pipeline.Call) {
	value, stack := call.Panic, call.Stack
	call.EndAfterPanic()
	if value == nil {
		runtime.Goexit()
	}
	q.logger().Error("a pipelined statement panicked", "stack", string(stack))
	panic(value)
}

// share waits until the call has been run, by this caller or another.
func (q *Pipelined) share(ctx context.Context, call *pipeline.Call) (err error) {
	q.load.Members.Add(1)
	defer q.load.Members.Add(-1)
	if q.pool.acquireTracer != nil || q.pool.releaseTracer != nil {
		var untraced func(error)
		ctx, untraced = q.traceLoan(ctx, call)
		defer func() { untraced(err) }()
	}
	m := call.Member
	defer m.Leave() // An observer or a hook may panic.
	for {
		m.Reset(ctx, &q.load)
		lease, err := q.pool.core.Acquire(m)
		switch {
		case err == batch.ErrTaken: //nolint:errorlint // it is never wrapped
		case err != nil:
			return translateError(err)
		case m.Batch() == nil:
			q.run(lease, call, nil)
		default:
			// The leader may leave like any member, so the batch needs a goroutine of its own.
			go q.runBatch(lease, m.Batch())
		}
		if err := m.Await(); err != nil {
			return call.Abandon(err)
		}
		if call.Outcome != pipeline.Again {
			return nil
		}
	}
}

// traceLoan shows the pool's tracers a loan for each call, shared or not. end closes the
// trace of a call that never got a connection.
func (q *Pipelined) traceLoan(ctx context.Context, call *pipeline.Call) (_ context.Context, end func(error)) {
	p := q.pool
	if p.releaseTracer != nil {
		call.OnRelease = func(conn *pgx.Conn) { p.releaseTracer.TraceRelease(p, TraceReleaseData{Conn: conn}) }
	}
	if p.acquireTracer == nil {
		return ctx, func(error) {}
	}
	ctx = p.acquireTracer.TraceAcquireStart(ctx, p, TraceAcquireStartData{})
	call.OnAcquire = func(conn *pgx.Conn) { p.acquireTracer.TraceAcquireEnd(ctx, p, TraceAcquireEndData{Conn: conn}) }
	return ctx, func(err error) {
		if !call.Acquired() {
			p.acquireTracer.TraceAcquireEnd(ctx, p, TraceAcquireEndData{Err: err})
		}
	}
}

// runBatch is the body of a batch's goroutine. A panic in the program's code that belongs to
// no statement would end the process there, with no caller to recover it.
func (q *Pipelined) runBatch(lease pool.Lease[*session], b *batch.Batch) {
	returned := false
	defer func() {
		if !returned {
			q.logUnclaimed(fmt.Errorf("%v\n%s", recover(), debug.Stack()))
		}
	}()
	q.run(lease, nil, b)
	returned = true
}

func (q *Pipelined) logUnclaimed(panicked error) {
	q.logger().Error("a hook of a shared connection panicked", "error", panicked.Error())
}

// run runs a lone call or a batch, and ends the lease.
func (q *Pipelined) run(lease pool.Lease[*session], lone *pipeline.Call, b *batch.Batch) {
	q.load.Conns.Add(1)
	defer q.load.Conns.Add(-1)
	var ctx context.Context
	if b == nil {
		ctx = lone.Member.Context
	} else {
		ctx = b.Context()
	}
	// Until the connection takes the calls on, every way out must hand them back, a panic too.
	takenOn := false
	defer func() {
		if !takenOn {
			pipeline.HandBack(lone, b)
		}
	}()
	s := lease.Value()
	s.lease = lease
	defer func() {
		s.discarded = s.discarded || s.pipeline != nil && s.pipeline.Broken()
		s.endLease()
	}()
	conn := q.pipelineOf(s)
	switch takenOn = conn != nil && q.checkPooler(ctx, conn); {
	case !takenOn:
	case b == nil:
		conn.RunAlone(lone)
	default:
		if err := conn.Run(b); err != nil {
			q.logUnclaimed(err)
		}
		// Those who were just woken often come straight back, and can then share the next batch.
		runtime.Gosched()
	}
	if takenOn && conn.UsedByTracer() {
		q.stopSharing(pipeline.ErrUsedByTracer)
	}
}

// pipelineOf ends all sharing if the session cannot be pipelined. It returns nil if pgx's version is to blame.
func (q *Pipelined) pipelineOf(s *session) *pipeline.Conn {
	if s.pipeline == nil {
		var err error
		if s.pipeline, err = pipeline.NewConn(s.conn, &s.monitor); err != nil {
			q.stopSharing(err)
		}
	}
	return s.pipeline
}

// checkPooler reports whether the connection may be shared. If it merely failed, the calls
// find that out for themselves.
func (q *Pipelined) checkPooler(ctx context.Context, conn *pipeline.Conn) bool {
	err := conn.CheckPooler(ctx)
	if errors.Is(err, pipeline.ErrUnsafePooler) {
		q.stopSharing(err)
	}
	return err == nil
}
