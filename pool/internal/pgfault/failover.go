package pgfault

import (
	"sync"
	"time"
)

// While a name or a proxy still leads to the old primary, every new session is
// read-only too. The pause bounds the dials that this costs.
const resetPause = time.Second

// A pool that has never had a writable session is probably aimed at a replica,
// but may have started during a failover. If writes keep failing, it looks again
// after pauses that double.
const firstReplicaPause, longestReplicaPause = 5 * time.Second, 10 * time.Minute

// ReadOnly says whether the session itself is read-only, whatever transaction
// it is in. Servers report that from version 14.
func ReadOnly(conn Conn) bool {
	return conn.ParameterStatus("default_transaction_read_only") == "on" || conn.ParameterStatus("in_hot_standby") == "on"
}

// A Remedy is what to do about a session that refused a write.
type Remedy int

const (
	// Keep it: it is meant to be read-only, or its replacement would be as well.
	Keep Remedy = iota
	// Replace this session.
	Replace
	// ReplaceAll of the pool's sessions.
	ReplaceAll
)

// A Failover tells a pool whose primary was demoted from one that is aimed at a
// replica, which has never had a writable session. Its zero value is ready.
type Failover struct {
	mu           sync.Mutex
	wasWritable  bool
	lastReset    time.Time
	replicaPause time.Duration
}

// Opened notes a new session, once it is set up. Its result is for Judge.
func (f *Failover) Opened(conn Conn) (bornWritable bool) {
	if ReadOnly(conn) {
		return false
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.wasWritable = true
	return true
}

// Judge is for a session that refused a write. The reply must have been read to
// its end, because the session's status comes after the error.
func (f *Failover) Judge(conn Conn, bornWritable bool) Remedy {
	if !ReadOnly(conn) {
		return Keep
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.wasWritable && time.Since(f.lastReset) >= resetPause:
		f.lastReset = time.Now()
		return ReplaceAll
	case bornWritable:
		return Replace
	case f.wasWritable:
	case f.replicaPause == 0:
		f.lastReset, f.replicaPause = time.Now(), firstReplicaPause
	case time.Since(f.lastReset) >= f.replicaPause:
		f.lastReset, f.replicaPause = time.Now(), min(2*f.replicaPause, longestReplicaPause)
		return ReplaceAll
	}
	return Keep
}
