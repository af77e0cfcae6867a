package dashboard

import (
	"slices"
	"time"

	"github.com/tidemark-pool/tidemark/pool"
)

// usualPeriod is about how far back the usual demand goes. The pool's UsualHold covers as much.
const usualPeriod = 2 * time.Minute

// A reading is what a trend keeps of one Stats.
type reading struct {
	at              time.Time
	active, waiting int32
	atLimit         bool

	// These count from the pool's start.
	served, turnedAway, canceled int64
	unconnected                  int64 // those of turnedAway who got a dial's error
	dialFailures, leaks          int64
	urgentWaitTime               time.Duration
}

func readingOf(s *pool.Stats, now time.Time) reading {
	return reading{
		at: now, active: int32(s.ActiveConnections), waiting: int32(s.WaitingRequests), atLimit: s.ActiveConnections >= s.MaxConnections,
		served: s.Acquires, turnedAway: turnedAway(s), canceled: s.Canceled, unconnected: s.Unconnected,
		dialFailures: s.DialFailures, leaks: s.Leaks, urgentWaitTime: s.WaitTime - s.ByPriority[pool.Low].WaitTime,
	}
}

// calls counts callers as they arrive, so that a queue which drains does not pass for a surge.
func (r *reading) calls() int64 { return r.served + r.turnedAway + r.canceled + int64(r.waiting) }

// A trend is all that the diagnosis remembers of a pool or a route. Its owner locks it.
type trend struct {
	readings    []reading // oldest first, and just enough to cover recentPeriod
	usualDemand float64   // callers a second, while nobody waited
	usualInUse  float64   // connections, likewise
	calmFor     time.Duration
	failedShare float64   // of the recent callers, at the last sample in which one was turned away
	faultAt     time.Time // of the last sample that found a fault
}

func (t *trend) add(s *pool.Stats, now time.Time) {
	r := readingOf(s, now)
	if len(t.readings) > 0 {
		last := &t.readings[len(t.readings)-1]
		if first := &t.readings[0]; r.turnedAway > last.turnedAway {
			failed := r.turnedAway - first.turnedAway
			t.failedShare = float64(failed) / float64(failed+max(0, r.served-first.served))
		}
		isCalm := urgentWaiters(s) == 0 && r.turnedAway == last.turnedAway && r.dialFailures == last.dialFailures
		// The time before the first caller says nothing of what is usual.
		if took := now.Sub(last.at); isCalm && last.served > 0 && took > 0 {
			t.calmFor = min(t.calmFor+took, max(usualPeriod, took))
			demand := float64(r.calls()-last.calls()) / took.Seconds()
			weight := took.Seconds() / t.calmFor.Seconds()
			t.usualDemand += weight * (demand - t.usualDemand)
			t.usualInUse += weight * (float64(r.active) - t.usualInUse)
		}
	}
	for len(t.readings) > 1 && now.Sub(t.readings[1].at) > recentPeriod-samplePeriod/2 {
		t.readings = slices.Delete(t.readings, 0, 1)
	}
	t.readings = append(t.readings, r)
}

// An activity is what a pool has done in about the last recentPeriod.
type activity struct {
	seconds                   float64
	calls, served, turnedAway int64
	unconnected               int64
	dialFailures, leaks       int64
	urgentWaitTime            time.Duration
	// heldSeconds adds up the time for which connections were in use, by the lower of each two readings.
	heldSeconds  float64
	reachedLimit bool
	// spared is how many more callers would have been turned away since the last one was, had that gone on at its rate.
	spared float64

	// These cover about the last samplePeriod.
	latestCalls   int64
	latestSeconds float64

	usualDemand, usualInUse float64
	knowsUsual              bool
	afterFault              bool
}

// upTo returns the activity from the oldest reading to s, which is newer than any.
func (t *trend) upTo(s *pool.Stats, now time.Time) activity {
	last := readingOf(s, now)
	first := last
	if len(t.readings) > 0 {
		first = t.readings[0]
	}
	a := activity{
		seconds: now.Sub(first.at).Seconds(),
		calls:   max(0, last.calls()-first.calls()), served: last.served - first.served, turnedAway: last.turnedAway - first.turnedAway,
		dialFailures: last.dialFailures - first.dialFailures, leaks: last.leaks - first.leaks, unconnected: last.unconnected - first.unconnected,
		urgentWaitTime: last.urgentWaitTime - first.urgentWaitTime, reachedLimit: last.atLimit,
		usualDemand: t.usualDemand, usualInUse: t.usualInUse, knowsUsual: t.calmFor > 0, afterFault: now.Sub(t.faultAt) < recentPeriod,
	}
	next := last
	for _, r := range slices.Backward(t.readings) {
		a.heldSeconds += float64(min(r.active, next.active)) * next.at.Sub(r.at).Seconds()
		a.reachedLimit = a.reachedLimit || r.atLimit
		if age := now.Sub(r.at); age >= samplePeriod/2 {
			if a.latestSeconds == 0 {
				a.latestCalls, a.latestSeconds = last.calls()-r.calls(), age.Seconds()
			}
			if r.turnedAway == last.turnedAway {
				a.spared = t.failedShare * float64(last.served-r.served)
			}
		}
		next = r
	}
	return a
}

// demand is in callers a second.
func (a *activity) demand() float64 { return float64(a.calls) / max(a.seconds, samplePeriod.Seconds()) }

// note takes the diagnosis of the latest sample.
func (t *trend) note(found diagnosis, now time.Time) {
	if found.Level > healthy && found.Cause.isFault() {
		t.faultAt = now
	}
}
