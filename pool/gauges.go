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

func (g *gauges[T]) current() (w wm.Watermark) {
	active := g.slots.Active()
	setWatermark(&w, active, max(0, g.slots.Open()-active), g.queue.Waiting(), int(g.limit.Load()))
	return w
}

// newError returns one of the pool's own errors, with the present figures.
func (g *gauges[T]) newError(kind, cause error) error {
	return &Error{Watermark: g.current(), kind: kind, cause: cause}
}

// userPeak sets w to the maxima since ResetPeak, given the present figures.
func (g *gauges[T]) userPeak(w, now *wm.Watermark) {
	g.setPeak(w, g.earlier[peak.User].Load(),
		max(now.ActiveConnections, g.slots.PeakActive.Load(peak.User)),
		max(now.IdleConnections, g.slots.PeakIdle.Load(peak.User)),
		max(now.WaitingRequests, g.queue.PeakWaiting.Load(peak.User)))
}

// restartPeak begins a new period for a reader, and returns the maxima of the one that ends.
func (g *gauges[T]) restartPeak(r peak.Reader) (w wm.Watermark) {
	g.setPeak(&w, g.earlier[r].Swap(nil),
		g.slots.PeakActive.Restart(r, g.slots.Active),
		g.slots.PeakIdle.Restart(r, func() int { return g.slots.Open() - g.slots.Active() }),
		g.queue.PeakWaiting.Restart(r, g.queue.Waiting))
	return w
}

// setPeak joins the maxima under the present limit with the earlier ones, if any.
func (g *gauges[T]) setPeak(w, earlier *wm.Watermark, active, idle, waiting int) {
	// The counts may overstate, but there were never more connections than there are slots.
	most := len(g.slots.Slots())
	setWatermark(w, min(active, most), min(idle, most), waiting, int(g.limit.Load()))
	if earlier != nil {
		w.ActiveConnections = max(w.ActiveConnections, earlier.ActiveConnections)
		w.IdleConnections = max(w.IdleConnections, earlier.IdleConnections)
		w.WaitingRequests = max(w.WaitingRequests, earlier.WaitingRequests)
		w.MaxConnections = max(w.MaxConnections, earlier.MaxConnections)
		w.UtilizationPercent = max(w.UtilizationPercent, earlier.UtilizationPercent)
	}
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
		soFar := g.restartPeak(r)
		g.earlier[r].Store(&soFar)
	}
	g.limit.Store(int32(limit))
}

// setWatermark writes in place, because returning the struct makes Stats markedly slower.
func setWatermark(w *wm.Watermark, active, idle, waiting, limit int) {
	w.ActiveConnections, w.IdleConnections, w.WaitingRequests, w.MaxConnections = active, idle, waiting, limit
	w.UtilizationPercent = float64(active) / float64(limit) * 100
}
