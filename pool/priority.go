package pool

import (
	"context"
	"strconv"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/waitq"
)

// A Priority says who goes first when callers wait. None is starved: a priority that has
// waiters gets at least one loan in 16.
type Priority uint8

const (
	// Normal is the priority of a context that has not been given one.
	Normal = Priority(waitq.Normal)
	// High goes ahead of all other waiters.
	High = Priority(waitq.High)
	// Low is for background work. It goes after all other waiters, and also waits while the
	// connections in use reach the high mark, so that others find one free. The part of the
	// limit above the mark is a fifth by default, and one connection at least. Low can always
	// have a connection when none is in use, and never holds that part by itself. So Low
	// callers that hold one connection and ask for another deadlock at the mark, not at the limit.
	Low = Priority(waitq.Low)
)

// String returns "normal", "high" or "low".
func (p Priority) String() string {
	if p > Low {
		return "Priority(" + strconv.Itoa(int(p)) + ")"
	}
	return [...]string{Normal: "normal", High: "high", Low: "low"}[p]
}

// WithPriority returns a context whose calls have the given priority in every pool and front end.
// An unknown priority counts as Normal.
func WithPriority(ctx context.Context, p Priority) context.Context {
	if p > Low {
		p = Normal
	}
	return waitq.WithPriority(ctx, waitq.Priority(p))
}

// PriorityStats are a pool's figures for the callers of one priority. All but Waiting count from its start.
type PriorityStats struct {
	Waiting int
	// These are that priority's part of the same fields in [Totals].
	Waits    int64
	WaitTime time.Duration
	Shed     int64
}

func (s *PriorityStats) add(other PriorityStats) {
	s.Waiting += other.Waiting
	s.Waits += other.Waits
	s.WaitTime += other.WaitTime
	s.Shed += other.Shed
}
