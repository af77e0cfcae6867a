package sim

import (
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
	busy, open   int
	changes      []change
}

// A change is a connection opened or closed.
type change struct {
	at     time.Duration
	open   int // afterwards
	closed bool
}

func newServer(s scenario) *server {
	return &server{scenario: s, origin: time.Now(), dials: random(s.seed, 1), holds: random(s.seed, 2)}
}

func random(seed, stream uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, stream)) }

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

// draw returns the work of one request: half of it fixed, and half exponential.
func (s *server) draw() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return scale(s.hold, (1+s.holds.ExpFloat64())/2)
}

// serve does the work. Past the best number at once, requests share the server and get in each other's way.
func (s *server) serve(work time.Duration) {
	s.mu.Lock()
	s.busy++
	if s.best > 0 && s.busy > s.best {
		crowding := float64(s.busy) / float64(s.best)
		work = scale(work, crowding*(1+s.contention*(crowding-1)))
	}
	s.mu.Unlock()
	time.Sleep(work)
	s.mu.Lock()
	s.busy--
	s.mu.Unlock()
}
