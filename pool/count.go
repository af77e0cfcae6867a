package pool

import (
	"math"
	"sync/atomic"
)

// This file counts connections in use without a write on the hot path.
//
// Pool.out counts the slots that are lent or rest in a hint. Going between
// those two changes nothing, and all other moves write a shared line anyway.
// So out is never below the number in use, and its peak misses no burst. One
// goroutine takes from the stack only when the hint is lent, so its peak is exact.

const noAlert = math.MaxInt32

// count is called for each new loan, with the slot's word from before it.
func (p *Pool[T]) count(from word) {
	if from&counted == 0 {
		p.countOne()
	}
}

func (p *Pool[T]) countOne() {
	out := p.out.Add(1)
	raise(&p.peakOut, out)
	if above := p.alertAbove.Load(); out > above && p.alertAbove.CompareAndSwap(above, noAlert) {
		spawn(p.rebalance) // too few are idle, or the controller must wake
	}
}

func (p *Pool[T]) discount(from, to word) {
	if from&^to&counted != 0 {
		p.out.Add(-1)
	}
}

// active returns the number of connections in use, having first taken those
// that only rest in a hint out of the count. p.mu is held.
func (p *Pool[T]) active() int {
	for i := range p.hintsInUse() {
		if s := p.hintAt(i).Load(); s != nil {
			p.discount(s.update(func(w word) word {
				if w.owner() != idle {
					return w
				}
				return w &^ counted
			}))
		}
	}
	// A slot on its way to the stack is counted for a moment longer.
	return int(min(p.out.Load(), p.open.Load()))
}

// noteIdle records the idle count in its peak. It also empties the hints whose
// slots are vacant or in use, so that their next release, which adds to it, is noted too.
func (p *Pool[T]) noteIdle() {
	for i := range p.hintsInUse() {
		h := p.hintAt(i)
		if s := h.Load(); s != nil && (s.tenant == nil || s.load().inUse()) {
			p.evict(h, s)
		}
	}
	raise(&p.peakIdle, p.open.Load()-int32(p.active()))
}

func raise(peak *atomic.Int32, to int32) {
	for from := peak.Load(); from < to && !peak.CompareAndSwap(from, to); {
		from = peak.Load()
	}
}
