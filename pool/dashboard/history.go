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

	Active  int `json:"active"`
	Open    int `json:"open"`
	Waiting int `json:"waiting"`
	Limit   int `json:"limit"`

	Served       int64   `json:"served"`
	Waited       int64   `json:"waited"` // those of Served who queued, for WaitSeconds in all
	WaitSeconds  float64 `json:"waitSeconds"`
	TurnedAway   int64   `json:"turnedAway"` // by a timeout, a full queue or the breaker
	DialFailures int64   `json:"dialFailures"`

	leaks, refused int64
	// demand adds to Active those who waited because of the limit, and not for a dial.
	demand int
}

func (p *point) include(q point) {
	p.Time, p.Limit, p.Seconds = q.Time, q.Limit, p.Seconds+q.Seconds
	p.Active, p.Open, p.Waiting, p.demand = max(p.Active, q.Active), max(p.Open, q.Open), max(p.Waiting, q.Waiting), max(p.demand, q.demand)
	p.Served += q.Served
	p.Waited += q.Waited
	p.WaitSeconds += q.WaitSeconds
	p.TurnedAway += q.TurnedAway
	p.DialFailures += q.DialFailures
	p.leaks += q.leaks
	p.refused += q.refused
}

// A history holds a point for each sample of the last historyPeriod.
type history struct {
	followsPeaks bool // not for a group, whose peaks add up those of different times

	mu     sync.Mutex
	points []point // oldest first
	last   pool.Stats
	lastAt time.Time
}

func (h *history) begin(s pool.Stats, now time.Time) { h.last, h.lastAt = s, now }

func (h *history) add(s pool.Stats, now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	was := &h.last
	p := point{
		Time: now, Seconds: now.Sub(h.lastAt).Seconds(),
		Active: s.ActiveConnections, Open: s.ActiveConnections + s.IdleConnections, Waiting: s.WaitingRequests, Limit: s.MaxConnections,
		Served: s.Acquires - was.Acquires, Waited: s.Waits - was.Waits, WaitSeconds: (s.WaitTime - was.WaitTime).Seconds(),
		TurnedAway:   s.Timeouts - was.Timeouts + s.Rejected - was.Rejected + s.Refused - was.Refused,
		DialFailures: s.DialFailures - was.DialFailures,
		leaks:        s.Leaks - was.Leaks, refused: s.Refused - was.Refused,
		demand: demandOf(&s),
	}
	// ResetPeak belongs to the program. But a peak that has risen was reached since the last sample.
	if h.followsPeaks && s.Peak.ActiveConnections > was.Peak.ActiveConnections {
		p.Active, p.Open = s.Peak.ActiveConnections, max(p.Open, s.Peak.ActiveConnections)
	}
	if h.followsPeaks && s.Peak.WaitingRequests > was.Peak.WaitingRequests {
		p.Waiting = s.Peak.WaitingRequests
	}
	if len(h.points) == int(historyPeriod/samplePeriod) {
		h.points = slices.Delete(h.points, 0, 1)
	}
	h.points, h.last, h.lastAt = append(h.points, p), s, now
}

func demandOf(s *pool.Stats) int {
	if s.ActiveConnections >= s.MaxConnections {
		return s.ActiveConnections + s.WaitingRequests
	}
	return s.ActiveConnections
}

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
	width := samplePeriod * time.Duration((len(points)+maxPoints-1)/maxPoints)
	for i, p := range points {
		if i == 0 || !p.Time.Truncate(width).Equal(points[i-1].Time.Truncate(width)) {
			series = append(series, point{})
		}
		series[len(series)-1].include(p)
	}
	return series
}

func (h *history) within(period time.Duration) []point {
	return h.points[max(0, len(h.points)-int(period/samplePeriod)):]
}
