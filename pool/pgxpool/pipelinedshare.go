package pgxpool

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/internal/batch"
	"github.com/tidemark-pool/tidemark/pool/pgxpool/internal/pipeline"
)

// This file takes a call of Pipelined through the pool's queue, to its turn on a connection.

// do returns one of three things: the call once it has been run, a loan on which pgx must
// run its statements, or the error of a call that got no answer. The call may be nil.
func (q *Pipelined) do(ctx context.Context, call *pipeline.Call, statements int) (*pipeline.Call, *Conn, error) {
	if call != nil && q.common.Stopped() {
		call.End(pgconn.CommandTag{}, nil)
		call = nil
	}
	if call != nil {
		lease, err := q.share(ctx, call)
		if q.pool.public != q.pool && errors.Is(err, pool.ErrClosed) { // Its group may just have dropped it as unused.
			return q.acquireAlone(ctx, statements)
		}
		if err != nil {
			return nil, nil, err
		}
		switch call.Outcome {
		case pipeline.Panicked:
			q.repeatPanic(call)
		case pipeline.ForPgx:
			call.OnRelease = nil // The loan's own release is traced.
			call.End(pgconn.CommandTag{}, nil)
			return nil, newConn(lease), nil
		case pipeline.Withdrawn:
			call.End(pgconn.CommandTag{}, nil)
		default:
			return call, nil, nil
		}
	}
	return q.acquireAlone(ctx, statements)
}

func (q *Pipelined) acquireAlone(ctx context.Context, statements int) (*pipeline.Call, *Conn, error) {
	c, err := q.pool.public.Acquire(ctx)
	if err == nil {
		q.common.Lone.Add(int64(statements))
	}
	return nil, c, err
}

// repeatPanic ends the caller's goroutine in the way that its code ended the runner's step.
// The value must stay what it was, for the caller's recover, so the stack goes to the log.
func (q *Pipelined) repeatPanic(call *pipeline.Call) {
	value, stack := call.Panic, call.Stack
	call.Drop()
	if value == nil {
		runtime.Goexit()
	}
	q.pool.logger().Error("a pipelined statement panicked", "stack", string(stack))
	panic(value)
}

// share waits until the call has an outcome other than Again. The lease is for ForPgx. After an error the call has ended.
func (q *Pipelined) share(ctx context.Context, call *pipeline.Call) (lease pool.Lease[*session], err error) {
	q.common.Load.Members.Add(1)
	defer q.common.Load.Members.Add(-1)
	ctx, endWait := q.traceLoan(ctx, call)
	for {
		var joined bool
		lease, joined, err = q.acquireOrJoin(ctx, call)
		if err != nil {
			endWait(err)
			return lease, call.Fail(err)
		}
		if !joined && !q.lead(ctx, lease, call) {
			return lease, nil
		}
		if err := call.Member.Await(); err != nil {
			endWait(err)
			return lease, call.Abandon(err)
		}
		if call.Outcome != pipeline.Again {
			return lease, nil
		}
		if call.Acquired() {
			ctx = call.Context()
		}
	}
}

func (q *Pipelined) acquireOrJoin(ctx context.Context, call *pipeline.Call) (pool.Lease[*session], bool, error) {
	returned := false
	defer func() {
		// An observer may panic after the call has joined a batch.
		if !returned && !call.Member.Leave() {
			call.Drop()
		}
	}()
	lease, joined, err := q.pool.core.Driver().AcquireOrJoin(ctx, call.Member)
	returned = true
	return lease, joined, translateError(err)
}

// lead starts a batch of the call and those next in line, and reports whether it did. If none
// can join, it runs the call alone.
func (q *Pipelined) lead(ctx context.Context, lease pool.Lease[*session], call *pipeline.Call) bool {
	returned := false
	defer func() {
		if !returned { // The caller's own code has panicked.
			call.Drop()
		}
	}()
	s := lease.Value()
	s.lease = lease
	conn := s.pipelineConn()
	b := conn.Lead(call, func() *batch.Batch {
		return q.pool.core.Driver().TakeAlong(ctx, lease, call.Member, conn.Fits)
	})
	returned = true
	if b != nil {
		// The leader may leave like any member, so the batch needs a goroutine of its own.
		go q.runBatch(conn, b)
	}
	return b != nil
}

// runBatch is the body of a batch's goroutine. A panic in the program's code that belongs to
// no statement would end the process there, with no caller to recover it.
func (q *Pipelined) runBatch(conn *pipeline.Conn, b *batch.Batch) {
	defer func() {
		if value := recover(); value != nil {
			q.common.LogUnclaimed(fmt.Errorf("%v\n%s", value, debug.Stack()))
		}
	}()
	conn.RunBatch(b)
}

// traceLoan shows the pool's tracers a loan for each call, shared or not. endWait closes the
// trace of a call that never got a connection.
func (q *Pipelined) traceLoan(ctx context.Context, call *pipeline.Call) (_ context.Context, endWait func(error)) {
	p := q.pool.public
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
