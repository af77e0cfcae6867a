package pgfault

import (
	"sync"
	"time"
)

// A Pool is the part of a pool that a [Recovery] acts on.
type Pool interface {
	// Reset replaces every connection.
	Reset()
	// Recheck pings the idle connections.
	Recheck()
}

// A Recovery turns what one session of a pool shows into action on the others.
type Recovery struct {
	fastest  FastestDial
	failover Failover

	attached sync.WaitGroup // A pool may dial, and close, before its constructor has returned.
	pool     Pool
}

// NewRecovery returns a Recovery that has yet to be attached to its pool.
func NewRecovery() *Recovery {
	r := new(Recovery)
	r.attached.Add(1)
	return r
}

// Attach names the pool. It must be called once.
func (r *Recovery) Attach(pool Pool) {
	r.pool = pool
	r.attached.Done()
}

// Dialed takes the time of a dial that worked.
func (r *Recovery) Dialed(took time.Duration) { r.fastest.Note(took) }

// Opened notes a new session, once it is set up. Its result is for AfterRefusedWrite.
func (r *Recovery) Opened(conn Conn) (bornWritable bool) { return r.failover.Opened(conn) }

// Grace is how long the closing of a session should wait for the server.
func (r *Recovery) Grace() time.Duration { return r.fastest.Grace() }

// Close ends a session. If it proves silent, the pool checks the others.
func (r *Recovery) Close(conn Conn, grace time.Duration) {
	if silent := Close(conn, grace); silent {
		r.attached.Wait()
		r.pool.Recheck()
	}
}

// AfterRefusedWrite says whether to keep a session that has refused a write. If
// it is left over from a failover, the pool replaces all its sessions.
func (r *Recovery) AfterRefusedWrite(conn Conn, bornWritable bool) (keep bool) {
	remedy := r.failover.Judge(conn, bornWritable)
	if remedy == ReplaceAll {
		r.pool.Reset()
	}
	return remedy == Keep
}
