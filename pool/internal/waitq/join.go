package waitq

import "github.com/tidemark-pool/tidemark/pool/internal/clock"

// This file ties waiters to their requests and classes.

// join puts a new waiter in its class. A later call of a request belongs to the class of the first,
// although it has less time left.
func (q *Queue[L]) join(w *Waiter[L], asOldest bool, now clock.Instant) {
	l, own := &q.levels[w.Priority], patienceOf(&w.Caller)
	if r := q.Requests.find(w.Request); r != nil && !w.isStrangerTo(r.arrived, r.done) {
		c := l.classFor(r.patience, now)
		if !c.isWorker(w, r, now) {
			w.class, w.request = c, r
			c.begun.add(w, asOldest)
			c.spread = spread{} // To cut such a request off would leave it half done.
			return
		}
		own.loops = true
	}
	c := l.classFor(own, now)
	w.class, w.startsBefore = c, c.starts
	c.fresh.add(w, asOldest)
	if w.beginsRequest() && c.losing(now) {
		q.addSibling(w)
	}
}

// isWorker reports whether a context has been in use for too long to be one request's. A worker that
// loops on it would otherwise go ahead of new requests for ever.
func (c *class[L]) isWorker(w *Waiter[L], r *request, now clock.Instant) bool {
	isOld := (now-r.arrived)/longestRequest > c.waitsFor(now)
	return r.calls.Load() >= mostCalls || isOld && w.Request.mark == nil
}

// beginsRequest reports whether serving a queued waiter would begin a request.
func (w *Waiter[L]) beginsRequest() bool {
	return w.Request != RequestID{} && w.request == nil && !w.class.loops
}

// addSibling links the first calls that a request makes side by side, so that they begin together.
func (q *Queue[L]) addSibling(w *Waiter[L]) {
	if q.siblings == nil {
		q.siblings = map[RequestID]*list[Waiter[L]]{}
	}
	siblings := q.siblings[w.Request]
	if siblings == nil {
		siblings = new(list[Waiter[L]])
		q.siblings[w.Request] = siblings
	} else if first := siblings.first(); w.isStrangerTo(first.Arrived, first.Done) {
		return
	}
	siblings.push(&w.inRequest, false)
}

func (q *Queue[L]) removeSibling(w *Waiter[L]) {
	siblings := w.inRequest.list
	if siblings == nil {
		return
	}
	w.inRequest.unlink()
	if siblings.len == 0 {
		delete(q.siblings, w.Request)
	}
}

// noteCall records that a queued waiter is being served. It returns the task that the call is a part of.
func (q *Queue[L]) noteCall(w *Waiter[L], now clock.Instant) task {
	c, t := w.class, w.task()
	if w.request == nil {
		c.starts++
	}
	// A queue that moves within maxBypass is far from overload, and is spared the bookkeeping.
	if w.beginsRequest() && (now-w.Arrived >= maxBypass || c.losing(now)) {
		t.request = q.beginRequest(w)
		t.request.active.Store(int64(now))
	}
	if w.request != nil {
		w.request.calls.Add(1)
	}
	return t
}

func (q *Queue[L]) beginRequest(first *Waiter[L]) *request {
	r := q.Requests.begin(&first.Caller, first.class.patience)
	first.request = r
	for siblings := first.inRequest.list; siblings != nil && siblings.len > 0; {
		w := siblings.first()
		q.removeSibling(w)
		w.request = r
		w.inClass.unlink()
		w.class.begun.add(w, false)
	}
	return r
}

// ForgetOldRequests frees the memory of requests once there has been no queue for a while.
func (q *Queue[L]) ForgetOldRequests(now clock.Instant) {
	if q.Len() == 0 {
		q.Requests.forgetIfUnused(now)
	}
}
