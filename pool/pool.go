package pool

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/circuit"
	"github.com/tidemark-pool/tidemark/pool/internal/clock"
	"github.com/tidemark-pool/tidemark/pool/internal/dialplan"
	"github.com/tidemark-pool/tidemark/pool/internal/expiry"
	"github.com/tidemark-pool/tidemark/pool/internal/holds"
	"github.com/tidemark-pool/tidemark/pool/internal/idle"
	"github.com/tidemark-pool/tidemark/pool/internal/quota"
	"github.com/tidemark-pool/tidemark/pool/internal/waitq"
	"github.com/tidemark-pool/tidemark/wm"
)

// A Pool lends connections of type T. All its methods are safe for concurrent use.
type Pool[T any] struct {
	// The hot path reads only these and the start of slots, which share a cache line.
	gate      gate
	pingAfter time.Duration // zero if Acquire need not read the clock
	clock     clock.Clock
	slots     idle.Set[slotData[T]]

	// These need no lock.
	cfg       *Config[T] // the routes of a group share one, so each has its own dial, and its name in events
	dial      func(context.Context) (T, error)
	env       *environment
	events    reporter
	gauges    gauges[T]
	loanCap   loanCap[T]
	counters  counters
	holds     holds.Sampler
	observers observers
	pinger    pinger[T]
	returning returning[idle.Slot[slotData[T]]]
	tracer    tracer

	// mu guards the rest, and the bookkeeping of each connection. It is never held while
	// a user's code runs. The parts say which of their methods can do without it.
	mu         sync.Mutex
	limit      int
	closing    int // connections inside Config.Close
	cleanups   int // calls of DriverControls.CleanUp that are running
	sequence   sequence
	queue      waitq.Queue[Lease[T]]
	dials      dialplan.Planner
	dialAlarm  clock.Alarm
	dialLog    dialLog
	renewals   expiry.Renewals[*connInfo[T]]
	schedule   expiry.Schedule
	tickAlarm  clock.Alarm
	checks     checks[T]
	circuit    circuit.Circuit
	circuitAt  uint64 // when the breaker last moved, in sequence
	controller controller[T]
	share      quota.Share
	shutdowns  []clock.Signal // calls of Shutdown that are waiting

	suspendedFor error // see DriverControls.Suspend

	keepsSurplus   bool // connections above the limit stay open: see resize
	settingBreaker bool // the breaker's present move is an operator's
}

// A sequence numbers the arrivals of waiters, the starts of dials, resets and the breaker's
// moves. The clock cannot say which came first, since two readings may be equal.
type sequence uint64

func (s *sequence) next() uint64 {
	*s++
	return uint64(*s)
}

// Managed is what every front end offers to operators and to metrics.
type Managed interface {
	wm.PoolWatermarker
	// ResetPeak starts a new period for PeakWatermark.
	ResetPeak()
	// ResumeControl hands a limit that ResizePool set back to the controller.
	ResumeControl()
	// Stats returns the pool's present figures and running totals.
	Stats() Stats
	// Observe reports timings to o until stop is called.
	Observe(o Observer) (stop func())
}

var _ Managed = (*Pool[struct{}])(nil)

// New returns a pool, and starts to open its minimum in the background. Its
// error names the field of cfg that is wrong.
func New[T any](cfg Config[T]) (*Pool[T], error) {
	cfg, err := cfg.resolved()
	if err != nil {
		return nil, err
	}
	p, err := build(&cfg, cfg.Name, cfg.Dial, newEnvironment(cfg))
	if err != nil {
		return nil, err
	}
	p.rebalance()
	return p, nil
}

// build makes a pool from a resolved Config. It does nothing until the first rebalance.
func build[T any](cfg *Config[T], name string, dial func(context.Context) (T, error), env *environment) (*Pool[T], error) {
	p := &Pool[T]{cfg: cfg, dial: dial, env: env, clock: env.clock, limit: cfg.MaxConns, share: quota.Unlimited}
	if cfg.PingAfter > 0 {
		p.pingAfter = max(cfg.PingAfter, cfg.Heartbeat)
	}
	p.gate.set(acquireHooks, cfg.Prepare != nil || cfg.ShouldPing != nil)
	p.gate.set(releaseHooks, cfg.AfterRelease != nil || cfg.ShouldPing != nil)
	p.startSampling()

	_, highMark := cfg.Controller.Marks()
	p.loanCap = loanCap[T]{&p.gauges, &p.gate, highMark}
	p.returning.run, p.returning.gate = p.runAfterRelease, &p.gate
	p.slots.Init(cfg.MaxCapacity, p.rebalance)
	p.queue.LIFO, p.queue.ShareTurns, p.queue.MaxWaiters = cfg.LIFO, cfg.ShareTurns, cfg.MaxWaiters
	p.queue.Requests = &env.requests
	p.gauges.init(&p.slots, &p.queue, cfg.MaxConns)
	p.events = reporter{name: name, env: env, watermark: p.gauges.current}
	p.observers.init(&p.gate)
	p.tracer.init(&p.gate, &p.clock, cfg.LeakThreshold > 0)
	p.pinger.init(cfg, &p.events, &p.clock)

	p.dials.Config = dialplan.Config{
		MinConns: cfg.MinConns, MinIdle: cfg.MinIdle, RefillPause: cfg.SweepPeriod,
		WaitOutErrors: cfg.AcquireTimeout > 0, UserTimeout: cfg.DialTimeout > 0 && cfg.DialTimeout != clock.Never,
		ForDatabaseSQL: cfg.ShareTurns,
	}
	p.dialAlarm.Func = func() {
		p.mu.Lock()
		defer p.balanceAndUnlock()
		p.dialAlarm.Clear()
	}
	p.schedule = expiry.NewSchedule(expiry.Config{
		SweepPeriod: cfg.SweepPeriod, MaxIdleTime: cfg.MaxIdleTime, Heartbeat: cfg.Heartbeat, LeakThreshold: cfg.LeakThreshold,
		PingAfter: p.pingAfter,
	}, p.clock.Now())
	p.tickAlarm.Func = p.tick

	listener := circuit.Listener{Moved: p.breakerMoved, FailureStreak: func(on bool) { p.gate.set(failureStreak, on) }}
	if err := p.circuit.Init(cfg.Breaker, !cfg.DisableBreaker, cfg.AcquireTimeout, listener); err != nil {
		return nil, fmt.Errorf("pool: Breaker: %w", err)
	}
	if err := p.controller.init(p); err != nil {
		return nil, fmt.Errorf("pool: Controller: %w", err)
	}
	return p, nil
}

// balance does whatever the pool's state calls for: it closes a surplus, serves waiters,
// starts dials and sets timers. So no event needs wake-up logic of its own. It changes
// the state under p.mu, and calls this before it unlocks.
func (p *Pool[T]) balance(now clock.Instant) {
	// Each gate flag is raised before the search that relies on it: see publish.
	excess := p.excess()
	if p.gate.set(surplus, excess > 0); excess > 0 {
		p.closeOldest(excess, closeSurplus, nil)
		p.gate.set(surplus, p.excess() > 0)
	}
	p.gate.set(capped, p.keepsSurplus && p.room() < 0)
	for p.serveNext(now) {
	}
	if p.suspendedFor != nil && p.queue.Len() > 0 {
		p.counters.unconnected += int64(p.queue.FailAll(p.gauges.newError(errDialFailed, p.suspendedFor)))
	}
	if !p.gate.has(closed) {
		p.dialForQueue(now)
		p.renew(now)
		p.refill(now)
		p.controller.wake(now) // after refill has set the alert, so that no loan slips between the two
		p.scheduleTick(now)
	} else if p.size()+p.cleanups == 0 {
		for _, s := range p.shutdowns {
			s.Notify()
		}
		p.shutdowns = nil
	}
	p.share.EndBalance()
}

// balanceAndUnlock ends every critical section that may have changed what is due.
func (p *Pool[T]) balanceAndUnlock() {
	p.balance(p.clock.Now())
	p.mu.Unlock()
}

func (p *Pool[T]) rebalance() {
	p.mu.Lock()
	p.balanceAndUnlock()
}

// size counts the connections that are open, opening or closing. It needs p.mu.
func (p *Pool[T]) size() int { return p.slots.Open() + p.dials.InFlight() + p.closing }

// room is how many more dials the limit allows. It needs p.mu.
func (p *Pool[T]) room() int { return p.limit - p.size() }

// excess counts the open connections that must be closed as soon as they are free, because
// the limit fell or another route needs their room. It needs p.mu.
func (p *Pool[T]) excess() int {
	if p.keepsSurplus {
		return p.share.Owed()
	}
	return max(p.slots.Open()-p.limit, p.share.Owed())
}

// lockIfOpen begins a method of the watermark contract. Unless it fails, p.mu is held.
func (p *Pool[T]) lockIfOpen(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	p.mu.Lock()
	if p.gate.has(closed) {
		p.mu.Unlock()
		return ErrClosed
	}
	return nil
}

// Close fails the waiters and all later calls, and returns once every
// connection has come back and been closed. It can be called again.
func (p *Pool[T]) Close() {
	_ = p.Shutdown(context.Background()) // fails only when its context ends
}

// Shutdown is Close with a deadline. If ctx ends first it returns a
// [*ShutdownError], and what is still out is closed when it comes back.
func (p *Pool[T]) Shutdown(ctx context.Context) error {
	empty := clock.NewSignal()
	p.mu.Lock()
	p.beginClose()
	p.shutdowns = append(p.shutdowns, empty)
	p.balanceAndUnlock()
	if empty.Wait(ctx.Done()) {
		return nil
	}

	cause := ctx.Err()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.shutdowns = slices.DeleteFunc(p.shutdowns, func(s clock.Signal) bool { return s == empty })
	if p.size()+p.cleanups == 0 {
		return nil
	}
	active, _ := p.slots.Census()
	err := &ShutdownError{Out: active, Pending: p.size() + p.cleanups - active, cause: cause}
	for t := range tracesOfLoans(&p.slots) {
		err.Holders = append(err.Holders, t.describe(p.clock.Now()))
	}
	return err
}

// beginClose needs p.mu. An Acquire that passed the gate before it was closed still
// cannot get a connection afterwards, because every one is marked for closing.
func (p *Pool[T]) beginClose() {
	if !p.gate.set(closed, true) {
		return
	}
	p.queue.FailAll(p.gauges.newError(ErrClosed, nil))
	p.closeAll()
	p.pinger.stop()
	p.returning.dismiss()
	p.dials.AbandonAllBut(0)
	p.slots.AlertAbove(idle.NoAlert)
	p.dialAlarm.Clear()
	p.tickAlarm.Clear()
	p.controller.alarm.Clear()
}
