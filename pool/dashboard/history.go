package dashboard

import (
	"slices"
	"sync"
	"time"

	"github.com/tidemark-pool/tidemark/pool"
)

const (
	samplePeriod  = time.Second
	historyPeriod = 15 * time.Minute
	// recentPeriod is what the diagnosis and the rates go by.
	recentPeriod = 5 * time.Second
	// maxPoints bounds the points of one answer. Longer periods get wider points.
	maxPoints = 180
)

// A point covers the Seconds up to Time. Its levels are the highest seen then, and its counts are sums.
type point struct {
	Time    time.Time `json:"time"`
	Seconds float64   `json:"seconds"`

	Active     int `json:"active"`
	Open       int `json:"open"`
	Waiting    int `json:"waiting"`
	WaitingLow int `json:"waitingLow"` // those of Waiting who have Low priority
	Limit      int `json:"limit"`

	Served       int64   `json:"served"`
	Waited       int64   `json:"waited"` // those of Served who queued, for WaitSeconds in all, without Low priority
	WaitSeconds  float64 `json:"waitSeconds"`
	TurnedAway   int64   `json:"turnedAway"` // by a timeout, a full queue, the breaker or a dial error
	DialFailures int64   `json:"dialFailures"`

	// HoldSeconds is the hold time, and UsualHoldSeconds the usual one then.
	HoldSeconds      float64 `json:"holdSeconds"`
	UsualHoldSeconds float64 `json:"usualHoldSeconds"`

	inFault    bool                                             // so it says nothing of the right size
	byPriority [len(pool.Stats{}.ByPriority)]pool.PriorityStats // without Waiting
	// demand adds to Active those who waited because of the limit, and not for a dial or by their own priority.
	demand int
}

func (p *point) include(q point) {
	p.Time, p.Limit, p.Seconds = q.Time, q.Limit, p.Seconds+q.Seconds
	p.Active, p.Open, p.Waiting, p.demand = max(p.Active, q.Active), max(p.Open, q.Open), max(p.Waiting, q.Waiting), max(p.demand, q.demand)
	p.WaitingLow = max(p.WaitingLow, q.WaitingLow)
	p.Served += q.Served
	p.Waited += q.Waited
	p.WaitSeconds += q.WaitSeconds
	p.TurnedAway += q.TurnedAway
	p.DialFailures += q.DialFailures
	p.HoldSeconds, p.UsualHoldSeconds = max(p.HoldSeconds, q.HoldSeconds), q.UsualHoldSeconds
	for i, level := range q.byPriority {
		p.byPriority[i].Waits += level.Waits
		p.byPriority[i].WaitTime += level.WaitTime
		p.byPriority[i].Shed += level.Shed
	}
}

// A history holds a point for each sample of the last historyPeriod.
type history struct {
	followsPeaks bool // not for a group, whose peaks add up those of different times

	mu      sync.Mutex
	points  []point // oldest first
	last    pool.Stats
	lastAt  time.Time
	faultAt time.Time
	// earlierPeak is the most in use outside faults, before the first of the points.
	earlierPeak int
}

func (h *history) begin(s pool.Stats, now time.Time) {
	h.last, h.lastAt, h.earlierPeak = s, now, s.Peak.ActiveConnections
}

func (h *history) add(s pool.Stats, now time.Time, holds holdTimes) {
	h.mu.Lock()
	defer h.mu.Unlock()
	was := &h.last
	p := point{
		Time: now, Seconds: now.Sub(h.lastAt).Seconds(),
		Active: s.ActiveConnections, Open: s.ActiveConnections + s.IdleConnections, Waiting: s.WaitingRequests, Limit: s.MaxConnections,
		Served: s.Acquires - was.Acquires, WaitingLow: s.ByPriority[pool.Low].Waiting,
		TurnedAway:   turnedAway(&s) - turnedAway(was),
		DialFailures: s.DialFailures - was.DialFailures,
		HoldSeconds:  holds.present.Seconds(), UsualHoldSeconds: holds.usual.Seconds(),
		demand: demandOf(&s), inFault: now.Sub(h.faultAt) < recentPeriod,
	}
	for i, level := range s.ByPriority {
		before := was.ByPriority[i]
		p.byPriority[i] = pool.PriorityStats{Waits: level.Waits - before.Waits, WaitTime: level.WaitTime - before.WaitTime, Shed: level.Shed - before.Shed}
	}
	low := p.byPriority[pool.Low]
	p.Waited, p.WaitSeconds = s.Waits-was.Waits-low.Waits, (s.WaitTime - was.WaitTime - low.WaitTime).Seconds()
	// ResetPeak belongs to the program. But a peak that has risen was reached since the last sample.
	if h.followsPeaks && s.Peak.ActiveConnections > was.Peak.ActiveConnections {
		p.Active, p.Open = s.Peak.ActiveConnections, max(p.Open, s.Peak.ActiveConnections)
	}
	if h.followsPeaks && s.Peak.WaitingRequests > was.Peak.WaitingRequests && low.Waits == 0 && p.WaitingLow == 0 {
		p.Waiting = s.Peak.WaitingRequests
	}
	h.points, h.last, h.lastAt = append(h.points, p), s, now
	kept := h.within(historyPeriod)
	for _, old := range h.points[:len(h.points)-len(kept)] {
		if !old.inFault {
			h.earlierPeak = max(h.earlierPeak, old.Active)
		}
	}
	h.points = kept
}

// noteFault marks the recentPeriod before and after the last point: a fault fills the pool before it
// can be told from a surge, and its queue outlasts it.
func (h *history) noteFault() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.faultAt = h.lastAt
	points := h.within(recentPeriod)
	for i := range points {
		points[i].inFault = true
	}
}

// withoutFaults returns one point for all that no fault has marked.
func (h *history) withoutFaults() (sum point) {
	h.mu.Lock()
	defer h.mu.Unlock()
	sum.Active = h.earlierPeak
	for _, p := range h.points {
		if !p.inFault {
			sum.include(p)
		}
	}
	return sum
}

func demandOf(s *pool.Stats) int {
	if s.ActiveConnections >= s.MaxConnections {
		return s.ActiveConnections + urgentWaiters(s)
	}
	return s.ActiveConnections
}

func turnedAway(s *pool.Stats) int64 { return s.Timeouts + s.Rejected + s.Refused + s.Unconnected }

// urgentWaiters leaves out background work, which is meant to queue.
func urgentWaiters(s *pool.Stats) int { return s.WaitingRequests - s.ByPriority[pool.Low].Waiting }

// total returns one point for the last period.
func (h *history) total(period time.Duration) (sum point) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, p := range h.within(period) {
		sum.include(p)
	}
	return sum
}

// series returns at most about maxPoints points for the last period. Their edges are fixed
// in time, so that a chart does not change its shape as it moves.
func (h *history) series(period time.Duration) (series []point) {
	h.mu.Lock()
	defer h.mu.Unlock()
	points := h.within(period)
	if len(points) == 0 {
		return nil
	}
	width := (h.lastAt.Sub(points[0].Time) / maxPoints).Truncate(samplePeriod) + samplePeriod
	for i, p := range points {
		if i == 0 || !p.Time.Truncate(width).Equal(points[i-1].Time.Truncate(width)) {
			series = append(series, point{})
		}
		series[len(series)-1].include(p)
	}
	return series
}

// within returns the points of the period that ends with the last one. It allows for a ticker's jitter.
func (h *history) within(period time.Duration) []point {
	first, _ := slices.BinarySearchFunc(h.points, h.lastAt.Add(samplePeriod/2-period), func(p point, t time.Time) int { return p.Time.Compare(t) })
	return h.points[first:]
}
