package breaker

import (
	"slices"
	"time"
)

// A phase is all that a breaker knows at one moment. It never changes once
// published: each method returns the phase that follows, or the receiver if
// nothing changes.
type phase struct {
	state      State
	generation uint64 // counts changes of state, and is never zero

	// While closed:
	streak streak

	// While open:
	heldOpen bool // Set opened it, so time does not move it
	openedAt time.Time

	// While half-open:
	probes    []probe // those yet to report, oldest first
	lastProbe uint64  // the number of the latest one admitted
}

// A streak is a run of failures with no success between them.
type streak struct {
	failures    int
	first, last time.Time
}

// A probe is a caller that a half-open breaker has admitted, to see whether the fault is over.
type probe struct {
	number     uint64
	admittedAt time.Time
}

// enter starts a new generation, which makes every earlier ticket stale.
func (p *phase) enter(state State) *phase {
	return &phase{state: state, generation: max(p.generation+1, 1)}
}

func (p *phase) trip(now time.Time) *phase {
	next := p.enter(Open)
	next.openedAt = now
	return next
}

func (p *phase) halfOpenDue(c *Config) bool {
	return p.state == Open && !p.heldOpen && time.Since(p.openedAt) >= c.OpenFor
}

func (p *phase) set(state State) *phase {
	if state == p.state && (state != Open || p.heldOpen) {
		return p
	}
	next := p.enter(state)
	next.heldOpen = state == Open
	return next
}

// admit adds a probe to a half-open phase, if there is room.
func (p *phase) admit(c *Config) *phase {
	now, live := time.Now(), p.probes
	for len(live) > 0 && now.Sub(live[0].admittedAt) >= c.ProbeTimeout {
		live = live[1:]
	}
	if len(live) >= c.Probes {
		return p
	}
	next := *p
	next.lastProbe++
	next.probes = slices.Concat(live, []probe{{next.lastProbe, now}})
	return &next
}

func (p *phase) report(c *Config, t Ticket, outcome Outcome) *phase {
	switch {
	case t.generation != p.generation:
		return p
	case p.state == HalfOpen:
		return p.endProbe(t.probe, outcome)
	case outcome == Failure:
		return p.extendStreak(c)
	case outcome == Success && p.streak.failures > 0:
		return &phase{generation: p.generation}
	}
	return p
}

// endProbe lets a probe's outcome decide the state. An ignored outcome only frees its place.
func (p *phase) endProbe(number uint64, outcome Outcome) *phase {
	if outcome == Success {
		return p.enter(Closed)
	}
	if outcome == Failure {
		return p.trip(time.Now())
	}
	i := slices.IndexFunc(p.probes, func(pr probe) bool { return pr.number == number })
	if i < 0 {
		return p // it expired or has reported, and its place may be another's by now
	}
	next := *p
	next.probes = slices.Concat(p.probes[:i], p.probes[i+1:])
	return &next
}

func (p *phase) extendStreak(c *Config) *phase {
	now, s := time.Now(), p.streak
	if s.failures == 0 || c.endsStreak(now.Sub(s.last)) {
		s = streak{first: now}
	}
	s.last = now
	if s.failures < c.Failures {
		s.failures++
	}
	if s.failures == c.Failures && now.Sub(s.first) >= c.Window {
		return p.trip(now)
	}
	return &phase{generation: p.generation, streak: s}
}
