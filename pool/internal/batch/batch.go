package batch

import (
	"context"
	"sync/atomic"
	"time"
)

// A batch that nobody waits for gets this long to end by itself. Its replies may be
// on their way, and cancelling it costs the connection.
// See TestABatchIsCancelledOnceNobodyWaitsForIt.
const abandonGrace = 10 * time.Millisecond

// A Batch is the members that share one loan of a connection.
type Batch struct {
	// Members are in the order in which the queue would have served them.
	Members []*Member

	ctx       context.Context //nolint:containedctx // it is the batch's own
	cancel    context.CancelFunc
	awaited   atomic.Int32 // members that have neither finished nor left
	abandoned atomic.Bool  // a member has left
}

func newBatch(size int) *Batch {
	b := &Batch{Members: make([]*Member, 0, size)}
	b.ctx, b.cancel = context.WithCancel(context.Background())
	return b
}

// Context is for the runner's use of the connection. It ends only once no member
// waits for a result, so cancelling the work can harm nobody.
func (b *Batch) Context() context.Context { return b.ctx }

func (b *Batch) add(m *Member) {
	m.batch = b
	b.Members = append(b.Members, m)
	b.awaited.Add(1)
}

// settle follows a member's finishing or leaving.
func (b *Batch) settle() {
	if b.awaited.Add(-1) == 0 && b.abandoned.Load() {
		time.AfterFunc(abandonGrace, b.cancel)
	}
}
