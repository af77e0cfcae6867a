package sim

import (
	"container/heap"
	"context"
	"math"
	"math/rand/v2"
	"sync"
	"time"
)

// A server stands in for the database, and records what a pool does to it.
type server struct {
	scenario
	origin time.Time

	mu           sync.Mutex
	dials, holds *rand.Rand // apart, so that every pool meets the same holds
	open         int
	changes      []change

	// The server shares itself equally among the queries that it runs. So one number, progress,
	// says how much work each has had, and the query with the lowest doneAt finishes next.
	running   queries
	progress  float64
	speed     float64 // of progress, since updatedAt
	updatedAt time.Duration
	timer     *time.Timer
}

type query struct {
	doneAt float64 // in the server's progress
	done   chan struct{}
	index  int // in running, or -1
}

// queries is a heap.
type queries []*query

func (q queries) Len() int           { return len(q) }
func (q queries) Less(i, j int) bool { return q[i].doneAt < q[j].doneAt }

func (q queries) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].index, q[j].index = i, j
}

func (q *queries) Push(x any) { *q = append(*q, x.(*query)) } //nolint:forcetypeassert // Only queries are pushed.

func (q *queries) Pop() any {
	last := (*q)[len(*q)-1]
	*q, last.index = (*q)[:len(*q)-1], -1
	return last
}

// A change is a connection opened or closed.
type change struct {
	at     time.Duration
	open   int // afterwards
	closed bool
}

func newServer(s scenario) *server {
	srv := &server{scenario: s, origin: time.Now(), dials: random(s.seed, 1), holds: random(s.seed, 2)}
	srv.timer = time.AfterFunc(math.MaxInt64, func() { srv.update(func() {}) })
	return srv
}

func random(seed, stream uint64) *rand.Rand {
	return rand.New(rand.NewPCG(seed, stream)) //nolint:gosec // The runs must be repeatable.
}

func scale(d time.Duration, factor float64) time.Duration { return time.Duration(float64(d) * factor) }

func (s *server) connect() {
	s.mu.Lock()
	takes := scale(s.dial, 0.75+s.dials.Float64()/2)
	s.mu.Unlock()
	time.Sleep(takes)
	s.record(1)
}

func (s *server) disconnect() { s.record(-1) }

func (s *server) record(delta int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open += delta
	s.changes = append(s.changes, change{time.Since(s.origin), s.open, delta < 0})
}

// draw returns the work of one request, and whether the scheduler spares it.
func (s *server) draw() (work time.Duration, spared bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	mean := s.hold
	if spared = s.sparedShare > 0 && s.holds.Float64() < s.sparedShare; spared {
		mean = s.sparedHold
	}
	if s.spread > 0 {
		return scale(mean, math.Exp(s.spread*s.holds.NormFloat64()-s.spread*s.spread/2)), spared
	}
	return scale(mean, (1+s.holds.ExpFloat64())/2), spared
}

// serve does the work, or drops it when ctx ends.
func (s *server) serve(ctx context.Context, work time.Duration, spared bool) error {
	if spared || len(s.stages) == 0 && s.deadline == 0 {
		time.Sleep(work)
		return nil
	}
	q := &query{done: make(chan struct{})}
	s.update(func() {
		q.doneAt, q.index = s.progress+float64(work), len(s.running)
		heap.Push(&s.running, q)
	})
	select {
	case <-q.done:
		time.Sleep(s.stageAt(time.Since(s.origin)).extra)
		return nil
	case <-ctx.Done():
		s.update(func() {
			if q.index >= 0 {
				heap.Remove(&s.running, q.index)
			}
		})
		return ctx.Err()
	}
}

// update brings the queries up to the present, makes a change to them, and sets the timer for the next to finish.
func (s *server) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Since(s.origin)
	s.progress += s.speed * float64(now-s.updatedAt)
	change()
	for len(s.running) > 0 && s.running[0].doneAt <= s.progress+1 {
		close(s.running[0].done)
		heap.Pop(&s.running)
	}
	s.updatedAt, s.speed = now, 1
	if knee := s.stageAt(now).knee; knee > 0 && len(s.running) > knee {
		crowding := float64(len(s.running)) / float64(knee)
		s.speed = 1 / (crowding * (1 + s.contention*(crowding-1)))
	}
	if len(s.running) > 0 {
		s.timer.Reset(time.Duration(math.Ceil((s.running[0].doneAt - s.progress) / s.speed)))
	}
}
