package wm

import (
	"cmp"
	"fmt"
	"time"
)

// A Policy holds the rules: Warm, Grow, Relieve, Shrink, Fall back and Trip. It reads no
// clock and touches no pool.
type Policy struct {
	cfg        Config
	bounds     Bounds
	stepWasSet bool // by the user, so that it bounds every rise of the limit
}

// NewPolicy returns the policy for a pool of the given bounds. Its error names the field at fault.
func NewPolicy(bounds Bounds, cfg Config) (*Policy, error) {
	bounds.MaxCapacity = cmp.Or(bounds.MaxCapacity, bounds.MaxConns)
	if err := cmp.Or(bounds.validate(), cfg.Validate()); err != nil {
		return nil, err
	}
	return &Policy{cfg: cfg.withDefaults(), bounds: bounds, stepWasSet: cfg.StepCount > 0 || cfg.StepPercent > 0}, nil
}

// A Sample is a pool's state at one time.
type Sample struct {
	Current Watermark
	Circuit CircuitState
	// Window may be zero, for a pool that is not a [Sampler].
	Window Window
}

// State is all that a [Policy] remembers. It is a plain value, and starts as zero.
type State struct {
	history  history
	marks    marksRule
	trip     tripRule
	holds    holdTracker
	grow     growRule
	relieve  relieveRule
	warm     warmRule
	fallBack fallBackRule
	shrink   shrinkRule
}

// A Decision is what to do now, and when to sample again.
type Decision struct {
	Actions []Action
	// Next is Interval while the pool is in use. For an unused pool it is longer,
	// or zero if nothing is left to do: then sample again as soon as a connection is taken.
	Next time.Duration
}

// An Action is one thing to do, named by the event that will report it.
type Action struct {
	// Kind is EventWarm, EventResize, EventDrain or EventBreaker; or EventHighMark
	// or EventLowMark, which ask only for the event.
	Kind   EventKind
	Count  int          // the connections to dial or close, or the new limit
	State  CircuitState // for EventBreaker
	Reason string
}

// Decide returns the next state and what to do, given a sample taken at now.
// Samples may come at any spacing, but in order. An action need not succeed:
// the next sample shows what became of it.
func (p *Policy) Decide(state State, sample Sample, now time.Time) (State, Decision) {
	// Each rule changes only its own state. All that one needs of another passes through here.
	o := state.history.observe(p, sample, now)
	var todo plan
	state.marks.apply(&o, &todo)
	state.trip.apply(&o, &todo, state.canGrow(&o))

	admitting, sameSizeFor := state.trip.admitting(&o), state.shrink.sameSizeFor(&o)
	state.moveLimit(&o, &todo, admitting, sameSizeFor)
	state.warm.apply(&o, &todo, admitting, sameSizeFor)

	demand, grew := state.shrink.observe(&o)
	state.shrink.apply(&o, &todo, state.fallBack.apply(&o, demand, grew), state.relieve.active)

	return state, Decision{Actions: todo.actions, Next: state.untilNextSample(&o, todo.newLimit != 0)}
}

// moveLimit gives the limit to one rule at a time: to Grow, or to Relieve while there is a queue that Grow cannot end.
func (s *State) moveLimit(o *observation, todo *plan, admitting bool, sameSizeFor time.Duration) {
	s.holds.observe(o, s.relieve.active)
	switch {
	case o.pinned:
		s.grow, s.relieve = growRule{lastStep: s.grow.lastStep}, relieveRule{}
		return
	case s.relieve.active:
	case o.limit < o.bounds.MaxConns:
		todo.resize(o, o.bounds.MaxConns, "no overload was found, so the limit returns to MaxConns")
	case o.limit > o.highest:
		todo.resize(o, o.highest, "most connections are closed after use instead of released, so the limit returns to MaxConns")
	case admitting:
		if from, stuck := s.grow.apply(o, todo, &s.holds, sameSizeFor); stuck {
			s.relieve.start(o, from, &s.grow, &s.holds)
		}
	}
	// A trip pauses the search and does not end it. Otherwise a breaker that trips often would keep restarting it.
	if s.relieve.active && s.trip.phase != paused {
		s.grow = growRule{lastStep: o.now}
		s.relieve.apply(o, todo, &s.holds)
	}
}

// canGrow says whether a higher limit may yet end a queue.
func (s *State) canGrow(o *observation) bool {
	return !o.pinned && o.limit < o.highest && (!s.relieve.active || s.relieve.search.mayEndQueue(o))
}

// untilNextSample returns [Decision.Next].
func (s *State) untilNextSample(o *observation, resized bool) time.Duration {
	switch {
	case o.peakActive > 0 || o.Current.WaitingRequests > 0 || s.trip.inProgress() || s.relieve.active || !s.marks.reportedLow():
		return o.cfg.Interval
	case o.atMinimum() && !resized:
		return 0
	default:
		return max(o.cfg.Interval, s.shrink.untilNextStep(o))
	}
}

// A plan collects the actions of one decision, in order.
type plan struct {
	actions  []Action
	newLimit int // the limit that an action asks for, or zero
}

func (p *plan) add(kind EventKind, count int, reason string, args ...any) {
	p.actions = append(p.actions, Action{Kind: kind, Count: count, Reason: fmt.Sprintf(reason, args...)})
}

// resize does nothing if the pool has that limit already.
func (p *plan) resize(o *observation, limit int, reason string, args ...any) {
	if limit != o.limit {
		p.newLimit = limit
		p.add(EventResize, limit, reason, args...)
	}
}

func (p *plan) moveBreaker(to CircuitState, reason string) {
	p.actions = append(p.actions, Action{Kind: EventBreaker, State: to, Reason: reason})
}
