package dashboard

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/tidemark-pool/tidemark/pool"
)

// A subject is a pool or a group, and what the dashboard has recorded of it.
type subject struct {
	ownName string // as the program gave it
	name    string // as it is shown
	stats   func() pool.Stats
	pool    pool.Managed // nil for a group
	group   Group

	nextSample time.Time // belongs to the goroutine that samples
	history    history
	journal    journal
	roster     roster // of a group

	mu    sync.Mutex // is held while Stats is read for the trend, so that readings are in order
	trend trend
}

func newSubject(stats func() pool.Stats) *subject {
	first, now := stats(), time.Now()
	s := &subject{ownName: first.Name, stats: stats}
	s.history.begin(first, now)
	s.trend.add(&first, now)
	return s
}

func watchPool(p pool.Managed) *subject {
	s := newSubject(p.Stats)
	s.pool, s.history.followsPeaks = p, true
	if inspector := inspectorOf(p); inspector != nil {
		s.journal.follow(inspector.Listen)
	}
	return s
}

func watchGroup(g Group) *subject {
	s := newSubject(g.Stats)
	s.group, s.roster.routeName = g, s.routeName
	s.journal.follow(g.Listen)
	s.roster.sample(g)
	return s
}

// sample adds to the history, but less often if that is costly, as for a group of thousands
// of routes. It then takes a two-hundredth of the time, or one sample in each recentPeriod.
func (s *subject) sample() {
	began := time.Now()
	if began.Before(s.nextSample) {
		return
	}
	s.mu.Lock()
	c := condition{Stats: s.stats()}
	now := time.Now()
	s.trend.add(&c.Stats, now)
	c.lately = s.trend.upTo(&c.Stats, now)
	s.mu.Unlock()

	if s.group != nil {
		s.history.add(c.Stats, now, s.roster.sample(s.group))
	} else {
		c.inspect(context.Background(), s.pool, 0)
		found := diagnose(&c)
		s.history.add(c.Stats, now, holdTimes{c.hold(), c.UsualHold.Median})
		if found.Cause.isFault() {
			s.history.noteFault()
		}
		s.mu.Lock()
		s.trend.note(found, now)
		s.mu.Unlock()
	}
	s.nextSample = began.Add(min(200*time.Since(began), recentPeriod-samplePeriod/2))
}

// condition returns the present figures, which have yet to be inspected.
func (s *subject) condition() condition {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := condition{Stats: s.stats()}
	c.lately = s.trend.upTo(&c.Stats, time.Now())
	return c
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
