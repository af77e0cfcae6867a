package pool

import (
	"context"
	"fmt"
	"slices"

	"github.com/tidemark-pool/tidemark/pool/internal/circuit"
	"github.com/tidemark-pool/tidemark/pool/internal/idle"
	"github.com/tidemark-pool/tidemark/pool/internal/peak"
	"github.com/tidemark-pool/tidemark/pool/internal/setting"
	"github.com/tidemark-pool/tidemark/wm"
)

// This file has the methods by which a user reads or steers the pool as a whole.

// CurrentWatermark returns the pool's present figures. It takes no lock.
func (p *Pool[T]) CurrentWatermark(ctx context.Context) (*wm.Watermark, error) {
	if err := p.gate.checkOpen(ctx); err != nil {
		return nil, err
	}
	now := p.gauges.current()
	return &now, nil
}

// PeakWatermark returns the maximum of each figure since ResetPeak. It misses
// no burst; under concurrent use it may overstate slightly.
func (p *Pool[T]) PeakWatermark(ctx context.Context) (*wm.Watermark, error) {
	if err := p.lockIfOpen(ctx); err != nil {
		return nil, err
	}
	defer p.mu.Unlock()
	now := p.gauges.current()
	highest := new(wm.Watermark)
	p.gauges.userPeak(highest, &now)
	return highest, nil
}

// ResetPeak starts a new period for PeakWatermark.
func (p *Pool[T]) ResetPeak() {
	p.mu.Lock()
	defer p.balanceAndUnlock()
	p.gauges.restartPeak(peak.User)
	p.slots.NoteIdle()
}

// Stats returns the pool's present figures and running totals. It also works after Close.
func (p *Pool[T]) Stats() (s Stats) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.Circuit = p.circuit.State(); s.Circuit == wm.CircuitOpen {
		p.circuit.Sync()
		s.Circuit = p.circuit.State()
	}
	active, loans := p.slots.Census()
	s.Name = p.events.name
	setWatermark(&s.Watermark, active, p.slots.Open()-active, p.queue.Len(), p.limit)
	p.gauges.userPeak(&s.Peak, &s.Watermark)
	s.Opening, s.Closing = p.dials.InFlight(), p.closing
	s.MinIdle, s.MaxCapacity = p.cfg.MinIdle, p.cfg.MaxCapacity
	s.LowMark, s.HighMark = p.controller.lowMark, p.controller.highMark
	s.Dials, s.DialFailures = p.dials.Started(), p.dials.Failures()
	present, usual := p.holds.Times()
	s.PresentHold, s.UsualHold = HoldTimes(present), HoldTimes(usual)
	fillFromQueue(&s, &p.queue)
	p.counters.fill(&s.Totals, loans)
	return s
}

// ResizePool moves the limit within [max(1, MinIdle), MaxCapacity], and returns
// the limit in force. Surplus connections close now if idle, and otherwise on
// release. The limit then stands, whatever its size, until [Pool.ResumeControl].
func (p *Pool[T]) ResizePool(ctx context.Context, newSize int) (int, error) {
	return p.Driver().setLimit(ctx, newSize, true)
}

// ResumeControl hands the limit back to the controller, which moves it on from where
// ResizePool left it. In a pool without a controller the limit stays there.
func (p *Pool[T]) ResumeControl() { p.Driver().resumeControl(true) }

// resize sets the limit. With keepSurplus it only caps the loans, for a limit that may soon rise again:
// connections above it stay open and idle, until expiry or the controller closes them. It needs p.mu.
func (p *Pool[T]) resize(limit int, keepSurplus bool) error {
	if lowest := max(1, p.cfg.MinIdle); limit < lowest || limit > p.cfg.MaxCapacity {
		return fmt.Errorf("pool: the size is %d, and must be from %d (MinIdle, at least 1) to %d (MaxCapacity)", limit, lowest, p.cfg.MaxCapacity)
	}
	p.limit, p.keepsSurplus = limit, keepSurplus
	p.gauges.setLimit(limit)
	p.slots.NoteIdle()
	p.dials.AbandonAllBut(limit - p.slots.Open())
	return nil
}

// DrainIdleConnections closes idle connections, coldest first, until at most
// targetIdle are left, and returns how many. MinIdle is refilled a SweepPeriod later.
func (p *Pool[T]) DrainIdleConnections(ctx context.Context, targetIdle int) (int, error) {
	if err := p.lockIfOpen(ctx); err != nil {
		return 0, err
	}
	defer p.balanceAndUnlock()
	if err := setting.NotNegative("targetIdle", targetIdle); err != nil {
		return 0, fmt.Errorf("pool: %w", err)
	}
	active, _ := p.slots.Census()
	n := p.closeOldest(p.slots.Open()-active-targetIdle, closeSurplus, nil)
	if n > 0 {
		p.dials.PostponeRefill(p.clock.Now())
		p.events.emit(wm.Event{Kind: wm.EventDrain, Reason: fmt.Sprintf("DrainIdleConnections left at most %d idle", targetIdle), Count: n, ByOperator: true})
	}
	return n, nil
}

// CircuitBreakerState returns the breaker's state.
func (p *Pool[T]) CircuitBreakerState(ctx context.Context) (wm.CircuitState, error) {
	if err := p.gate.checkOpen(ctx); err != nil {
		return wm.CircuitClosed, err
	}
	// The lock is needed only to act on a move, or to wait for whoever is doing that.
	if state, synced, _ := p.circuit.Current(); synced && p.gate.has(tripped) == (state != wm.CircuitClosed) {
		return state, nil
	}
	p.mu.Lock()
	defer p.balanceAndUnlock()
	p.circuit.Sync()
	return p.circuit.State(), nil
}

// SetCircuitBreaker moves the breaker along a legal edge: closed to open, open
// to half-open, or half-open to either. Opened this way, it stays open until moved.
func (p *Pool[T]) SetCircuitBreaker(ctx context.Context, state wm.CircuitState) error {
	if err := p.lockIfOpen(ctx); err != nil {
		return err
	}
	defer p.balanceAndUnlock()
	p.circuit.Sync() // a move that the breaker made by itself is not the operator's
	p.settingBreaker = true
	defer func() { p.settingBreaker = false }()
	return p.circuit.Set(state, circuit.ErrOpenedByHand)
}

// breakerMoved is called by the circuit, under p.mu. The gate mirrors the breaker's state,
// so that a closed breaker costs the hot path nothing of its own.
func (p *Pool[T]) breakerMoved(from, to wm.CircuitState, cause error) {
	p.circuitAt = p.sequence.next()
	p.gate.set(tripped, to != wm.CircuitClosed)
	for s := range p.slots.Occupied {
		s.Mark(idle.StaleOutcome)
	}
	event := wm.Event{Kind: wm.EventBreaker, From: from, State: to, Reason: fmt.Sprintf("the breaker went from %v to %v", from, to), ByOperator: p.settingBreaker}
	if to == wm.CircuitOpen {
		event.Err = cause
		p.counters.refused.Add(int64(p.queue.FailAll(p.gauges.newError(ErrCircuitOpen, cause))))
	}
	p.events.emit(event)
}

// Reset closes every connection but leaves the pool open: idle ones now, the
// others when they come back. It is for a change that concerns them all, such
// as a failover.
func (p *Pool[T]) Reset() {
	p.mu.Lock()
	defer p.balanceAndUnlock()
	if !p.gate.has(closed) {
		p.events.emit(wm.Event{Kind: wm.EventReset, Reason: "Reset is replacing every connection", Count: p.slots.Open(), ByOperator: true})
	}
	p.closeAll()
}

// Recheck pings every idle connection in the background, and closes those that
// do not answer. None is lent during its ping. Rounds keep 250 ms apart. The
// pool does this by itself after Fail, a failed ping and a suspension; call it
// on other signs of trouble. It needs Config.Ping.
func (p *Pool[T]) Recheck() {
	p.mu.Lock()
	defer p.balanceAndUnlock()
	p.recheckIdle(p.clock.Now())
}

// Ready waits until the pool's minimum is open, or one connection if it has none, and the
// breaker is not open. It dials what is missing, and keeps trying while dials fail. It is for
// start-up and for readiness probes: it borrows nothing, so a busy pool is ready at once.
//
// If ctx ends first, the error wraps the context's and says what was wrong, with the last
// dial error if there is one. A closed pool gives [ErrClosed].
func (p *Pool[T]) Ready(ctx context.Context) error {
	return awaitReady(ctx, func() (obstacle, err error) {
		if err := p.lockIfOpen(ctx); err != nil {
			return nil, err
		}
		defer p.balanceAndUnlock()
		p.circuit.Sync()
		if state, _, cause := p.circuit.Current(); state == wm.CircuitOpen {
			return p.gauges.newError(ErrCircuitOpen, cause), nil
		}
		p.closeOldest(p.slots.Open(), closeExpired, isMarkedForClose) // these only take up room
		open, want := countAlive(&p.slots), min(max(1, p.cfg.MinConns, p.cfg.MinIdle), p.limit)
		if open >= want {
			return nil, nil
		}
		for now := p.clock.Now(); now-p.dialLog.last >= readyDialPause && open+p.dials.InFlight() < want; {
			if p.dialAhead(now) == nil {
				break
			}
		}
		return tooFewOpen(open, want, p.dials.Err()), nil
	})
}

// Inspector returns the means to see who holds the pool's connections, and why it is in trouble.
func (p *Pool[T]) Inspector() *Inspector {
	return &Inspector{name: p.events.name, events: &p.env.events, tracer: &p.tracer, inspect: func(maxHolders int) Inspection {
		p.mu.Lock()
		now := p.clock.Now()
		in := Inspection{Pinned: p.controller.pinned.Load(), HeldOpen: p.circuit.HeldOpen(), StacksFor: p.tracer.timeLeft(now)}
		in.LongestWait = longestWait(&p.queue, now)
		p.dialLog.fill(&in, now)
		loans := loansOut(&p.slots, now)
		p.mu.Unlock()
		in.LoanAges = sortByAge(loans, now)
		in.Holders = oldestHolders(loans, maxHolders, now, p.cfg.BackendPID)
		return in
	}}
}

// AcquireIdle lends every idle connection that Prepare accepts, for a caller's
// own checks. It neither waits nor pings, and is not counted in [Stats].
func (p *Pool[T]) AcquireIdle(ctx context.Context) []Lease[T] {
	var taken []Lease[T]
	p.mu.Lock()
	for s, loan := p.takeUnmarked(); s != nil; s, loan = p.takeUnmarked() {
		taken = append(taken, newLease(s, loan))
		p.counters.unlent.Add(1)
	}
	p.balanceAndUnlock()
	if p.cfg.Prepare == nil {
		return taken
	}

	var kept []Lease[T]
	defer func() {
		// Anything left means that Prepare panicked, and the caller gets nothing.
		if len(taken) > 0 {
			taken[0].Destroy()
			for _, l := range slices.Concat(kept, taken[1:]) {
				p.returnUnlent(l)
			}
		}
	}()
	for ; len(taken) > 0; taken = taken[1:] {
		if keep, err := p.cfg.Prepare(ctx, taken[0].value); keep && err == nil {
			kept = append(kept, taken[0])
		} else {
			taken[0].Destroy()
		}
	}
	return kept
}
