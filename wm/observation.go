package wm

import (
	"cmp"
	"math"
	"time"
)

// An observation is a sample, with the settings and with what has changed since
// the sample before. The rules read it, and none changes it.
type observation struct {
	*Policy
	Sample
	now time.Time

	// These cover the time since the last sample.
	elapsed             time.Duration
	completed, timedOut int64
	peakActive          int

	limit        int
	size         int       // the connections that are open or being dialled
	pinned       bool      // an operator set the limit, so no rule may move it
	dialFailedAt time.Time // of the last sample that showed a failed dial
}

// history is what the policy keeps of one sample, to compare the next with.
type history struct {
	at           time.Time
	window       Window
	limit        int
	askedLimit   int  // the limit that the last decision asked for, or zero
	foreignLimit bool // something other than this controller set the limit
	dialFailedAt time.Time
}

// observe compares s with the last sample, and then remembers it in that one's place.
func (h *history) observe(p *Policy, s Sample, now time.Time) observation {
	o := observation{Policy: p, Sample: s, now: now, limit: max(1, s.Current.MaxConnections)}
	o.size = o.open() + s.Window.Opening
	o.peakActive = max(s.Current.ActiveConnections, s.Window.Peak.ActiveConnections)
	if !h.at.IsZero() {
		o.elapsed = now.Sub(h.at)
		o.completed = max(0, s.Window.Completions-h.window.Completions)
		o.timedOut = max(0, s.Window.Timeouts-h.window.Timeouts)
	}
	if s.Window.DialFailures > h.window.DialFailures {
		h.dialFailedAt = now
	}
	// A pool that is no Sampler cannot say that an operator resized it. The only
	// sign is a limit that this controller did not ask for.
	if o.limit == p.bounds.MaxConns || o.limit != h.limit {
		h.foreignLimit = o.limit != p.bounds.MaxConns && o.limit != h.askedLimit
	}
	h.foreignLimit = h.foreignLimit && !s.Window.Pinned
	o.pinned, o.dialFailedAt = s.Window.Pinned || h.foreignLimit, h.dialFailedAt
	h.at, h.window, h.limit = now, s.Window, o.limit
	return o
}

func (o *observation) open() int { return o.Current.ActiveConnections + o.Current.IdleConnections }

// since returns the time from then to now. What never happened is as long ago as can be.
func (o *observation) since(then time.Time) time.Duration {
	if then.IsZero() {
		return math.MaxInt64
	}
	return o.now.Sub(then)
}

// step returns how many connections Warm and Grow add at a time.
func (o *observation) step() int {
	return min(cmp.Or(o.cfg.StepCount, percentOf(o.cfg.StepPercent, o.limit)), max(5, o.open()))
}

// atHighMark says whether the connections in use reached the high mark's share of total.
func (o *observation) atHighMark(total int) bool {
	return float64(o.peakActive)*100 >= o.cfg.HighMark*float64(total)
}

// atLowMark says whether active is within the low mark's share of total.
func (o *observation) atLowMark(active, total int) bool {
	return float64(active)*100 <= o.cfg.LowMark*float64(total)
}

// atMinimum says whether neither the size nor the limit can go any lower.
func (o *observation) atMinimum() bool {
	return o.size <= max(o.bounds.MinIdle, o.bounds.MinConns) && (o.limit <= o.bounds.MaxConns || o.pinned)
}

// percentOf returns a percentage of n, rounded up.
func percentOf(percent float64, n int) int { return int(math.Ceil(percent * float64(n) / 100)) }

// times multiplies a setting without overflow, since it may be huge to mean never.
func times(n int, d time.Duration) time.Duration {
	return min(d, math.MaxInt64/time.Duration(n)) * time.Duration(n)
}
