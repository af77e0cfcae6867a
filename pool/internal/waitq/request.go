package waitq

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
)

const (
	// A request is remembered until at least this many others have had a call. At most twice as many are kept.
	requestsKept = 1 << 14
	// All are forgotten once no call has waited for this long, or a pool would keep megabytes from a past overload (TestSoak).
	forgetAfter = 10 * time.Second
	// A context that has waited for more connections than this is taken for a worker's.
	mostCalls = 100
	// So is one that lasts this many times as long as like callers wait, unless WithRequest marked it.
	longestRequest = 4
)

// A RequestID is the same for all calls of one request, and has one of its fields set. It is zero for a call that stands alone.
type RequestID struct {
	mark     *byte
	deadline clock.Instant
	done     <-chan struct{}
}

type requestKey struct{}

// WithRequest returns a context whose descendants are all one request.
func WithRequest(ctx context.Context) context.Context {
	return context.WithValue(ctx, requestKey{}, new(byte))
}

// RequestOf returns the request of a caller. Without WithRequest, that is the calls whose contexts
// end together: those that inherit one deadline, or else share a Done channel.
func RequestOf(c *Caller) RequestID {
	if mark, ok := c.Ctx.Value(requestKey{}).(*byte); ok {
		return RequestID{mark: mark}
	}
	if c.Deadline != clock.Never {
		return RequestID{deadline: c.Deadline}
	}
	return RequestID{done: c.Done}
}

// isStrangerTo reports whether c shares the deadline of another call by chance. Callers
// who set the same timeout within one tick of a coarse clock do, and they also arrive together.
func (c *Caller) isStrangerTo(arrived clock.Instant, done <-chan struct{}) bool {
	return c.Request.mark == nil && c.Arrived == arrived && c.Done != done
}

// A request is one that has begun: a call of it has been served from the queue.
type request struct {
	// These are of that call.
	patience          patience
	arrived, deadline clock.Instant
	done              <-chan struct{}

	calls atomic.Int32
	// active is when a loan of it last began or ended.
	active atomic.Int64
}

// Requests remembers the requests that have lately begun. The routes of a group share one,
// since a request may call several. Its zero value is ready for use.
type Requests struct {
	mu            sync.Mutex
	recent, older map[RequestID]*request

	used     bool // since lookedAt
	lookedAt clock.Instant
}

func (rs *Requests) forgetIfUnused(now clock.Instant) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if now-rs.lookedAt < forgetAfter {
		return
	}
	if !rs.used {
		rs.recent, rs.older = nil, nil
	}
	rs.used, rs.lookedAt = false, now
}

// find returns the request if it has begun, or else nil.
func (rs *Requests) find(id RequestID) *request {
	if id == (RequestID{}) {
		return nil
	}
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.used = true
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
	r := &request{patience: p, arrived: first.Arrived, deadline: first.Deadline, done: first.Done}
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.keepLocked(first.Request, r)
	return r
}

func (rs *Requests) keepLocked(id RequestID, r *request) {
	if rs.recent == nil || len(rs.recent) == requestsKept {
		rs.older, rs.recent = rs.recent, map[RequestID]*request{}
	}
	rs.recent[id], rs.used = r, true
}
