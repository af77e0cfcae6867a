package pgxpool

import (
	"time"

	"github.com/tidemark-pool/tidemark/pool"
)

// Stat is a snapshot of a pool, with the figures that pgx's pool reports.
type Stat struct {
	stats    pool.Stats
	maxConns int32
}

// Stat returns the pool's present figures. It also works after Close.
func (p *Pool) Stat() *Stat {
	s := new(Stat) // on the caller's stack, since this much is inlined
	s.read(p)
	return s
}

func (s *Stat) read(p *Pool) {
	s.stats = p.live().core.Stats()
	if s.maxConns = int32(s.stats.MaxConnections); s.maxConns == pool.MaxSize {
		s.maxConns = max(s.maxConns, p.maxConns)
	}
}

// AcquireCount counts the acquires that got a connection.
func (s *Stat) AcquireCount() int64 { return s.stats.Acquires }

// AcquireDuration is the time that they took. For those that did not wait it is estimated from samples.
func (s *Stat) AcquireDuration() time.Duration { return s.stats.AcquireTime }

// AcquiredConns counts the connections that are lent.
func (s *Stat) AcquiredConns() int32 { return int32(s.stats.ActiveConnections) }

// CanceledAcquireCount counts the acquires that were cancelled or ran out of time.
func (s *Stat) CanceledAcquireCount() int64 { return s.stats.Canceled + s.stats.Timeouts }

// ConstructingConns counts the dials under way.
func (s *Stat) ConstructingConns() int32 { return int32(s.stats.Opening) }

// EmptyAcquireCount counts the acquires that got a connection after waiting for it.
func (s *Stat) EmptyAcquireCount() int64 { return s.stats.Waits }

// EmptyAcquireWaitTime is how long they waited.
func (s *Stat) EmptyAcquireWaitTime() time.Duration { return s.stats.WaitTime }

// IdleConns counts the open connections that are not lent.
func (s *Stat) IdleConns() int32 { return int32(s.stats.IdleConnections) }

// MaxConns is the present limit.
func (s *Stat) MaxConns() int32 { return s.maxConns }

// TotalConns is the sum of AcquiredConns, IdleConns and ConstructingConns.
func (s *Stat) TotalConns() int32 { return s.AcquiredConns() + s.IdleConns() + s.ConstructingConns() }

// NewConnsCount counts the dials begun.
func (s *Stat) NewConnsCount() int64 { return s.stats.Dials }

// MaxLifetimeDestroyCount counts the connections closed for MaxConnLifetime.
func (s *Stat) MaxLifetimeDestroyCount() int64 { return s.stats.ClosedExpired }

// MaxIdleDestroyCount counts the connections closed for MaxConnIdleTime, or by the controller.
func (s *Stat) MaxIdleDestroyCount() int64 { return s.stats.ClosedUnused }
