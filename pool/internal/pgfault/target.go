package pgfault

import (
	"sync"
	"time"
)

// A Target is the kind of read-only session that target_session_attrs asks for. Such a session can
// turn writable, above all when its standby is promoted, and no statement fails to show that.
type Target int

const (
	// NoTarget is for any other session. One that must be writable shows its loss by refusing a write.
	NoTarget Target = iota
	// StandbyTarget is for standby and prefer-standby.
	StandbyTarget
	// ReadOnlyTarget is for read-only.
	ReadOnlyTarget
)

// Misses says whether the session is not of the kind that t asks for. The server reports a change with its next reply.
func (t Target) Misses(conn Conn) bool {
	switch t {
	case StandbyTarget:
		return !onStandby(conn)
	case ReadOnlyTarget:
		return !ReadOnly(conn)
	default:
		return false
	}
}

// promotions decides what to do about the sessions of a pool that have come to miss their target.
// They still serve reads, so they go only once a new session meets it. Its zero value is ready.
type promotions struct {
	mu               sync.Mutex
	resets           int // how often all sessions were replaced
	began, nextScout time.Time
	// promoted says that a session's server has stopped being a standby. Then its other sessions
	// miss their target too. Otherwise only the session's own setting may have changed.
	promoted bool
}

// judge is for a session that misses its target.
func (p *promotions) judge(era Era) Remedy {
	p.mu.Lock()
	defer p.mu.Unlock()
	if era.promotions != p.resets {
		return Replace
	}
	now := time.Now()
	if p.began.IsZero() {
		p.began = now
	}
	p.promoted = p.promoted || era.onStandby
	if now.Before(p.nextScout) {
		return Keep
	}
	p.nextScout = now.Add(scoutPause(now.Sub(p.began)))
	return Scout
}

// met notes a new session that meets its target, and reports whether to replace all the others.
func (p *promotions) met() (resets int, replaceAll bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	replaceAll = p.promoted
	if replaceAll {
		p.resets++
	}
	p.began, p.nextScout, p.promoted = time.Time{}, time.Time{}, false
	return p.resets, replaceAll
}
