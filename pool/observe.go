package pool

import (
	"slices"
	"time"

	"github.com/tidemark-pool/tidemark/wm"
)

// An Observer is told how long things took, for histograms. Its functions run
// on the goroutine that did the thing, and must be quick. Any may be nil.
type Observer struct {
	// Acquired gets the time that a caller waited, for a connection or its ping; mostly zero.
	Acquired func(waited time.Duration)
	// Released gets the time from an acquire to the end of its lease.
	Released func(held time.Duration)
	// Dialed gets the time that a successful dial took.
	Dialed func(took time.Duration)
}

// Observe reports timings to o until stop is called. A pool without observers
// takes none.
func (p *Pool[T]) Observe(o Observer) (stop func()) { return observe(o, p.editObservers) }

func observe(o Observer, editAll func(func([]*Observer) []*Observer)) (stop func()) {
	editAll(func(all []*Observer) []*Observer { return append(all, &o) })
	return func() {
		editAll(func(all []*Observer) []*Observer {
			return slices.DeleteFunc(all, func(other *Observer) bool { return other == &o })
		})
	}
}

func (p *Pool[T]) editObservers(edit func([]*Observer) []*Observer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	all := edit(slices.Clone(p.observing()))
	p.observers.Store(&all)
	p.gate.set(watched, len(all) > 0 || p.cfg.LeakThreshold > 0)
}

func (p *Pool[T]) observing() []*Observer {
	if all := p.observers.Load(); all != nil {
		return *all
	}
	return nil
}

// beginLoan tells the observers of a loan.
func (p *Pool[T]) beginLoan(c *call, l Lease[T], now instant) {
	var waited time.Duration
	if c.arrived != 0 {
		waited = now - c.arrived
	}
	for _, o := range p.observing() {
		l.slot.lentAt, l.slot.timedOf = now, l.word.generation()
		if o.Acquired != nil {
			o.Acquired(waited)
		}
	}
}

// endLoan returns the length of the loan that was just seized, if it was timed.
func (p *Pool[T]) endLoan(s *slot[T]) (held time.Duration, timed bool) {
	if s.timedOf != s.load().generation() {
		return 0, false
	}
	return p.clock.now() - s.lentAt, true
}

func (p *Pool[T]) observeRelease(held time.Duration) {
	for _, o := range p.observing() {
		if o.Released != nil {
			o.Released(held)
		}
	}
}

func (p *Pool[T]) observeDial(took time.Duration) {
	for _, o := range p.observing() {
		if o.Dialed != nil {
			o.Dialed(took)
		}
	}
}

// emit fills in what all events have, and does not wait for the listener. p.mu is held.
func (p *Pool[T]) emit(e wm.Event) {
	e.Time, e.Pool, e.Watermark = time.Now(), p.cfg.Name, p.watermark()
	p.env.events.Emit(e)
}
