package pool_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/wm"
)

// trippedByAQueue returns a pool whose controller has just opened the breaker, and its breaker's events.
func trippedByAQueue(t *testing.T) (p *pool.Pool[int], moves func() []wm.CircuitState) {
	t.Helper()
	var states []wm.CircuitState
	p, err := pool.New(pool.Config[int]{
		Dial:     func(context.Context) (int, error) { return 1, nil },
		Close:    func(int) error { return nil },
		MaxConns: 1, Controller: wm.Config{TripOnQueue: true}, Logger: slog.New(slog.DiscardHandler),
		OnEvent: func(e wm.Event) {
			if e.Kind == wm.EventBreaker {
				states = append(states, e.State)
			}
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	held, err := p.Acquire(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer held.Release()
	if _, err := p.Acquire(t.Context()); !errors.Is(err, pool.ErrCircuitOpen) || !strings.Contains(err.Error(), "callers have been queueing for 5s") {
		t.Fatalf("the waiter got %v, want an open breaker and why", err)
	}
	return p, func() []wm.CircuitState { synctest.Wait(); return states }
}

func TestTheControllersTripEndsWithoutTrafficAndIsReportedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, moves := trippedByAQueue(t)
		time.Sleep(time.Minute)
		if want := []wm.CircuitState{wm.CircuitOpen, wm.CircuitHalfOpen, wm.CircuitClosed}; !slices.Equal(moves(), want) {
			t.Errorf("the breaker's events were %v, want %v", moves(), want)
		}
	})
}

func TestAnOperatorCanTakeOverTheControllersTrip(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, moves := trippedByAQueue(t)
		if err := p.SetCircuitBreaker(t.Context(), wm.CircuitOpen); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Minute)
		if state := p.Stats().Circuit; state != wm.CircuitOpen || len(moves()) != 1 {
			t.Errorf("the breaker is %v after %v", state, moves())
		}
	})
}

func TestTheControllerDoesNotTripABreakerThatIsSwitchedOff(t *testing.T) {
	bubble(t, config{MaxConns: 1, DisableBreaker: true, Controller: wm.Config{TripOnQueue: true}}, behaviour{}, func(r *rig) {
		held := r.take()
		time.AfterFunc(time.Minute, held.Release)
		r.take().Release()
		r.equal("moves and errors", len(r.eventsOf(wm.EventBreaker))+len(r.eventsOf(wm.EventError)), 0)
	})
}

func TestResumeControlDuringTheLastStepBeforeRestIsNotLost(t *testing.T) {
	for nth, resumed := int32(1), true; resumed; nth++ {
		bubble(t, config{MaxConns: 4, MaxCapacity: 16, Controller: controlled}, behaviour{}, func(r *rig) {
			var samples atomic.Int32
			r.must(r.AfterEachSample(func() {
				if samples.Add(1) == nth {
					r.ResumeControl()
				}
			}))
			r.resize(16)
			r.take().Release()
			r.pass(10 * time.Minute)
			if resumed = len(r.eventsOf(wm.EventResume)) == 1; resumed || nth == 1 {
				r.equal("limit", r.Stats().MaxConnections, 4)
			}
		})
	}
}
