package pool

import (
	"cmp"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
	"github.com/tidemark-pool/tidemark/pool/internal/idle"
)

// This file takes connections out of the pool. Every method needs p.mu.

// A closeReason says why a connection left the pool.
type closeReason int

const (
	closeSurplus closeReason = iota + 1
	closeDiscarded
	closeBroken
	closeExpired
	closeUnused
	closeReset
	closeDetached // it is not closed, but left to its borrower
)

// closeConn closes a connection that the caller owns, in the background. It counts against
// the limit until it is closed. If it was marked for closing, that reason stands.
func (p *Pool[T]) closeConn(s *idle.Slot[slotData[T]], reason closeReason) {
	conn, value := s.Data.conn, s.Data.value
	var none T
	s.Data.value, s.Data.conn, conn.slot = none, nil, nil
	p.slots.Vacate(s)
	p.share.Closing()
	conn.lifeAlarm.Clear()
	conn.stopWatch()

	gone := func() {
		p.share.Closed()
		if p.renewals.StopMakingWay(&conn.life) && !p.gate.has(closed) {
			p.dialReplacement(nil, p.clock.Now())
		}
	}
	if reason == closeDetached {
		gone()
		return
	}
	p.counters.countClose(cmp.Or(conn.closeReason, reason))
	p.closing++
	go func() {
		// There is nothing to be done about an error: the connection is gone either way.
		p.events.guard("Close", func() { _ = p.cfg.Close(value) }, func(error) {
			p.mu.Lock()
			defer p.balanceAndUnlock()
			p.closing--
			gone()
		})
	}()
}

// closeWhenFree closes a connection now if it is idle, and otherwise when it comes back.
// It marks before it seizes. In the other order a connection that was released between
// the two would lie idle until someone came across it.
func (p *Pool[T]) closeWhenFree(conn *connInfo[T], reason closeReason) {
	conn.markForClose(reason)
	if p.slots.Seize(conn.slot) {
		p.closeConn(conn.slot, reason)
	}
}

// closeAll is closeWhenFree for every connection, those still being opened included.
func (p *Pool[T]) closeAll() {
	p.dials.NoteReset(p.sequence.next())
	for s := range p.slots.Occupied {
		p.closeWhenFree(s.Data.conn, closeReset)
	}
}

// closeOldest closes up to n idle connections that match, starting with the one released
// longest ago, and returns how many. A nil match accepts all.
func (p *Pool[T]) closeOldest(n int, reason closeReason, match func(*idle.Slot[slotData[T]]) bool) int {
	return p.slots.SeizeOldest(n, match, func(s *idle.Slot[slotData[T]]) { p.closeConn(s, reason) })
}

// closeUnused closes up to n connections that have been unused for the given time, but none
// that a refill would open again. It returns how many.
func (p *Pool[T]) closeUnused(n int, unusedFor time.Duration, now clock.Instant) int {
	open := p.slots.Open()
	active, _ := p.slots.Census()
	return p.closeOldest(min(n, open-p.cfg.MinConns, open-active-p.cfg.MinIdle), closeUnused, unusedAtLeast[T](unusedFor, now))
}

func unusedAtLeast[T any](d time.Duration, now clock.Instant) func(*idle.Slot[slotData[T]]) bool {
	return func(s *idle.Slot[slotData[T]]) bool { return s.Data.conn.unusedFor(now) >= d }
}
