package policy

import (
	"math"
	"time"

	"github.com/tidemark-pool/tidemark/wm"
)

// A script deals out the bytes of an input as choices, and zeros once it is spent.
type script []byte

func (s *script) upTo(n int) int {
	if len(*s) == 0 {
		return 0
	}
	b := int((*s)[0])
	*s = (*s)[1:]
	return b % (n + 1)
}

func oneOf[T any](s *script, choices ...T) T { return choices[s.upTo(len(choices)-1)] }

func (s *script) bounds() wm.Bounds {
	maxConns := 1 + s.upTo(60)
	return wm.Bounds{
		MaxConns: maxConns, MaxCapacity: maxConns + s.upTo(200),
		MinIdle: s.upTo(1) * s.upTo(maxConns), MinConns: s.upTo(1) * s.upTo(maxConns),
	}
}

// config sets every period that the checks use, so that they need not know the defaults.
func (s *script) config() wm.Config {
	period := func() time.Duration {
		return oneOf(s, time.Second, 1, 100*time.Millisecond, 3*time.Second, 30*time.Second)
	}
	high := 2 + s.upTo(98)
	cfg := wm.Config{
		HighMark: float64(high), LowMark: float64(1 + s.upTo(high-2)), FallbackPercent: float64(s.upTo(100)),
		Interval: oneOf(s, 100*time.Millisecond, time.Second, 5*time.Second), ShrinkStep: 1 + s.upTo(5),
		Sustain: period(), GrowCooldown: oneOf(s, period(), period(), period(), math.MaxInt64), UnusedFor: period(),
		ShrinkCooldown: period(), StablePeriod: period(), TripAfter: period(), TripPause: period(),
		TripOnTimeouts: s.upTo(2) == 1, TripOnQueue: s.upTo(4) == 1,
		TripOnSpike: oneOf(s, 0, 0, 0, 1.5), TripOnSwings: oneOf(s, 0, 0, 0, 2),
	}
	if s.upTo(1) == 0 {
		cfg.StepPercent = float64(s.upTo(100))
	} else {
		cfg.StepCount = s.upTo(255)
	}
	return cfg
}

// A world is a pool as figures, with the load on it and whoever else steers it.
type world struct {
	bounds              wm.Bounds
	now                 time.Time
	limit, open, active int
	demand, best        int
	circuit             wm.CircuitState
	window              wm.Window
	deaf                bool // to the policy's actions
}

// disturb makes one change to the world.
func (w *world) disturb(s *script) {
	switch s.upTo(11) {
	case 0, 1, 2:
		w.demand = s.upTo(255) * s.upTo(2)
	case 3:
		w.demand = s.upTo(w.open)
	case 4:
		w.best = s.upTo(100)
	case 5:
		lowest := max(1, w.bounds.MinIdle)
		w.limit = oneOf(s, w.bounds.MaxConns, lowest+s.upTo(w.bounds.MaxCapacity-lowest))
		w.window.Pinned, w.open = s.upTo(1) == 1, min(w.open, w.limit) // an operator may resume control at once
	case 6:
		w.circuit = oneOf(s, wm.CircuitClosed, wm.CircuitClosed, wm.CircuitOpen)
		w.window.HeldOpen = w.circuit == wm.CircuitOpen
	case 7:
		w.deaf = s.upTo(2) == 1
	case 8:
		w.window.DialFailures++
		w.window.Discards += int64(s.upTo(255))
	case 9:
		w.open, w.active = s.upTo(w.open), 0
	case 10:
		w.now = w.now.Add(oneOf(s, time.Minute, time.Hour, 1000*time.Hour))
	case 11:
		w.window.Peak.ActiveConnections = s.upTo(w.open)
	}
}

func (w *world) sample(after time.Duration) wm.Sample {
	w.now = w.now.Add(after)
	demand := w.demand
	if w.circuit == wm.CircuitOpen {
		demand = 0
	}
	// A surplus retires slowly, so utilisation can be over 100%.
	w.active = min(demand, max(w.limit, w.active-2))
	w.open = max(w.active, w.open) // the policy's own limit closes nothing
	waiting := demand - w.active
	w.window.Completions += int64(200 * float64(min(w.active, w.best)) * after.Seconds())
	w.window.Timeouts += int64(waiting)
	window := w.window
	w.window.Peak = wm.Watermark{}
	window.Peak.ActiveConnections = max(window.Peak.ActiveConnections, w.active)
	return wm.Sample{Circuit: w.circuit, Window: window, Current: wm.Watermark{
		ActiveConnections: w.active, IdleConnections: w.open - w.active, WaitingRequests: waiting, MaxConnections: w.limit,
	}}
}

func (w *world) obey(a wm.Action) {
	switch {
	case w.deaf:
	case a.Kind == wm.EventWarm:
		w.open += a.Count
	case a.Kind == wm.EventDrain:
		w.open -= a.Count
	case a.Kind == wm.EventResize:
		w.limit = a.Count
	case a.Kind == wm.EventBreaker:
		w.circuit = a.State
	}
}
