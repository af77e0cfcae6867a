package idle

import (
	"math"
	"sync/atomic"

	"github.com/tidemark-pool/tidemark/pool/internal/peak"
)

// NoAlert is the argument of AlertAbove that switches the alert off.
const NoAlert = math.MaxInt32

// counts keeps a set's figures without a write by a caller that hits the hint.
type counts struct {
	// counted is the number of slots whose word has the flag of that name: those in use,
	// and those that have been idle in a hint since their last use. A release to the hint
	// leaves the slot counted, so neither it nor the next loan from the hint has to write
	// this shared number. It is therefore never below the number in use, and its peak
	// misses no burst. A lone goroutine takes from the ring only when the hinted slot is
	// lent, so its peak is exact.
	counted     atomic.Int32
	bounded     atomic.Int32 // likewise, for the flag Bounded
	open        atomic.Int32
	alertAbove  atomic.Int32
	alertOnFall atomic.Bool

	// PeakActive and PeakIdle are the peaks of the connections in use and not in use.
	// Under concurrent use they may overstate slightly.
	PeakActive, PeakIdle peak.Max

	onAlert func()
}

// count is called for each new loan, with the slot's word from before it.
func (c *counts) count(from Word) {
	if from&inCounts != counted {
		c.recount(from)
	}
}

func (c *counts) recount(from Word) {
	if from&Bounded != 0 {
		c.uncount(from, from&^Bounded)
		return
	}
	n := c.counted.Add(1)
	c.PeakActive.Raise(n)
	if above := c.alertAbove.Load(); n > above && c.alertAbove.CompareAndSwap(above, NoAlert) {
		go c.onAlert()
	}
}

// uncount is called after each swap that may have cleared the flag counted or Bounded.
func (c *counts) uncount(from, to Word) {
	cleared := from &^ to & inCounts
	if cleared&counted != 0 {
		c.counted.Add(-1)
	}
	if cleared&Bounded != 0 {
		c.bounded.Add(-1)
	}
	if cleared != 0 && c.alertOnFall.Load() && c.alertOnFall.Swap(false) {
		go c.onAlert()
	}
}

// AlertOnFall has the set call onAlert once, on a new goroutine, when either figure of Loans next
// falls, or else no longer. A figure is too high between a swap and its count. So whoever
// leaves a caller waiting because of one must switch this on, and then read the figure again.
func (c *counts) AlertOnFall(on bool) {
	if c.alertOnFall.Load() != on {
		c.alertOnFall.Store(on)
	}
}

// Open returns the number of slots that have a connection.
func (c *counts) Open() int { return int(c.open.Load()) }

// AlertAbove has the set call onAlert once, on a new goroutine, when a loan takes
// the number in use above n. Call Active after it: that catches a loan made just
// before, and makes sure that the next loan of a hinted slot is noticed.
func (c *counts) AlertAbove(n int) {
	if c.alertAbove.Load() != int32(n) {
		c.alertAbove.Store(int32(n))
	}
}

// Active returns the number of connections in use. To do so it writes: it clears the
// counted flag of the idle slots in hints, which leaves only those in use counted. The
// next loan of such a slot then misses the fast path, and is counted and seen by the alert.
// While another goroutine
// is doing the same, or is moving a slot to the ring, the result may be one too high.
func (t *Set[D]) Active() int {
	for _, s := range t.hinted {
		t.Settle(s)
	}
	return int(min(t.counted.Load(), t.open.Load()))
}

// Settle takes a slot out of the count if it is idle, and returns its word.
func (t *Set[D]) Settle(s *Slot[D]) Word {
	from, to := s.update(func(w Word) Word {
		if w.Owner() != Idle {
			return w
		}
		return w &^ inCounts
	})
	t.uncount(from, to)
	return to
}

// Census reads every slot, and writes nothing. It returns how many connections are
// in use and how many loans have begun. Unlike Active, it is exact whenever no loan
// is beginning or ending. It needs the pool's lock.
func (t *Set[D]) Census() (active int, loans int64) {
	for _, s := range t.Slots() {
		w := s.Load()
		loans += int64(w.Generation())
		if w.InUse() {
			active++
		}
	}
	// A caller that moves from one connection to another during the pass can be seen twice.
	return min(active, int(t.counted.Load())), loans
}

// NoteIdle records the number of idle connections in PeakIdle. It also empties the hints
// whose slots are not idle. Their release then goes through Put, which raises PeakIdle; a
// release to a hint that still named the slot would skip Put, and the peak would miss it.
// It needs the pool's lock, and the caller must look for waiting
// callers afterwards, since such a slot may have become idle meanwhile.
func (t *Set[D]) NoteIdle() {
	for h, s := range t.hinted {
		if w := s.Load(); w.Owner() == Vacant || w.InUse() {
			t.evict(h, s)
		}
	}
	t.PeakIdle.Raise(int32(t.Open() - t.Active()))
}
