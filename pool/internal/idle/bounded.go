package idle

// ReuseWithin lends a slot that one of the caller's hints names, unless that could take the
// number in use above most. It returns nil if it cannot tell, and leaves the ring alone.
//
// It lends only a slot that is still counted, so the loan adds nothing to the count, and callers
// that race cannot pass the bound together. It asks for most between reading the slot's word
// and swapping it. So once most returns zero, [Set.Settle] stops the loans that are under way.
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
	// The count is read after the bound, so it includes a loan that was made while the bound was zero.
	bound, loan := most(), w.loaned()|Bounded
	if int(t.counted.Load()) > bound || !s.swap(w, loan) {
		return nil, 0
	}
	return s, loan
}
