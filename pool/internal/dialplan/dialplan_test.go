package dialplan_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
	"github.com/tidemark-pool/tidemark/pool/internal/dialplan"
	"github.com/tidemark-pool/tidemark/pool/internal/protect"
	"github.com/tidemark-pool/tidemark/pool/internal/waitq"
)

const (
	ms    = time.Millisecond
	sec   = time.Second
	now   = 10 * time.Hour
	never = clock.Never
)

var errRefused = errors.New("refused")

// A history is what has happened to a planner. Its times are ages: how long before now.
type history struct {
	dialTime time.Duration // of a dial that worked, if any
	failures int           // all but the first are probes; the last began now
	lasted   time.Duration // from the first failure to the others
	kind     dialplan.Failure
	inFlight []time.Duration
}

type rig struct {
	dialplan.Planner
	sequence uint64
	dials    []*dialplan.Dial
}

func (h history) play() *rig {
	r := new(rig)
	if h.dialTime > 0 {
		r.Succeeded(r.begin(time.Hour), now-time.Hour+h.dialTime)
	}
	if h.failures > 0 {
		r.Failed(r.begin(h.lasted), errRefused, h.kind, 0, now-h.lasted)
	}
	for range h.failures - 1 {
		r.fail(r.begin(0), h.kind)
	}
	for _, age := range h.inFlight {
		r.dials = append(r.dials, r.begin(age))
	}
	return r
}

func (r *rig) begin(age time.Duration) *dialplan.Dial {
	r.sequence++
	return r.Begin(r.sequence, now-age, func() {})
}

func (r *rig) fail(d *dialplan.Dial, kind dialplan.Failure) {
	r.Failed(d, errRefused, kind, 0, now)
}

// queue returns a pool with 4 connections and room for 100, where 20 have waited for the given time.
func queue(age time.Duration, edits ...func(*dialplan.Summary)) dialplan.Summary {
	s := dialplan.Summary{Now: now, Open: 4, Room: 100, Queue: waitq.Progress{Length: 20, Since: now - age, OldestArrival: now - age}}
	for _, edit := range edits {
		edit(&s)
	}
	return s
}

func empty(s *dialplan.Summary) { s.Open = 0 }

func room(n int) func(*dialplan.Summary) { return func(s *dialplan.Summary) { s.Room = n } }

func served(n int, age time.Duration) func(*dialplan.Summary) {
	return func(s *dialplan.Summary) {
		s.Queue.Returns, s.Queue.LastReturn, s.Queue.LastGrant = n, now-age, now-age
	}
}

type planCase struct {
	history
	summary   dialplan.Summary
	start     int
	lookAgain time.Duration // from now
}

func checkPlans(t *testing.T, cases map[string]planCase) {
	t.Helper()
	for name, c := range cases {
		if got, want := c.play().ForQueue(c.summary), (dialplan.Plan{Start: c.start, LookAgain: now + c.lookAgain}); got != want {
			t.Errorf("%s: got %+v, which looks again after %v", name, got, got.LookAgain-now)
		}
	}
}

func TestDialsFollowDemand(t *testing.T) {
	usual := history{dialTime: 120 * ms}
	returning := func(s *dialplan.Summary) { s.Returning = 20 }
	checkPlans(t, map[string]planCase{
		"an empty pool":              {usual, queue(0, empty), 20, sec},
		"within the room":            {usual, queue(0, empty, room(3)), 3, sec},
		"a new queue":                {usual, queue(0), 1, 10 * ms},
		"the longest grace":          {history{dialTime: sec}, queue(0), 1, 20 * ms},
		"a queue that does not move": {usual, queue(10 * ms), 20, sec},
		"releases will drain it":     {usual, queue(20*ms, served(5, 0)), 1, 10 * ms},
		"releases will serve half":   {usual, queue(20*ms, served(2, 0)), 10, 10 * ms},
		"it has outlasted a dial":    {usual, queue(120*ms, served(1000, 0)), 20, sec},
		"connections are returning":  {usual, queue(5*ms, returning), 0, 15 * ms},
		"but have not come":          {usual, queue(20*ms, returning), 20, sec},
		"dials in flight count":      {history{dialTime: 120 * ms, inFlight: []time.Duration{900 * ms, 0}}, queue(sec), 18, 100 * ms},
		"a stalled one does not":     {history{dialTime: 120 * ms, inFlight: []time.Duration{sec, 0}}, queue(sec), 19, sec},
		"slow dials stall later":     {history{dialTime: sec, inFlight: []time.Duration{3 * sec}}, queue(3 * sec), 19, sec},
		"the first is not judged":    {history{inFlight: []time.Duration{time.Minute}}, queue(time.Minute), 19, sec},
	})
}

func TestProbesArePaced(t *testing.T) {
	later := func(d time.Duration) func(*dialplan.Summary) { return func(s *dialplan.Summary) { s.Now += d } }
	down := func(lasted time.Duration) history { return history{failures: 2, lasted: lasted} }
	full := func(lasted time.Duration) history {
		return history{failures: 2, lasted: lasted, kind: dialplan.ServerFull}
	}
	checkPlans(t, map[string]planCase{
		"after one failure":               {history{failures: 1}, queue(0), 0, 5 * ms},
		"in a short outage":               {down(20 * ms), queue(0), 0, 20 * ms},
		"in a long one":                   {down(time.Minute), queue(0), 0, 100 * ms},
		"one probe for all":               {history{failures: 1}, queue(0, later(10*ms)), 1, 110 * ms},
		"however old the failure is":      {history{failures: 1}, queue(0, later(time.Minute)), 1, time.Minute + 100*ms},
		"an open breaker":                 {history{failures: 1}, dialplan.Summary{Now: now + 100*ms, Room: 1, BreakerWaits: true}, 1, 200 * ms},
		"a full server, a moving queue":   {full(time.Minute), queue(0, served(1, 0)), 0, sec},
		"one that was full just now":      {full(150 * ms), queue(0, served(1, 0)), 0, 150 * ms},
		"a full server, a stuck queue":    {full(time.Minute), queue(sec, served(1, sec)), 0, 100 * ms},
		"a full server, with none opened": {full(time.Minute), queue(0, served(1, 0), empty), 0, 100 * ms},
	})
}

func TestAFewCallersGetFewProbesOfADarkHost(t *testing.T) {
	for name, c := range map[string]struct {
		waiting  int
		arrivals int64 // since the probe in flight began
		pause    time.Duration
	}{
		"one waiter":   {waiting: 1, pause: sec},
		"ten":          {waiting: 10, pause: 500 * ms},
		"a hundred":    {waiting: 100, pause: 100 * ms},
		"a new caller": {waiting: 1, arrivals: 1, pause: 100 * ms},
	} {
		r := new(rig)
		r.Failed(r.begin(time.Minute), errRefused, dialplan.Transient, 0, now-55*sec)
		r.begin(0)
		s := queue(0, empty)
		s.Queue.Length, s.Arrivals = c.waiting, c.arrivals
		if got := r.ForQueue(s).LookAgain - now; got != c.pause {
			t.Errorf("%s: the next probe is due in %v, want %v", name, got, c.pause)
		}
	}
}

func TestArrivalsCountInTheDemand(t *testing.T) {
	for arrivals, want := range map[int64]int{0: 1, 3: 15, 4: 20} {
		r := history{dialTime: 120 * ms}.play()
		s := queue(20*ms, served(5, 0))
		s.Now, s.Arrivals = now-15*ms, 100 // the burst that began the queue
		r.ForQueue(s)
		s.Now, s.Arrivals = now, 100+arrivals
		if got := r.ForQueue(s).Start; got != want {
			t.Errorf("with %d more callers: %d dials, want %d", arrivals, got, want)
		}
	}
}

func TestWhomAFailedDialFails(t *testing.T) {
	several := history{failures: 4}
	longHolds := func(s *dialplan.Summary) { s.LongestHold = ms }
	for name, c := range map[string]struct {
		history
		kind    dialplan.Failure
		waitOut bool
		sql     bool
		took    time.Duration // by the dial, which ends a second after the history
		summary dialplan.Summary
		covers  string // of three callers: from a second ago, from just before the dial, and from after it
		atMost  int
	}{
		"one who came before it":        {summary: queue(sec, empty), covers: "xx.", atMost: 1},
		"still one, after three":        {history: history{failures: 3}, summary: queue(sec, empty), covers: "xx.", atMost: 1},
		"all, after several":            {history: several, summary: queue(sec, empty), covers: "xx.", atMost: 20},
		"as many as the slots would":    {history: several, took: 400 * ms, summary: queue(sec, empty, room(3)), covers: "xx.", atMost: 7},
		"database/sql has one slot":     {history: several, sql: true, took: 400 * ms, summary: queue(sec, empty, room(15)), covers: "xx.", atMost: 2},
		"only since the queue began":    {history: several, took: 400 * ms, summary: queue(-600*ms, empty, room(3)), covers: "xx.", atMost: 3},
		"all, beside held connections":  {history: several, summary: queue(sec), covers: "xx.", atMost: 20},
		"one, if they may come back":    {history: several, summary: queue(sec, longHolds), covers: "xx.", atMost: 1},
		"not while another may work":    {history: history{inFlight: []time.Duration{-ms}}, summary: queue(sec), covers: "..."},
		"a stalled one may not":         {history: history{inFlight: []time.Duration{0}}, summary: queue(sec), covers: "xx.", atMost: 1},
		"waited out":                    {waitOut: true, summary: queue(sec), covers: "..."},
		"permanent is not waited out":   {kind: dialplan.Permanent, waitOut: true, summary: queue(sec), covers: "xx.", atMost: 1},
		"the queue is moving":           {summary: queue(sec, served(1, -ms)), covers: "..."},
		"a connection is under a check": {summary: queue(sec, func(s *dialplan.Summary) { s.Returning = 1 }), covers: "..."},
		"a new queue":                   {summary: queue(99*ms - sec), covers: "..."},
		"a new queue, with none open":   {summary: queue(-sec, empty), covers: "xx.", atMost: 1},
		"the queue is stuck":            {summary: queue(sec, served(1, 0)), covers: "xx.", atMost: 1},
		"permanent has less patience":   {kind: dialplan.Permanent, summary: queue(sec, served(1, -900*ms)), covers: "xx.", atMost: 1},
		"a full server":                 {history: several, kind: dialplan.ServerFull, summary: queue(sec), covers: "x..", atMost: 20},
	} {
		r := c.play()
		r.WaitOutErrors, r.ForDatabaseSQL, c.summary.Now = c.waitOut, c.sql, now+sec
		d := r.begin(c.took - sec)
		r.Failed(d, errRefused, c.kind, 0, now+sec)
		verdict, got := r.WhomToFail(d, c.summary), ""
		for _, caller := range []waitq.Caller{{Arrived: now}, {Arrived: now + sec}, {Sequence: d.Sequence + 1, Arrived: now + sec}} {
			got += map[bool]string{true: "x", false: "."}[verdict.Covers(&caller)]
		}
		if got != c.covers || verdict.AtMost != c.atMost {
			t.Errorf("%s: got %d of %s, want %d of %s", name, verdict.AtMost, got, c.atMost, c.covers)
		}
	}
}

func TestWhenFailedDialsAreAnOutage(t *testing.T) {
	longHolds := func(s *dialplan.Summary) { s.LongestHold = 2 * sec }
	for name, c := range map[string]struct {
		waitOut bool
		summary dialplan.Summary
		after   time.Duration
	}{
		"nothing is open":         {summary: queue(0, empty)},
		"connections are held":    {summary: queue(0), after: sec},
		"one came back later":     {summary: queue(0, served(1, -sec)), after: 2 * sec},
		"callers wait it out":     {waitOut: true, summary: queue(0)},
		"loans are known to last": {waitOut: true, summary: queue(0, served(1, 0), longHolds), after: 2 * sec},
	} {
		r := history{failures: 1}.play()
		r.WaitOutErrors = c.waitOut
		s := c.summary
		for s.Now < now+time.Minute && !r.IsOutage(s) {
			s.Now += 100 * ms
		}
		if s.Queue.Length = 0; s.Now-now != c.after || r.IsOutage(s) {
			t.Errorf("%s: after %v, and with nobody waiting: %v", name, s.Now-now, r.IsOutage(s))
		}
	}
}

func TestALoanThatNeededNoWaitShowsThatOpenConnectionsServe(t *testing.T) {
	for loans, want := range map[int64]bool{0: true, 1: false} {
		r := history{failures: 1, lasted: time.Minute}.play()
		r.Failed(r.begin(0), errRefused, dialplan.Transient, loans, now)
		if got := r.IsOutage(queue(0)); got != want {
			t.Errorf("with %d loans between two failures: got %v", loans, got)
		}
	}
}

func TestAnOutageLastsFromAFailedDialUntilAnyWorks(t *testing.T) {
	r := history{inFlight: []time.Duration{0, 0, 0}}.play()
	r.RefillPause = sec
	r.AbandonAllBut(2)
	r.fail(r.dials[2], dialplan.Transient)
	if r.Err() != nil || r.Failures() != 0 {
		t.Error("an abandoned dial counted as a failure")
	}
	r.fail(r.dials[1], dialplan.Transient)
	if r.MayDialAhead(1) || r.RefillAt() != now+sec {
		t.Error("refilling goes on beside a dial, while dials fail")
	}
	r.Succeeded(r.dials[0], now)
	if r.Err() != nil || r.RefillAt() > now || r.ForQueue(queue(sec)).Start != 20 {
		t.Error("a dial that began before the failed one did not end the outage")
	}
}

func TestAnOutageEndsOnceThePoolIsFullWithoutADial(t *testing.T) {
	for dials, want := range map[int]error{0: nil, 1: errRefused} {
		r := history{failures: 1, inFlight: make([]time.Duration, dials)}.play()
		r.ForQueue(queue(0, room(0)))
		if !errors.Is(r.Err(), want) {
			t.Errorf("with %d dials in flight: got %v, want %v", dials, r.Err(), want)
		}
	}
}

func TestStalledDialsAreAbandoned(t *testing.T) {
	one, two := []time.Duration{0}, []time.Duration{0, 0}
	for name, c := range map[string]struct {
		history
		timeouts []time.Duration // of the newest dial, and of each that replaces it
	}{
		"one of several":       {history{dialTime: 10 * ms, inFlight: two}, []time.Duration{sec, sec}},
		"on a slow network":    {history{dialTime: sec, inFlight: two}, []time.Duration{4 * sec, 4 * sec}},
		"while dials fail":     {history{failures: 1, inFlight: two}, []time.Duration{100 * ms, 100 * ms}},
		"a sole dial":          {history{dialTime: 10 * ms, inFlight: one}, []time.Duration{sec, 4 * sec, 16 * sec}},
		"a sole probe":         {history{failures: 1, inFlight: one}, []time.Duration{sec, 4 * sec, 16 * sec}},
		"the pool's first one": {history{inFlight: one}, []time.Duration{sec, 4 * sec, 16 * sec}},
	} {
		r := c.play()
		newest := r.dials[len(r.dials)-1]
		for i, timeout := range c.timeouts {
			s := queue(-1, room(0)) // those who asked for the dial have left
			if plan := r.WithoutRoom(s); plan != (dialplan.Plan{LookAgain: now + timeout}) {
				t.Fatalf("%s: dial %d gets %v, want %v", name, i, plan.LookAgain-now, timeout)
			}
			s.Now += timeout
			if plan := r.ForQueue(s); plan != (dialplan.Plan{Abandon: newest, Hanging: true, LookAgain: never}) {
				t.Fatalf("%s: dial %d has stalled, but the plan is %+v", name, i, plan)
			}
			r.Abandon(newest)
			r.fail(newest, dialplan.Transient)
			newest = r.begin(0)
		}
	}

	old := []time.Duration{time.Minute}
	checkPlans(t, map[string]planCase{
		"not while the queue moves":          {history{dialTime: ms, inFlight: old}, queue(time.Minute, room(0), served(1, 0)), 0, sec},
		"nor the first, if its callers stay": {history{inFlight: old}, queue(time.Minute, room(0)), 0, never - now},
	})
}

func TestOneOfAPoolsFirstDialsIsAbandonedOnceACallerHasGivenUp(t *testing.T) {
	for name, c := range map[string]struct {
		dials     int
		gaveUp    int64
		abandoned bool
	}{"all still wait": {2, 0, false}, "one gave up": {2, 1, true}, "a sole dial": {1, 1, false}} {
		r := history{inFlight: slices.Repeat([]time.Duration{time.Minute}, c.dials)}.play()
		s := queue(time.Minute, empty, room(0))
		s.Arrivals = int64(s.Queue.Length) + c.gaveUp
		if plan := r.ForQueue(s); (plan.Abandon == r.dials[c.dials-1]) != c.abandoned || plan.Hanging {
			t.Errorf("%s: the plan is %+v", name, plan)
		}
	}
}

func TestAProtectedDialIsCutShortOnlyBesideAnother(t *testing.T) {
	for name, c := range map[string]struct {
		how       protect.Term
		dials     int
		waitedFor time.Duration
		abandoned bool
	}{
		"a set timeout":         {protect.UntilItEnds, 1, 0, false},
		"beside another":        {protect.UntilItEnds, 2, time.Minute, true},
		"its caller waits":      {protect.WhileItsCallersWait, 1, time.Minute, false},
		"its callers have left": {protect.WhileItsCallersWait, 1, 0, true},
	} {
		r := history{dialTime: ms, inFlight: slices.Repeat([]time.Duration{time.Minute}, c.dials)}.play()
		for _, d := range r.dials {
			protect.Dial(d.Protection.In(t.Context()), c.how)
		}
		if plan := r.ForQueue(queue(c.waitedFor, room(0))); (plan.Abandon != nil) != c.abandoned {
			t.Errorf("%s: the plan is %+v", name, plan)
		}
	}
}

func TestAnOvertakenDialIsAbandonedThoughTheQueueMoves(t *testing.T) {
	r := history{inFlight: []time.Duration{sec, sec, ms}}.play()
	r.Succeeded(r.dials[2], now)
	if plan := r.ForQueue(queue(sec, room(0), served(1, 0))); plan.Abandon != r.dials[0] || plan.Hanging {
		t.Errorf("the plan is %+v", plan)
	}
}

func TestStalledDialsMakeWayForOtherRoutes(t *testing.T) {
	for name, c := range map[string]struct {
		ownTime, groupTime time.Duration
		open               int
		mayExtend          bool
		want               []time.Duration // in units of 100 ms, for one dial after another
	}{
		"a route with connections": {groupTime: ms, open: 1, mayExtend: true, want: []time.Duration{1, 1, 1}},
		"a slow group":             {groupTime: 100 * ms, open: 1, want: []time.Duration{4}},
		"a slow route":             {ownTime: 200 * ms, groupTime: ms, open: 1, want: []time.Duration{8}},
		"a route with none":        {groupTime: ms, mayExtend: true, want: []time.Duration{1, 4, 16, 40, 40}},
		"too many such routes":     {groupTime: ms, want: []time.Duration{1, 1, 1}},
		"no dial has worked yet":   {want: []time.Duration{40, 160}},
	} {
		r := history{dialTime: c.ownTime}.play()
		var got []time.Duration
		for range c.want {
			d, s := r.begin(0), dialplan.Summary{Now: now, Open: c.open}
			for s.Now < now+time.Minute && !r.AbandonForGroup(s, c.groupTime, c.mayExtend) {
				s.Now += 100 * ms
			}
			got = append(got, (s.Now-now)/(100*ms))
			r.fail(d, dialplan.Transient)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestDialsInFlightCountTowardsTheMinimums(t *testing.T) {
	r := history{inFlight: []time.Duration{0, 0}}.play()
	r.MinConns, r.MinIdle = 5, 3
	if !r.BelowMinConns(2) || r.BelowMinConns(3) || r.MostInUse(4) != 3 {
		t.Errorf("below with 2 open: %v; with 3: %v; most in use of 4: %d", r.BelowMinConns(2), r.BelowMinConns(3), r.MostInUse(4))
	}
}
