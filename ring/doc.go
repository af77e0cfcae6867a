// Package ring has bounded lock-free rings for any number of producers and consumers.
//
//   - [Deque] holds 16-bit numbers, and pops the newest or the oldest. A pool keeps
//     its idle connections in one: borrowers take the newest, so that the surplus
//     ages, and shrinking takes the oldest.
//   - [Ring] is a first-in, first-out queue of any type.
//   - [Indices] is a first-in, first-out queue of 32-bit numbers that never allocates.
//
// All are linearizable: each call takes effect at one instant while it runs. So a
// push fails only if the ring held Cap items at such an instant, a pop fails only
// if it held none, and a push happens before the pop that returns its item.
//
// All are lock-free: a call repeats a step only because another call succeeded,
// and a goroutine stopped at any instruction hides no item and takes up no room.
// They are not wait-free: one caller may lose many races in a row. After each loss
// it spins, for a fraction of a microsecond in a Deque and for some microseconds
// in the queues, which trades its latency for throughput.
//
// The queues' algorithm is NCQ, from Ruslan Nikolaev, "A Scalable, Portable, and
// Memory-Efficient Lock-Free FIFO Queue" (DISC 2019), with two changes. Push
// checks for room, and the tail is only a hint that moves every few items, so a
// call costs little more than one compare-and-swap.
package ring
