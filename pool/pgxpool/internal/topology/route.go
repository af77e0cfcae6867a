package topology

import (
	"context"
	"slices"
	"time"
)

const (
	// A replica counts as slow by as much as its polls take longer than twice the quickest one's, plus this for noise.
	slowMargin = 2 * time.Millisecond
	// One that has stopped replaying counts as this much slower, so that it gets only the reads which no other can take.
	stalledCost = 1 << 20
	// Equal replicas take turns by the golden ratio. In plain rotation, a program that alternates two statements would send each to one replica.
	goldenTurn = 0x9e3779b9
)

// OnPrimary is the Host of a route that leads to the primary.
const OnPrimary = -1

// A Route is one try of a read.
type Route struct {
	Host int
	// Check has the parameters of CheckSQL.
	Check [][]byte

	host     *host
	position int64
}

// A Read is one call of a reader, over all its tries.
type Read struct {
	Called time.Time
	MaxLag time.Duration
	// PrimaryOnly is for a read that no replica can run.
	PrimaryOnly bool

	tried     []*host   // replicas
	confirmed time.Time // The primary must have answered a poll that was sent no earlier.
}

// mostReplicas is how many replicas a read waits for, before it goes to the primary.
const mostReplicas = 2

// Route returns where a read should go next. It may have to wait for a poll of the primary.
func (t *Topology) Route(ctx context.Context, read *Read) (route Route, err error) {
	since := read.Called.Add(1 - read.MaxLag) // On a coarse clock, a poll of the same instant may have come first.
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, h := range t.hosts {
		if !h.inDemand {
			h.inDemand = true
			h.wakeUp()
		}
	}
	called := read.Called
	if !read.confirmed.IsZero() {
		called, since = read.confirmed, read.confirmed
	}
	err = t.awaitLocked(ctx, called, since, func() (found bool) {
		route, found = t.routeLocked(read, since)
		return found
	})
	t.turn += goldenTurn
	return route, err
}

func (t *Topology) routeLocked(read *Read, since time.Time) (route Route, found bool) {
	if t.term == nil || t.conflict {
		return route, false
	}
	position, isKnown := t.history.covering(since)
	if !isKnown {
		position = t.history.latest() // The read needs at least this.
	}
	if h := t.chooseLocked(read, position); h != nil {
		if !isKnown {
			return route, false
		}
		return Route{h.index, replicaCheck(h.report.Server, position, h.patience()), h, position}, true
	}
	// The primary needs no position. But a read must not be sent to one that seems to be silent.
	p := t.term.host
	if t.trouble != nil || p.overdue || p.sent.Before(read.confirmed) {
		return route, false
	}
	return Route{Host: OnPrimary, Check: primaryCheck(t.term.Server), host: p}, true
}

// chooseLocked returns the replica on which a read should end soonest, or nil if none is likely to have the position.
func (t *Topology) chooseLocked(read *Read, position int64) (best *host) {
	if read.PrimaryOnly || len(read.tried) >= mostReplicas {
		return nil
	}
	var (
		room       [8]*host
		candidates = room[:0]
		quickest   time.Duration
	)
	for _, h := range t.hosts {
		if h.unfit != nil || h.lacks != 0 && position >= h.lacks || slices.Contains(read.tried, h) {
			continue
		}
		if len(candidates) == 0 || h.roundTrip() < quickest {
			quickest = h.roundTrip()
		}
		candidates = append(candidates, h)
	}
	now, lowest := time.Now(), 0.0
	first := int(uint64(t.turn) * uint64(len(candidates)) >> 32)
	for i := range candidates {
		h := candidates[(first+i)%len(candidates)]
		if cost := h.cost(quickest, now); best == nil || cost < lowest {
			best, lowest = h, cost
		}
	}
	return best
}

// cost grows with a replica's load, and with its slowness. Load alone would give a slow one half the reads of a lone caller.
func (h *host) cost(quickest time.Duration, now time.Time) float64 {
	took := h.roundTrip()
	if h.polling.After(h.sent) {
		took = max(took, now.Sub(h.polling))
	}
	cost := float64(1+h.Load()) * max(1, float64(took)/float64(2*quickest+slowMargin))
	if h.stalled {
		cost *= stalledCost
	}
	return cost
}

// Failed records that a try gave no result, so that the next goes elsewhere. unfit says that it failed its check.
func (t *Topology) Failed(read *Read, route Route, unfit bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	h, now := route.host, time.Now()
	if route.Host == OnPrimary {
		read.confirmed = now
		return
	}
	read.tried = append(read.tried, h)
	if unfit && (h.lacks == 0 || route.position < h.lacks) {
		h.lacks = route.position
	}
	h.wantLocked(now)
}

// Ran counts the try as one that has given its caller a result.
func (r Route) Ran() { r.host.reads.Add(1) }
