package idle

import (
	"sync/atomic"

	"github.com/tidemark-pool/tidemark/ring"
)

const cacheLine = 64

// A Slot holds one connection after another, and lives as long as its Set.
type Slot[D any] struct {
	_ [cacheLine]byte // keeps the word off any cache line that a neighbour in memory uses

	State
	index uint32

	// Data is the pool's. Only the owner of the word may touch the connection in
	// it, and the swap that passes the word on publishes what the owner wrote.
	Data D
}

// A Set is the slots of one pool. It must be initialised with Init, and not copied.
type Set[D any] struct {
	// A caller that keeps reusing its connection only reads these.
	last     hint[D]
	sharding atomic.Uint32
	shards   atomic.Pointer[shards[D]] // nil until the hint is first sharded

	first Slot[D] // it is here, and not allocated apart, for Prefetch
	_     [cacheLine]byte

	// These are written when a caller misses the hint.
	counts
	collisions collisions
	tally      tally
	_          [cacheLine]byte

	// These come last so that, in a pool, the word of first and the start of its Data share a cache line.
	ring   *ring.Deque
	table  atomic.Pointer[[]*Slot[D]] // grows with the connections opened, and never shrinks
	vacant []*Slot[D]                 // guarded by the pool's lock
}

// Init prepares the set for up to capacity connections. It calls onAlert as
// described at [Set.AlertAbove] and [Set.AlertOnFall].
func (t *Set[D]) Init(capacity int, onAlert func()) {
	t.ring = ring.NewDeque(capacity)
	t.table.Store(new([]*Slot[D]))
	t.onAlert = onAlert
	t.alertAbove.Store(NoAlert)
	t.collisions.init()
}

// Prefetch is for a caller that is about to take from a set which is not in its cache. Most such sets have
// one connection, and the processor can then fetch that slot together with the hint, instead of after it.
func (t *Set[D]) Prefetch() { t.first.Load() }

// Slots returns every slot made so far, vacant ones included.
func (t *Set[D]) Slots() []*Slot[D] { return *t.table.Load() }

// Occupied yields the slots that have a connection. It needs the pool's lock.
func (t *Set[D]) Occupied(yield func(*Slot[D]) bool) {
	for _, s := range t.Slots() {
		if s.Load().Owner() != Vacant && !yield(s) {
			return
		}
	}
}

// Occupy returns a held slot for a new connection. If it has to make one, fresh
// fills in its Data first. It needs the pool's lock.
func (t *Set[D]) Occupy(fresh func(*D)) *Slot[D] {
	var s *Slot[D]
	if n := len(t.vacant); n > 0 {
		s, t.vacant = t.vacant[n-1], t.vacant[:n-1]
	} else {
		s = &t.first
		if n := len(t.Slots()); n > 0 {
			s = &Slot[D]{index: uint32(n)}
		}
		fresh(&s.Data)
		// Readers of the old table never look past its length, so the array can be shared.
		table := append(t.Slots(), s)
		t.table.Store(&table)
	}
	s.update(func(w Word) Word { return w.ownedBy(Held) })
	t.open.Add(1)
	return s
}

// Vacate empties a slot that the caller owns. It needs the pool's lock.
func (t *Set[D]) Vacate(s *Slot[D]) {
	from, to := s.update(func(w Word) Word { return w.ownedBy(Vacant) &^ (counted | MustClose | perLoan) })
	t.uncount(from, to)
	t.tally.noteUsed(&s.State)
	t.open.Add(-1)
	t.vacant = append(t.vacant, s)
}

// Lend makes a loan of a held slot, and returns the loan's word.
func (t *Set[D]) Lend(s *Slot[D]) Word {
	from, to := s.update(Word.loaned)
	t.count(from)
	t.tally.noteUsed(&s.State)
	return to
}

// Seize makes a slot held if it is idle. That does not count as a use, and the slot
// keeps its place in the ring, so a background check does not stop it from ageing.
func (t *Set[D]) Seize(s *Slot[D]) bool {
	from, to := s.update(func(w Word) Word {
		if w.Owner() != Idle {
			return w
		}
		return w.ownedBy(Held) &^ inCounts
	})
	t.uncount(from, to)
	return from != to
}
