package dashboard

import (
	"context"
	"reflect"
	"sync"
	"time"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/wm"
)

// A roster keeps a record of each route of a group, for as long as the route exists.
type roster struct {
	routeName func(poolName string) string

	mu      sync.Mutex
	records map[routeKey]*routeRecord
	lastID  int
	round   int // counts the samples
}

// A routeKey goes by the pool, since routes that differ only in a password have one name.
type routeKey struct {
	pool pool.Managed
	name string // for a program's own type of pool that cannot be a key
}

type routeRecord struct {
	id   int
	name string // as it is shown

	// The roster's lock guards these.
	trend trend
	round int // the last in which the route existed
}

func (r *roster) recordLocked(p pool.Managed, name string) *routeRecord {
	key := routeKey{name: name}
	if reflect.TypeOf(p).Kind() == reflect.Pointer {
		key = routeKey{pool: p}
	}
	record := r.records[key]
	if record == nil {
		if r.records == nil {
			r.records = map[routeKey]*routeRecord{}
		}
		r.lastID++
		record = &routeRecord{id: r.lastID, name: r.routeName(name)}
		r.records[key] = record
	}
	record.round = r.round
	return record
}

// read sets c to a route's present figures, which have yet to be inspected. With keep they also join its trend.
func (r *roster) read(p pool.Managed, c *condition, keep bool) *routeRecord {
	r.mu.Lock()
	defer r.mu.Unlock()
	*c = condition{Stats: p.Stats()}
	record, now := r.recordLocked(p, c.Name), time.Now()
	if keep {
		record.trend.add(&c.Stats, now)
	}
	c.lately = record.trend.upTo(&c.Stats, now)
	return record
}

// sample adds to each route's trend, and forgets the routes that have been dropped. It returns the group's hold times.
func (r *roster) sample(g Group) holdTimes {
	r.mu.Lock()
	r.round++
	r.mu.Unlock()

	var (
		c     condition
		holds meanHolds
	)
	for p := range g.Pools() {
		record := r.read(p, &c, true)
		// Most routes of a large group are at rest, and have no fault to note.
		if c.ActiveConnections+c.WaitingRequests > 0 || c.lately.dialFailures > 0 || c.Circuit != wm.CircuitClosed {
			c.inspect(context.Background(), p, 0)
			found := diagnose(&c)
			r.mu.Lock()
			record.trend.note(found, time.Now())
			r.mu.Unlock()
		}
		holds.include(&c)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	for key, record := range r.records {
		if record.round != r.round {
			delete(r.records, key)
		}
	}
	return holds.mean()
}

type holdTimes struct{ present, usual time.Duration }

// meanHolds averages the hold times of routes, by their numbers of callers.
type meanHolds struct{ calls, present, usual float64 }

func (m *meanHolds) include(c *condition) {
	if calls := float64(c.lately.calls); calls > 0 && c.UsualHold.Median > 0 {
		m.calls += calls
		m.present += calls * float64(c.hold())
		m.usual += calls * float64(c.UsualHold.Median)
	}
}

func (m *meanHolds) mean() holdTimes {
	calls := max(1, m.calls)
	return holdTimes{time.Duration(m.present / calls), time.Duration(m.usual / calls)}
}
