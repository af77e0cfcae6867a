package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark-pool/tidemark/pool/internal/batch"
	"github.com/tidemark-pool/tidemark/pool/internal/pgfault"
)

// maxWrite bounds a write of several statements. A server that has replies to send stops
// reading, and pgconn then buffers those replies without limit to get its write out. So a
// write must fit in the sockets' buffers, or be a single statement with no reply outstanding.
// See TestPipelinedLargeWritesDoNotWaitOnLargeReplies.
const maxWrite = 32 << 10

// A run is the state of one batch on a connection.
type run struct {
	*Conn
	ctx       context.Context //nolint:containedctx // it lasts for one call of Run
	shared    bool
	calls     []*Call // each is nil once it has been finished
	current   int     // the call whose turn it is
	holding   bool    // its member is held
	pipeline  *pgconn.Pipeline
	failure   error // why the connection can carry nothing more
	unclaimed error // a panic that reached no caller
}

// Run runs a batch, and finishes every member of it whatever happens. Its error
// describes a panic that it could hand to nobody, since the caller had left.
func (c *Conn) Run(b *batch.Batch) (unclaimed error) {
	ctx, end := c.watch(b.Context())
	defer end()
	c.run.all(ctx, true, b.Members...)
	return c.run.unclaimed
}

// RunAlone is Run for one call on its caller's goroutine. Its context acts on the
// connection as it does in pgx.
func (c *Conn) RunAlone(call *Call) { c.run.all(call.ctx, false, call.Member) }

func (r *run) all(ctx context.Context, shared bool, members ...*batch.Member) {
	r.ctx, r.shared, r.calls, r.current, r.failure, r.unclaimed = ctx, shared, r.calls[:0], 0, nil, nil
	for _, m := range members {
		r.calls = append(r.calls, m.Work.(*Call))
	}
	returned := false
	defer func() {
		if !returned { // in one of the connection's hooks, such as OnNotice, or by runtime.Goexit
			r.failure = errPanic
			r.blame(recover())
		}
		r.end(returned)
	}()

	r.failure = r.closeForgotten(ctx)
	for r.current = range r.calls {
		r.guard((*run).begin)
	}
	if r.usedByTracer {
		for r.current = range r.calls {
			r.guard((*run).withdraw)
		}
	}
	if r.failure == nil {
		r.pipeline = r.pg.StartPipeline(r.ctx)
		r.sendAll()
	}
	returned = true
}

// guard takes a step for the current call, unless its caller has left. The step starts with
// the member held, since it runs the caller's code on the caller's arguments.
func (r *run) guard(step func(*run, *Call)) {
	call := r.calls[r.current]
	if call == nil {
		return
	}
	if r.holding = call.Member.Hold(); !r.holding {
		r.calls[r.current] = nil
		return
	}
	defer func() {
		if value := recover(); value != nil {
			if r.blame(value); r.monitor.Severed() {
				r.failure = errPanic
			}
		}
	}()
	step(r, call)
	r.unhold()
}

func (r *run) unhold() {
	if r.holding {
		r.holding = false
		r.calls[r.current].Member.Unhold()
	}
}

// blame hands a panic to the current call, if its caller is still there.
func (r *run) blame(value any) {
	stack := debug.Stack()
	if call := r.calls[r.current]; call != nil {
		if call.Panic, call.Stack = value, stack; r.finish(Panicked, nil) {
			return
		}
	}
	r.unclaimed = fmt.Errorf("%v\n%s", value, stack)
}

// finish gives the current call back, and reports whether its caller was still there.
func (r *run) finish(outcome Outcome, err error) (delivered bool) {
	r.unhold()
	call := r.calls[r.current]
	r.calls[r.current] = nil
	call.Outcome, call.result.err = outcome, err
	return call.Member.Finish()
}

// begin gives a call its turn on the connection, and sees to it that its statement is prepared.
func (r *run) begin(call *Call) {
	if r.failure != nil {
		r.finish(Again, nil)
		return
	}
	if call.conn = r.Conn; call.OnAcquire != nil {
		reads := r.monitor.Reads()
		call.OnAcquire(r.conn)
		r.noteUse(reads)
	}
	if r.usedByTracer {
		return
	}
	ready, ok := r.lookUp(call)
	if !ok || !r.canScanLater(call) {
		r.finish(Alone, nil)
		return
	}
	call.startTrace()
	ctx := call.ctx
	if r.shared {
		call.Member.Watch(ctx)
	} else {
		r.ctx = ctx
	}
	if ready || r.usedByTracer || ctx.Err() != nil {
		return
	}

	call.written = true
	r.unhold() // preparing waits for the server, and the caller must be free to leave
	if r.shared {
		ctx = withValues{r.ctx, ctx}
	}
	var err error
	if call.description, err = r.prepare(ctx, call.text); err != nil {
		if r.pg.IsClosed() {
			r.failure = err
		}
		r.finish(Refused, err)
	}
}

// withValues has a batch's lifetime, and one caller's values for the tracer.
type withValues struct {
	context.Context
	values context.Context
}

func (c withValues) Value(key any) any { return c.values.Value(key) }

// canScanLater reports whether the call's rows can be scanned once the connection has moved on.
func (r *run) canScanLater(call *Call) bool {
	if call.kind == Exec {
		return true
	}
	types, d := r.currentTypes(), call.description
	call.result.types = types
	// Only a named statement is sure to return the columns of its description.
	return len(types.stateful) == 0 || d != nil && d.Name != "" && types.canScan(r.conn.TypeMap(), d.Fields)
}

// sendAll encodes and sends the calls in order, and reads their results.
func (r *run) sendAll() {
	first, buffered := 0, 0
	for i := range r.calls {
		r.current = i
		r.guard((*run).encodeOrRefuse)
		if r.calls[i] == nil {
			continue
		}
		size := r.encodedSize(r.calls[i])
		if buffered > 0 && buffered+size > maxWrite {
			if r.exchange(first, i); r.failure != nil {
				return
			}
			r.current, first, buffered = i, i, 0
		}
		r.guard(func(r *run, call *Call) {
			r.send(r.pipeline, call)
			r.unanswered.Add(1)
		})
		buffered += size
	}
	r.exchange(first, len(r.calls))
}

func (r *run) encodeOrRefuse(call *Call) {
	if err := call.ctx.Err(); err != nil {
		r.finish(Refused, call.interrupted(err))
	} else if err := r.encode(call); err != nil {
		r.forgetIfStale(call, nil, err)
		r.finish(Refused, err)
	}
}

// exchange writes what is buffered, which is the calls in a range, and reads their results.
func (r *run) exchange(from, to int) {
	writeErr := r.pipeline.Flush()
	r.failure = writeErr
	for r.current = from; r.current < to; r.current++ {
		call := r.calls[r.current]
		switch {
		case call == nil:
		case writeErr != nil: // it is safe to retry only if no byte went out
			r.finish(Sent, writeErr)
		case r.failure == nil:
			r.finish(Sent, r.receive(call))
			r.unanswered.Add(-1)
		}
	}
}

// receive reads the replies to a call, up to that to its Sync. Until then a statement can
// still fail, in its commit.
func (r *run) receive(call *Call) (failed error) {
	reply, err := r.pipeline.GetResults()
	var fields []pgconn.FieldDescription
	if reader, ok := reply.(*pgconn.ResultReader); ok {
		fields = reader.FieldDescriptions()
		err = call.result.read(reader, call.kind)
	}
	for {
		failed = cmp.Or(failed, err)
		if err != nil && (r.pg.IsClosed() || !errors.As(err, new(*pgconn.PgError))) {
			r.failure, call.result.tag = err, pgconn.CommandTag{}
			return failed
		}
		reply, err = r.pipeline.GetResults()
		if _, synced := reply.(*pgconn.PipelineSync); synced {
			break
		}
		err = cmp.Or(err, errOutOfStep)
	}
	r.forgetIfStale(call, fields, failed)
	switch {
	case r.pg.TxStatus() != 'I':
		call.result = call.result.emptied()
		r.failure = errInTransaction
		return errInTransaction
	case failed == nil && call.result.tooLarge:
		return ErrResultTooLarge
	}
	return failed
}

// end fails the calls that a broken connection has left over, and closes the pipeline.
func (r *run) end(orderly bool) {
	for r.current = range r.calls {
		switch call := r.calls[r.current]; {
		case call == nil:
		case call.conn == nil:
			r.finish(Again, nil)
		default:
			r.finish(Sent, call.lost(r.failure))
		}
	}
	// Without this, closing the pipeline would wait for replies that nobody wants.
	if r.failure != nil && !r.pg.IsClosed() && !pgconn.SafeToRetry(r.failure) {
		_ = pgfault.Socket(r.pg).Close()
		r.broken = true
	}
	if r.pipeline != nil && orderly {
		_ = r.pipeline.Close() // every error has gone to a call
	}
	r.ctx, r.pipeline = nil, nil
}

// Broken reports whether a run has left the connection unusable, although pgconn may not know.
func (c *Conn) Broken() bool { return c.broken }
