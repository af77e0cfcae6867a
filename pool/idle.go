package pool

// This file finds idle connections and makes them findable, without a lock.
//
// An idle slot is always in a hint, on the stack, or in the hands of a
// goroutine that is about to put it in one of them and then look for waiters.

// takeIdle lends an idle connection if there is one. It may be doomed, which
// the caller sees in the word.
func (p *Pool[T]) takeIdle() (*slot[T], word) {
	if p.gate.has(spread) {
		row := p.ownRow()
		for i := range row {
			if s, w := p.takeHinted(&row[i]); s != nil {
				return s, w
			}
		}
	}
	if s, w := p.takeHinted(&p.last); s != nil {
		return s, w
	}
	for s := p.stack.pop(); s != nil; s = p.stack.pop() {
		// Claim and unlist in one swap. Unlisting first would leave an idle
		// slot that nobody can find.
		from, to := s.update(func(w word) word {
			if w.owner() == idle {
				w = w.loaned()
			}
			return w &^ listed
		})
		if from.owner() == idle {
			p.count(from)
			return s, to
		}
	}
	for i := range p.hintsInUse() {
		if s, w := p.takeHinted(p.hintAt(i)); s != nil {
			return s, w
		}
	}
	return nil, 0
}

func (p *Pool[T]) takeHinted(h *hint[T]) (*slot[T], word) {
	s := h.Load()
	if s == nil {
		return nil, 0
	}
	for w := s.load(); w.owner() == idle; w = s.load() {
		if s.swap(w, w.loaned()) {
			p.count(w)
			return s, w.loaned()
		}
	}
	return nil, 0
}

// anyIdle says whether takeIdle is worth a try. It writes nothing.
func (p *Pool[T]) anyIdle() bool {
	for i := range p.hintsInUse() {
		if s := p.hintAt(i).Load(); s != nil && s.load().owner() == idle {
			return true
		}
	}
	return !p.stack.empty()
}

// publish makes a slot that its borrower has just made idle findable.
//
// The gate is read last, and a waiter sets it before its own last search. So
// either the waiter finds the slot, or this finds the waiter. With the gate
// read first, both could miss.
func (p *Pool[T]) publish(s *slot[T], g gate) {
	if p.hintFor(g).Load() != s {
		p.park(s, g)
	}
	if p.gate.has(queued | surplus) {
		p.rebalance()
	}
}

// shelve puts s on the stack if it is idle. If it is not, its owner will see to it.
func (p *Pool[T]) shelve(s *slot[T]) {
	from, to := s.update(func(w word) word {
		if w.owner() != idle {
			return w
		}
		return w&^counted | listed
	})
	// Before the push, or the next borrower would count the slot twice in the peak.
	p.discount(from, to)
	if from&listed != to&listed {
		p.stack.push(s)
	}
}
