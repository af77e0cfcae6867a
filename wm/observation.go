package wm

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// In a quiet pool, this many discarded connections are no evidence that the server is overloaded.
const minDiscards = 4

// An observation is a sample, with the settings and with what has changed since
// the sample before. Its waiters leave out those of low priority. The rules read it, and none changes it.
type observation struct {
	*Policy
	Sample
	now time.Time

	// These cover the time since the last sample.
	elapsed                        time.Duration
	completed, discarded, timedOut int64
	peakActive, activeRose         int
	use                            measurement
	holds                          holds
	sampled                        bool // the pool is a Sampler

	limit        int
	highest      int       // the highest limit that a rule may set
	size         int       // the connections that are open or being dialled
	pinned       bool      // an operator set the limit, so no rule may move it
	dialFailedAt time.Time // of the last sample that showed a failed dial
}

// history is what the policy keeps of one sample, to compare the next with.
type history struct {
	at     time.Time
	window Window
	active int
	recent measurement // of the last few loans, if the pool times none
	// These count the loans of about the last second.
	completed, discarded float64
	dialFailedAt         time.Time
}

// observe compares s with the last sample, and then remembers it in that one's place.
func (h *history) observe(p *Policy, s Sample, now time.Time) observation {
	o := observation{Policy: p, Sample: s, now: now, limit: max(1, s.Current.MaxConnections)}
	o.Current.WaitingRequests = max(0, s.Current.WaitingRequests-s.Window.LowWaiting)
	o.Window.Peak.WaitingRequests = max(0, s.Window.Peak.WaitingRequests-s.Window.LowWaiting)
	o.size = o.open() + s.Window.Opening
	o.peakActive = max(s.Current.ActiveConnections, s.Window.Peak.ActiveConnections)
	if !h.at.IsZero() {
		o.elapsed, o.activeRose = now.Sub(h.at), s.Current.ActiveConnections-h.active
		o.completed = max(0, s.Window.Completions-h.window.Completions)
		o.discarded = max(0, s.Window.Discards-h.window.Discards)
		o.timedOut = max(0, s.Window.Timeouts-h.window.Timeouts)
		// An unused pool is not sampled, so the connections in use now say nothing about the time since the last sample.
		busy := float64(h.active+s.Current.ActiveConnections) / 2
		if h.window.Peak.ActiveConnections == 0 && h.active == 0 {
			busy = 0
		}
		o.use = measurement{o.elapsed.Seconds(), busy * o.elapsed.Seconds(), float64(o.completed)}
		o.holds = h.holdsOf(&o)

		fade := math.Exp(-max(0, o.elapsed.Seconds()))
		h.completed = h.completed*fade + float64(o.completed)
		h.discarded = h.discarded*fade + float64(o.discarded)
	}
	// When most loans end with a closed connection, as when queries time out, a higher limit would only waste more.
	if o.highest = p.bounds.MaxCapacity; h.discarded > 2*h.completed+minDiscards {
		o.highest = p.bounds.MaxConns
	}
	if s.Window.DialFailures > h.window.DialFailures {
		h.dialFailedAt = now
	}
	o.sampled = s.Window.Holds != nil || s.Window.Completions > 0
	o.pinned, o.dialFailedAt = s.Window.Pinned, h.dialFailedAt
	h.at, h.window, h.active = now, s.Window, s.Current.ActiveConnections
	return o
}

func (o *observation) timed() bool { return o.Window.Holds != nil }

// holdsOf returns the holds of a sample. If the pool times none, each loan counts as one of the recent mean length.
func (h *history) holdsOf(o *observation) (all holds) {
	if !o.timed() {
		h.recent.add(o.use)
		if o.completed > 0 && h.recent.busy > 0 {
			all = slices.Repeat(holds{h.recent.hold()}, int(min(o.completed, holdsKept)))
			h.recent.keep(minLoans / h.recent.completed)
		}
	}
	for _, hold := range o.Window.Holds {
		all = append(all, max(hold, time.Nanosecond).Seconds())
	}
	return all
}

func (o *observation) open() int { return o.Current.ActiveConnections + o.Current.IdleConnections }

// excess returns how many more callers there are than the limit admits.
func (o *observation) excess() int {
	waiting := o.Current.WaitingRequests
	return max(0, min(waiting, o.Current.ActiveConnections+waiting-o.limit))
}

// onlyLowWaits says whether background work fills the pool to the high mark, as it would at any limit.
func (o *observation) onlyLowWaits() bool { return o.Window.LowWaiting > 0 && o.excess() == 0 }

// dialsFail says whether a dial has just failed. A higher limit is of no use then.
func (o *observation) dialsFail() bool { return o.since(o.dialFailedAt) < o.cfg.GrowCooldown }

// capRise limits a rise of the limit to a step, if the user set one.
func (o *observation) capRise(n int) int {
	if o.stepWasSet {
		return min(n, o.step())
	}
	return n
}

// since returns the time from then to now. For the zero time, which means never, it returns the longest duration.
func (o *observation) since(then time.Time) time.Duration {
	if then.IsZero() {
		return math.MaxInt64
	}
	return o.now.Sub(then)
}

// step returns how many connections Warm and Grow add at a time. A share of a huge limit
// would be a storm of dials, so a step at most doubles a pool that has five connections or more.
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

// times multiplies a duration from the settings without overflow, since it may be huge to mean never.
func times(n int, d time.Duration) time.Duration {
	return min(d, math.MaxInt64/time.Duration(n)) * time.Duration(n)
}
