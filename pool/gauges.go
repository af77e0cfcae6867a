package pool

import (
	"sync/atomic"

	"github.com/tidemark-pool/tidemark/pool/internal/idle"
	"github.com/tidemark-pool/tidemark/pool/internal/peak"
	"github.com/tidemark-pool/tidemark/pool/internal/waitq"
	"github.com/tidemark-pool/tidemark/wm"
)

// gauges turns the atomic counters of a pool's slots and queue into watermarks. It takes no
// lock and makes no pass over the slots. The figures are read one after another, so under
// concurrent use they may be from slightly different moments.
type gauges[T any] struct {
	slots *idle.Set[slotData[T]]
	queue *waitq.Queue[Lease[T]]
	limit atomic.Int32

	// earlier holds each reader's peaks from before the limit last changed, or nil. They are
	// kept apart because utilisation is a share of the limit of the time.
	earlier [peak.Readers]atomic.Pointer[wm.Watermark]
}

func (g *gauges[T]) init(slots *idle.Set[slotData[T]], queue *waitq.Queue[Lease[T]], limit int) {
	g.slots, g.queue = slots, queue
	g.limit.Store(int32(limit))
}

func (g *gauges[T]) current() wm.Watermark {
	active := g.slots.Active()
	return newWatermark(active, max(0, g.slots.Open()-active), g.queue.Waiting(), int(g.limit.Load()))
}

// newError returns one of the pool's own errors, with the present figures.
func (g *gauges[T]) newError(kind, cause error) error {
	return &Error{Watermark: g.current(), kind: kind, cause: cause}
}

// peak returns the maxima of a reader's period so far, given the present figures.
func (g *gauges[T]) peak(r peak.Reader, active, idle, waiting int) wm.Watermark {
	// The counts may overstate, but there were never more connections than there are slots.
	most := len(g.slots.Slots())
	w := newWatermark(
		min(max(active, g.slots.PeakActive.Load(r)), most),
		min(max(idle, g.slots.PeakIdle.Load(r)), most),
		max(waiting, g.queue.PeakWaiting.Load(r)),
		int(g.limit.Load()))
	if earlier := g.earlier[r].Load(); earlier != nil {
		return higher(w, *earlier)
	}
	return w
}

// restartPeak begins a new period for a reader, and returns the maxima of the one that ends.
func (g *gauges[T]) restartPeak(r peak.Reader) wm.Watermark {
	active := g.slots.PeakActive.Restart(r, g.slots.Active)
	idle := g.slots.PeakIdle.Restart(r, func() int { return g.slots.Open() - g.slots.Active() })
	waiting := g.queue.PeakWaiting.Restart(r, g.queue.Waiting)
	most := len(g.slots.Slots())
	w := newWatermark(min(active, most), min(idle, most), waiting, int(g.limit.Load()))
	if earlier := g.earlier[r].Swap(nil); earlier != nil {
		return higher(w, *earlier)
	}
	return w
}

// sawUse reports whether any connection has been in use during a reader's period.
func (g *gauges[T]) sawUse(r peak.Reader) bool {
	if g.slots.PeakActive.Load(r) > 0 {
		return true
	}
	earlier := g.earlier[r].Load()
	return earlier != nil && earlier.ActiveConnections > 0
}

// setLimit needs the pool's lock.
func (g *gauges[T]) setLimit(limit int) {
	for r := range peak.Reader(peak.Readers) {
		sofar := g.restartPeak(r)
		g.earlier[r].Store(&sofar)
	}
	g.limit.Store(int32(limit))
}

func newWatermark(active, idle, waiting, limit int) wm.Watermark {
	return wm.Watermark{
		ActiveConnections:  active,
		IdleConnections:    idle,
		WaitingRequests:    waiting,
		MaxConnections:     limit,
		UtilizationPercent: float64(active) / float64(limit) * 100,
	}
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
