package pipeline

import (
	"context"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/batch"
)

// A run is the state of one batch on a connection.
type run struct {
	*Conn
	calls   []*Call // each is nil once it has been finished
	links   []int   // the index of each call that was sent
	current int     // the call whose turn it is, or nobody
	holding bool    // its member is held
	size    int     // of the calls that have been encoded
	isCut   bool    // the current call and those behind it must wait for another turn
	// inDoubt is the error for calls that are left over while some of the chain may still run.
	inDoubt   error
	unclaimed error // a panic that reached no caller
}

const nobody = -1

// RunBatch runs the batch that Lead has returned, and ends the connection's loan. It finishes or sends
// back every member whatever happens. It logs a panic that it can hand to no caller.
func (c *Conn) RunBatch(b *batch.Batch) {
	defer c.done()
	c.common.Load.Conns.Add(1)
	defer c.common.Load.Conns.Add(-1)

	r := &c.run
	*r = run{Conn: c, calls: r.calls[:0], links: r.links[:0], current: nobody}
	for _, m := range b.Members {
		r.calls = append(r.calls, m.Work.(*Call))
	}
	returned := false
	defer func() {
		if !returned { // in one of the connection's hooks, such as OnNotice, or by runtime.Goexit
			c.unsound = true
			r.blame(recover())
		}
		r.end()
	}()
	r.all(b.Context())
	returned = true
}

func (r *run) all(ctx context.Context) {
	if r.getReady(ctx) != nil {
		r.calls[0].alone = true // so that the queue moves even if no chain ever works
		r.rollBack(context.Background())
		return
	}
	began := time.Now()
	for r.current = range r.calls {
		r.guard(r.encodeCall)
		if r.isCut {
			break
		}
	}
	switch {
	case r.usedByTracer:
		for r.current = range r.calls {
			r.guard(r.withdraw)
		}
	case !r.monitor.Severed():
		if r.isCut {
			r.sendBack(r.current)
		}
		r.runChain(ctx, began)
	}
}

// guard takes a step for the current call, unless its caller has left. The step runs with
// the member held, since it runs the caller's code on the caller's arguments.
func (r *run) guard(step func(*Call)) {
	call := r.calls[r.current]
	if call == nil {
		return
	}
	r.holding = call.Member.Hold()
	if !r.holding {
		r.calls[r.current] = nil
		return
	}
	defer func() {
		if value := recover(); value != nil {
			r.blame(value)
		}
	}()
	step(call)
	r.unhold()
}

func (r *run) unhold() {
	if r.holding {
		r.holding = false
		r.calls[r.current].Member.Unhold()
	}
}

// encodeCall starts a call's traces and encodes its arguments. It cuts the batch short at a call that cannot be a link.
func (r *run) encodeCall(call *Call) {
	if !r.startTraces(call, call.kind != sendBatch) {
		r.isCut = true
		return
	}
	size, err := r.encode(call)
	switch {
	case err != nil && call.kind == sendBatch && call.tracedOn == nil:
		call.forPgx, r.isCut = true, true // Only pgx can make a pgx.ErrPreprocessingBatch.
	case err != nil:
		call.err = err
		r.finish(r.current, Refused)
	case size > maxWrite:
		r.common.outliers.bar(call.statements...)
		call.alone, r.isCut = true, true
	case r.size+size > maxWrite:
		r.isCut = true
	default:
		r.size += size
		r.isCut = !r.startTraces(call, true)
		call.Member.Watch(call.ctx)
	}
}

func (r *run) withdraw(call *Call) {
	if call.first != nil {
		r.finish(r.current, call.withdraw())
	}
}

// blame hands a panic to the current call, if its caller is still there.
func (r *run) blame(value any) {
	stack := debug.Stack()
	if r.current != nobody && r.calls[r.current] != nil {
		call := r.calls[r.current]
		call.Panic, call.Stack = value, stack
		if r.finish(r.current, Panicked) {
			return
		}
	}
	r.unclaimed = fmt.Errorf("%v\n%s", value, stack)
}

// finish gives a call back, and reports whether its caller was still there.
func (r *run) finish(i int, outcome Outcome) (delivered bool) {
	r.unhold()
	call := r.calls[i]
	r.calls[i] = nil
	call.Outcome = outcome
	if outcome == Sent {
		r.common.Shared.Add(int64(len(call.statements)))
		call.keepResults(r.Conn)
	}
	delivered = call.Member.Finish()
	if !delivered {
		call.dropResults()
	}
	return delivered
}

// sendBack returns the unfinished calls from the given one on to the head of the queue. None has had an effect.
func (r *run) sendBack(from int) {
	for i, call := range slices.Backward(r.calls[from:]) {
		if call == nil {
			continue
		}
		r.calls[from+i] = nil
		call.dropResults()
		call.Outcome = Again
		if call.Member.Hold() {
			call.written = call.undone // One that the server skipped is safe to retry again.
			call.Member.Unhold()
			call.Member.SendBack()
		}
	}
}

// end settles the calls that are left over.
func (r *run) end() {
	for i, call := range r.calls {
		if call != nil && r.inDoubt != nil {
			call.err = lost(r.inDoubt)
			r.finish(i, Sent)
		}
	}
	r.sendBack(0)
	if r.unclaimed != nil {
		r.common.LogUnclaimed(r.unclaimed)
	}
}
