package clock

import (
	"cmp"
	"sync/atomic"
	"time"

	uberatomic "go.uber.org/atomic"
)

// An Average is a moving average of how long something takes, such as a dial or
// a ping. It is safe for concurrent use, though of two samples that are added at
// the same moment one may be lost.
type Average struct {
	_     [0]atomic.Int64 // aligns value on 32-bit machines
	value uberatomic.Duration
}

// Load returns the average, which is zero only before the first sample.
func (a *Average) Load() time.Duration { return a.value.Load() }

// Add moves the average a quarter of the way to a longer sample, and three
// quarters of the way to a shorter one. On a network the slow samples are the
// outliers, and one of them must not stretch every timeout for long.
func (a *Average) Add(sample time.Duration) {
	sample = max(sample, 1)
	if average := cmp.Or(a.Load(), sample); sample < average {
		a.value.Store((average + 3*sample) / 4)
	} else {
		a.value.Store((3*average + sample) / 4)
	}
}
