// Package clock holds what a pool needs of time and of the scheduler: a cheap
// monotonic clock, alarms, moving averages of durations, and wake-up signals.
//
// The other parts of the pool read no clock to make a decision. They are given
// an [Instant], so their tests can be tables.
package clock
