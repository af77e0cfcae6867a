package idle

import (
	"math/bits"
	"sync/atomic"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
)

// A hint names a slot that was released lately. It does not own the slot.
//
// Normally there is one hint, Set.last, so a lone caller gets back the connection
// that it released last, even if its goroutine has changed processor. When several
// cores do little but take turns writing that hint, the set shards it for a
// moment: each processor gets a row of hints, and they share no written cache line.
type hint[D any] = atomic.Pointer[Slot[D]]

// A hintRow fills one cache line, which leaves room for a caller that holds several connections.
type hintRow[D any] [cacheLine / 8]hint[D]

// The values of Set.sharding.
const (
	unsharded uint32 = iota
	sharded
	// shardingEnds asks the next release to go back to one hint. The timer cannot
	// do that itself, since only a release knows which connection was released last.
	shardingEnds
)

// shardedFor is how long sharding lasts before the single hint is tried again.
const shardedFor = time.Millisecond

type shards[D any] struct {
	rows  []hintRow[D] // a power of two of them
	timer *time.Timer
}

func (sh *shards[D]) ownRow() *hintRow[D] { return &sh.rows[clock.Processor()&(len(sh.rows)-1)] }

// Last returns the slot that the shared hint names, if any. It may not be idle.
func (t *Set[D]) Last() *Slot[D] { return t.last.Load() }

// LastHere takes the place of Last while the hint is sharded, when that returns nil. It
// returns the slot that the first hint of the caller's processor names, if any. The two
// are separate so that Last is small enough to inline.
func (t *Set[D]) LastHere() *Slot[D] {
	if t.sharding.Load() != sharded {
		return nil
	}
	return t.shards.Load().ownRow()[0].Load()
}

// hinted yields every hint that names a slot, and that slot.
func (t *Set[D]) hinted(yield func(*hint[D], *Slot[D]) bool) {
	if s := t.last.Load(); s != nil && !yield(&t.last, s) {
		return
	}
	sh := t.shards.Load()
	if sh == nil {
		return
	}
	for r := range sh.rows {
		for i := range sh.rows[r] {
			h := &sh.rows[r][i]
			if s := h.Load(); s != nil && !yield(h, s) {
				return
			}
		}
	}
}

// Put names a slot that has just been made idle in a hint, so that it is the next
// to be lent. The slot that it displaces goes to the ring.
func (t *Set[D]) Put(s *Slot[D]) {
	state := t.sharding.Load()
	endsSharding := state == shardingEnds && t.sharding.CompareAndSwap(shardingEnds, unsharded)
	h, inRow, named := &t.last, state != unsharded && !endsSharding, false
	if inRow {
		h, named = t.shards.Load().ownRow().placeFor(s)
	}
	if !named {
		if displaced := h.Swap(s); displaced != nil && displaced != s {
			t.Push(displaced)
		}
		t.PeakIdle.Raise(t.open.Load() - t.counted.Load() + 1) // s is idle, but still counted
	}

	// Other slots move only after s is findable, so a goroutine that stops here hides one at most.
	switch {
	case inRow:
		// Every borrower tries the shared hint first, so all would fight over a slot left there.
		if left := t.last.Load(); left != nil {
			t.evict(&t.last, left)
		}
	case endsSharding:
		t.emptyRows()
	case t.collisions.note(clock.Processor()):
		t.Shard()
	}
}

func (t *Set[D]) emptyRows() {
	for h, named := range t.hinted {
		if h != &t.last {
			t.evict(h, named)
		}
	}
}

// evict moves s to the ring if h still names it.
func (t *Set[D]) evict(h *hint[D], s *Slot[D]) {
	if h.CompareAndSwap(s, nil) {
		t.Push(s)
	}
}

// placeFor returns the hint that names s, or else an empty one, or else the last.
func (r *hintRow[D]) placeFor(s *Slot[D]) (h *hint[D], namesIt bool) {
	for i := range r {
		h = &r[i]
		if named := h.Load(); named == s || named == nil {
			return h, named == s
		}
	}
	return h, false
}

// Shard gives each processor hints of its own for a moment. Put calls it under contention.
func (t *Set[D]) Shard() {
	sh := t.makeShards()
	if t.sharding.CompareAndSwap(unsharded, sharded) {
		sh.timer.Reset(shardedFor)
	}
}

// makeShards allocates the rows on first use, since most pools never need them.
func (t *Set[D]) makeShards() *shards[D] {
	if t.shards.Load() == nil {
		timer := time.AfterFunc(clock.Never, func() { t.sharding.CompareAndSwap(sharded, shardingEnds) })
		timer.Stop()
		rows := make([]hintRow[D], 1<<bits.Len(uint(clock.Processors()-1)))
		t.shards.CompareAndSwap(nil, &shards[D]{rows, timer})
	}
	return t.shards.Load()
}
