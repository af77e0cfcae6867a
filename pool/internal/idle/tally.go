package idle

import "sync/atomic"

// A tally counts the loans that have ended, from the slots' generations, without visiting
// the slots that nobody has used. A shared counter would be simpler, but adding to it made
// a loan that misses the hint a seventh slower.
//
// After a loan a slot goes to a hint, to a waiter, or out of service. The hinted slots are few,
// so each count reads them all. A slot that leaves a hint, or goes either of the other ways, is
// entered in a list of used slots. Take need not enter one: its loan ends in one of those
// ways too. That costs one write between two counts, however often it is lent.
type tally struct {
	used  atomic.Pointer[State] // the head of the list
	ended int64
}

// A tallyEntry is a slot's part of the tally.
type tallyEntry struct {
	inList atomic.Bool
	next   *State // belongs to whoever set inList, and then to LoansEnded
	ended  uint64 // how many of the slot's loans are included in tally.ended
}

// noteUsed must follow the change of the slot's word.
func (t *tally) noteUsed(s *State) {
	if !s.inList.Load() {
		t.enter(s)
	}
}

func (t *tally) enter(s *State) {
	if !s.inList.CompareAndSwap(false, true) {
		return
	}
	for s.next = t.used.Load(); !t.used.CompareAndSwap(s.next, s); {
		s.next = t.used.Load()
	}
}

func (t *tally) include(s *State) {
	w := s.Load()
	ended := w.Generation()
	if w.InUse() {
		ended--
	}
	t.ended += int64(ended - s.ended)
	s.ended = ended
}

// LoansEnded returns how many loans have ended so far. It looks only at the hinted slots and
// those used since the last call. It needs no lock, but only one goroutine may call it at a time.
func (t *Set[D]) LoansEnded() int64 {
	for s := t.tally.used.Swap(nil); s != nil; {
		// The flag is cleared before the word is read, or a loan between the two would be in no count.
		next := s.next
		s.inList.Store(false)
		t.tally.include(s)
		s = next
	}
	for _, s := range t.hinted {
		t.tally.include(&s.State)
	}
	return t.tally.ended
}
