package pool

import (
	"math/bits"
	"sync/atomic"
	"time"
)

// A hint names a slot that was released lately. It does not own the slot.
//
// One shared hint, Pool.last, makes Acquire return the connection released
// last, on whichever processor. A goroutine that reuses its connection never
// writes it. When several cores do nothing but fight over it, the pool spreads
// to a row of hints a processor for a moment, and then they share no written line.
type hint[T any] = atomic.Pointer[slot[T]]

// A hintRow fills a cache line, and so serves a caller that holds several connections.
type hintRow[T any] [hintsPerRow]hint[T]

const (
	hintsPerRow = cacheLine / 8

	// The pool spreads after this many collisions on the shared hint within
	// collisionWindow. Callers that do any I/O between Acquire and Release stay
	// far below that.
	collisionsToSpread = 16
	collisionWindow    = 40 * time.Microsecond
	spreadFor          = time.Millisecond
)

type spreader struct {
	writer     atomic.Uint32
	collisions atomic.Uint32
	since      atomic.Int64
	fade       timer
}

func (p *Pool[T]) initHints() {
	p.hints = make([]hintRow[T], 1<<bits.Len(uint(processors()-1)))
	p.spreader.fade = afterFunc(never, func() { p.gate.set(fading, true) })
	p.spreader.fade.Stop()
}

func (p *Pool[T]) hintFor(g gate) *hint[T] {
	if g&spread == 0 {
		return &p.last
	}
	return &p.ownRow()[0]
}

func (p *Pool[T]) ownRow() *hintRow[T] { return &p.hints[processor()&(len(p.hints)-1)] }

// hintsInUse bounds the argument of hintAt.
func (p *Pool[T]) hintsInUse() int {
	if p.gate.has(hasSpread) {
		return 1 + len(p.hints)*hintsPerRow
	}
	return 1
}

func (p *Pool[T]) hintAt(i int) *hint[T] {
	if i == 0 {
		return &p.last
	}
	return &p.hints[(i-1)/hintsPerRow][(i-1)%hintsPerRow]
}

// placeFor returns the hint that names s, or else an empty one, or else the last.
func (r *hintRow[T]) placeFor(s *slot[T]) (h *hint[T]) {
	for i := range r {
		h = &r[i]
		if named := h.Load(); named == s || named == nil {
			break
		}
	}
	return h
}

// park puts s in a hint, and the slot that it displaces on the stack.
func (p *Pool[T]) park(s *slot[T], g gate) {
	h := &p.last
	if g&spread == 0 {
		p.noteWriter()
	} else if h = p.ownRow().placeFor(s); h.Load() == s {
		return
	}
	if displaced := h.Swap(s); displaced != nil && displaced != s {
		p.shelve(displaced)
	}
	raise(&p.peakIdle, p.open.Load()-p.out.Load()+1)
}

// evict empties h if it still names s. The caller must look for waiters afterwards.
func (p *Pool[T]) evict(h *hint[T], s *slot[T]) {
	if s != nil && h.CompareAndSwap(s, nil) {
		p.shelve(s)
	}
}

// noteWriter counts a collision if another processor wrote the shared hint last.
func (p *Pool[T]) noteWriter() {
	me := uint32(processor())
	if p.spreader.writer.Load() == me {
		return
	}
	p.spreader.writer.Store(me)
	if p.spreader.collisions.Add(1)%collisionsToSpread != 0 {
		return
	}
	now := p.clock.now()
	if now-instant(p.spreader.since.Swap(int64(now))) < collisionWindow &&
		p.gate.move(spread|hasSpread, spread|hasSpread) {
		p.spreader.fade.Reset(spreadFor)
	}
}

// gather ends spread. A release does this and the timer only asks for it,
// because nothing else knows which connection is the one released last.
func (p *Pool[T]) gather() {
	if !p.gate.move(spread|fading, 0) {
		return
	}
	for i := 1; i < p.hintsInUse(); i++ {
		h := p.hintAt(i)
		p.evict(h, h.Load())
	}
}
