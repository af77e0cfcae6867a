package quota

import (
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

const ms = time.Millisecond

// A fakeRoute gives up what its fields say it has. It never takes a unit that is set aside for it.
type fakeRoute struct {
	*Member

	mu        sync.Mutex
	stalled   int // dials
	unused    int // connections, since unusedAt
	unusedAt  time.Time
	trimmed   bool
	rebalance bool
	mayExtend bool // what the last round said
}

func (r *fakeRoute) Rebalance() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.rebalance = true
}

func (r *fakeRoute) AbandonStalled(_ time.Duration, mayExtend bool, abandoned func()) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.mayExtend = mayExtend
	if r.stalled == 0 {
		return false
	}
	r.stalled--
	abandoned()
	r.DialFailed(true)
	return true
}

func (r *fakeRoute) CloseUnused(n int, unusedFor time.Duration) (closed int, hadIdle bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	hadIdle = r.unused > 0
	for ; closed < n && r.unused > 0 && time.Since(r.unusedAt) >= unusedFor; closed++ {
		r.unused--
		r.Closing()
		r.Closed()
	}
	return closed, hadIdle
}

func (r *fakeRoute) TrimQueue() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.trimmed = true
}

// A state is what a route has at the start. Its dials took 10 ms.
type state struct{ busy, unused, stalled int }

// full returns a quota with no unit free, and its routes.
func full(t *testing.T, states ...state) (q *Quota, routes []*fakeRoute) {
	limit := 0
	for _, s := range states {
		limit += s.busy + s.unused + s.stalled
	}
	q = New(limit)
	for _, s := range states {
		r := &fakeRoute{stalled: s.stalled, unused: s.unused, unusedAt: time.Now()}
		r.Member = q.Join(r)
		for range s.busy + s.unused + s.stalled {
			r.TakeSpare()
		}
		for range s.busy + s.unused {
			r.Opened(10 * ms)
		}
		routes = append(routes, r)
		t.Cleanup(r.stopAsking)
	}
	return q, routes
}

func (r *fakeRoute) askFor(need Need) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.Take(need)
	r.EndBalance()
}

func (r *fakeRoute) stopAsking() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.EndBalance()
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// each reads one figure of every route, under the quota's lock.
func each(q *Quota, routes []*fakeRoute, figure func(*fakeRoute) int) (figures []int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, r := range routes {
		figures = append(figures, figure(r))
	}
	return figures
}

func units(r *fakeRoute) int { return r.units }

func TestAFreedUnitGoesToThePoorest(t *testing.T) {
	// Routes 1 and 2 ask in that order, and then route 0 frees a unit.
	for name, c := range map[string]struct {
		first, second state
		firstHolds    time.Duration
		firstWaits    time.Duration
		firstSuspect  bool
		winner        int
	}{
		"the poorer":               {first: state{busy: 3}, second: state{busy: 2}, firstWaits: 999 * ms, winner: 2},
		"the first of equals":      {first: state{busy: 2}, second: state{busy: 2}, winner: 1},
		"one that is starving":     {first: state{busy: 3}, second: state{busy: 2}, firstWaits: time.Second, winner: 1},
		"long holds explain it":    {first: state{busy: 3}, second: state{busy: 2}, firstWaits: time.Second, firstHolds: ms, winner: 2},
		"a suspect within a limit": {first: state{stalled: 1}, second: state{busy: 14}, firstSuspect: true, winner: 1},
		"a suspect at the limit":   {first: state{stalled: 1}, second: state{busy: 13}, firstSuspect: true, winner: 2},
	} {
		synctest.Test(t, func(t *testing.T) {
			q, routes := full(t, state{busy: 1}, c.first, c.second)
			q.arbiter.running = true // so that no round interferes
			q.setSuspect(routes[1].Member, c.firstSuspect)
			routes[1].askFor(Need{Dials: 1, LongestHold: c.firstHolds})
			pass(c.firstWaits)
			routes[2].askFor(Need{Dials: 1})
			routes[0].Closing()
			routes[0].Closed()
			pass(0)
			if winner := routes[c.winner]; !winner.rebalance || !winner.Take(Need{Dials: 1}) {
				t.Errorf("%s: the units are %v", name, each(q, routes, units))
			}
		})
	}
}

func TestWhatARoundTakes(t *testing.T) {
	// The last route asks for two units.
	for name, c := range map[string]struct {
		states      []state
		after       time.Duration
		units, owed []int
		trimmed     bool
	}{
		"stalled dials":              {[]state{{busy: 1, stalled: 3}, {busy: 1}}, 0, []int{2, 3}, []int{0, 0}, true},
		"one for an unproven route":  {[]state{{busy: 1, stalled: 3}, {}}, 0, []int{3, 1}, []int{0, 0}, true},
		"not what was used lately":   {[]state{{unused: 2}, {busy: 1}}, 39 * ms, []int{2, 1}, []int{0, 0}, false},
		"unused, from the richest":   {[]state{{unused: 3}, {unused: 4}, {busy: 9}}, 40 * ms, []int{3, 2, 11}, []int{0, 0, 0}, false},
		"a debt, not yet":            {[]state{{busy: 3}, {busy: 1}}, 9 * ms, []int{3, 1}, []int{0, 0}, true},
		"a debt, after a dial time":  {[]state{{busy: 3}, {busy: 1}}, 10 * ms, []int{3, 1}, []int{1, 0}, true},
		"no debt for a mere swap":    {[]state{{busy: 2}, {busy: 1}}, 900 * ms, []int{2, 1}, []int{0, 0}, true},
		"a debt at once, for a lack": {[]state{{busy: 2}, {}}, 0, []int{2, 0}, []int{1, 0}, true},
		"an only one, in its turn":   {[]state{{busy: 1}, {}}, 199 * ms, []int{1, 0}, []int{0, 0}, true},
		"an only one, after it":      {[]state{{busy: 1}, {}}, 200 * ms, []int{1, 0}, []int{1, 0}, true},
		"one debt at a time":         {[]state{{busy: 3}, {busy: 2}, {}}, 49 * ms, []int{3, 2, 0}, []int{1, 0, 0}, true},
		"until it goes unpaid":       {[]state{{busy: 3}, {busy: 2}, {}}, 50 * ms, []int{3, 2, 0}, []int{1, 1, 0}, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			q, routes := full(t, c.states...)
			asker := routes[len(routes)-1]
			asker.askFor(Need{Dials: 2})
			pass(c.after)
			got, owed := each(q, routes, units), each(q, routes, (*fakeRoute).Owed)
			if !slices.Equal(got, c.units) || !slices.Equal(owed, c.owed) || asker.trimmed != c.trimmed {
				t.Errorf("%s: units %v, owed %v, trimmed %v", name, got, owed, asker.trimmed)
			}
		})
	}
}

func TestNoSuspectGetsALongerTryWhileAnotherIsOverdue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, routes := full(t, state{busy: 7}, state{stalled: 1}, state{})
		trying, waiting := routes[1], routes[2]
		trying.stalled = 0 // Its dial is within its time.
		q.setSuspect(trying.Member, true)
		q.setSuspect(waiting.Member, true)
		waiting.failedAt = q.clock.Now()
		waiting.askFor(Need{Dials: 1})
		for _, want := range []bool{true, false} {
			pass(suspectOverdueAfter * 2 / 3)
			trying.mu.Lock()
			if trying.mayExtend != want {
				t.Errorf("a longer try is allowed: %v, want %v", trying.mayExtend, want)
			}
			trying.mu.Unlock()
		}
	})
}

func TestAClosingConnectionIsWaitedForButNotForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, routes := full(t, state{busy: 3}, state{})
		routes[0].Closing()
		routes[1].askFor(Need{Dials: 1})
		if pass(999 * ms); routes[0].Owed() != 0 {
			t.Error("a debt was made beside a unit that is coming free")
		}
		if pass(ms); routes[0].Owed() != 1 {
			t.Error("a close that hangs is still counted on")
		}
	})
}

func TestARouteThatStopsAskingReturnsItsUnitsAndForgivesDebts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, routes := full(t, state{busy: 4, stalled: 1}, state{busy: 1})
		routes[1].askFor(Need{Dials: 2})
		pass(20 * ms)
		if routes[0].Owed() != 1 || routes[1].Err() == nil {
			t.Fatalf("owed %d, error %v", routes[0].Owed(), routes[1].Err())
		}
		routes[1].stopAsking()
		pass(20 * ms)
		if routes[0].Owed() != 0 || routes[1].Err() != nil || q.free != 1 || q.arbiter.alarm.IsSet() {
			t.Errorf("owed %d, error %v, %d free, more rounds: %v", routes[0].Owed(), routes[1].Err(), q.free, q.arbiter.alarm.IsSet())
		}
	})
}

func TestRoundsSlowDownAsRoutesMultiply(t *testing.T) {
	for holders, want := range map[int][2]time.Duration{9: {0, 5 * ms}, 1255: {ms, 12560 * time.Microsecond}} {
		synctest.Test(t, func(t *testing.T) {
			q, routes := full(t, append(slices.Repeat([]state{{busy: 1}}, holders), state{})...)
			for i, fruitless := range []bool{false, true} {
				q.mu.Lock()
				q.line.PushBack(routes[holders].Member)
				q.arbiter.fruitless = fruitless
				q.scheduleRound(true)
				got := q.arbiter.alarm.At() - q.clock.Now()
				q.arbiter.alarm.Clear()
				q.line.Init()
				q.mu.Unlock()
				if got != want[i] {
					t.Errorf("%d routes, after a fruitless round %v: the pause is %v, want %v", holders+1, fruitless, got, want[i])
				}
			}
		})
	}
}

func TestControllersSlowDownAsRoutesMultiply(t *testing.T) {
	for holders, want := range map[int]time.Duration{10: ms, 5000: 500 * ms} {
		if _, routes := full(t, slices.Repeat([]state{{busy: 1}}, holders)...); routes[0].ControllerPause() != want {
			t.Errorf("%d routes: the pause is %v, want %v", holders, routes[0].ControllerPause(), want)
		}
	}
}

func TestADormantRouteIsNotRefilledUntilACallerComes(t *testing.T) {
	m := New(2).Join(nil)
	m.SetDormant(true)
	if got := [3]bool{m.TakeSpare(), m.Take(Need{Dials: 1}), m.TakeSpare()}; got != [3]bool{false, true, true} {
		t.Errorf("a refill, a caller's dial and a refill gave %v", got)
	}
}
