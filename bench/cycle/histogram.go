package cycle

import (
	"math/bits"
	"time"
)

// Each power of two is split into 16 buckets, so a percentile is off by 6% at most.
const subBucketBits = 4

type histogram struct {
	counts [64 << subBucketBits]uint32
	total  int
	worst  time.Duration
}

func (h *histogram) add(d time.Duration) {
	shift := max(0, bits.Len64(uint64(d))-subBucketBits-1)
	h.counts[shift<<subBucketBits+int(d>>shift)]++
	h.total++
	h.worst = max(h.worst, d)
}

func (h *histogram) merge(other *histogram) {
	for i, n := range other.counts {
		h.counts[i] += n
	}
	h.total += other.total
	h.worst = max(h.worst, other.worst)
}

func (h *histogram) quantile(q float64) time.Duration {
	left := int(q * float64(h.total))
	for i, n := range h.counts {
		if left -= int(n); left < 0 {
			shift := max(0, i>>subBucketBits-1)
			return time.Duration(i-shift<<subBucketBits) << shift
		}
	}
	return h.worst
}
