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
// to a hint a processor for a moment, and then they share no written line.
type hint[T any] = atomic.Pointer[slot[T]]

type paddedHint[T any] struct {
	hint[T]
	_ [cacheLine - 8]byte
}

const (
	// The pool spreads after this many collisions on the shared hint within
	// collisionWindow. Callers that do any I/O between Acquire and Release stay
	// far below that.
	collisionsToSpread = 16
	collisionWindow    = 100 * time.Microsecond
	spreadFor          = time.Millisecond
)

type spreader struct {
	collisions atomic.Uint32
	since      atomic.Int64
	fade       timer
}

func (p *Pool[T]) initHints() {
	p.hints = make([]paddedHint[T], 1<<bits.Len(uint(processors()-1)))
	p.spreader.fade = afterFunc(never, func() { p.gate.set(fading, true) })
	p.spreader.fade.Stop()
}

func (p *Pool[T]) hintFor(g gate) *hint[T] {
	if g&spread == 0 {
		return &p.last
	}
	return p.ownHint()
}

func (p *Pool[T]) ownHint() *hint[T] { return &p.hints[processor()&(len(p.hints)-1)].hint }

// hintsInUse bounds the argument of hintAt.
func (p *Pool[T]) hintsInUse() int {
	if p.gate.has(hasSpread) {
		return 1 + len(p.hints)
	}
	return 1
}

func (p *Pool[T]) hintAt(i int) *hint[T] {
	if i == 0 {
		return &p.last
	}
	return &p.hints[i-1].hint
}

// park puts s in h, and the slot that it displaces on the stack.
func (p *Pool[T]) park(h *hint[T], s *slot[T]) {
	displaced := h.Load()
	if !h.CompareAndSwap(displaced, s) {
		displaced = h.Swap(s)
		if h == &p.last {
			p.collided()
		}
	}
	if displaced != nil && displaced != s {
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

func (p *Pool[T]) collided() {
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
	for i := range p.hints {
		h := &p.hints[i].hint
		p.evict(h, h.Load())
	}
}
