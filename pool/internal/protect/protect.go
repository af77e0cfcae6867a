package protect

import (
	"context"
	"sync/atomic"
)

// A Term says for how long a dial is protected. Zero means not at all.
type Term int32

const (
	// WhileItsCallersWait is for a dial whose timeouts the pool cannot see. It gets as
	// long as it would from database/sql.
	WhileItsCallersWait Term = iota + 1
	// UntilItEnds is for a dial whose timeouts the user has set.
	UntilItEnds
)

// A Mark holds the term of one dial. It is safe for concurrent use.
type Mark struct{ term atomic.Int32 }

// Term returns the term that was set first.
func (m *Mark) Term() Term { return Term(m.term.Load()) }

// Set protects the dial, unless it is protected already.
func (m *Mark) Set(term Term) { m.term.CompareAndSwap(0, int32(term)) }

type key struct{}

// In returns the context for the dial that m belongs to.
func (m *Mark) In(ctx context.Context) context.Context { return context.WithValue(ctx, key{}, m) }

// Dial protects the dial that was given ctx.
func Dial(ctx context.Context, term Term) {
	if m, ok := ctx.Value(key{}).(*Mark); ok {
		m.Set(term)
	}
}
