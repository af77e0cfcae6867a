package waitq

import (
	"context"
	"sync/atomic"
)

// A Priority is one of the levels that package pool documents.
type Priority uint8

// The priorities, and how many there are.
const (
	Normal Priority = iota
	High
	Low

	Priorities = 3
)

var highestFirst = [Priorities]Priority{High, Normal, Low}

// A level is overdue once this many loans in a row have gone to others. Both lower levels
// can fall due together, and each must still get one loan in 16. See TestNoLevelStarves.
const mostPassedOver = 14

type priorityKey struct{}

// prioritiesUsed spares a program without priorities the search of its contexts.
var prioritiesUsed atomic.Bool

// WithPriority returns a context for which PriorityOf returns p.
func WithPriority(ctx context.Context, p Priority) context.Context {
	if !prioritiesUsed.Load() { // a store would take the cache line from every hot path
		prioritiesUsed.Store(true)
	}
	return context.WithValue(ctx, priorityKey{}, p)
}

// PriorityOf returns the priority of a context.
func PriorityOf(ctx context.Context) Priority {
	if !prioritiesUsed.Load() {
		return Normal
	}
	return lookUpPriority(ctx)
}

func lookUpPriority(ctx context.Context) Priority {
	p, _ := ctx.Value(priorityKey{}).(Priority)
	return p
}

// A LowRule reports whether a Low waiter may have the next loan. The argument says that
// Low is overdue. The rule is asked only if the loan would otherwise go to Low.
type LowRule func(overdue bool) bool

// nextLevel returns the level whose turn it is, or nil if nobody may be served.
func (q *Queue[L]) nextLevel(mayServeLow LowRule) *level[L] {
	high, normal, low := &q.levels[High], &q.levels[Normal], &q.levels[Low]
	switch {
	case low.overdue() && low.passedOver >= normal.passedOver && mayServeLow(true):
		return low
	case normal.overdue():
		return normal
	case high.totals.Waiting > 0:
		return high
	case normal.totals.Waiting > 0:
		return normal
	case low.totals.Waiting > 0 && !low.overdue() && mayServeLow(false):
		return low
	}
	return nil
}

func (l *level[L]) overdue() bool { return l.passedOver >= mostPassedOver }

// passOverAllBut records a loan in the levels that did not get it. A level without waiters is owed nothing.
func (q *Queue[L]) passOverAllBut(served *level[L]) {
	for i := range q.levels {
		if l := &q.levels[i]; l != served && l.totals.Waiting > 0 {
			l.passedOver++
		} else {
			l.passedOver = 0
		}
	}
}

// NoteDirectLoan records the end of a loan that did not go through the queue. Low waiters
// leave connections idle, so others can take those for ever without waiting.
func (q *Queue[L]) NoteDirectLoan() {
	if low := &q.levels[Low]; low.totals.Waiting > 0 {
		low.passedOver++
	}
}
