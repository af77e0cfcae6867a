package pool

import "time"

// A line is a doubly linked list of waiters, so that leaving takes constant time.
type line[T any] struct{ oldest, newest *waiter[T] }

// link puts w between two neighbours, of which nil is the line's end.
func (l *line[T]) link(older, w, newer *waiter[T]) {
	w.line, w.older, w.newer = l, older, newer
	*l.after(older), *l.before(newer) = w, w
}

func (l *line[T]) unlink(w *waiter[T]) {
	*l.after(w.older), *l.before(w.newer) = w.newer, w.older
	w.line, w.older, w.newer = nil, nil, nil
}

func (l *line[T]) after(w *waiter[T]) **waiter[T] {
	if w == nil {
		return &l.oldest
	}
	return &w.newer
}

func (l *line[T]) before(w *waiter[T]) **waiter[T] {
	if w == nil {
		return &l.newest
	}
	return &w.older
}

// A queue decides which waiter is served next. Pool.mu guards it.
type queue[T any] struct {
	timely   line[T]
	late     line[T] // passed over: served only when nobody is timely
	length   int
	arrivals int64
	lifo     bool
	scout    *waiter[T]
	holds    holds

	since      instant // when it was last empty
	served     int     // by connections that came back since then
	lastServed instant
	lastGrant  instant // of any connection, new ones too

	lastRelease instant
	streak      int // releases in a row that came briskly
}

// Last in, first out, a waiter that has waited this long is served if it has no
// deadline, and is otherwise passed over.
const lifoPatience = time.Second

// add queues w. One that was served an unfit connection goes back to the front.
func (q *queue[T]) add(w *waiter[T], now instant, again bool) {
	if q.length == 0 {
		q.since, q.served = now, 0
	}
	q.length++
	q.arrivals++
	if again && !q.lifo {
		q.timely.link(nil, w, q.timely.oldest)
	} else {
		q.timely.link(q.timely.newest, w, nil)
	}
}

func (q *queue[T]) remove(w *waiter[T]) {
	w.line.unlink(w)
	q.length--
	q.recallScout(w)
}

// all yields the waiters, newest first, and lets each be removed.
func (q *queue[T]) all(visit func(*waiter[T]) bool) {
	for _, l := range [...]*line[T]{&q.timely, &q.late} {
		for w := l.newest; w != nil; {
			older := w.older
			if !visit(w) {
				return
			}
			w = older
		}
	}
}

// pick returns the waiter to serve from a queue that is not empty.
//
// Under overload, first in, first out serves each caller just before its
// deadline: it times out mid-request, and takes the connection with it. So a
// standing queue passes over those who would not finish.
func (q *queue[T]) pick(now instant) *waiter[T] {
	for w := q.timely.oldest; w != nil; w = q.timely.oldest {
		if q.length == 1 {
			return w
		}
		serve := w.deadline == never
		if !q.lifo || now-w.arrived < lifoPatience {
			if q.lifo {
				w = q.timely.newest
			}
			serve, w.trial = q.holds.judge(w.arrived, w.deadline, now, now-q.since)
		}
		if serve {
			return w
		}
		q.timely.unlink(w)
		q.late.link(q.late.newest, w, nil)
	}
	if q.late.oldest.deadline > q.late.newest.deadline {
		return q.late.oldest
	}
	return q.late.newest
}

func (q *queue[T]) noteServed(now instant) {
	q.served++
	q.lastServed = now
}

// noteHold learns from a loan that is ending, if the queue made it.
func (q *queue[T]) noteHold(s *slot[T], now instant) {
	if s.stint.generation == s.load().generation() {
		q.holds.add(s.stint, now)
	}
}
