package sqlpool

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/internal/sqlhandle"
)

const (
	// A pool without MaxConns closes its idle connections beyond spareConns after spareFor.
	spareConns, spareFor = 2, time.Minute

	shortestLook, longestLook = 10 * time.Millisecond, time.Second
)

// A follower makes the pool do what the DB's own settings ask for.
type follower struct {
	core *pool.Pool[*conn]
	// The limit that Config gives, and the range in which SetMaxOpenConns can move it.
	limit, lowest int
	trims         bool // the rule of spareConns applies

	mu      sync.Mutex
	timer   *time.Timer // nil unless a look is due
	stopped bool
	maxOpen int // the limit that was last applied

	// The DB shows its lifetime only now and then. Each time, it is applied for as
	// long again, which covers all the connections that are open then.
	lifetime      time.Duration
	lifetimeUntil time.Time
}

func (f *follower) init(core *pool.Pool[*conn], cfg Config) {
	f.mu.Lock() // the pool may be dialling already
	defer f.mu.Unlock()
	f.core = core
	f.limit, f.lowest = cfg.limit(), max(1, cfg.MinIdle)
	f.maxOpen, f.trims = f.limit, cfg.MaxConns == 0 && cfg.MaxIdleTime == 0
}

func (f *follower) follow(seen sqlhandle.Settings) {
	f.mu.Lock()
	defer f.mu.Unlock()
	// The DB's limit counts handles. The pool could still open a connection beside
	// one that is being checked or closed, and with SQLite that may be another database.
	if maxOpen := max(f.lowest, min(f.limit, cmp.Or(seen.MaxOpen, f.limit))); maxOpen != f.maxOpen {
		f.maxOpen = maxOpen
		_, _ = f.core.Driver().ResizePool(context.Background(), maxOpen) // fails only once the pool is closed
		if maxOpen == f.limit {
			f.core.Driver().ResumeControl()
		}
	}
	if seen.IdleExpired {
		f.core.Driver().ExpireUnused(0, seen.Idle)
	}
	if seen.Emptied {
		f.core.Driver().Reset()
	}
	if seen.Lifetime > 0 {
		f.lifetime = min(seen.Lifetime, cmp.Or(f.lifetime, seen.Lifetime))
		f.lifetimeUntil = time.Now().Add(f.lifetime)
		f.lookLocked()
	}
}

// opened is called for each new connection.
func (f *follower) opened() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.trims && f.timer == nil {
		f.lookIn(longestLook)
	}
}

func (f *follower) look() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lookLocked()
}

// lookLocked closes what is due, and looks again while anything may become due.
func (f *follower) lookLocked() {
	next := longestLook
	if f.lifetime > 0 {
		f.core.Driver().ExpireOlderThan(f.lifetime)
		if next = min(next, max(f.lifetime/4, shortestLook)); !time.Now().Before(f.lifetimeUntil) {
			f.lifetime = 0
		}
	}
	hasSpares := false
	if f.trims {
		f.core.Driver().ExpireUnused(spareFor, spareConns)
		s := f.core.Stats()
		hasSpares = s.ActiveConnections+s.IdleConnections+s.Opening > spareConns
	}
	f.cancelLook()
	if f.lifetime > 0 || hasSpares {
		f.lookIn(next)
	}
}

func (f *follower) lookIn(d time.Duration) {
	if f.timer == nil && !f.stopped {
		f.timer = time.AfterFunc(d, f.look)
	}
}

func (f *follower) cancelLook() {
	if f.timer != nil {
		f.timer.Stop()
		f.timer = nil
	}
}

func (f *follower) stop() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.stopped = true
	f.cancelLook()
}
