package waitq

import (
	"github.com/tidemark-pool/tidemark/pool/internal/batch"
	"github.com/tidemark-pool/tidemark/pool/internal/clock"
)

// TakeAlong moves the waiters who are next in line to the batch of a leader that has
// a connection, and returns how many. It stops at one who needs a connection of its
// own or does not fit, so nobody is overtaken. They count as served, but are not woken: see [batch.Member.Take].
//
// Low work would keep a connection from those whom it is meant for, so it joins only a Low
// leader, unless it is overdue.
func (q *Queue[L]) TakeAlong(leader *batch.Member, leads Priority, fits func(*batch.Member) bool, now clock.Instant) (taken int) {
	for ; leader.Room() > 0; taken++ {
		w := q.Next(now, func(overdue bool) bool { return overdue || leads == Low })
		if w == nil || w.Member == nil || !fits(w.Member) {
			break
		}
		q.noteServed(w, now)
		leader.Take(w.Member, w.wake, w.Arrived, now)
		q.remove(w)
		w.Finish(nil)
	}
	return taken
}
