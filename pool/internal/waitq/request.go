package waitq

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
)

const (
	// A request is remembered until at least this many others have had a call. At most twice as many are kept.
	requestsKept = 1 << 14
	// A context that has waited for more connections than this is taken for a worker's.
	mostCalls = 100
)

// A RequestID is the same for all calls of one request. It is nil for a call that stands alone.
type RequestID = <-chan struct{}

type requestKey struct{}

// WithRequest returns a context whose descendants are all one request.
func WithRequest(ctx context.Context) context.Context {
	return context.WithValue(ctx, requestKey{}, RequestID(make(chan struct{})))
}

// RequestOf returns the request of a context with the given Done channel. Contexts that
// differ only in their values share that channel, so it serves where WithRequest was not called.
func RequestOf(ctx context.Context, done <-chan struct{}) RequestID {
	if id, ok := ctx.Value(requestKey{}).(RequestID); ok {
		return id
	}
	return done
}

// A request is one that has begun: a call of it has been served from the queue.
type request struct {
	// These are of that call.
	patience          patience
	arrived, deadline clock.Instant

	calls atomic.Int32
	// active is when a loan of it last began or ended.
	active atomic.Int64
}

// Requests remembers the requests that have lately begun. The routes of a group share one,
// since a request may call several. Its zero value is ready for use.
type Requests struct {
	mu            sync.Mutex
	recent, older map[RequestID]*request
}

// find returns the request if it has begun, or else nil.
func (rs *Requests) find(id RequestID) *request {
	if id == nil {
		return nil
	}
	rs.mu.Lock()
	defer rs.mu.Unlock()
	r := rs.recent[id]
	if r != nil {
		return r
	}
	if r = rs.older[id]; r != nil {
		rs.keepLocked(id, r)
	}
	return r
}

// begin records the request of a first call.
func (rs *Requests) begin(first *Caller, p patience) *request {
	r := &request{patience: p, arrived: first.Arrived, deadline: first.Deadline}
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.keepLocked(first.Request, r)
	return r
}

func (rs *Requests) keepLocked(id RequestID, r *request) {
	if rs.recent == nil || len(rs.recent) == requestsKept {
		rs.older, rs.recent = rs.recent, map[RequestID]*request{}
	}
	rs.recent[id] = r
}
