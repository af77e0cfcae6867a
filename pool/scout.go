package pool

import "time"

// A release normally hands its connection straight to the next waiter, which
// costs two trips through the scheduler. That is nothing beside a query, but
// when connections come back every few microseconds it makes every goroutine
// sleep in turn. So while releases are that brisk, and until a waiter has waited
// fairAfter, running goroutines may take free connections ahead of the queue,
// as with sync.Mutex. One waiter, the scout, stays awake meanwhile and serves
// the queue from what they leave, so that releases need not wake anyone.
const (
	fairAfter   = time.Millisecond
	briskGap    = 10 * time.Microsecond
	briskStreak = 8
	scoutYields = 16
)

// noteRelease records a release that met the queue, and says whether it may
// leave its connection to whoever comes first.
func (q *queue[T]) noteRelease(now instant) bool {
	if q.length == 0 {
		return false
	}
	if q.scout == nil && now-q.lastRelease >= briskGap {
		q.streak = 0
	}
	q.streak = min(q.streak+1, briskStreak)
	q.lastRelease = now
	q.noteServed(now)
	return q.streak == briskStreak && q.late.oldest == nil && now-q.timely.oldest.arrived < fairAfter
}

// sendScout wakes a waiter to look for idle connections. p.mu is held.
func (p *Pool[T]) sendScout() {
	if p.queue.scout != nil {
		return
	}
	w := p.queue.timely.oldest
	p.queue.scout = w
	w.scout.Store(true)
	p.flagQueue()
	w.wake.notify()
}

func (p *Pool[T]) scoutFor(w *waiter[T]) {
	for i := 0; i < scoutYields && w.scout.Load() && !p.anyIdle(); i++ {
		yield()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.clock.now()
	p.queue.recallScout(w)
	p.queue.lastRelease = now // the releases that it covered for were not timed
	p.balance(now)
}

func (q *queue[T]) recallScout(w *waiter[T]) {
	if q.scout == w {
		q.scout = nil
		w.scout.Store(false)
	}
}
