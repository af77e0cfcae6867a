package pool

import (
	"context"
	"fmt"

	"github.com/tidemark-pool/tidemark/wm"
)

// peaks keeps the maxima for two readers who reset them at different times.
type peaks struct {
	waiting          int // since the last fold, like Pool.peakOut and Pool.peakIdle
	user, controller wm.Watermark
}

// watermark returns the present figures. p.mu is held.
func (p *Pool[T]) watermark() wm.Watermark {
	active := p.active()
	return measure(active, int(p.open.Load())-active, p.queue.length, p.limit)
}

func measure(active, idle, waiting, limit int) wm.Watermark {
	return wm.Watermark{
		ActiveConnections:  active,
		IdleConnections:    idle,
		WaitingRequests:    waiting,
		MaxConnections:     limit,
		UtilizationPercent: float64(active) / float64(limit) * 100,
	}
}

// foldPeaks moves the running maxima into both readers' peaks, and restarts
// them from the present. Zeroing comes first: a loan made just after the
// present was read would otherwise be wiped out.
func (p *Pool[T]) foldPeaks() {
	recent := p.recentPeak(p.peakOut.Swap(0), p.peakIdle.Swap(0))
	p.noteIdle()
	raise(&p.peakOut, p.out.Load())
	recent = higher(recent, p.recentPeak(p.peakOut.Load(), p.peakIdle.Load()))
	p.peaks.waiting = p.queue.length
	p.peaks.user = higher(p.peaks.user, recent)
	p.peaks.controller = higher(p.peaks.controller, recent)
}

func (p *Pool[T]) recentPeak(active, idle int32) wm.Watermark {
	return measure(min(int(active), len(p.slots)), min(int(idle), len(p.slots)), p.peaks.waiting, p.limit)
}

// peak returns the maxima since ResetPeak, given the present figures.
func (p *Pool[T]) peak(now wm.Watermark) wm.Watermark {
	return higher(higher(p.peaks.user, now), p.recentPeak(p.peakOut.Load(), p.peakIdle.Load()))
}

func higher(a, b wm.Watermark) wm.Watermark {
	return wm.Watermark{
		ActiveConnections:  max(a.ActiveConnections, b.ActiveConnections),
		IdleConnections:    max(a.IdleConnections, b.IdleConnections),
		WaitingRequests:    max(a.WaitingRequests, b.WaitingRequests),
		MaxConnections:     max(a.MaxConnections, b.MaxConnections),
		UtilizationPercent: max(a.UtilizationPercent, b.UtilizationPercent),
	}
}

// CurrentWatermark returns the pool's present figures.
func (p *Pool[T]) CurrentWatermark(ctx context.Context) (*wm.Watermark, error) {
	if err := p.enter(ctx); err != nil {
		return nil, err
	}
	defer p.mu.Unlock()
	now := p.watermark()
	return &now, nil
}

// PeakWatermark returns the maximum of each figure since ResetPeak. It misses
// no burst; under concurrent use it may overstate slightly.
func (p *Pool[T]) PeakWatermark(ctx context.Context) (*wm.Watermark, error) {
	if err := p.enter(ctx); err != nil {
		return nil, err
	}
	defer p.mu.Unlock()
	peak := p.peak(p.watermark())
	return &peak, nil
}

// ResetPeak starts a new period for PeakWatermark.
func (p *Pool[T]) ResetPeak() {
	p.mu.Lock()
	defer p.unlock()
	p.foldPeaks()
	p.peaks.user = wm.Watermark{}
}

// ResizePool moves the limit within [max(1, MinIdle), MaxCapacity], and returns
// the limit in force. Surplus connections close now if idle, and otherwise on
// release. The controller leaves the limit alone until it is set back to MaxConns.
func (p *Pool[T]) ResizePool(ctx context.Context, newSize int) (int, error) {
	if err := p.enter(ctx); err != nil {
		return 0, err
	}
	defer p.unlock()
	from := p.limit
	if err := p.resize(newSize); err != nil {
		return p.limit, err
	}
	p.pinned = newSize != p.cfg.MaxConns
	if newSize != from {
		p.emit(wm.Event{Kind: wm.EventResize, Reason: fmt.Sprintf("ResizePool moved the limit from %d", from), Count: newSize})
	}
	return newSize, nil
}

func (p *Pool[T]) resize(limit int) error {
	if lowest := max(1, p.cfg.MinIdle); limit < lowest || limit > p.cfg.MaxCapacity {
		return fmt.Errorf("pool: size %d is outside %d (1 or MinIdle) to %d (MaxCapacity)", limit, lowest, p.cfg.MaxCapacity)
	}
	p.foldPeaks() // utilisation so far is a share of the old limit
	p.limit = limit
	dials := p.dialer.inFlight
	for _, d := range dials[min(len(dials), max(0, limit-int(p.open.Load()))):] {
		d.abandon()
	}
	return nil
}

// DrainIdleConnections closes idle connections, coldest first, until at most
// targetIdle are left, and returns how many. MinIdle is refilled a SweepPeriod later.
func (p *Pool[T]) DrainIdleConnections(ctx context.Context, targetIdle int) (int, error) {
	if err := p.enter(ctx); err != nil {
		return 0, err
	}
	defer p.unlock()
	if targetIdle < 0 {
		return 0, fmt.Errorf("pool: targetIdle is %d, and must not be negative", targetIdle)
	}
	n := p.retireColdest(p.watermark().IdleConnections-targetIdle, closeSurplus, nil)
	if n > 0 {
		p.postponeRefill()
		p.emit(wm.Event{Kind: wm.EventDrain, Reason: fmt.Sprintf("DrainIdleConnections left at most %d", targetIdle), Count: n})
	}
	return n, nil
}
