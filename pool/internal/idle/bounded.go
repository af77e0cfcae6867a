package idle

// A bounded loan is one that must stay within a bound of its own, below the pool's limit.
// The slot stays flagged after the loan, for as long as it stays counted. So a caller who
// makes one bounded loan after another writes no shared count.

// ReuseWithin makes a bounded loan of a slot that one of the caller's hints names, unless that could take the
// number in use above most. It returns nil if it cannot tell, and leaves the ring alone.
//
// It lends only a slot that is still counted, so the loan adds nothing to the count, and callers
// that race cannot pass the bound together. It asks for most between counting the slot and swapping
// its word. So once most returns zero, each loan that is under way either fails or shows in [Set.Loans].
func (t *Set[D]) ReuseWithin(most func() int) (*Slot[D], Word) {
	if t.sharding.Load() != unsharded {
		row := t.shards.Load().ownRow()
		for i := range row {
			if s, loan := t.reuseWithin(&row[i], most); s != nil {
				return s, loan
			}
		}
	}
	return t.reuseWithin(&t.last, most)
}

func (t *Set[D]) reuseWithin(h *hint[D], most func() int) (*Slot[D], Word) {
	s := h.Load()
	if s == nil {
		return nil, 0
	}
	w := s.Load()
	if w&(ownerMask|counted) != Idle|counted {
		return nil, 0
	}
	if w&Bounded == 0 {
		t.bounded.Add(1)
	}
	// The count is read after the bound, so it includes a loan that was made while the bound was zero.
	bound, loan := most(), w.loaned()|Bounded
	if int(t.counted.Load()) > bound || !s.swap(w, loan) {
		t.uncount(loan, w)
		return nil, 0
	}
	return s, loan
}

// Bound makes a loan bounded that the caller has just made, and returns its new word.
func (t *Set[D]) Bound(s *Slot[D], loan Word) Word {
	t.bounded.Add(1)
	s.Mark(Bounded)
	return loan | Bounded
}

// Loans returns how many connections are in use, and how many of them by bounded loans, apart from
// a held one, which may be nil. Like Active, it may be too high for a moment: see AlertOnFall.
func (t *Set[D]) Loans(held *Slot[D]) (all, bounded int) {
	all, bounded = t.Active(), int(t.bounded.Load())
	if held != nil && held.Has(counted) {
		all--
	}
	if held != nil && held.Has(Bounded) {
		bounded--
	}
	return all, bounded
}
