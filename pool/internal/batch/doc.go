// Package batch is the hand-over by which a caller that gets a connection takes
// the work of waiting callers along. It knows nothing of what that work is.
//
// A front end passes a [Member] to the pool's Acquire, as the context. The member
// waits like any other caller, and Acquire ends in one of three ways:
//
//   - With a lease. The member leads, and [Member.Batch] has those that it took
//     along, if any. One goroutine, the batch's runner, must Finish every one of them.
//   - With [ErrTaken]. The member is in another's batch, and calls [Member.Await].
//   - With any other error. Nobody else has seen its work.
//
// A member's work belongs to its caller, who may leave at any moment. So the runner
// touches the caller's memory only between [Member.Hold] and [Member.Unhold], which a
// caller that leaves waits out.
package batch
