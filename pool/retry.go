package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
	"github.com/tidemark-pool/tidemark/pool/internal/setting"
)

// RetryConfig describes a [RetryBudget]. Zero means the default.
type RetryConfig struct {
	// Percent bounds the retries in the long run, as a share of the calls. The default is 10.
	Percent int
	// Burst is how many retries can be saved up, and are there at the start. The default is 10.
	Burst int
	// Attempts bounds the tries of one call, the first among them. The default is 3.
	Attempts int
	// Backoff is the longest pause before the first retry, and doubles for each
	// further one, up to 64 times. A pause is drawn from its upper half. The default is 50 ms.
	Backoff time.Duration
	// RetryIf accepts further errors to retry, besides those that say that nothing was sent.
	// It must accept only those after which the work is known to have had no effect, as
	// pgxpool.IsTransactionConflict does. Of joined errors it must accept each.
	RetryIf func(error) bool
}

// A RetryBudget repeats calls that failed before anything was sent, but only so
// many that retries cannot multiply the load on a server in trouble. Share one
// among all callers of a pool. It is safe for concurrent use.
type RetryBudget struct {
	cfg RetryConfig
	// A call earns Percent and a retry costs retryCost. A full budget is only
	// read, so healthy callers share no written cache line.
	balance atomic.Int64
}

const retryCost = 100

// NewRetryBudget returns a full budget, or an error that names the field at fault.
func NewRetryBudget(cfg RetryConfig) (*RetryBudget, error) {
	if err := cmp.Or(
		setting.UpTo("Percent", cfg.Percent, 100),
		setting.UpTo("Burst", cfg.Burst, MaxSize),
		setting.UpTo("Attempts", cfg.Attempts, MaxSize),
		setting.NotNegative("Backoff", cfg.Backoff),
	); err != nil {
		return nil, fmt.Errorf("pool: %w", err)
	}
	b := &RetryBudget{cfg: RetryConfig{
		Percent:  cmp.Or(cfg.Percent, 10),
		Burst:    cmp.Or(cfg.Burst, 10),
		Attempts: cmp.Or(cfg.Attempts, 3),
		Backoff:  cmp.Or(cfg.Backoff, 50*time.Millisecond),
		RetryIf:  cfg.RetryIf,
	}}
	b.balance.Store(b.full())
	return b, nil
}

// Do calls work, and again while its error says that nothing was sent, or RetryIf accepts
// it, and the budget, Attempts and ctx allow. It returns work's last error as it is.
//
// An error says so with a method SafeToRetry() bool, as the pool's and pgconn's
// do. It speaks only for the operation that failed: work must be one statement
// or one transaction, or else be safe to repeat up to that point. A closed pool
// and an open breaker are not retried, since they are meant to fail at once.
func (b *RetryBudget) Do(ctx context.Context, work func(context.Context) error) error {
	b.earn(int64(b.cfg.Percent))
	for attempt := 1; ; attempt++ {
		err := work(ctx)
		if err == nil || attempt >= b.cfg.Attempts || !b.worthRetrying(err) || !b.pause(ctx, attempt) {
			return err
		}
	}
}

func (b *RetryBudget) worthRetrying(err error) bool {
	return !errors.Is(err, ErrClosed) && !errors.Is(err, ErrCircuitOpen) && (sentNothing(err) || b.accepts(err))
}

// accepts puts each of joined errors to RetryIf by itself. Otherwise a predicate that uses
// errors.As would find a conflict beside a commit in doubt, and the commit would be repeated.
func (b *RetryBudget) accepts(err error) bool {
	if b.cfg.RetryIf == nil {
		return false
	}
	var joined interface{ Unwrap() []error }
	if !errors.As(err, &joined) || len(joined.Unwrap()) == 0 {
		return b.cfg.RetryIf(err)
	}
	return !slices.ContainsFunc(joined.Unwrap(), func(part error) bool { return !sentNothing(part) && !b.accepts(part) })
}

// sentNothing takes the word of the outermost error that has one. Of joined
// errors all must agree, where errors.As would settle for the first.
func sentNothing(err error) bool {
	switch e := err.(type) { //nolint:errorlint // This is the walk down the chain.
	case interface{ SafeToRetry() bool }:
		return e.SafeToRetry()
	case interface{ Unwrap() error }:
		return sentNothing(e.Unwrap())
	case interface{ Unwrap() []error }:
		for _, part := range e.Unwrap() {
			if !sentNothing(part) {
				return false
			}
		}
		return len(e.Unwrap()) > 0
	default:
		return false
	}
}

// pause pays for a retry and waits for its turn. It says whether to go ahead.
func (b *RetryBudget) pause(ctx context.Context, attempt int) bool {
	longest := min(b.cfg.Backoff, clock.Never>>6) << min(attempt-1, 6)
	wait := longest - rand.N(longest/2+1) //nolint:gosec // Jitter needs no secrecy.
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) <= wait || ctx.Err() != nil || !b.spend() {
		return false
	}
	turn := time.NewTimer(wait)
	defer turn.Stop()
	select {
	case <-turn.C:
		return true
	case <-ctx.Done():
		b.earn(retryCost)
		return false
	}
}

func (b *RetryBudget) full() int64 { return int64(b.cfg.Burst) * retryCost }

func (b *RetryBudget) earn(amount int64) {
	for has := b.balance.Load(); has < b.full() && !b.balance.CompareAndSwap(has, min(has+amount, b.full())); {
		has = b.balance.Load()
	}
}

func (b *RetryBudget) spend() bool {
	for has := b.balance.Load(); has >= retryCost; has = b.balance.Load() {
		if b.balance.CompareAndSwap(has, has-retryCost) {
			return true
		}
	}
	return false
}
