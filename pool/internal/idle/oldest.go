package idle

// SeizeOldest seizes up to n idle slots that match, starting with the one released
// longest ago, and hands each to seized. It returns how many. A nil match accepts
// every slot. It needs the pool's lock, and the caller must look for waiting
// callers afterwards, since a search may have missed a slot that it was moving.
func (t *Set[D]) SeizeOldest(n int, match func(*Slot[D]) bool, seized func(*Slot[D])) (found int) {
	if n <= 0 || !t.MayHaveIdle() {
		return 0
	}
	wanted := func(s *Slot[D]) bool { return s.Load().Owner() == Idle && (match == nil || match(s)) }
	if match != nil {
		// With this bound the ring is left alone once the last match is found.
		n = min(n, t.countWhere(wanted))
	}
	take := func(s *Slot[D]) {
		if found < n && wanted(s) && t.Seize(s) {
			found++
			seized(s)
		}
	}

	for left := t.ring.Len(); left > 0 && found < n; left-- {
		i, ok := t.ring.PopOldest()
		if !ok {
			break
		}
		// The slot released last may still have an old entry, and must be the last to go.
		s := t.Slots()[i]
		if s != t.last.Load() {
			take(s)
		}
		// A slot that is still idle was used more recently than one that is wanted, so it
		// belongs at the newer end. If none is wanted, all go round and keep their order.
		if s.unlistUnlessIdle() {
			t.ring.Push(i)
		}
	}
	for _, s := range t.hinted {
		if s != t.last.Load() {
			take(s)
		}
	}
	if s := t.last.Load(); s != nil {
		take(s)
	}
	return found
}

// unlistUnlessIdle settles a slot that has just left the ring, and reports whether it must go back.
func (s *State) unlistUnlessIdle() (idle bool) {
	_, to := s.update(func(w Word) Word {
		if w.Owner() == Idle {
			return w
		}
		return w &^ listed
	})
	return to.Owner() == Idle
}

func (t *Set[D]) countWhere(match func(*Slot[D]) bool) (n int) {
	for _, s := range t.Slots() {
		if match(s) {
			n++
		}
	}
	return n
}
