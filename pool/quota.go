package pool

import (
	"container/list"
	"sync"
	"time"
)

// A route whose queue has not moved for this long ranks with those that have nothing.
const starvingAfter = time.Second

// A quota is a group's overall limit. Its mutex is taken after a pool's, never
// before. While any route is hungry, every unit is in use.
type quota[T any] struct {
	clock clock

	mu      sync.Mutex
	free    int
	holders map[*share[T]]struct{}
	hungry  list.List // of *share[T], in the order that they asked
	arbiter arbiter[T]
}

func newQuota[T any](limit int) *quota[T] {
	q := &quota[T]{clock: newClock(), free: limit, holders: map[*share[T]]struct{}{}}
	q.arbiter.alarm.ring = q.arbitrate
	return q
}

func (q *quota[T]) takeFree(s *share[T]) bool {
	if q.free == 0 {
		return false
	}
	q.free--
	q.adjust(s, +1)
	return true
}

func (q *quota[T]) adjust(s *share[T], by int) {
	if s.units += by; s.units == 0 {
		delete(q.holders, s)
	} else {
		q.holders[s] = struct{}{}
	}
}

// passOn gives one of from's units to the poorest hungry route, and among equals to the first.
func (q *quota[T]) passOn(from *share[T]) {
	q.adjust(from, -1)
	q.arbiter.pledged = max(0, q.arbiter.pledged-1)
	var to *share[T]
	now := q.clock.now()
	for s := range q.hungryRoutes {
		if to == nil || s.rank(now) < to.rank(now) {
			to = s
		}
		if to.rank(now) == 0 {
			break
		}
	}
	if to == nil {
		q.free++
		return
	}
	q.adjust(to, +1)
	to.credit++
	to.progress = now
	if to.want--; to.want == 0 {
		q.sate(to)
	} else {
		q.hungry.MoveToBack(to.hungry)
	}
	spawn(to.pool.rebalance)
}

func (q *quota[T]) hungryRoutes(visit func(*share[T]) bool) {
	for e := q.hungry.Front(); e != nil; e = e.Next() {
		if s, _ := e.Value.(*share[T]); !visit(s) {
			return
		}
	}
}

func (q *quota[T]) sate(s *share[T]) {
	if s.hungry != nil {
		q.hungry.Remove(s.hungry)
		s.hungry = nil
	}
}

// rank is how well off a hungry route is.
func (s *share[T]) rank(now instant) int {
	if now-s.progress >= starvingAfter {
		return 0
	}
	return s.units
}
