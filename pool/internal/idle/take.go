package idle

// Take lends the idle connection that was released most recently, and returns its
// slot and the loan's word, or nil if it finds none. The word may have MustClose
// set, and the caller must then close the connection.
func (t *Set[D]) Take() (*Slot[D], Word) {
	if t.sharding.Load() != unsharded {
		row := t.shards.Load().ownRow()
		for i := range row {
			if s := row[i].Load(); s != nil {
				if loan := t.lendIfIdle(&s.State); loan != 0 {
					return s, loan
				}
			}
		}
	}
	if s := t.last.Load(); s != nil && s.Load().Owner() == Idle {
		if loan := t.lendIfIdle(&s.State); loan != 0 {
			return s, loan
		}
	}
	for i, ok := t.ring.PopNewest(); ok; i, ok = t.ring.PopNewest() {
		// One swap both takes the slot and clears listed. If the flag were cleared after a
		// failed try, a release in between would still see it, skip its push, and be lost.
		s := t.Slots()[i]
		from, to := s.update(func(w Word) Word {
			if w.Owner() == Idle {
				w = w.loaned()
			}
			return w &^ listed
		})
		if from.Owner() == Idle {
			t.count(from)
			return s, to
		}
	}
	// A hint never owns its slot, so those of other processors are searched too.
	for _, s := range t.hinted {
		if loan := t.lendIfIdle(&s.State); loan != 0 {
			return s, loan
		}
	}
	return nil, 0
}

// lendIfIdle returns the loan's word, or zero if the slot is not idle.
func (c *counts) lendIfIdle(s *State) Word {
	for w := s.Load(); w.Owner() == Idle; w = s.Load() {
		if s.swap(w, w.loaned()) {
			c.count(w)
			return w.loaned()
		}
	}
	return 0
}

// MayHaveIdle reports whether Take is worth a try. It writes nothing.
func (t *Set[D]) MayHaveIdle() bool {
	for _, s := range t.hinted {
		if s.Load().Owner() == Idle {
			return true
		}
	}
	return t.ring.Len() > 0
}

// Push lists a slot in the ring, behind the hint, if it is idle. If it is not, its
// owner will make it findable when it is done.
func (t *Set[D]) Push(s *Slot[D]) {
	from, to := s.update(func(w Word) Word {
		if w.Owner() != Idle {
			return w
		}
		return w&^inCounts | listed
	})
	// This comes before the push, or the next borrower would count the slot twice in the peak.
	t.uncount(from, to)
	t.tally.noteUsed(&s.State)
	if from&listed != to&listed {
		t.ring.Push(s.index) // there is room for every slot, and none is listed twice
	}
}
