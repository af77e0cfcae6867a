package wm

import (
	"cmp"
	"fmt"
	"math"
	"time"
)

// A Policy holds the rules: Warm, Grow, Shrink, Fall back and Trip. It reads no
// clock and touches no pool.
type Policy struct {
	cfg    Config
	bounds Bounds
}

// NewPolicy returns the policy for a pool of the given bounds. Its error names the field at fault.
func NewPolicy(bounds Bounds, cfg Config) (*Policy, error) {
	bounds.MaxCapacity = cmp.Or(bounds.MaxCapacity, bounds.MaxConns)
	if err := cmp.Or(bounds.validate(), cfg.Validate()); err != nil {
		return nil, err
	}
	return &Policy{cfg: cfg.withDefaults(), bounds: bounds}, nil
}

// A Sample is one look at a pool.
type Sample struct {
	Current Watermark
	Circuit CircuitState
	// Window may be zero, for a pool that is no [Sampler].
	Window Window
}

// State is all that a [Policy] remembers. It is a plain value, and starts as zero.
type State struct {
	last   history
	zone   zoneState
	warm   warmState
	grow   growState
	shrink shrinkState
	trip   tripState
}

// A Decision is what to do now, and when to look again.
type Decision struct {
	Actions []Action
	// Next is Interval while the pool is in use. For an unused pool it is longer,
	// or zero if nothing is left to do: then look again as soon as a connection is taken.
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
	t := turn{Policy: p, State: state, Sample: sample, now: now}
	t.observe()
	t.markCrossings()
	t.applyTrip()
	t.applyGrow()
	t.applyWarm()
	t.applyShrink()
	return t.State, Decision{Actions: t.actions, Next: t.next()}
}

// history is what the last sample said.
type history struct {
	at       time.Time
	window   Window
	limit    int
	asked    int  // the limit that the last decision asked for, if any
	foreign  bool // someone else moved the limit
	failedAt time.Time
}

// A turn is the scratch space of one Decide.
type turn struct {
	*Policy
	State
	Sample
	now     time.Time
	actions []Action

	elapsed             time.Duration // since the last sample
	completed, timedOut int64         // likewise
	busiest             int           // the most connections in use, likewise
	limit               int
	size                int  // open and opening
	pinned              bool // the limit is an operator's
}

func (t *turn) observe() {
	last, w := &t.last, t.Window
	t.limit = max(1, t.Current.MaxConnections)
	t.size = t.open() + w.Opening
	t.busiest = max(t.Current.ActiveConnections, w.Peak.ActiveConnections)
	if !last.at.IsZero() {
		t.elapsed = t.now.Sub(last.at)
		t.completed = max(0, w.Completions-last.window.Completions)
		t.timedOut = max(0, w.Timeouts-last.window.Timeouts)
	}
	if w.DialFailures > last.window.DialFailures {
		last.failedAt = t.now
	}
	// A pool that is no Sampler shows an operator's hand only as a limit that nobody here asked for.
	if t.limit == t.bounds.MaxConns || t.limit != last.limit {
		last.foreign = t.limit != t.bounds.MaxConns && t.limit != last.asked
	}
	t.pinned = w.Pinned || last.foreign
	last.at, last.window, last.limit, last.asked = t.now, w, t.limit, 0
}

func (t *turn) open() int { return t.Current.ActiveConnections + t.Current.IdleConnections }

func (t *turn) next() time.Duration {
	switch {
	case t.busiest > 0 || t.Current.WaitingRequests > 0 || t.trip.phase != untripped || t.zone.settled != lowZone:
		return t.cfg.Interval
	case t.nothingToShrink():
		return 0
	default:
		return max(t.cfg.Interval, t.untilShrink())
	}
}

func (t *turn) act(kind EventKind, count int, format string, args ...any) {
	t.actions = append(t.actions, Action{Kind: kind, Count: count, Reason: fmt.Sprintf(format, args...)})
}

func (t *turn) resize(limit int, format string, args ...any) {
	t.last.asked = limit
	t.act(EventResize, limit, format, args...)
}

// since returns the time from then to now; for what never happened, the longest there is.
func (t *turn) since(then time.Time) time.Duration {
	if then.IsZero() {
		return math.MaxInt64
	}
	return t.now.Sub(then)
}

// step returns how many connections Warm and Grow add at a time.
func (t *turn) step() int {
	return min(cmp.Or(t.cfg.StepCount, share(t.cfg.StepPercent, t.limit)), max(5, t.open()))
}

func (t *turn) atHighMark(of int) bool { return float64(t.busiest)*100 >= t.cfg.HighMark*float64(of) }

func (t *turn) atLowMark(active, of int) bool {
	return float64(active)*100 <= t.cfg.LowMark*float64(of)
}

// share returns a percentage of n, rounded up.
func share(percent float64, n int) int { return int(math.Ceil(percent * float64(n) / 100)) }

// times multiplies a setting, which may be huge to mean never, without overflow.
func times(n int, d time.Duration) time.Duration {
	return min(d, math.MaxInt64/time.Duration(n)) * time.Duration(n)
}
