package dashboard

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/wm"
)

// A subject is a pool or a group, and what the dashboard has recorded of it.
type subject struct {
	ownName string // as the program gave it
	name    string // as it is shown
	stats   func() pool.Stats
	pool    pool.Managed // nil for a group
	group   Group

	nextSample    time.Time // belongs to the goroutine that samples
	history       history
	journal       journal
	stopListening func()
}

func newSubject(stats func() pool.Stats) *subject {
	first := stats()
	s := &subject{ownName: first.Name, stats: stats, stopListening: func() {}}
	s.history.begin(first, time.Now())
	return s
}

func watchPool(p pool.Managed) *subject {
	s := newSubject(p.Stats)
	s.pool, s.history.followsPeaks = p, true
	if inspector := inspectorOf(p); inspector != nil {
		s.stopListening = inspector.Listen(s.journal.add)
	}
	return s
}

func watchGroup(g Group) *subject {
	s := newSubject(g.Stats)
	s.group, s.stopListening = g, g.Listen(s.journal.add)
	return s
}

// sample adds to the history, but less often if that is costly, as for a group of thousands
// of routes. It then takes a two-hundredth of the time, or one sample in each recentPeriod.
func (s *subject) sample() {
	began := time.Now()
	if began.Before(s.nextSample) {
		return
	}
	stats := s.stats()
	s.history.add(stats, began)
	s.nextSample = began.Add(min(200*time.Since(began), recentPeriod-samplePeriod/2))
}

// routeName returns what is shown for the pool of the given name: nothing, unless it is a route.
func (s *subject) routeName(poolName string) string {
	switch {
	case s.group == nil:
		return ""
	case s.ownName == "":
		return shown(poolName)
	}
	return shown(strings.TrimPrefix(poolName, s.ownName+"/"))
}

// inspectorOf returns nil for a program's own implementation of Managed that has no Inspector.
func inspectorOf(p pool.Managed) *pool.Inspector {
	if inspectable, ok := p.(interface{ Inspector() *pool.Inspector }); ok {
		return inspectable.Inspector()
	}
	return nil
}

// A condition is all that is known of a pool, a group or a route at one moment.
type condition struct {
	pool.Stats
	pool.Inspection
	closed bool

	// These are not recorded for a route.
	lately point // the last recentPeriod
	moving bool  // a caller was served within stuckWait
}

func conditionOf(ctx context.Context, p pool.Managed) condition {
	_, err := p.CircuitBreakerState(ctx)
	c := condition{Stats: p.Stats(), closed: errors.Is(err, pool.ErrClosed)}
	if inspector := inspectorOf(p); inspector != nil {
		c.Inspection = inspector.Inspect(maxHolders)
	}
	return c
}

func (c *condition) open() int { return c.ActiveConnections + c.IdleConnections }

// highMark returns the controller's mark in percent, or for a pool without one the default.
func (c *condition) highMark() float64 {
	_, high := c.controller().Marks()
	return high
}

func (c *condition) controller() wm.Config { return wm.Config{HighMark: c.HighMark} }
