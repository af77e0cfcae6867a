package wm_test

import (
	"testing"

	"github.com/tidemark-pool/tidemark/wm"
)

var (
	noMoves = []wm.CircuitState{}
	opened  = []wm.CircuitState{wm.CircuitOpen}
)

func TestTripIsOffByDefault(t *testing.T) {
	control(t, rich, wm.Bounds{MaxConns: 10}, wm.Config{}, func(r *rig) {
		r.edit(func() { r.timeouts = 1000 })
		for range 10 {
			r.load(0, 200*ms)
			r.load(1000, 200*ms)
		}
		r.load(1000, minute)
		r.want("moves", r.moves(), noMoves)
	})
}

func TestTripOpensPausesProbesAndCloses(t *testing.T) {
	control(t, plain, wm.Bounds{MaxConns: 10}, wm.Config{TripOnQueue: true}, func(r *rig) {
		r.load(11, 4900*ms)
		r.want("moves before TripAfter", r.moves(), noMoves)
		r.load(11, second)
		r.want("moves in the pause", r.moves(), opened)
		r.load(11, 6*second)
		r.want("moves while the overload lasts", r.moves(), []wm.CircuitState{wm.CircuitHalfOpen, wm.CircuitOpen})
		r.load(5, minute)
		r.want("moves after it", r.moves(), []wm.CircuitState{wm.CircuitHalfOpen, wm.CircuitClosed})
	})
}

func TestTripWaitsUntilThePoolCanGrowNoMore(t *testing.T) {
	control(t, rich, wm.Bounds{MaxConns: 4, MaxCapacity: 200}, wm.Config{TripOnQueue: true}, func(r *rig) {
		r.load(1000, 25*second)
		r.want("limit at the first trip", r.take(wm.EventBreaker)[0].Watermark.MaxConnections, 200)
	})
}

func TestTripOnTimeoutsNeedsAFullPoolThatCompletesAlmostNothing(t *testing.T) {
	for name, c := range map[string]struct {
		timeouts int64 // against 200 completions
		moves    []wm.CircuitState
	}{"none": {0, noMoves}, "ten times its capacity": {2000, noMoves}, "almost all": {25000, opened}} {
		control(t, rich, wm.Bounds{MaxConns: 10}, wm.Config{TripOnTimeouts: true}, func(r *rig) {
			r.edit(func() { r.timeouts = c.timeouts })
			r.load(100, 5500*ms)
			r.want(name, r.moves(), c.moves)
		})
	}
	control(t, rich, wm.Bounds{MaxConns: 10}, wm.Config{TripOnTimeouts: true}, func(r *rig) {
		for range 60 {
			r.edit(func() { r.window.Timeouts += 1000 })
			r.load(2, second)
		}
		r.want("callers whose deadlines passed before they asked", r.moves(), noMoves)
	})
}

func TestATripOnTimeoutsEndsOnceLoansEndAgain(t *testing.T) {
	control(t, rich, wm.Bounds{MaxConns: 10}, wm.Config{TripOnTimeouts: true}, func(r *rig) {
		r.edit(func() { r.timeouts, r.throughput = 10, bestAt(0) })
		r.load(100, 7*second)
		r.want("moves while nothing ends", r.moves(), []wm.CircuitState{wm.CircuitOpen, wm.CircuitHalfOpen})
		r.edit(func() { r.discards = 1 })
		r.load(100, 200*ms)
		r.want("moves", r.moves(), []wm.CircuitState{wm.CircuitClosed})
	})
}

func TestTripOnSpikeTellsAJumpFromAClimb(t *testing.T) {
	control(t, plain, wm.Bounds{MaxConns: 10}, wm.Config{TripOnSpike: 5}, func(r *rig) {
		for demand := range 100 {
			r.load(demand, 100*ms)
		}
		r.load(1, second)
		r.load(49, second)
		r.load(1, second)
		r.want("moves", r.moves(), noMoves)
		r.load(50, 200*ms)
		r.want("moves", r.moves(), opened)
	})
}

func TestTripOnSwingsCountsOnlyThoseCloseTogether(t *testing.T) {
	control(t, plain, wm.Bounds{MaxConns: 10}, wm.Config{TripOnSwings: 3}, func(r *rig) {
		for range 10 {
			r.load(20, 2*second)
			r.load(1, 4*second)
		}
		r.want("moves", r.moves(), noMoves)
		for range 3 {
			r.load(20, 300*ms)
			r.load(1, 300*ms)
		}
		r.want("moves", r.moves(), opened)
	})
}

func TestABreakerThatSomeoneElseOpenedStaysOpen(t *testing.T) {
	control(t, plain, wm.Bounds{MaxConns: 10}, wm.Config{TripOnQueue: true}, func(r *rig) {
		r.edit(func() { r.circuit = wm.CircuitOpen })
		r.load(100, minute)
		r.want("moves", r.moves(), noMoves)
	})
	control(t, rich, wm.Bounds{MaxConns: 10}, wm.Config{TripOnQueue: true}, func(r *rig) {
		r.load(100, 5500*ms)
		r.edit(func() { r.window.HeldOpen = true })
		r.load(100, minute)
		r.want("moves when an operator took over a trip", r.moves(), opened)
	})
}
