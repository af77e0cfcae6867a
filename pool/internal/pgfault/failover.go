package pgfault

import (
	"sync"
	"time"
)

// A refused write may mean that the session was left behind by a failover, or that there is no
// writable server just now. Only a new session, a scout, can tell. See TestFailover.
//
// In a pool that has had writable sessions, a refusal most likely shows a demotion: of the server that they are on, or
// of the one that they reconnected to through a stale name. So all are replaced once a new one is writable. If some
// of those new ones are read-only, the name leads to replicas too, and each is replaced alone.
const (
	// A demotion is a new one after this long without a refused write or a reset.
	demotionEndsAfter = time.Minute
	// Each writable session allows this many scouts without a pause, since one name may lead to a
	// primary and its replicas. The workload failover/primary-among-replicas measures it.
	quickScouts = 8
)

// ReadOnly says whether the session itself is read-only, whatever transaction
// it is in. Servers report that from version 14.
func ReadOnly(conn Conn) bool {
	return conn.ParameterStatus("default_transaction_read_only") == "on" || onStandby(conn)
}

func onStandby(conn Conn) bool { return conn.ParameterStatus("in_hot_standby") == "on" }

// A Remedy is what to do about a session that refused a write.
type Remedy int

const (
	// Keep it: it is meant to be read-only, or its replacement would be as well.
	Keep Remedy = iota
	// Scout by replacing it, to see whether a new session is writable.
	Scout
	// FirstScout is Scout for the first refusal after a demotion, which is most likely a failover.
	FirstScout
	// ReplaceAll of the pool's sessions, since new ones are writable.
	ReplaceAll
	// Replace closes this session only, and sends no scout.
	Replace
)

// An Era is how things stood when a session was opened.
type Era struct {
	// All of the pool's sessions had been replaced so often, for either reason.
	failovers, promotions int

	writable, onStandby bool
	target              Target
}

// A Failover decides what refused writes mean for one pool. Its zero value is ready.
type Failover struct {
	mu        sync.Mutex
	resets    int
	lastReset time.Time
	// wasWritable says that the pool has had a writable session.
	wasWritable bool
	// lastDemoted is when a demoted session last refused a write. A reset clears it.
	lastDemoted time.Time
	// quickScoutsLeft is above zero only if a writable session was opened after the latest demotion.
	quickScoutsLeft int
	slowScouts      backOff
}

// Opened notes a new session, once it is set up. Its era is for Judge. If awaited is set, the
// result of a FirstScout is due, and replaceAll says that this session has shown a failover.
func (f *Failover) Opened(conn Conn, awaited bool) (era Era, replaceAll bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if ReadOnly(conn) {
		return Era{failovers: f.resets, onStandby: onStandby(conn)}, false
	}
	f.wasWritable, f.quickScoutsLeft, f.slowScouts = true, quickScouts, backOff{}
	replaceAll = awaited && !f.lastDemoted.IsZero()
	if replaceAll {
		f.endEra()
	}
	return Era{failovers: f.resets, writable: true}, replaceAll
}

func (f *Failover) endEra() {
	f.resets++
	f.lastReset, f.lastDemoted = time.Now(), time.Time{}
}

// Judge is for a session that refused a write. The reply must have been read to
// its end, because the session's status comes after the error.
func (f *Failover) Judge(conn Conn, era Era) Remedy {
	if !ReadOnly(conn) {
		return Keep
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	now := time.Now()
	// Resets are kept apart, or a program that makes its own sessions read-only would cause one with each write.
	if era.failovers != f.resets || now.Sub(f.lastReset) < shortestPause {
		return Replace
	}
	if era.writable || f.wasWritable && now.Sub(f.lastReset) >= demotionEndsAfter {
		return f.judgeDemoted(now)
	}
	return f.scoutIfDue(now)
}

func (f *Failover) judgeDemoted(now time.Time) Remedy {
	isNew := now.Sub(f.lastDemoted) >= demotionEndsAfter
	f.lastDemoted = now
	switch {
	case isNew:
		f.quickScoutsLeft, f.slowScouts = 0, backOff{}
		f.slowScouts.try(now)
		return FirstScout
	case f.quickScoutsLeft > 0:
		f.endEra()
		return ReplaceAll
	}
	return f.scoutIfDue(now)
}

func (f *Failover) scoutIfDue(now time.Time) Remedy {
	switch {
	case f.quickScoutsLeft > 0:
		f.quickScoutsLeft--
		return Scout
	case !f.slowScouts.begun(): // The pool may be meant for a replica, and one stray write should cost it nothing.
		f.slowScouts.try(now)
	case f.slowScouts.try(now):
		return Scout
	}
	return Keep
}
