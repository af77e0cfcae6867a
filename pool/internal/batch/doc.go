// Package batch is the hand-over by which a caller that gets a connection takes
// the work of waiting callers along. It knows nothing of what that work is.
//
// A front end passes a [Member] to the pool's AcquireOrJoin. The member waits like
// any other caller, and the wait ends in one of three ways:
//
//   - With a lease. The member may call TakeAlong, and then leads a [Batch]. One goroutine,
//     the batch's runner, must Finish or SendBack every member of it.
//   - By joining another's batch. The member calls [Member.Await].
//   - With an error. Nobody else has seen its work.
//
// A member's work belongs to its caller, who may leave. So the runner touches the caller's
// memory only between [Member.Hold] and [Member.Unhold], which a caller that leaves waits out.
// Work that has been sent cannot be called back, so its caller stays for as long as that
// work could still start: see [Member.Detain].
package batch
