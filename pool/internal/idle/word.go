package idle

import "sync/atomic"

// A Word is the whole shared state of a slot: its owner in the low two bits, then
// some flags, and the generation in the top 56 bits.
type Word uint64

// The owner of a slot's connection.
const (
	Vacant Word = iota // the slot has no connection
	Idle               // nobody: the first to swap the word gets it
	Lent               // the lease of this generation
	Held               // the pool, while it checks the connection or decides where it goes

	ownerMask Word = 3
)

const (
	// listed means that the slot is in the ring, or is about to be pushed. Only
	// whoever pops it clears the flag, so a slot is never in the ring twice.
	listed Word = 4 << iota
	// counted means that the slot is included in Set.counted.
	counted
	// MustClose means that the connection is to be closed by its next owner, not lent again.
	MustClose
	// StaleOutcome means that the breaker has changed state since the loan began, so
	// the loan's outcome must not be reported. The next loan clears it.
	StaleOutcome
	// Dated means that the loan's release must read the clock. The next loan clears it.
	Dated
	// Bounded means that the slot is included in Set.bounded. The next loan clears it, and so does whatever clears counted.
	Bounded

	perLoan  = StaleOutcome | Dated | Bounded
	inCounts = counted | Bounded

	oneGeneration Word = 1 << 8
)

// Owner returns Vacant, Idle, Lent or Held.
func (w Word) Owner() Word { return w & ownerMask }

// Generation counts the loans of the slot. A lease remembers its own, which is
// why a second release cannot disturb the next borrower.
func (w Word) Generation() uint64 { return uint64(w / oneGeneration) }

// InUse reports whether the connection is lent, or on its way back from a loan.
// One that the pool took from idle, to check it, is not in use.
func (w Word) InUse() bool { return w.Owner() == Lent || w&(ownerMask|counted) == Held|counted }

func (w Word) ownedBy(owner Word) Word { return w&^ownerMask | owner }

func (w Word) loaned() Word { return (w.ownedBy(Lent)+oneGeneration)&^perLoan | counted }

// A State holds a slot's word. It has the changes of owner that concern no other slot.
type State struct {
	word atomic.Uint64
	tallyEntry
}

// Load returns the present word.
func (s *State) Load() Word { return Word(s.word.Load()) }

// Has reports whether a flag is set.
func (s *State) Has(flag Word) bool { return s.Load()&flag != 0 }

// Mark sets MustClose, StaleOutcome or Dated. If the slot is lent, that also makes
// Release fail, so the borrower's slow path sees the flag.
func (s *State) Mark(flag Word) { s.update(func(w Word) Word { return w | flag }) }

// Reuse is the fast path of a loan, for the slot that [Set.Last] returned. It
// returns the loan's word, or zero if the caller must try [Set.Take].
func (s *State) Reuse() Word {
	// This is loaned, written out so that the method is small enough to inline.
	w := s.word.Load()
	loan := w&^uint64(perLoan) + uint64(oneGeneration+Lent-Idle)
	if Word(w)&(ownerMask|inCounts) == Idle|counted && s.word.CompareAndSwap(w, loan) {
		return Word(loan)
	}
	return 0
}

// Release is the fast path that ends a loan. It makes the slot idle, and the caller
// must then call [Set.Put] unless the hint names it. It fails if the loan has
// ended, or if anyone has changed a flag: the caller then tries EndLoan.
func (s *State) Release(loan Word) bool { return s.swap(loan, loan.ownedBy(Idle)) }

// EndLoan passes a lent slot to the pool, whatever its flags. Of all the calls of
// EndLoan and Release for one loan, exactly one succeeds.
func (s *State) EndLoan(loan Word) bool {
	from, to := s.update(func(w Word) Word {
		if w.Owner() != Lent || w.Generation() != loan.Generation() {
			return w
		}
		return w.ownedBy(Held)
	})
	return from != to
}

// MakeIdle gives up a held slot, unless it is marked MustClose. The caller must
// then call [Set.Put] or [Set.Push].
func (s *State) MakeIdle() bool {
	from, to := s.update(func(w Word) Word {
		if w&MustClose != 0 {
			return w
		}
		return w.ownedBy(Idle)
	})
	return from != to
}

func (s *State) swap(from, to Word) bool { return s.word.CompareAndSwap(uint64(from), uint64(to)) }

// update applies change until the swap succeeds, and returns the word before and
// after. It writes nothing if change leaves the word as it is.
func (s *State) update(change func(Word) Word) (from, to Word) {
	for {
		from = s.Load()
		if to = change(from); to == from || s.swap(from, to) {
			return from, to
		}
	}
}
