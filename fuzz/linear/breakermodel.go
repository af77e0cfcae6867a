package linear

import (
	"math/bits"
	"time"

	"github.com/tidemark-pool/tidemark/breaker"
)

const maxPasses = 31

// breakerState is the documented breaker, for one caller at a time. It has no
// generations: it lists the passes that still count.
type breakerState struct {
	cfg   *breaker.Config
	now   int64
	state breaker.State

	valid      uint32 // a bit for each pass given since the last change of state
	probing    uint32 // those of them that take up a probe's place
	admittedAt [maxPasses + 1]int64

	failures    int
	first, last int64
	timed       bool // open, and will turn half-open
	openedAt    int64
}

func (s *breakerState) since(t int64) time.Duration { return time.Duration(s.now - t) }

func (s *breakerState) enter(state breaker.State) {
	*s = breakerState{cfg: s.cfg, now: s.now, state: state}
}

func (s *breakerState) trip() {
	s.enter(breaker.Open)
	s.timed, s.openedAt = true, s.now
}

func (s *breakerState) passTime(now int64) {
	s.now = now
	if s.timed && s.since(s.openedAt) >= s.cfg.OpenFor {
		s.enter(breaker.HalfOpen)
	}
	for pass := range s.admittedAt {
		if s.since(s.admittedAt[pass]) >= s.cfg.ProbeTimeout {
			s.probing &^= 1 << pass
		}
	}
	if s.since(s.last) > max(10*time.Second, 5*s.cfg.Window) {
		s.failures = 0
	}
}

func (s *breakerState) allow(pass uint32) bool {
	if s.state == breaker.Open || bits.OnesCount32(s.probing) == s.cfg.Probes {
		return false
	}
	s.valid |= 1 << pass
	if s.state == breaker.HalfOpen {
		s.probing |= 1 << pass
		s.admittedAt[pass] = s.now
	}
	return true
}

func (s *breakerState) report(pass uint32, outcome breaker.Outcome) {
	switch {
	case s.valid&(1<<pass) == 0:
	case outcome == breaker.Ignored:
		s.probing &^= 1 << pass
	case s.state == breaker.HalfOpen && outcome == breaker.Success:
		s.enter(breaker.Closed)
	case s.state == breaker.HalfOpen:
		s.trip()
	case outcome == breaker.Success:
		s.failures = 0
	default:
		if s.failures++; s.failures == 1 {
			s.first = s.now
		}
		s.last = s.now
		if s.failures >= s.cfg.Failures && s.since(s.first) >= s.cfg.Window {
			s.trip()
		}
	}
}

func (s *breakerState) set(to breaker.State) bool {
	switch [...]breaker.State{s.state, to} {
	case [...]breaker.State{breaker.Closed, breaker.HalfOpen}, [...]breaker.State{breaker.Open, breaker.Closed}:
		return false
	case [...]breaker.State{to, to}:
		s.timed = false
	default:
		s.enter(to)
	}
	return true
}
