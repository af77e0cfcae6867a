package topology

import (
	"slices"
	"sort"
	"time"
)

// maxSamples bounds a history. When it is full its older half is thinned, so that it reaches far back
// all the same. A read may then need a later position than it had to, but never an earlier one.
const maxSamples = 256

// A history has the positions that polls of the primary have read. Both times and positions rise.
type history []sample

type sample struct {
	position int64
	// The first and the last poll that read it were sent at these times. So it covers every commit that had returned before last.
	first, last time.Time
}

func (h *history) add(position int64, sent time.Time) {
	all := *h
	for len(all) > 0 && all[len(all)-1].position > position { // A crash has lost the end of the log.
		all = all[:len(all)-1]
	}
	if n := len(all); n > 0 && all[n-1].position == position {
		all[n-1].last = sent
		*h = all
		return
	}
	if len(all) == maxSamples {
		all = thin(all)
	}
	all = append(all, sample{position, sent, sent})
	*h = all
}

// thin drops the samples that are far closer to the one before than to the present.
func thin(all history) history {
	const resolution = 4
	now, kept := all[len(all)-1].last, all[:1]
	for _, s := range all[1:] {
		if s.last.Sub(kept[len(kept)-1].last) >= now.Sub(s.last)/resolution {
			kept = append(kept, s)
		}
	}
	return slices.Delete(kept, 0, max(0, len(kept)-maxSamples/2))
}

// covering returns the lowest position that covers every commit from before the given time.
func (h history) covering(t time.Time) (position int64, found bool) {
	i := sort.Search(len(h), func(i int) bool { return !h[i].last.Before(t) })
	if i == len(h) {
		return 0, false
	}
	return h[i].position, true
}

// firstBeyond returns the oldest sample that lies beyond a position.
func (h history) firstBeyond(position int64) (s sample, found bool) {
	i := sort.Search(len(h), func(i int) bool { return h[i].position > position })
	if i == len(h) {
		return s, false
	}
	return h[i], true
}

func (h history) latest() int64 { return h[len(h)-1].position }
