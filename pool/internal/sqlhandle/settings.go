package sqlhandle

import (
	"database/sql"
	"sync"
	"sync/atomic"
	"time"
)

// A DB has no getters for its pool settings. It applies them to the handles, and
// counts what it closes and why, so this file learns them from that.

// idleHandles is how many handles the DB may keep idle. They cost little, but a
// Stmt searches all that it was prepared on at each use.
const idleHandles = 1024

// Settings is what a DB has shown of its settings since it was last looked at.
type Settings struct {
	// MaxOpen is the argument of SetMaxOpenConns.
	MaxOpen int
	// Lifetime, unless zero, is the age at which the DB has just closed a handle
	// for SetConnMaxLifetime.
	Lifetime time.Duration
	// IdleExpired says that it has just closed one for SetConnMaxIdleTime, which leaves Idle.
	IdleExpired bool
	Idle        int
	// Emptied says that it has just closed its handles for SetMaxIdleConns(0). A
	// program may rely on that to end its sessions, with their locks and settings.
	Emptied bool
}

type settingsWatch struct {
	handles atomic.Int32
	// oldestClosed is one more than the greatest age among the handles that were
	// closed since the last look, and zero if none was.
	oldestClosed atomic.Int64
	reused       atomic.Bool // a handle has had another caller since the last look
	// keepsNothing has each connection closed as its loan ends, before a waiter can get it.
	keepsNothing atomic.Bool

	mu      sync.Mutex
	last    sql.DBStats
	emptied bool // at the last overflow
}

func (w *settingsWatch) handleReused() {
	if !w.reused.Load() || w.keepsNothing.Load() {
		w.reused.Store(true)
		w.keepsNothing.Store(false)
	}
}

// handleClosed looks at the settings on another goroutine. The DB's lock, which
// that takes, may be held by someone who waits for the closing handle's.
func (c *connector) handleClosed(age time.Duration) {
	oldest := &c.settings.oldestClosed
	for was := oldest.Load(); was <= int64(age); was = oldest.Load() {
		if oldest.CompareAndSwap(was, int64(age)+1) {
			if was == 0 {
				go c.followSettings()
			}
			return
		}
	}
}

// followSettings returns the figures of the DB that it has read.
func (c *connector) followSettings() sql.DBStats {
	w := &c.settings
	w.mu.Lock()
	defer w.mu.Unlock()
	// The DB counts a handle before it closes it, so in this order no age comes without its count.
	oldest := time.Duration(w.oldestClosed.Swap(0))
	now := c.db.Stats()
	seen := Settings{MaxOpen: now.MaxOpenConnections, Idle: now.Idle}
	if oldest != 0 {
		if now.MaxLifetimeClosed > w.last.MaxLifetimeClosed {
			seen.Lifetime = max(oldest-1, 1)
		}
		seen.IdleExpired = now.MaxIdleTimeClosed > w.last.MaxIdleTimeClosed
		if now.MaxIdleClosed > w.last.MaxIdleClosed {
			seen.Emptied = c.overflowed(now.Idle)
		}
		w.last = now
	}
	c.Follow(seen)
	return now
}

// overflowed follows the closing of a handle for SetMaxIdleConns, and says whether
// that setting has just turned out to be zero.
func (c *connector) overflowed(idle int) (emptied bool) {
	w := &c.settings
	reused := w.reused.Swap(false)
	if idle > 0 || c.Shared {
		// Handles that are closed young would take statements with them, and hide the lifetime.
		c.db.SetMaxIdleConns(idleHandles)
		return false
	}
	// With a setting above zero, callers may have taken the idle handles just now.
	emptied = !reused || w.handles.Load() == 0
	// Once could be a program that flushes its pool, and sets the number back.
	known := w.keepsNothing.Swap(emptied && w.emptied && !reused)
	w.emptied = emptied
	return emptied && !known
}
