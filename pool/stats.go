package pool

import (
	"time"

	uberatomic "go.uber.org/atomic"

	"github.com/tidemark-pool/tidemark/wm"
)

// Stats is a snapshot of a pool.
type Stats struct {
	Name string
	// The present figures. A connection under a background check counts as idle,
	// one inside AfterRelease as active.
	wm.Watermark
	// Peak is what PeakWatermark would return.
	Peak wm.Watermark
	// Opening and Closing connections are neither active nor idle.
	Opening, Closing int
	Circuit          wm.CircuitState

	// The settings that give the figures their meaning. The marks are in percent,
	// and zero without the controller.
	MinIdle, MaxCapacity int
	LowMark, HighMark    float64

	Totals
}

// Totals count from the pool's start.
type Totals struct {
	// Acquires counts loans, with those that a ping or Prepare then rejected.
	Acquires int64
	// AcquireTime is the time that they took. For those that did not wait it is
	// estimated from samples.
	AcquireTime time.Duration
	// Waits counts the acquires that succeeded after queueing, for WaitTime in all.
	Waits    int64
	WaitTime time.Duration

	Canceled int64 // calls whose context was cancelled
	Timeouts int64 // calls that got ErrTimeout
	Shed     int64 // calls that left the queue after being passed over
	Rejected int64 // calls that got ErrQueueFull
	Refused  int64 // calls that got ErrCircuitOpen

	Dials         int64 // begun
	DialFailures  int64
	ClosedExpired int64 // for MaxLifetime
	ClosedUnused  int64 // for MaxIdleTime, or by the controller
	ClosedBroken  int64 // after Fail, a failed ping or a hang-up
	Leaks         int64
}

// A costSample estimates the time spent in acquires that did not wait, since
// timing each would cost more than the acquire.
type costSample struct {
	each    uberatomic.Duration
	covered int64 // guarded by Pool.mu, like total
	total   time.Duration
}

// Stats returns the pool's present figures and running totals. It also works after Close.
func (p *Pool[T]) Stats() Stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.circuit.state == wm.CircuitOpen {
		p.syncCircuit(nil)
	}
	now := p.watermark()
	s := Stats{
		Name:        p.cfg.Name,
		Watermark:   now,
		Peak:        p.peak(now),
		Opening:     len(p.dialer.inFlight),
		Closing:     p.closing,
		Circuit:     p.circuit.state,
		MinIdle:     p.cfg.MinIdle,
		MaxCapacity: p.cfg.MaxCapacity,
		Totals:      p.totals,
	}
	if !p.cfg.DisableController {
		s.LowMark, s.HighMark = p.cfg.Controller.Marks()
	}
	s.Acquires, s.Canceled = p.acquires(), p.canceled.Value()
	if prompt := s.Acquires - s.Waits; prompt > p.cost.covered {
		p.cost.total += time.Duration(prompt-p.cost.covered) * p.cost.each.Load()
		p.cost.covered = prompt
	}
	s.AcquireTime = s.WaitTime + p.cost.total
	return s
}

// acquires adds up the generations, which is how the hot path counts for free.
func (p *Pool[T]) acquires() int64 {
	var loans uint64
	for _, s := range p.slots {
		loans += s.load().generation()
	}
	return int64(loans) - p.unlent
}
