package otelpool

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const (
	batchSize = 512
	// Callers wait for the SDK when a stripe is this far behind. That bounds the
	// memory, and takes millions of calls a second.
	longestBacklog = 8 * batchSize
)

// A batcher keeps the SDK off the callers' path. Recording one measurement costs
// several times an acquire, and writes cache lines that every core shares. So
// callers append to a stripe of their processor's, and the stripe is recorded in
// the background when it is full, and at each collection. Nothing is sampled.
type batcher struct {
	record   func(time.Duration)
	stripes  []stripe
	affinity sync.Pool // of *stripe: how a processor finds the one it used last

	// recording is taken after a stripe's mutex, and released by drain. It guards batch.
	recording sync.Mutex
	batch     []time.Duration
}

type stripe struct {
	mu      sync.Mutex
	pending []time.Duration
	_       [96]byte // keeps the next stripe off this cache line
}

func newBatcher(record func(time.Duration)) *batcher {
	b := &batcher{record: record, stripes: make([]stripe, 2*runtime.GOMAXPROCS(0))}
	var turn atomic.Uint32
	b.affinity.New = func() any { return &b.stripes[turn.Add(1)%uint32(len(b.stripes))] }
	return b
}

func (b *batcher) add(d time.Duration) {
	s, _ := b.affinity.Get().(*stripe)
	if s.mu.TryLock() {
		b.affinity.Put(s)
	} else {
		s.mu.Lock() // and it is not put back, so two processors do not go on sharing it
	}
	s.pending = append(s.pending, d)
	if len(s.pending)%batchSize == 0 {
		b.handOver(s)
	}
	s.mu.Unlock()
}

func (b *batcher) handOver(s *stripe) {
	if len(s.pending) >= longestBacklog {
		b.recording.Lock()
	} else if !b.recording.TryLock() {
		return
	}
	b.batch, s.pending = s.pending, b.batch[:0]
	go b.drain()
}

func (b *batcher) drain() {
	defer b.recording.Unlock()
	for _, d := range b.batch {
		b.record(d)
	}
}

// flush returns once all that was added before it has been recorded.
func (b *batcher) flush() {
	for i := range b.stripes {
		s := &b.stripes[i]
		s.mu.Lock()
		b.recording.Lock()
		b.batch, s.pending = s.pending, b.batch[:0]
		s.mu.Unlock()
		b.drain()
	}
}
