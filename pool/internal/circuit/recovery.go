package circuit

import (
	"time"

	"github.com/tidemark-pool/tidemark/breaker"
	"github.com/tidemark-pool/tidemark/pool/internal/clock"
)

// Refusals should end soon after the cure. So unless the user has set a pause, the breaker turns
// half-open early, and the next callers find out. See TestAnOpenBreakerLooksForTheCure.
const (
	// After failed dials it does so once nobody has been refused for this long. Until then
	// the pool probes the server with dials of its own.
	probeFor = 150 * time.Millisecond
	// Only a loan can show that connections have stopped breaking, so after those it does so this soon.
	openAfterBrokenLoans = 100 * time.Millisecond
)

// A recovery is what Recover remembers between calls.
type recovery struct {
	hasOpenFor bool
	movedAt    clock.Instant // zero until the first call after the breaker's last move
	refusals   int64
	refusedAt  clock.Instant
	// resting says that failed dials opened the breaker, but that nobody has asked since and no
	// dial hangs. The server may long be back, so callers wait for the probes' dial: see Admit.
	resting bool
}

// Recover helps a breaker that opened by itself to close again. It reports whether the pool
// should probe the server with dials of its own, and when to call again. refusals counts the
// callers who have ever been refused: they take no lock, so only the count shows that any came.
func (c *Circuit) Recover(refusals int64, dialsHang bool, now clock.Instant) (probe bool, lookAgain clock.Instant) {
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
	halfOpenAt := r.movedAt + openAfterBrokenLoans
	if c.dialsFailing {
		halfOpenAt = r.refusedAt + probeFor
	}
	r.resting = c.dialsFailing && !dialsHang && now >= halfOpenAt
	if now < halfOpenAt {
		return c.dialsFailing, halfOpenAt
	}
	if c.State() == breaker.Open && !r.hasOpenFor {
		_ = c.Set(breaker.HalfOpen, nil) // The move is legal.
	}
	return false, clock.Never
}
