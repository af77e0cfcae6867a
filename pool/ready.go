package pool

import (
	"context"
	"fmt"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
	"github.com/tidemark-pool/tidemark/pool/internal/idle"
)

const (
	// Ready looks at the pool this often. Being told instead would cost every balance a check.
	readyPoll = 5 * time.Millisecond
	// After a failed dial, all calls of Ready together start no other for this long.
	readyDialPause = 100 * time.Millisecond
)

// awaitReady calls try until it finds no obstacle, or fails.
func awaitReady(ctx context.Context, try func() (obstacle, err error)) error {
	obstacle, err := try()
	for obstacle != nil {
		due := clock.NewSignal()
		timer := time.AfterFunc(readyPoll, due.Notify)
		due.Wait(ctx.Done())
		timer.Stop()
		last := obstacle
		if obstacle, err = try(); err != nil {
			return fmt.Errorf("pool: not ready: %w: %w", err, last)
		}
	}
	return err
}

// countAlive counts the open connections whose peer has not hung up. It needs Pool.mu.
func countAlive[T any](slots *idle.Set[slotData[T]]) (n int) {
	for s := range slots.Occupied {
		if !s.Data.conn.hungUp {
			n++
		}
	}
	return n
}

// tooFewOpen is the obstacle of a pool below its minimum. dialErr may be nil.
func tooFewOpen(open, want int, dialErr error) error {
	if dialErr == nil {
		return fmt.Errorf("%d of %d connections are open", open, want)
	}
	return fmt.Errorf("%d of %d connections are open: %w", open, want, dialErr)
}
