package bench_test

import (
	"runtime"
	"sync"
	"testing"

	"github.com/puzpuzpuz/xsync/v3"

	"github.com/tidemark-pool/tidemark/ring"
)

const ringCapacity = 1024

// A tryQueue never blocks. Every queue is called through it, so all pay the same for the call.
type tryQueue interface {
	Push(uint32) bool
	Pop() (uint32, bool)
}

type xsyncQueue struct{ *xsync.MPMCQueueOf[uint32] }

func (q xsyncQueue) Push(item uint32) bool { return q.TryEnqueue(item) }

func (q xsyncQueue) Pop() (uint32, bool) { return q.TryDequeue() }

// A deque is timed from each of its ends.
type (
	newestFirst struct{ *ring.Deque }
	oldestFirst struct{ *ring.Deque }
)

func (q newestFirst) Pop() (uint32, bool) { return q.PopNewest() }

func (q oldestFirst) Pop() (uint32, bool) { return q.PopOldest() }

type channelQueue chan uint32

func (q channelQueue) Push(item uint32) bool {
	select {
	case q <- item:
		return true
	default:
		return false
	}
}

func (q channelQueue) Pop() (uint32, bool) {
	select {
	case item := <-q:
		return item, true
	default:
		return 0, false
	}
}

// BenchmarkRing times one item in and out. A call that fails yields and tries again.
func BenchmarkRing(b *testing.B) {
	queues := []struct {
		name  string
		build func() tryQueue
	}{
		{"ring.Deque-newest", func() tryQueue { return newestFirst{ring.NewDeque(ringCapacity)} }},
		{"ring.Deque-oldest", func() tryQueue { return oldestFirst{ring.NewDeque(ringCapacity)} }},
		{"ring.Indices", func() tryQueue { return ring.NewIndices(ringCapacity) }},
		{"ring.Ring", func() tryQueue { return ring.New[uint32](ringCapacity) }},
		{"xsync", func() tryQueue { return xsyncQueue{xsync.NewMPMCQueueOf[uint32](ringCapacity)} }},
		{"channel", func() tryQueue { return make(channelQueue, ringCapacity) }},
	}
	cores := runtime.GOMAXPROCS(0)
	shapes := []struct {
		name       string
		goroutines int // of each role
		roles      []func(tryQueue, int)
	}{
		{"one", 1, []func(tryQueue, int){recycleItems}},
		{"per-core", cores, []func(tryQueue, int){recycleItems}},
		{"48-goroutines", 48, []func(tryQueue, int){recycleItems}},
		{"1-to-1", 1, []func(tryQueue, int){pushItems, popItems}},
		{"8-to-8", 8, []func(tryQueue, int){pushItems, popItems}},
	}
	for _, shape := range shapes {
		for _, queue := range queues {
			b.Run("shape="+shape.name+"/pool="+queue.name, func(b *testing.B) {
				q := queue.build()
				pushItems(q, ringCapacity/2)
				b.ReportAllocs()
				b.ResetTimer()
				var all sync.WaitGroup
				for i := range shape.goroutines {
					for _, role := range shape.roles {
						all.Go(func() { role(q, (b.N+i)/shape.goroutines) })
					}
				}
				all.Wait()
			})
		}
	}
}

func pushItems(q tryQueue, n int) {
	for n > 0 {
		if q.Push(1) {
			n--
		} else {
			runtime.Gosched()
		}
	}
}

func popItems(q tryQueue, n int) {
	for n > 0 {
		if _, ok := q.Pop(); ok {
			n--
		} else {
			runtime.Gosched()
		}
	}
}

func recycleItems(q tryQueue, n int) {
	for range n {
		popItems(q, 1)
		pushItems(q, 1)
	}
}
