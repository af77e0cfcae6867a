package pool

import (
	"container/list"
	"math"
	"sync"
	"time"
)

// A route whose queue has not moved for this long, beyond what its holds
// explain, ranks with those that have nothing.
const starvingAfter = time.Second

const (
	rankNothing = 0
	rankLast    = math.MaxInt
)

// A quota is a group's overall limit. Its mutex is taken after a pool's, never
// before. While any route is hungry, every unit is in use.
type quota[T any] struct {
	clock clock
	// allowance is how many units the suspect routes together may take from
	// others: enough to find out that they are back, too few to slow the rest.
	allowance int

	mu        sync.Mutex
	free      int
	closing   int
	suspected int // units that suspect routes hold
	dialTakes time.Duration
	holders   map[*share[T]]struct{}
	hungry    list.List // of *share[T], in the order that they asked
	passedAt  instant
	arbiter   arbiter[T]
}

func newQuota[T any](limit int) *quota[T] {
	q := &quota[T]{clock: newClock(), allowance: max(1, limit/8), free: limit, holders: map[*share[T]]struct{}{}}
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
	if s.suspect {
		q.suspected += by
	}
	if s.units += by; s.units == 0 {
		delete(q.holders, s)
	} else {
		q.holders[s] = struct{}{}
	}
}

func (q *quota[T]) setSuspect(s *share[T], suspect bool) {
	units := s.units
	q.adjust(s, -units)
	s.suspect = suspect
	q.adjust(s, units)
}

// passOn gives one of from's units to the poorest hungry route, and among equals to the first.
func (q *quota[T]) passOn(from *share[T]) {
	q.adjust(from, -1)
	now := q.clock.now()
	q.passedAt = now
	var to *share[T]
	for s := range q.hungryRoutes {
		if to == nil || q.rank(s, now) < q.rank(to, now) {
			to = s
		}
		if q.rank(to, now) == rankNothing {
			break
		}
	}
	if to == nil {
		q.free++
		return
	}
	q.adjust(to, +1)
	to.credit++
	to.starvesAt = max(to.starvesAt, now+starvingAfter)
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
func (q *quota[T]) rank(s *share[T], now instant) int {
	switch {
	case s.suspect && q.suspected >= q.allowance:
		return rankLast
	case now >= s.starvesAt:
		return rankNothing
	}
	return s.units
}
