// Package ring has two bounded first-in, first-out queues for any number of
// producers and consumers: [Ring] for any type, and [Indices] for 32-bit numbers.
//
// Both are linearizable: each call takes effect at one instant while it runs.
// So Push fails only if the ring held Cap items at such an instant, Pop fails only
// if it held none, and a Push happens before the Pop that returns its item.
//
// Both are lock-free: a call repeats a step only because another call succeeded,
// and a goroutine stopped at any instruction hides no item and takes up no room.
// They are not wait-free: one caller may lose many times in a row, and after each
// loss it spins for some microseconds, which trades its latency for throughput.
//
// The algorithm is NCQ, from Ruslan Nikolaev, "A Scalable, Portable, and
// Memory-Efficient Lock-Free FIFO Queue" (DISC 2019), with two changes. Push
// checks for room, and the tail is only a hint that moves every few items, so a
// call costs little more than one compare-and-swap.
package ring
