package pool

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/puzpuzpuz/xsync/v3"
	uberatomic "go.uber.org/atomic"

	"github.com/tidemark-pool/tidemark/internal/notify"
	"github.com/tidemark-pool/tidemark/pool/internal/hangup"
	"github.com/tidemark-pool/tidemark/wm"
)

// A Pool lends connections of type T. All its methods are safe for concurrent use.
type Pool[T any] struct {
	// All that the hot path reads.
	gate      gateWord
	last      hint[T]
	pingAfter time.Duration // zero if Acquire need not read the clock
	clock     clock
	hints     []hintRow[T]
	_         [cacheLine]byte

	// Written, without the lock, when a hint misses.
	stack      idleStack[T]
	out        atomic.Int32
	open       atomic.Int32 // changes under mu only
	peakOut    atomic.Int32
	peakIdle   atomic.Int32
	alertAbove atomic.Int32 // the value of out beyond which a loan must wake maintenance
	spreader   spreader
	_          [cacheLine]byte

	cfg       Config[T]
	alive     context.Context // cfg.Background, until Close
	end       context.CancelFunc
	env       *environment
	observers atomic.Pointer[[]*Observer]
	canceled  *xsync.Counter
	cost      costSample
	pingTakes uberatomic.Duration // a moving average over pings that worked
	waiters   sync.Pool

	// mu guards all below, and is never held while a caller's code runs.
	mu        sync.Mutex
	limit     int
	pinned    bool       // an operator set the limit
	slots     []*slot[T] // all made so far
	vacancies []*slot[T]
	closing   int
	returning int    // inside AfterRelease
	sequence  uint64 // orders arrivals, dials, resets and breaker moves
	queue     queue[T]
	dialer    dialer[T]
	renewal   renewal[T]
	upkeep    upkeep
	circuit   circuit
	control   control
	peaks     peaks
	totals    Totals
	unlent    int64 // generations that were not acquires
	share     *share[T]
	awaiting  []signal // calls of Shutdown
}

// An environment is what the pools of a Group have in common.
type environment struct {
	events  *notify.Notifier[wm.Event]
	hangups hangup.Watcher
}

// Managed is what every front end offers to operators and to metrics.
type Managed interface {
	wm.PoolWatermarker
	// ResetPeak starts a new period for PeakWatermark.
	ResetPeak()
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
	p, err := build(cfg, newEnvironment(cfg))
	if err != nil {
		return nil, err
	}
	p.rebalance()
	return p, nil
}

func newEnvironment[T any](cfg Config[T]) *environment {
	dropReport := func(count int, reason string) wm.Event {
		return wm.Event{Kind: wm.EventDropped, Time: time.Now(), Reason: reason, Count: count}
	}
	return &environment{events: notify.New(cfg.Logger, dropReport, cfg.OnEvent)}
}

// build makes a pool from a resolved Config. It does nothing until the first rebalance.
func build[T any](cfg Config[T], env *environment) (*Pool[T], error) {
	p := &Pool[T]{
		cfg:      cfg,
		env:      env,
		clock:    newClock(),
		limit:    cfg.MaxConns,
		canceled: xsync.NewCounter(),
	}
	p.alive, p.end = context.WithCancel(cfg.Background)
	if cfg.PingAfter > 0 {
		p.pingAfter = max(cfg.PingAfter, cfg.Heartbeat)
	}
	p.stack.slots = make([]*slot[T], cfg.MaxCapacity)
	p.alertAbove.Store(noAlert)
	p.gate.set(prepares, cfg.Prepare != nil || cfg.ShouldPing != nil)
	p.gate.set(restores, cfg.AfterRelease != nil || cfg.ShouldPing != nil)
	p.gate.set(watched, cfg.LeakThreshold > 0)
	p.gate.set(sampling, true)
	p.queue.lifo, p.queue.holds.trialGap = cfg.LIFO, firstTrialGap
	p.dialer.pacer.ring = p.paced
	p.initHints()
	p.initUpkeep()
	if err := p.initCircuit(); err != nil {
		return nil, err
	}
	if err := p.initControl(); err != nil {
		return nil, err
	}
	return p, nil
}

// unlock ends every critical section that may have changed what is due.
func (p *Pool[T]) unlock() {
	p.balance(p.clock.now())
	p.mu.Unlock()
}

func (p *Pool[T]) rebalance() {
	p.mu.Lock()
	p.unlock()
}

// balance does whatever the pool's state calls for. So no event needs wake-up
// logic of its own: it changes the state and calls this. p.mu is held.
func (p *Pool[T]) balance(now instant) {
	// Each gate flag is raised before the search that relies on it: see publish.
	p.gate.set(surplus, p.excess() > 0)
	if p.gate.has(surplus) {
		p.retireColdest(p.excess(), closeSurplus, nil)
		p.gate.set(surplus, p.excess() > 0)
	}
	p.serveQueue(now)
	if p.gate.has(closed) {
		p.finishClosing()
	} else {
		p.startDials(now)
		p.wakeController(now) // after refill has set the alert, so that no loan slips between
		p.scheduleUpkeep(now)
	}
	p.share.settle()
}

// size counts the connections that are open, opening or closing.
func (p *Pool[T]) size() int { return int(p.open.Load()) + len(p.dialer.inFlight) + p.closing }

// excess counts the open connections that must go as soon as they are free.
func (p *Pool[T]) excess() int { return max(int(p.open.Load())-p.limit, p.share.owed()) }

func (p *Pool[T]) next() uint64 {
	p.sequence++
	return p.sequence
}

// enter begins a method of the watermark contract. Unless it fails, p.mu is held.
func (p *Pool[T]) enter(ctx context.Context) error {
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
