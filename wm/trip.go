package wm

import (
	"fmt"
	"time"
)

// Acquires "keep timing out" when at least one in this many does.
const timeoutsOneIn = 10

// A tripPhase is how far a trip of the controller's own has come. It never
// moves a breaker that something else opened.
type tripPhase int

const (
	untripped tripPhase = iota
	paused
	probing
)

type tripState struct {
	phase tripPhase
	moved time.Time
	signs
}

// signs are the evidence gathered since the breaker last opened.
type signs struct {
	queue               spell
	timeouts            spell
	timedOut, completed int64 // during that spell
	calm                bool  // the last sample was under the high mark
	wasLow              bool  // since the last swing
	swings              int
	firstSwing          time.Time
}

// admitting says whether the breaker is closed, and stays so.
func (t *turn) admitting() bool { return t.Circuit == CircuitClosed && t.trip.phase == untripped }

func (t *turn) applyTrip() {
	s := &t.trip
	switch {
	case t.Window.HeldOpen, t.Circuit == CircuitClosed, t.Circuit == CircuitOpen && s.phase == probing:
		s.phase = untripped
	case t.Circuit == CircuitHalfOpen && s.phase == paused:
		s.phase, s.moved = probing, t.now
	}
	switch {
	case t.Circuit == CircuitOpen:
		s.signs = signs{}
		if s.phase == paused && t.since(s.moved) >= t.cfg.TripPause {
			s.moved = t.now // if the breaker is found open again, it gets another pause
			t.move(CircuitHalfOpen, "the pause after an overload is over")
		}
	case t.Circuit == CircuitHalfOpen && s.phase == untripped:
	default:
		if reason := t.overload(); reason != "" {
			s.phase, s.moved, s.signs = paused, t.now, signs{}
			t.move(CircuitOpen, reason)
		} else if s.phase == probing && t.since(s.moved) >= t.cfg.TripAfter && t.Current.WaitingRequests == 0 {
			// For a pool whose probes do not close the breaker by themselves.
			t.move(CircuitClosed, "the overload has not come back")
		}
	}
}

func (t *turn) move(to CircuitState, reason string) {
	t.actions = append(t.actions, Action{Kind: EventBreaker, State: to, Reason: reason})
}

// overload returns the reason to trip, if there is one.
func (t *turn) overload() string {
	s, cfg := &t.trip, &t.cfg
	waiting := max(t.Current.WaitingRequests, t.Window.Peak.WaitingRequests)
	demand := t.busiest + waiting
	full := waiting > 0 && t.atHighMark(t.limit)
	stuck := full && !t.canGrow()

	queued := s.queue.lasted(stuck && t.Current.WaitingRequests > 0, t.now, cfg.TripAfter)
	timingOut := t.keepsTimingOut(stuck)
	spiked := s.calm && float64(demand) >= cfg.TripOnSpike*float64(t.bounds.MaxCapacity)
	s.calm = waiting == 0 && !t.atHighMark(t.limit)
	t.countSwings(full, t.atLowMark(demand, t.limit))

	switch {
	case cfg.TripOnTimeouts && timingOut:
		return fmt.Sprintf("acquires have kept timing out for %v at a limit of %d", cfg.TripAfter, t.limit)
	case cfg.TripOnQueue && queued:
		return fmt.Sprintf("a queue has stood for %v at a limit of %d", cfg.TripAfter, t.limit)
	case cfg.TripOnSpike > 0 && spiked:
		return fmt.Sprintf("demand leapt to %d, against a capacity of %d", demand, t.bounds.MaxCapacity)
	case cfg.TripOnSwings > 0 && s.swings >= cfg.TripOnSwings:
		return fmt.Sprintf("demand swung from the low mark to a queue %d times within %v", s.swings, cfg.TripAfter)
	}
	return ""
}

// keepsTimingOut judges periods that begin and end with a timeout.
func (t *turn) keepsTimingOut(stuck bool) bool {
	s := &t.trip
	if !stuck {
		s.timeouts = spell{}
	}
	if s.timeouts.began.IsZero() {
		s.timedOut, s.completed = 0, 0
	}
	s.timedOut += t.timedOut
	s.completed += t.completed
	if t.timedOut == 0 || !s.timeouts.lasted(stuck, t.now, t.cfg.TripAfter) {
		return false
	}
	s.timeouts = spell{}
	return s.timedOut*timeoutsOneIn >= s.timedOut+s.completed
}

func (t *turn) countSwings(full, low bool) {
	s := &t.trip
	if t.since(s.firstSwing) > t.cfg.TripAfter {
		s.swings = 0
	}
	if full && s.wasLow {
		if s.swings++; s.swings == 1 {
			s.firstSwing = t.now
		}
	}
	s.wasLow = low || s.wasLow && !full
}
