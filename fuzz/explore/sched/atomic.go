package sched

import "time"

// Each operation here is one step, and sequentially consistent, as the Go memory model says it is.

// Bool stands in for atomic.Bool.
type Bool = Cell[bool]

// Pointer stands in for atomic.Pointer.
type Pointer[T any] = Cell[*T]

// Int32 stands in for atomic.Int32.
type Int32 = Integer[int32]

// Int64 stands in for atomic.Int64.
type Int64 = Integer[int64]

// Uint32 stands in for atomic.Uint32.
type Uint32 = Integer[uint32]

// Uint64 stands in for atomic.Uint64.
type Uint64 = Integer[uint64]

// Duration stands in for the Duration of go.uber.org/atomic.
type Duration = Integer[time.Duration]

// A Counter stands in for xsync.Counter.
type Counter struct{ Int64 }

// NewCounter returns a counter at zero.
func NewCounter() *Counter { return new(Counter) }

// Inc adds one.
func (c *Counter) Inc() { c.Add(1) }

// Value returns the count.
func (c *Counter) Value() int64 { return c.Load() }

// A Cell stands in for an atomic variable.
type Cell[T comparable] struct{ value T }

// Load returns the value.
func (c *Cell[T]) Load() T {
	Step()
	return c.value
}

// Store sets the value.
func (c *Cell[T]) Store(value T) { c.Swap(value) }

// Swap sets the value and returns the old one.
func (c *Cell[T]) Swap(value T) (old T) {
	old, c.value = c.Load(), value
	return old
}

// CompareAndSwap sets the value if it is old.
func (c *Cell[T]) CompareAndSwap(old, value T) bool {
	if c.Load() != old {
		return false
	}
	c.value = value
	return true
}

// An Integer stands in for an atomic integer.
type Integer[T ~int32 | ~int64 | ~uint32 | ~uint64] struct{ Cell[T] }

// Add returns the new value.
func (i *Integer[T]) Add(delta T) T {
	i.value = i.Load() + delta
	return i.value
}

// And returns the old value.
func (i *Integer[T]) And(mask T) T {
	old := i.Load()
	i.value &= mask
	return old
}

// Or returns the old value.
func (i *Integer[T]) Or(mask T) T {
	old := i.Load()
	i.value |= mask
	return old
}
