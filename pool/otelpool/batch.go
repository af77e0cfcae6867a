package otelpool

import (
	"math"
	"math/bits"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
	"github.com/tidemark-pool/tidemark/ring"
)

const (
	batchSize = 512
	// minSpareBatches lets the SDK fall 4,096 measurements behind before callers notice.
	minSpareBatches = 8
	// maxBatched is the most nanoseconds that fit in a batch: over 4 s. Beside
	// so long a wait or loan, a call of the SDK costs nothing.
	maxBatched = math.MaxUint32
)

// A batcher keeps the SDK off the callers' path. Recording one measurement costs
// several times an acquire, and writes cache lines that every core shares. So a
// caller pushes its measurement on its processor's batch, which is a lock-free ring.
// A full batch is exchanged for a spare one and recorded in the background, and all
// are recorded at each collection. Nothing is sampled, and nothing is dropped.
//
// Nobody owns a batch. A caller that was descheduled may push on one that has been
// exchanged meanwhile, which is why flush visits the spare ones too.
type batcher struct {
	record func(time.Duration)

	batches []atomic.Pointer[ring.Indices] // of nanoseconds; each is made when first used
	current []atomic.Uint32                // each processor's batch, as an index of batches
	spare   *ring.Deque                    // the indices that are neither current nor being recorded

	// recording lets flush wait for a measurement that has been popped but not yet
	// recorded. Callers of add never take it.
	recording sync.Mutex
}

func newBatcher(record func(time.Duration)) *batcher {
	processors := 1 << bits.Len(uint(runtime.GOMAXPROCS(0)-1)) // a power of two, so that a mask picks one
	spares := max(minSpareBatches, processors)
	b := &batcher{
		record:  record,
		batches: make([]atomic.Pointer[ring.Indices], processors+spares),
		current: make([]atomic.Uint32, processors),
		spare:   ring.NewDeque(spares),
	}
	for i := range uint32(processors) {
		b.current[i].Store(i)
	}
	for i := range uint32(spares) {
		b.spare.Push(uint32(processors) + i)
	}
	return b
}

func (b *batcher) add(d time.Duration) {
	current := &b.current[clock.Processor()&(len(b.current)-1)]
	for uint64(d) <= maxBatched {
		i := current.Load()
		if b.batch(i).Push(uint32(d)) {
			return
		}
		if !b.exchange(current, i) {
			// The SDK is behind, and recording this one here bounds the memory. Without the
			// yield, callers would go on contending in the SDK while full batches wait to run.
			runtime.Gosched()
			break
		}
	}
	b.record(d)
}

func (b *batcher) batch(i uint32) *ring.Indices {
	if b.batches[i].Load() == nil {
		b.batches[i].CompareAndSwap(nil, ring.NewIndices(batchSize))
	}
	return b.batches[i].Load()
}

// exchange gives a processor a spare batch for its full one, or returns false if there is none.
func (b *batcher) exchange(current *atomic.Uint32, full uint32) bool {
	empty, ok := b.spare.PopNewest() // the newest, so that batches that are not needed are never made
	if !ok {
		return false
	}
	if !current.CompareAndSwap(full, empty) {
		b.spare.Push(empty) // another caller has exchanged it
		return true
	}
	go func() {
		b.drain(b.batch(full))
		b.spare.Push(full)
	}()
	return true
}

// drain records what batch holds. It stops after a batch's worth, so that callers cannot keep it going.
func (b *batcher) drain(batch *ring.Indices) {
	b.recording.Lock()
	defer b.recording.Unlock()
	for range batchSize {
		nanoseconds, ok := batch.Pop()
		if !ok {
			return
		}
		b.record(time.Duration(nanoseconds))
	}
}

// flush returns once all that was added before it has been recorded.
func (b *batcher) flush() {
	for i := range b.batches {
		if batch := b.batches[i].Load(); batch != nil {
			b.drain(batch)
		}
	}
}
