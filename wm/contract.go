package wm

import (
	"context"
	"errors"
	"time"

	"github.com/tidemark-pool/tidemark/breaker"
)

// A PoolWatermarker is a pool that can be measured and steered.
//
// Every method is safe for concurrent use, and returns without waiting on a
// borrower or the network. The control methods are idempotent. Each returns the
// context's error if it is done, and [ErrPoolClosed] once the pool is closed.
type PoolWatermarker interface {
	// CurrentWatermark returns the present figures.
	CurrentWatermark(ctx context.Context) (*Watermark, error)
	// PeakWatermark returns the maximum of each figure since the peak was last reset.
	PeakWatermark(ctx context.Context) (*Watermark, error)
	// ResizePool moves the limit, and returns the limit in force: the old one,
	// with an error, if newSize is out of the pool's range.
	ResizePool(ctx context.Context, newSize int) (int, error)
	// DrainIdleConnections closes idle connections, longest idle first, until at most
	// targetIdle are left, and returns how many it closed.
	DrainIdleConnections(ctx context.Context, targetIdle int) (int, error)
	// CircuitBreakerState returns the breaker's state.
	CircuitBreakerState(ctx context.Context) (CircuitState, error)
	// SetCircuitBreaker moves the breaker from closed to open, from open to
	// half-open, or from half-open to either. Any other move is an error.
	SetCircuitBreaker(ctx context.Context, state CircuitState) error
}

// A Watermark is a pool's figures at one time, or their maxima over a period.
type Watermark struct {
	ActiveConnections  int
	IdleConnections    int
	WaitingRequests    int
	MaxConnections     int     // the present limit
	UtilizationPercent float64 // active / limit * 100; can be over 100 just after the limit was lowered
}

// CircuitState is the state of a pool's circuit breaker.
type CircuitState = breaker.State

// The breaker's states.
const (
	CircuitClosed   CircuitState = breaker.Closed   // callers are served
	CircuitOpen     CircuitState = breaker.Open     // callers fail at once
	CircuitHalfOpen CircuitState = breaker.HalfOpen // a few callers probe
)

// ErrPoolClosed is the error of every method of a closed pool.
var ErrPoolClosed = errors.New("pool is closed")

// A Steerable pool keeps its controller's calls apart from an operator's. Tidemark's pools are
// all Steerable. Any other is driven through its own methods.
type Steerable interface {
	PoolWatermarker
	// ForController returns the pool as a controller is to use it, with the optional interfaces
	// below. Its ResizePool leaves an operator's limit in place. It also closes nothing: a lower limit
	// only caps the connections in use, so that the controller can move it every second without dials.
	ForController() PoolWatermarker
}

// A Sampler tells the controller what happened between two of its samples.
// Without it the controller misses short bursts, and cannot tell how long
// connections are held or how the limit affects throughput.
type Sampler interface {
	// Sample ends one window and starts the next. It leaves PeakWatermark alone.
	Sample(ctx context.Context) (Window, error)
}

// A Window is what a [Sampler] reports. It is the part of a [Sample] that a plain [PoolWatermarker] cannot give.
type Window struct {
	// Peak holds the maxima since the last Sample.
	Peak Watermark
	// Holds says for how long some of the loans were held that have ended since the last Sample. They must have been
	// picked before their length was known. Without them the controller knows only the mean, which a few slow statements swamp.
	Holds []time.Duration
	// Opening counts the dials under way.
	Opening int
	// LowWaiting counts the waiters of low priority. They wait at the high mark by design, so the rules ignore them.
	LowWaiting int
	// These are totals since the pool began: loans that ended with a release, loans that
	// ended with a closed connection, acquires that ran out of time, and failed dials.
	Completions, Discards, Timeouts, DialFailures int64
	// Pinned says that an operator set the limit, and HeldOpen that one opened the breaker.
	Pinned, HeldOpen bool
}

// A Warmer can dial ahead of demand. Without it the Warm rule does nothing.
type Warmer interface {
	// Warm starts up to n dials in the background, within the limit, and returns
	// how many. A dial that fails is not tried again.
	Warm(ctx context.Context, n int) (int, error)
}

// A Tripper can tell the controller's moves of its breaker from an operator's, and keeps the
// reason for its errors and events. Without it Trip uses SetCircuitBreaker.
type Tripper interface {
	// MoveBreaker is SetCircuitBreaker with the controller's reason.
	MoveBreaker(ctx context.Context, state CircuitState, reason string) error
}

// A Trimmer knows how long each connection has been unused. Without it the
// controller shrinks a pool through DrainIdleConnections.
type Trimmer interface {
	// CloseUnused closes up to n connections that have been idle for unusedFor or
	// longer, longest idle first, and returns how many.
	CloseUnused(ctx context.Context, n int, unusedFor time.Duration) (int, error)
}
