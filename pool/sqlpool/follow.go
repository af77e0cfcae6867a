package sqlpool

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/internal/sqlhandle"
)

const (
	// A pool without MaxConns closes its idle connections beyond SetMaxIdleConns after spareFor.
	spareFor = time.Minute
	// sweepPeriod is the shortest that database/sql's own cleaner has.
	sweepPeriod = time.Second
)

// A follower makes the pool do what the DB's own settings ask for. It gets them as each
// loan begins and ends. For the idle connections, it also reads them at each sweep.
type follower struct {
	cfg     Config
	applied atomic.Pointer[sqlhandle.Settings]

	mu      sync.Mutex
	core    *pool.Pool[*conn] // nil until attach
	db      *sqlhandle.DB
	timer   *time.Timer // nil unless a sweep is due
	stopped bool
}

// init comes before the core exists, since that may dial at once.
func (f *follower) init(cfg Config) {
	f.cfg = cfg
	f.applied.Store(&sqlhandle.Settings{MaxIdle: sqlhandle.DefaultMaxIdle})
}

func (f *follower) attach(core *pool.Pool[*conn], db *sqlhandle.DB) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.core, f.db = core, db
}

// follow returns once the pool has the given settings, or newer ones.
func (f *follower) follow(seen sqlhandle.Settings) {
	if seen != *f.applied.Load() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.applyLocked()
	}
}

// applyLocked reads the settings itself, so that old ones cannot overtake new ones.
func (f *follower) applyLocked() sqlhandle.Settings {
	old, now := *f.applied.Load(), f.db.Settings()
	driver := f.core.Driver()
	// ResizePool fails only once the pool is closed.
	switch limit := f.cfg.limitUnder(now.MaxOpen); limit {
	case f.cfg.limitUnder(old.MaxOpen):
	case 0:
		_, _ = driver.ResizePool(context.Background(), f.cfg.limit())
		driver.ResumeControl()
	default:
		_, _ = driver.ResizePool(context.Background(), limit)
	}
	if now.MaxIdle == 0 && old.MaxIdle > 0 {
		driver.Reset()
	}
	f.applied.Store(&now)
	return now
}

func (f *follower) hasExpired(c *conn) bool {
	lifetime := f.applied.Load().Lifetime
	return lifetime > 0 && c.age() > lifetime
}

// closeExpired closes the connections that have outlived SetConnMaxLifetime, those in use when they come back.
func (f *follower) closeExpired() {
	if lifetime := f.applied.Load().Lifetime; lifetime > 0 {
		f.core.Driver().ExpireOlderThan(lifetime)
	}
}

// keeps says whether a connection may stay open after its loan.
func (f *follower) keeps(c *conn) bool {
	if f.hasExpired(c) {
		f.closeExpired() // so that it is counted as expired
		return false
	}
	maxIdle := f.applied.Load().MaxIdle
	if maxIdle == 0 {
		return false
	}
	// A database in this process may live in its connection. So the surplus cannot wait for a sweep:
	// the next caller would get this connection, where a plain DB closes it and lends the one before.
	if c.InProcess && f.cfg.trimsIdle() {
		return f.core.Stats().IdleConnections < max(maxIdle, f.cfg.MinIdle)
	}
	return true
}

// opened is called for each new connection.
func (f *follower) opened() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.scheduleLocked()
}

func (f *follower) scheduleLocked() {
	if f.timer == nil && !f.stopped {
		f.timer = time.AfterFunc(sweepPeriod, f.sweep)
	}
}

// sweep closes the idle connections that are due. It recurs while any connection is open.
func (f *follower) sweep() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.timer = nil
	if f.core == nil {
		f.scheduleLocked()
		return
	}
	settings := f.applyLocked()
	f.closeExpired()
	if settings.IdleTime > 0 {
		f.core.Driver().ExpireUnused(settings.IdleTime, 0)
	}
	if f.cfg.trimsIdle() {
		f.core.Driver().ExpireUnused(spareFor, settings.MaxIdle)
	}
	stats := f.core.Stats()
	if stats.ActiveConnections+stats.IdleConnections+stats.Opening > 0 {
		f.scheduleLocked()
	}
}

func (f *follower) stop() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.stopped = true
	if f.timer != nil {
		f.timer.Stop()
	}
}
