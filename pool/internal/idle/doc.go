// Package idle keeps a pool's connections in slots, and finds an idle one
// without taking a lock.
//
// Each connection has a [Slot], and each slot one atomic [Word] that says who
// owns the connection. Every change of owner is one compare-and-swap on that
// word, so when a borrower and the pool's maintenance race for a connection,
// exactly one gets it:
//
//	From    To      By
//	Vacant  Held    Occupy, for a new connection
//	Idle    Lent    Reuse, ReuseWithin or Take, for a caller
//	Lent    Idle    Release, the fast path
//	Lent    Held    EndLoan, when the pool has to decide where the connection goes
//	Held    Lent    Lend, for a caller who was waiting
//	Held    Idle    MakeIdle
//	Idle    Held    Seize or SeizeOldest, to check or close the connection
//	Held    Vacant  Vacate, which also accepts a slot that Take has just lent to the pool itself
//
// Two structures point at the idle slots, and neither owns them:
//
//   - The hint names the slot released last. A caller that keeps reusing one
//     connection finds it there, and writes nothing but the slot's own word.
//   - The ring, a [ring.Deque], lists the other idle slots in the order of their release.
//     Borrowers take the newest, so connections that are not needed stay unused and
//     can expire. Shrinking takes the oldest.
//
// [Set.Put] places a slot in the hint, and [Set.Push] in the ring.
//
// An idle slot is always named by a hint, listed in the ring, or in the hands of
// a goroutine that is about to put it in one of them. A search can miss the last
// kind, so whoever calls [Set.Put] must look for waiting callers afterwards. The
// reverse does not hold: a hint or an entry of the ring may point at a slot that
// someone has taken since, and whoever finds one skips it.
//
// The set also counts the connections in use, with their peaks (count.go), and the
// loans that have ended (tally.go).
//
// Methods are safe for concurrent use and lock-free, except those that say that
// they need the pool's lock.
package idle
