package pool

import (
	"slices"
	"time"
)

const (
	holdsKept = 64
	// The estimates are renewed after this many holds, and at most once in resortPause.
	holdsPerResort = 4
	resortPause    = time.Millisecond
)

// holds estimates how long a caller needs a connection, from the latest loans.
// A loan that its deadline cut short counts too: if requests slow down, those
// are the only news of it.
type holds struct {
	latest      []time.Duration
	added       uint64
	sortedUpTo  uint64
	sortedAt    instant
	short, long time.Duration // the 10th and 95th percentiles
}

func (h *holds) add(d time.Duration) {
	if len(h.latest) < holdsKept {
		h.latest = append(h.latest, d)
	} else {
		h.latest[h.added%holdsKept] = d
	}
	h.added++
}

// tooLate says whether a waiter is unlikely to finish before its deadline.
//
// The low percentile rules, so that quick lookups are not starved beside slow
// reports: a waiter needs twice that. Holds vary, so one that has spent half
// its time waiting must also have room for a long hold, within reason.
func (h *holds) tooLate(arrived, deadline, now instant, queueAge time.Duration) bool {
	if deadline == never {
		return false
	}
	if h.added-h.sortedUpTo >= holdsPerResort && now-h.sortedAt >= resortPause {
		var buffer [holdsKept]time.Duration
		sorted := append(buffer[:0], h.latest...)
		slices.Sort(sorted)
		h.short, h.long = sorted[len(sorted)/10], sorted[len(sorted)*19/20]
		h.sortedUpTo, h.sortedAt = h.added, now
	}
	standing := queueAge > h.short
	return standing && deadline-now < max(2*h.short, min(h.long*3/2, 32*h.short, now-arrived))
}
