package batch

import (
	"context"
	"sync/atomic"
	"time"
)

const (
	// MaxSize bounds a batch, and so how many others one slow member can delay.
	MaxSize = 64
	// A batch that nobody waits for gets this long to end by itself. Its replies are
	// usually on their way, and cancelling it is likely to cost the connection.
	// See TestABatchIsCancelledOnceNobodyWaitsForIt.
	abandonGrace = 10 * time.Millisecond
)

// A Load counts the members of one pool and the connections that they use, to size
// batches. Its zero value is ready.
type Load struct {
	Members, Conns atomic.Int32
}

// size returns how many members the next batch may have. A server runs one connection's
// work in turn, so a batch that took every waiter would leave the other connections
// idle. A quarter above an even share lets a connection make up for one that is slow.
// More than that gains no throughput, and lengthens the longest waits.
func (l *Load) size() int {
	share := int(l.Members.Load()/(l.Conns.Load()+1)) + 1
	return min(share+share/4, MaxSize)
}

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
