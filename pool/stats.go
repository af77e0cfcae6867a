package pool

import (
	"sync/atomic"
	"time"

	"github.com/puzpuzpuz/xsync/v3"
	uberatomic "go.uber.org/atomic"

	"github.com/tidemark-pool/tidemark/pool/internal/waitq"
	"github.com/tidemark-pool/tidemark/wm"
)

// Stats is a snapshot of a pool.
type Stats struct {
	Name string
	// The present figures. A connection under a background check counts as idle,
	// one inside AfterRelease as active.
	wm.Watermark
	// Peak is what PeakWatermark would return.
	Peak wm.Watermark
	// Opening and Closing connections are neither active nor idle.
	Opening, Closing int
	Circuit          wm.CircuitState

	// The settings that give the figures their meaning. The marks are in percent,
	// and zero without the controller.
	MinIdle, MaxCapacity int
	LowMark, HighMark    float64

	// PresentHold is for how long the latest loans were held, and UsualHold the same over the last
	// minutes in which nobody waited or was turned away. Both come from a sample of the loans that have ended.
	// UsualHold is zero until it has 16 of them.
	PresentHold, UsualHold HoldTimes

	Totals
	// ByPriority is indexed by [Normal], [High] and [Low].
	ByPriority [waitq.Priorities]PriorityStats
}

// Totals count from the pool's start.
type Totals struct {
	// Acquires counts loans, with those that a ping or Prepare then rejected.
	Acquires int64
	// AcquireTime is the time that they took. For those that did not wait it is
	// estimated from samples.
	AcquireTime time.Duration
	// Waits counts the acquires that succeeded after queueing, for WaitTime in all.
	Waits    int64
	WaitTime time.Duration

	Canceled int64 // calls whose context was cancelled
	Timeouts int64 // calls that got ErrTimeout
	Shed     int64 // calls that gave up waiting after one that came later was served
	Rejected int64 // calls that got ErrQueueFull
	Refused  int64 // calls that got ErrCircuitOpen
	// Unconnected counts the calls that got a dial's error, or that of a cluster with no primary.
	Unconnected int64

	Dials         int64 // begun
	DialFailures  int64
	ClosedExpired int64 // for MaxLifetime
	ClosedUnused  int64 // for MaxIdleTime, or by the controller
	ClosedBroken  int64 // after Fail, a failed ping or a hang-up
	Leaks         int64

	// These count the statements of the drop-in's Pipelined, outside transactions.
	SharedStatements     int64 // answered on a connection that they shared
	LoneStatements       int64 // given a connection of their own
	OverstayedStatements int64 // stopped for holding up a shared connection, to run again alone
}

// counters holds the running totals that no part of the pool keeps for itself.
type counters struct {
	// These are written or read without Pool.mu.
	canceled  atomic.Pointer[xsync.Counter] // nil until the first, since it takes a cache line for each processor
	timeouts  atomic.Int64
	refused   atomic.Int64
	unlent    atomic.Int64 // loans that were not acquires (expired connections, AcquireIdle), less acquires that shared a loan
	discarded atomic.Int64 // loans that ended in Destroy, Fail or Detach, which are not throughput

	promptTime promptTime

	// Pool.mu guards these.
	rejected, unconnected, leaks              int64
	closedExpired, closedUnused, closedBroken int64
	turnedAwaySeen                            int64
}

func (c *counters) countCanceled() {
	if c.canceled.Load() == nil {
		c.canceled.CompareAndSwap(nil, xsync.NewCounter())
	}
	c.canceled.Load().Inc()
}

// turnedAwaySinceLastCall shows an overload that a short timeout or queue hides from a look at the waiters. It needs Pool.mu.
func (c *counters) turnedAwaySinceLastCall() bool {
	before := c.turnedAwaySeen
	c.turnedAwaySeen = c.timeouts.Load() + c.rejected + c.unconnected + c.refused.Load()
	return c.turnedAwaySeen > before
}

func (c *counters) countClose(reason closeReason) {
	switch reason {
	case closeExpired:
		c.closedExpired++
	case closeUnused:
		c.closedUnused++
	case closeBroken:
		c.closedBroken++
	default:
	}
}

// fill sets the totals that are not those of dials or of the queue, which must be set already. The loans are the sum of the slots' generations,
// which is how the hot path counts its acquires at no cost. It needs Pool.mu.
func (c *counters) fill(t *Totals, loans int64) {
	t.Acquires = loans - c.unlent.Load()
	t.AcquireTime = t.WaitTime + c.promptTime.total(t.Acquires-t.Waits)
	if canceled := c.canceled.Load(); canceled != nil {
		t.Canceled = canceled.Value()
	}
	t.Timeouts, t.Rejected, t.Refused, t.Unconnected = c.timeouts.Load(), c.rejected, c.refused.Load(), c.unconnected
	t.ClosedExpired, t.ClosedUnused, t.ClosedBroken, t.Leaks = c.closedExpired, c.closedUnused, c.closedBroken, c.leaks
}

// fillFromQueue needs Pool.mu.
func fillFromQueue[L any](s *Stats, queue *waitq.Queue[L]) {
	for p := range s.ByPriority {
		level := queue.TotalsOf(waitq.Priority(p))
		s.ByPriority[p] = PriorityStats(*level)
		s.Waits += level.Waits
		s.WaitTime += level.WaitTime
		s.Shed += level.Shed
	}
}

// promptTime estimates the time spent in acquires that did not wait. Timing each would cost
// more than the acquire, so only those of the pool's sample of loans are timed.
type promptTime struct {
	_      [0]atomic.Int64 // aligns sample on 32-bit machines
	sample uberatomic.Duration

	// Pool.mu guards these.
	acquires int64 // those that sum covers
	sum      time.Duration
}

// total returns the estimate for the given number of acquires. It never falls.
func (t *promptTime) total(acquires int64) time.Duration {
	if acquires > t.acquires {
		t.sum += time.Duration(acquires-t.acquires) * t.sample.Load()
		t.acquires = acquires
	}
	return t.sum
}
