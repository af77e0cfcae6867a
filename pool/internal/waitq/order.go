package waitq

import (
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
)

// lifoMaxWait keeps last in, first out from starving the oldest waiter. After this
// long it is served if it has no deadline, and skipped if it has one.
// See TestNext.
const lifoMaxWait = time.Second

// Next returns the waiter to serve, from a queue that is not empty. On the way it
// moves those whom the load shedder turns down to the skipped list. They are not
// failed: they get a connection if nobody else wants it, or leave at their deadlines.
func (q *Queue[L]) Next(now clock.Instant) *Waiter[L] {
	for w := q.regular.oldest; w != nil; w = q.regular.oldest {
		if q.Len() == 1 {
			return w
		}
		var serve bool
		if q.LIFO && now-w.Arrived >= lifoMaxWait {
			serve = w.Deadline == clock.Never
		} else {
			if q.LIFO {
				w = q.regular.newest
			}
			serve, w.trial = q.shedder.judge(w.Arrived, w.Deadline, now, now-q.progress.Since)
		}
		if serve {
			return w
		}
		q.regular.remove(w)
		q.skipped.pushNewest(w)
	}
	// All were skipped. The one with the most time left is likely to be at one end or the other.
	if q.skipped.oldest.Deadline > q.skipped.newest.Deadline {
		return q.skipped.oldest
	}
	return q.skipped.newest
}
