package clock

import (
	"context"
	"math"
	"time"
)

// An Instant is a reading of a [Clock]. Every reading is at least an hour, so
// the zero Instant serves both as "not set" and as "long ago".
type Instant = time.Duration

// Never is later than every other Instant.
const Never Instant = math.MaxInt64

// After returns t+d, or Never if that overflows.
func After(t Instant, d time.Duration) Instant {
	if d >= Never-t {
		return Never
	}
	return t + d
}

// A Clock measures monotonic time. Instants of different clocks cannot be compared.
type Clock struct{ epoch time.Time }

// New returns a clock that reads one hour.
func New() Clock { return Clock{time.Now().Add(-time.Hour)} }

// Now reads the clock, at half the cost of time.Now, which also reads the wall clock.
func (c *Clock) Now() Instant { return time.Since(c.epoch) }

// Wall is the time since the clock's start by the wall clock, which unlike Now also
// runs while the machine is suspended.
func (c *Clock) Wall() time.Duration { return time.Since(c.epoch.Round(0)) }

// Deadline returns the deadline of ctx, or Never if it has none.
func (c *Clock) Deadline(ctx context.Context) Instant {
	if deadline, ok := ctx.Deadline(); ok {
		return deadline.Sub(c.epoch)
	}
	return Never
}
