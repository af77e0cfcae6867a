package policy

import (
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/wm"
)

func seeded(seed uint64) []byte {
	r, input := rand.New(rand.NewPCG(seed, 0)), make([]byte, 200) //nolint:gosec // The inputs must be repeatable.
	for i := range input {
		input[i] = byte(r.Uint32() >> 24)
	}
	return input
}

func FuzzPolicy(f *testing.F) {
	for seed := range uint64(8) {
		f.Add(seeded(seed))
	}
	f.Fuzz(func(t *testing.T, input []byte) { play(t, input[:min(len(input), 400)]) })
}

func TestPolicyKeepsItsBoundsAndComesToRest(t *testing.T) {
	seen := map[wm.EventKind]bool{}
	for seed := range uint64(300) {
		for kind := range play(t, seeded(seed)) {
			seen[kind] = true
		}
	}
	if len(seen) != 6 {
		t.Errorf("the inputs reached only these actions: %v", seen)
	}
}

// A referee runs a policy in a world, and checks each of its decisions.
type referee struct {
	world
	t      *testing.T
	policy *wm.Policy
	cfg    wm.Config
	state  wm.State
	last   map[wm.EventKind]time.Time

	record   int       // the highest limit so far
	raised   time.Time // when the policy last set a record
	sawQueue bool
}

// play returns when each kind of action was last taken.
func play(t *testing.T, s script) map[wm.EventKind]time.Time {
	t.Helper()
	bounds, cfg := s.bounds(), s.config()
	policy, err := wm.NewPolicy(bounds, cfg)
	if err != nil {
		t.Fatal(err)
	}
	r := referee{t: t, policy: policy, cfg: cfg, last: map[wm.EventKind]time.Time{}}
	r.world = world{bounds: bounds, now: time.Unix(0, 0), limit: bounds.MaxConns, best: 20}
	for len(s) > 0 {
		r.disturb(&s)
		spacing := oneOf(&s, cfg.Interval, cfg.Interval, 0, time.Second)
		for range 1 + s.upTo(60) {
			r.decide(spacing)
		}
	}

	r.demand, r.deaf = 0, false
	loadEnded := r.now
	for next := r.decide(cfg.Interval); next > 0; next = r.decide(next) {
		r.check(r.now.Sub(loadEnded) < 6*time.Hour, "never comes to rest")
	}
	r.check(r.open <= max(bounds.MinIdle, bounds.MinConns), "rests above the minimums")
	r.check(r.limit == bounds.MaxConns || r.window.Pinned, "rests with a raised limit")
	r.check(r.circuit == wm.CircuitClosed || r.window.HeldOpen, "rests with its own trip in force")
	return r.last
}

func (r *referee) check(holds bool, complaint string) {
	if !holds {
		r.t.Fatalf("the policy %s\nworld: %+v\nconfig: %+v", complaint, r.world, r.cfg)
	}
}

func (r *referee) decide(after time.Duration) time.Duration {
	sample := r.sample(after)
	r.record = max(r.record, r.limit, r.bounds.MaxConns)
	r.sawQueue = r.sawQueue || sample.Current.WaitingRequests > 0
	state, decision := r.policy.Decide(r.state, sample, r.now)
	if len(decision.Actions) > 0 {
		stateAgain, again := r.policy.Decide(r.state, sample, r.now)
		r.check(reflect.DeepEqual(state, stateAgain) && reflect.DeepEqual(decision, again), "is not pure")
	}
	r.check(decision.Next >= 0 && (decision.Next == r.cfg.Interval || r.active == 0), "looks away from a pool in use")
	r.state = state
	for _, a := range decision.Actions {
		r.judge(a, sample.Window.Peak.ActiveConnections)
		r.last[a.Kind] = r.now
		r.obey(a)
	}
	return decision.Next
}

func (r *referee) rested(since time.Time, cooldown time.Duration) bool {
	return since.IsZero() || r.now.Sub(since) >= cooldown
}

func (r *referee) judge(a wm.Action, busiest int) {
	r.check(a.Reason != "", "gives no reason")
	switch a.Kind {
	case wm.EventWarm:
		r.check(a.Count >= 1 && a.Count <= max(5, r.open), "warms by a step out of bounds")
		r.check(r.open+a.Count <= r.limit || r.deaf, "warms past the limit")
		r.check(busiest >= 1 && r.open < r.cfg.WarmSize(busiest), "warms under the high mark")
		r.check(r.circuit == wm.CircuitClosed, "warms through the breaker")
		r.check(r.rested(r.last[a.Kind], r.cfg.GrowCooldown), "warms too soon")
	case wm.EventDrain:
		left := r.open - a.Count
		r.check(a.Count >= 1 && a.Count <= r.cfg.ShrinkStep, "closes a step out of bounds")
		r.check(left-r.active >= r.bounds.MinIdle && left >= r.bounds.MinConns, "closes below a minimum")
		r.check(left >= min(r.limit, r.cfg.WarmSize(busiest)), "closes what Warm would open")
		r.check(r.rested(r.last[a.Kind], r.cfg.ShrinkCooldown), "closes too soon")
	case wm.EventResize:
		r.check(a.Count >= max(min(2, r.bounds.MaxConns), r.bounds.MinIdle) && a.Count <= r.bounds.MaxCapacity, "sets a limit out of bounds")
		r.check(!r.window.Pinned, "overrules an operator's limit")
		r.check(a.Count >= min(r.bounds.MaxConns, r.limit) || r.sawQueue, "goes below MaxConns, though nobody has waited")
		// A swing goes back to limits that the pool has had, so only a new record is bound by a step that the user set.
		if a.Count > r.record && !r.deaf {
			r.check(r.cfg.StepCount == 0 || a.Count <= r.record+r.cfg.StepCount+1, "grows by more than a step")
			r.check(r.cfg.StepCount == 0 || r.rested(r.raised, min(r.cfg.GrowCooldown, time.Hour)), "grows too soon")
			r.raised = r.now
		}
		r.record = max(r.record, a.Count)
	case wm.EventBreaker:
		legal := r.circuit == wm.CircuitHalfOpen || a.State == r.circuit+1
		r.check(legal && a.State != r.circuit, "moves the breaker along no edge")
		r.check(!r.window.HeldOpen, "overrules an operator's breaker")
		r.check(r.cfg.TripOnTimeouts || r.cfg.TripOnQueue || r.cfg.TripOnSpike > 0 || r.cfg.TripOnSwings > 0, "trips with Trip off")
	default:
	}
}
