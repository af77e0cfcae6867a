package pool

import (
	"cmp"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/circuit"
	"github.com/tidemark-pool/tidemark/pool/internal/clock"
	"github.com/tidemark-pool/tidemark/pool/internal/expiry"
	"github.com/tidemark-pool/tidemark/pool/internal/idle"
	"github.com/tidemark-pool/tidemark/pool/internal/waitq"
)

// slotData is what the pool keeps in a slot. A slot holds one connection after another, and
// package idle says who owns it when.
type slotData[T any] struct {
	pool *Pool[T]

	// These belong to whoever owns the slot's word, so the hot path can use them.
	value     T
	lastAlive clock.Instant // when the connection was last known to work
	released  clock.Instant // kept only for Config.ShouldPing
	expires   clock.Instant
	probe     forLoan[circuit.Pass]  // set if a half-open breaker admitted the loan
	lentAt    forLoan[clock.Instant] // set if an observer saw the loan begin
	sampledAt forLoan[clock.Instant] // set if the loan is one of those that the pool times

	trace atomic.Pointer[trace]

	// Pool.mu guards conn, which is nil while the slot is vacant.
	conn *connInfo[T]
}

// forLoan holds a value that is true of one loan only. The hot path need not clear it,
// since the next loan has another generation.
type forLoan[V any] struct {
	generation uint64
	value      V
}

func (f *forLoan[V]) set(loan idle.Word, value V) { *f = forLoan[V]{loan.Generation(), value} }

func (f *forLoan[V]) get(loan idle.Word) (value V, ok bool) {
	return f.value, f.generation == loan.Generation()
}

// connInfo is the pool's bookkeeping for one connection. Timers and goroutines refer to
// a connection by this, since its slot may hold another by the time they run. Pool.mu guards it.
type connInfo[T any] struct {
	slot *idle.Slot[slotData[T]] // nil before the connection is added to the pool, and after it has left

	opened      clock.Instant
	checked     clock.Instant // its last background ping
	usage       expiry.Usage
	life        expiry.Life
	lifeAlarm   clock.Alarm
	queuedLoan  forLoan[waitq.Loan]    // set if the loan went to a waiter
	loanSeen    forLoan[clock.Instant] // when the pool first saw the loan
	closeReason closeReason            // set once it is marked for closing
	hungUp      bool
	stopWatch   func() // ends the watch for a hang-up
}

// unusedFor returns how long the connection is known to have been unused.
func (c *connInfo[T]) unusedFor(now clock.Instant) time.Duration {
	w := c.slot.Load()
	return c.usage.Look(now, w.Generation(), w.InUse())
}

// markForClose keeps the connection from being lent again. Whoever owns it next closes it.
// The first reason given stands.
func (c *connInfo[T]) markForClose(reason closeReason) {
	c.closeReason = cmp.Or(c.closeReason, reason)
	c.slot.Mark(idle.MustClose)
}

func isMarkedForClose[T any](s *idle.Slot[slotData[T]]) bool { return s.Has(idle.MustClose) }

// startLifetime sets the timer of a new connection, which calls step.
func (c *connInfo[T]) startLifetime(cfg *Config[T], now clock.Instant, step func()) {
	c.slot.Data.expires = clock.Never
	if cfg.MaxLifetime == 0 {
		return
	}
	var firstStep clock.Instant
	c.life, firstStep = expiry.NewLife(now, cfg.MaxLifetime-rand.N(cfg.LifetimeJitter))
	c.slot.Data.expires = c.life.Expires()
	c.lifeAlarm.Func = step
	c.lifeAlarm.Set(now, firstStep)
}
