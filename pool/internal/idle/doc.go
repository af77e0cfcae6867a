// Package idle keeps a pool's connections in slots, and finds an idle one
// without taking a lock.
//
// Each connection has a [Slot], and each slot one atomic [Word] that says who
// owns the connection. Every change of owner is one compare-and-swap on that
// word, so of a borrower, a sweep and a reset that race for a connection, exactly
// one gets it:
//
//	        Occupy           Lend              Release
//	Vacant -------> Held ------------> Lent --------------> Idle
//	       <-------      <------------      <--------------
//	        Vacate  |  ^    EndLoan           Reuse, Take   |  ^
//	                |  +------- Seize, SeizeOldest ---------+  |
//	                +--------------- MakeIdle -----------------+
//
// Vacate also accepts a slot that Take has just lent to the pool itself.
//
// Two structures point at the idle slots, and neither owns them:
//
//   - The hint names the slot released last. A caller that keeps reusing one
//     connection finds it there, and writes nothing but the slot's own word.
//   - The ring lists the other idle slots in the order of their release. Borrowers
//     take the newest, so connections that are not needed stay unused and can expire.
//     Shrinking takes the oldest.
//
// An idle slot is always named by a hint, listed in the ring, or in the hands of
// a goroutine that is about to put it in one of them. A search can miss the last
// kind, so whoever calls [Set.Put] must look for waiting callers afterwards. The
// reverse does not hold: a hint or an entry of the ring may point at a slot that
// someone has taken since, and whoever finds one skips it.
//
// The set also keeps the figures that watermarks are made of (count.go, tally.go).
//
// Methods are safe for concurrent use and lock-free, except those that say that
// they need the pool's lock.
package idle
