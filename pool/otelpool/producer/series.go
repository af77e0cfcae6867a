package producer

import (
	"math"
	"math/bits"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
	"github.com/tidemark-pool/tidemark/pool/otelpool/internal/histogram"
)

// A series is one histogram with one set of attributes. Each processor has a shard of
// it, so that callers share no cache line. Any goroutine may write any shard.
type series struct {
	attributes attribute.Set
	start      time.Time
	shards     []shard // a power of two of them, so that a mask picks one
}

type shard struct {
	// sum is the bits of a float64 of nanoseconds. An integer would overflow after a
	// thousand connections had been busy for seven months.
	sum               atomic.Uint64
	shortest, longest atomic.Int64
	counts            [len(histogram.Bounds) + 1]atomic.Uint64
	_                 [64]byte
}

func newSeries(attributes attribute.Set) *series {
	s := &series{attributes, time.Now(), make([]shard, 1<<bits.Len(uint(clock.Processors()-1)))}
	for i := range s.shards {
		s.shards[i].shortest.Store(math.MaxInt64)
	}
	return s
}

// add takes no lock. It counts last, and point reads the counts first, so the sum and the
// extremes cover every measurement that is counted.
func (s *series) add(d time.Duration) {
	h := &s.shards[clock.Processor()&(len(s.shards)-1)]
	for from := h.shortest.Load(); int64(d) < from && !h.shortest.CompareAndSwap(from, int64(d)); {
		from = h.shortest.Load()
	}
	for from := h.longest.Load(); int64(d) > from && !h.longest.CompareAndSwap(from, int64(d)); {
		from = h.longest.Load()
	}
	for added := d == 0; !added; {
		from := h.sum.Load()
		added = h.sum.CompareAndSwap(from, math.Float64bits(math.Float64frombits(from)+float64(d)))
	}
	bucket := 0
	for bucket < len(histogram.Bounds) && d > histogram.Bounds[bucket] {
		bucket++
	}
	h.counts[bucket].Add(1)
}

func (s *series) point() metricdata.HistogramDataPoint[float64] {
	p := metricdata.HistogramDataPoint[float64]{
		Attributes: s.attributes, StartTime: s.start, Time: time.Now(),
		Bounds: histogram.BoundsInSeconds(), BucketCounts: make([]uint64, len(histogram.Bounds)+1),
	}
	shortest, longest := time.Duration(math.MaxInt64), time.Duration(0)
	for i := range s.shards {
		h := &s.shards[i]
		for bucket := range h.counts {
			n := h.counts[bucket].Load()
			p.BucketCounts[bucket] += n
			p.Count += n
		}
		p.Sum += math.Float64frombits(h.sum.Load())
		shortest, longest = min(shortest, time.Duration(h.shortest.Load())), max(longest, time.Duration(h.longest.Load()))
	}
	p.Sum /= float64(time.Second)
	p.Min, p.Max = metricdata.NewExtrema(shortest.Seconds()), metricdata.NewExtrema(longest.Seconds())
	return p
}
