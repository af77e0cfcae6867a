package circuit

import (
	"time"

	"github.com/tidemark-pool/tidemark/breaker"
	"github.com/tidemark-pool/tidemark/pool/internal/clock"
)

// Refusals should end soon after the cure. See TestAnOpenBreakerLooksForTheCure.
const (
	// After failed dials the pool probes the server, for this long after the latest refusal.
	probeFor = time.Second
	// Only a loan can show that connections have stopped breaking. So after those the
	// breaker turns half-open this soon, unless the user has set a pause.
	openAfterBrokenLoans = 100 * time.Millisecond
)

// A recovery is what Recover remembers between calls.
type recovery struct {
	hasOpenFor bool
	movedAt    clock.Instant // zero until the first call after the breaker's last move
	refusals   int64
	refusedAt  clock.Instant
}

// Recover helps a breaker that opened by itself to close again. It reports whether the pool
// should probe the server with dials of its own, and when to call again. refusals counts the
// callers who have ever been refused: they take no lock, so only the count shows that any came.
func (c *Circuit) Recover(refusals int64, now clock.Instant) (probe bool, lookAgain clock.Instant) {
	if c.State() == breaker.Closed || c.setOpen {
		return false, clock.Never
	}
	r := &c.recovery
	if r.movedAt == 0 {
		r.movedAt = now
	}
	if refusals != r.refusals {
		r.refusals, r.refusedAt = refusals, now
	}
	switch halfOpenAt := r.movedAt + openAfterBrokenLoans; {
	case c.dialsFailing:
		return now-r.refusedAt < probeFor, clock.Never
	case c.State() != breaker.Open || r.hasOpenFor:
	case now < halfOpenAt:
		return false, halfOpenAt
	default:
		_ = c.Set(breaker.HalfOpen, nil) // The move is legal.
	}
	return false, clock.Never
}
