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
	mu     sync.Mutex
	resets int // how often a new session has shown that those which miss their target can go
	tries  backOff
	trying bool
	// promoted says that a session's server has stopped being a standby. Then its other sessions
	// miss their target too. Otherwise only the session's own setting may have changed.
	promoted bool
}

// judge is for a session that misses its target. If it says to try a new one, tried must follow.
func (p *promotions) judge(era Era) (remedy Remedy, try bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if era.promotions != p.resets {
		return Replace, false
	}
	p.promoted = p.promoted || era.onStandby
	if p.trying || !p.tries.try(time.Now()) {
		return Keep, false
	}
	p.trying = true
	return Keep, true
}

func (p *promotions) tried() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.trying = false
}

// met notes a new session that meets its target, and reports whether to replace all the others.
func (p *promotions) met() (resets int, replaceAll bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.tries.begun() {
		p.resets++
	}
	replaceAll = p.promoted
	p.tries, p.promoted = backOff{}, false
	return p.resets, replaceAll
}

// noteTargetMet follows the opening of a session that meets its target.
func (r *Recovery) noteTargetMet() (resets int) {
	resets, replaceAll := r.promotions.met()
	if replaceAll {
		r.pool.ResetOpen()
	}
	return resets
}

// judgeMiss is for a session that misses its target. The trial connection is not one of the pool's: at
// its limit the pool would close a session that works to make room, and might never get another.
func (r *Recovery) judgeMiss(era Era) Remedy {
	remedy, try := r.promotions.judge(era)
	if try {
		r.pool.CleanUp(func() {
			defer r.promotions.tried()
			if r.CanMeetTarget(r.running) {
				r.noteTargetMet()
			}
		})
	}
	return remedy
}
