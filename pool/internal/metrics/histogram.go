package metrics

import (
	"math"
	"math/bits"
	"sync/atomic"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
)

// Bounds are the upper ends of the buckets. The conventions advise none for a pool, and the SDK's
// default suits milliseconds, not seconds. These are the ones advised for database operations,
// and two below them for caches and for acquires that did not wait.
var Bounds = [...]time.Duration{
	100 * time.Microsecond, 500 * time.Microsecond,
	time.Millisecond, 5 * time.Millisecond, 10 * time.Millisecond, 50 * time.Millisecond,
	100 * time.Millisecond, 500 * time.Millisecond, time.Second, 5 * time.Second, 10 * time.Second,
}

// BoundsInSeconds returns Bounds as they are exported.
func BoundsInSeconds() []float64 {
	seconds := make([]float64, len(Bounds))
	for i, bound := range Bounds {
		seconds[i] = bound.Seconds()
	}
	return seconds
}

// A Histogram counts durations in the buckets of [Bounds]. Each processor has a shard of
// it, so that callers share no cache line. Any goroutine may write any shard.
type Histogram struct {
	shards []shard // a power of two of them, so that a mask picks one
}

type shard struct {
	// sum is the bits of a float64 of nanoseconds. An integer would overflow after a
	// thousand connections had been busy for seven months.
	sum               atomic.Uint64
	shortest, longest atomic.Int64
	counts            [len(Bounds) + 1]atomic.Uint64
	_                 [64]byte
}

// NewHistogram returns an empty histogram.
func NewHistogram() *Histogram {
	h := &Histogram{make([]shard, 1<<bits.Len(uint(clock.Processors()-1)))}
	for i := range h.shards {
		h.shards[i].shortest.Store(math.MaxInt64)
	}
	return h
}

// Add takes no lock. It counts last, and Snapshot reads the counts first, so the sum and the
// extremes cover every measurement that is counted.
func (h *Histogram) Add(d time.Duration) {
	s := &h.shards[clock.Processor()&(len(h.shards)-1)]
	for from := s.shortest.Load(); int64(d) < from && !s.shortest.CompareAndSwap(from, int64(d)); {
		from = s.shortest.Load()
	}
	for from := s.longest.Load(); int64(d) > from && !s.longest.CompareAndSwap(from, int64(d)); {
		from = s.longest.Load()
	}
	for added := d == 0; !added; {
		from := s.sum.Load()
		added = s.sum.CompareAndSwap(from, math.Float64bits(math.Float64frombits(from)+float64(d)))
	}
	bucket := 0
	for bucket < len(Bounds) && d > Bounds[bucket] {
		bucket++
	}
	s.counts[bucket].Add(1)
}

// A Snapshot is what a histogram has counted.
type Snapshot struct {
	// Buckets are not cumulative. The last has what is beyond all [Bounds].
	Buckets           [len(Bounds) + 1]uint64
	Count             uint64
	Seconds           float64 // the sum
	Shortest, Longest time.Duration
}

// Snapshot adds up the shards.
func (h *Histogram) Snapshot() Snapshot {
	all := Snapshot{Shortest: math.MaxInt64}
	var nanoseconds float64
	for i := range h.shards {
		s := &h.shards[i]
		for bucket := range s.counts {
			n := s.counts[bucket].Load()
			all.Buckets[bucket] += n
			all.Count += n
		}
		nanoseconds += math.Float64frombits(s.sum.Load())
		all.Shortest = min(all.Shortest, time.Duration(s.shortest.Load()))
		all.Longest = max(all.Longest, time.Duration(s.longest.Load()))
	}
	all.Seconds = nanoseconds / float64(time.Second)
	return all
}
