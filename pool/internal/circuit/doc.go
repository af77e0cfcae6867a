// Package circuit ties a circuit breaker to a pool. It decides which outcomes the
// breaker hears of, remembers what opened it, and tells the pool when it has moved.
//
// A breaker can also move by itself, from open to half-open, when its pause is over.
// The pool learns of that at the next [Circuit.Sync].
//
// The pool's lock must be held for every method, except those that say otherwise.
package circuit
