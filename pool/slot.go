package pool

import (
	"sync/atomic"

	"github.com/tidemark-pool/tidemark/breaker"
)

// A word is the whole shared state of a slot: who owns the connection, some
// flags, and a generation. Every change is one compare-and-swap, which settles
// the race between borrower, reaper, drain, reset and stale release.
type word uint64

// The owner of a slot's connection.
const (
	vacant word = iota // there is none, or it is being opened or closed
	idle               // nobody: the first to swap the word has it
	lent               // the lease of this generation
	held               // the pool, to check it, or to decide where it goes

	ownerMask word = 3
)

const (
	// listed: the slot is on the idle stack, or its lister is about to push it.
	// Only the popper clears it, so a slot is never on the stack twice.
	listed word = 4 << iota
	// counted: the slot is included in Pool.out.
	counted
	// doomed: the connection must be closed, not lent again.
	doomed
	// outdated: the breaker has moved since this lease began.
	outdated

	// oneUse is added at each loan, so the generation is also the use count.
	oneUse word = 1 << 8
)

func (w word) owner() word         { return w & ownerMask }
func (w word) ownedBy(o word) word { return w&^ownerMask | o }
func (w word) generation() uint64  { return uint64(w / oneUse) }
func (w word) loaned() word        { return (w.ownedBy(lent)+oneUse)&^outdated | counted }

// inUse is true also while the pool holds a connection that is on its way back, but not for a check.
func (w word) inUse() bool { return w.owner() == lent || w&(ownerMask|counted) == held|counted }

// A slot holds one connection after another, and lives as long as its pool.
type slot[T any] struct {
	// Keeps the word off any cache line that a neighbour in memory uses.
	_ [cacheLine]byte

	state atomic.Uint64
	pool  *Pool[T]

	// These belong to the word's owner; the swap that passes the word on publishes them.
	value    T
	heard    instant // when the connection was last known to work
	released instant // kept only for Config.ShouldPing
	expires  instant
	probe    breaker.Ticket // valid for the loan of generation probeOf
	probeOf  uint64
	lentAt   instant // valid for the loan of generation timedOf
	timedOf  uint64

	index uint32
	below atomic.Uint32 // link in the idle stack
	trace atomic.Pointer[trace]

	*tenant // guarded by Pool.mu; nil while vacant
}

const cacheLine = 64

// A tenant is the pool's bookkeeping for one connection.
type tenant struct {
	housedIn uint32 // the index of its slot, once it has one
	hungUp   bool
	reason   closeReason
	unwatch  func()
	opened   instant
	checked  instant

	// The last generation that maintenance saw, and when it first saw it. The
	// hot path reads no clock, so this is how the pool knows what is unused.
	seenAs uint64
	seenAt instant

	stint stint // the loan that the queue made last

	ageing      alarm
	stage       lifeStage
	stageAs     uint64
	lentAtStage bool
}

func (s *slot[T]) load() word { return word(s.state.Load()) }

func (s *slot[T]) isDoomed() bool { return s.load()&doomed != 0 }

func (s *slot[T]) swap(from, to word) bool {
	return s.state.CompareAndSwap(uint64(from), uint64(to))
}

// update applies change until it sticks, and returns the word before and after.
// It stops without a write once change leaves the word as it is.
func (s *slot[T]) update(change func(word) word) (from, to word) {
	for {
		from = s.load()
		if to = change(from); to == from || s.swap(from, to) {
			return from, to
		}
	}
}

// seizeIdle takes an idle connection for the pool's own purposes, which is not
// a use. The slot keeps its place on the stack.
func (s *slot[T]) seizeIdle() bool {
	from, to := s.update(func(w word) word {
		if w.owner() != idle {
			return w
		}
		return w.ownedBy(held) &^ counted
	})
	s.pool.discount(from, to)
	return from != to
}

// reopen makes a held connection idle, unless it is doomed. The caller must
// then publish or shelve the slot.
func (s *slot[T]) reopen() bool {
	from, to := s.update(func(w word) word {
		if w&doomed != 0 {
			return w
		}
		return w.ownedBy(idle)
	})
	return from != to
}
