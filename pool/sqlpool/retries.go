package sqlpool

import (
	"context"
	"sync"
	"time"

	"github.com/tidemark-pool/tidemark/pool"
)

// retries gives the DB's last try a new connection. After ErrBadConn database/sql tries once
// more on any connection, and then asks for a new one, but a connector cannot see that it does.
//
// All tries of a call have one context. So when a context has its second ErrBadConn, every
// connection from before its first is closed. Calls that share a context count as one,
// which costs dials but fails nobody.
type retries struct {
	mu       sync.Mutex
	failedAt map[<-chan struct{}]time.Time // by the context's Done channel
}

// failed notes an ErrBadConn, before the call is tried again.
func (r *retries) failed(ctx context.Context, controls pool.DriverControls[*conn]) {
	done := ctx.Done()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.failedAt == nil {
		r.failedAt = map[<-chan struct{}]time.Time{}
	}
	previous, again := r.failedAt[done]
	r.failedAt[done] = time.Now()
	if again {
		controls.ExpireOlderThan(time.Since(previous))
		return
	}
	context.AfterFunc(ctx, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.failedAt, done)
	})
}
