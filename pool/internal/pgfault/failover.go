package pgfault

import (
	"sync"
	"time"
)

// A refused write may mean that the session was left behind by a failover, or that there is
// no writable server just now. Only a new session can tell. See TestFailover.
const (
	// The pause between two such scouts is half of the time for which writes have been
	// refused, within these bounds. Resets also keep the shortest apart.
	shortestScoutPause, longestScoutPause = time.Second, 30 * time.Second
	// A spell of refusals is over after this long without one.
	spellEndsAfter = time.Minute
	// A pool that has never had a writable session is probably aimed at a replica, but may
	// have started during a failover. Its pauses double, within these bounds.
	firstReplicaPause, longestReplicaPause = 5 * time.Second, 10 * time.Minute
	// In a mixed spell, each new writable session allows this many scouts without a pause.
	quickScouts = 8
)

// ReadOnly says whether the session itself is read-only, whatever transaction
// it is in. Servers report that from version 14.
func ReadOnly(conn Conn) bool {
	return conn.ParameterStatus("default_transaction_read_only") == "on" || onStandby(conn)
}

func onStandby(conn Conn) bool { return conn.ParameterStatus("in_hot_standby") == "on" }

func scoutPause(lasted time.Duration) time.Duration {
	return min(max(lasted/2, shortestScoutPause), longestScoutPause)
}

// A Remedy is what to do about a session that refused a write.
type Remedy int

const (
	// Keep it: it is meant to be read-only, or its replacement would be as well.
	Keep Remedy = iota
	// Scout by replacing it, to see whether a new session is writable.
	Scout
	// FirstScout is Scout for the first refusal of a spell, which is most likely a failover.
	FirstScout
	// ReplaceAll of the pool's sessions, since new ones are writable.
	ReplaceAll
	// Replace this session only, since all were replaced a moment ago.
	Replace
)

// An Era is how things stood when a session was opened.
type Era struct {
	// All of the pool's sessions had been replaced so often, for either reason.
	failovers, promotions int

	onStandby bool
	target    Target
}

// A Failover decides what refused writes mean for one pool. Its zero value is ready.
type Failover struct {
	mu          sync.Mutex
	resets      int
	lastReset   time.Time
	wasWritable bool
	spell       spell
	// openedReadOnly says that a session of this era was read-only from its start.
	openedReadOnly bool
}

// A spell is a time in which read-only sessions refuse writes.
type spell struct {
	began, lastRefusal, nextScout time.Time
	writableSince                 bool // a session that was opened during it is writable
	// mixed says that all sessions were replaced just before it, and some of the new ones were read-only.
	// One name may lead to a primary and its replicas. Another reset would only lose the writable sessions.
	mixed  bool
	scouts int // those without a pause, since the latest writable session
}

// Opened notes a new session, once it is set up. Its era is for Judge. If awaited is set, the
// result of a FirstScout is due, and replaceAll says that this session has shown a failover.
func (f *Failover) Opened(conn Conn, awaited bool) (era Era, replaceAll bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if ReadOnly(conn) {
		f.openedReadOnly = true
		return Era{failovers: f.resets, onStandby: onStandby(conn)}, false
	}
	f.wasWritable, f.spell.writableSince, f.spell.scouts = true, true, 0
	if replaceAll = awaited && !f.spell.began.IsZero(); replaceAll {
		f.endEra()
	}
	return Era{failovers: f.resets}, replaceAll
}

func (f *Failover) endEra() {
	f.resets++
	f.lastReset, f.spell, f.openedReadOnly = time.Now(), spell{}, false
}

// Judge is for a session that refused a write. The reply must have been read to
// its end, because the session's status comes after the error.
func (f *Failover) Judge(conn Conn, era Era) Remedy {
	if !ReadOnly(conn) {
		return Keep
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	now, s := time.Now(), &f.spell
	if era.failovers != f.resets || now.Sub(f.lastReset) < shortestScoutPause {
		return Replace
	}
	isFirst := s.began.IsZero() || f.wasWritable && now.Sub(s.lastRefusal) >= spellEndsAfter
	s.lastRefusal = now
	switch lasted := now.Sub(s.began); {
	case isFirst && f.wasWritable:
		*s = spell{began: now, lastRefusal: now, nextScout: now.Add(shortestScoutPause)}
		if s.mixed = f.openedReadOnly && now.Sub(f.lastReset) < spellEndsAfter; s.mixed {
			return Scout
		}
		return FirstScout
	case isFirst:
		*s = spell{began: now, lastRefusal: now, nextScout: now.Add(firstReplicaPause)}
	case s.mixed && s.scouts < quickScouts:
		s.scouts++
		return Scout
	case s.writableSince && !s.mixed:
		f.endEra()
		return ReplaceAll
	case now.Before(s.nextScout):
	case f.wasWritable:
		s.nextScout = now.Add(scoutPause(lasted))
		return Scout
	default:
		s.nextScout = now.Add(min(lasted+firstReplicaPause, longestReplicaPause))
		return Scout
	}
	return Keep
}
