package pgfault

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidemark-pool/tidemark/pool"
)

// A Pool is the part of a pool that a [Recovery] acts on.
type Pool interface {
	// ResetOpen replaces every open connection.
	ResetOpen()
	// Recheck pings the idle connections.
	Recheck()
	// Guard calls the user's code, and reports its panic.
	Guard(name string, hook func())
	// CleanUp runs finish in the background. The pool's Close waits for it.
	CleanUp(finish func())
}

// A Lease is the loan of a session.
type Lease interface {
	Release()
	Destroy()
	Renew()
}

// A Recovery turns what one session of a pool shows into action on the others.
type Recovery struct {
	// CanMeetTarget opens a connection, closes it, and reports whether it met its target. A pool that uses OpenedFor must set it.
	CanMeetTarget func(context.Context) bool
	// ForDatabaseSQL says that the pool must be no worse than database/sql, where that differs from pgxpool.
	ForDatabaseSQL bool

	fastest    FastestDial
	failover   Failover
	promotions promotions
	abandoned  abandoned
	hosts      hosts
	scout      atomic.Pointer[scout] // the latest first scout, if any

	running context.Context //nolint:containedctx // It ends when the pool closes.
	stop    context.CancelFunc

	attached sync.WaitGroup // A pool may dial, and close, before its constructor has returned.
	pool     Pool
	stats    func() pool.Stats
}

// A scout is the wait for the next dial after a first refused write. Meanwhile the idle
// sessions, and those that refuse a write, are kept back: each would fail another writer.
// Readers wait too, so it ends after Grace if the dial is slow, hangs or never starts.
type scout struct {
	context.Context //nolint:containedctx // It ends with the wait.
	end             context.CancelFunc
}

// NewRecovery returns a Recovery that has yet to be attached to its pool.
func NewRecovery() *Recovery {
	r := new(Recovery)
	r.running, r.stop = context.WithCancel(context.Background())
	r.attached.Add(1)
	return r
}

// Attach names the pool. It must be called once.
func (r *Recovery) Attach(p Pool, stats func() pool.Stats) {
	r.pool, r.stats = p, stats
	r.attached.Done()
}

// Stop ends every wait but that for cancel requests. It is for a pool that is closing.
func (r *Recovery) Stop() { r.stop() }

// guard runs the user's code on a goroutine that has no caller to recover a panic.
func (r *Recovery) guard(name string, hook func()) {
	r.attached.Wait()
	r.pool.Guard(name, hook)
}

// Dialed takes the time of a dial that worked.
func (r *Recovery) Dialed(took time.Duration) { r.fastest.Note(took) }

// DialFailed notes a dial that did not.
func (r *Recovery) DialFailed() {
	if s := r.scouting(); s != nil {
		s.end()
	}
}

// Opened notes a new session, once it is set up. Its result is for AfterRefusedWrite.
func (r *Recovery) Opened(conn Conn) Era {
	s := r.scouting()
	era, replaceAll := r.failover.Opened(conn, s != nil)
	if replaceAll {
		r.pool.ResetOpen() // It comes first, so that the sessions that were kept back are closed, not lent.
	}
	if s != nil {
		s.end()
	}
	return era
}

// OpenedFor is Opened for a session that meets the given target, and should go on doing so.
func (r *Recovery) OpenedFor(conn Conn, target Target) Era {
	era := r.Opened(conn)
	if target == NoTarget {
		return era
	}
	era.target, era.promotions = target, r.noteTargetMet()
	return era
}

func (r *Recovery) scouting() *scout {
	if s := r.scout.Load(); s != nil && s.Err() == nil {
		return s
	}
	return nil
}

// AfterPing keeps a session that has answered a ping back while a scout is out.
func (r *Recovery) AfterPing(ctx context.Context) {
	if s := r.scouting(); s != nil {
		select {
		case <-s.Done():
		case <-ctx.Done():
		}
	}
}

// judge returns the remedy for a session that has refused a write or misses its target.
func (r *Recovery) judge(conn Conn, era Era) Remedy {
	switch {
	case era.target == NoTarget && ReadOnly(conn) && r.isAboveLimit():
		return Replace // Closing it makes no room for a scout, so that is left to a later refusal.
	case era.target == NoTarget:
		return r.failover.Judge(conn, era)
	case era.target.Misses(conn):
		return r.judgeMiss(era)
	}
	return Keep // It was asked to be read-only.
}

func (r *Recovery) isAboveLimit() bool {
	s := r.stats()
	return s.ActiveConnections+s.IdleConnections+s.Opening+s.Closing > s.MaxConnections
}

// AfterRefusedWrite ends the loan of a session that has refused a write or misses its target,
// and that is otherwise fit for reuse if reusable is set. If the session proves to be left over
// from a failover, the pool replaces all its sessions.
func (r *Recovery) AfterRefusedWrite(conn Conn, era Era, lease Lease, reusable bool) {
	remedy := r.judge(conn, era)
	switch remedy {
	case FirstScout:
		ctx, end := context.WithTimeout(r.running, r.Grace())
		r.scout.Store(&scout{ctx, end})
		defer r.pool.Recheck()
	case ReplaceAll:
		r.pool.ResetOpen()
	case Keep, Scout, Replace:
	}
	switch s := r.scouting(); {
	case !reusable, remedy == Replace, remedy == ReplaceAll:
		lease.Destroy()
	case remedy != Keep:
		lease.Renew()
	case s != nil && ReadOnly(conn):
		context.AfterFunc(s, func() { r.guard("Observer.Released", lease.Release) })
	default:
		lease.Release()
	}
}

// Grace is how long the closing of a session should wait for the server.
func (r *Recovery) Grace() time.Duration { return r.fastest.Grace() }

// Close ends a session. If the server does not answer within Grace, the pool checks its other
// sessions and gives up on this one. But its backend may live on. So the pool gives up on no
// more sessions within DrainTime than about its limit, and waits for the rest as pgxpool does.
//
// The cancel request of a session that was given up goes on, and the pool's own Close waits for
// it. Otherwise the program could exit first, and the cancelled statement would commit later.
func (r *Recovery) Close(conn Conn) {
	deadline := time.Now().Add(DrainTime)
	if endsWithin(conn, r.Grace()) {
		return
	}
	r.attached.Wait()
	r.pool.Recheck()
	r.abandoned.leaveOrWait(r.mostAbandoned(), func() bool {
		ctx, cancel := context.WithDeadline(r.running, deadline)
		defer cancel()
		return awaitHangUp(ctx, conn)
	})
	r.pool.CleanUp(func() { closeAfterCancel(conn, deadline) })
}

// database/sql never waits for a backend, so one such wait would stop a tiny pool that it keeps
// going. A few more backends cost a server little. See TestATinyPoolOutlivesAFewLostCancelRequests.
const fewBackends = 8

// mostAbandoned is how many sessions Close may give up on within DrainTime.
func (r *Recovery) mostAbandoned() int {
	limit := r.stats().MaxConnections
	if r.ForDatabaseSQL {
		return max(limit, fewBackends)
	}
	return limit
}
