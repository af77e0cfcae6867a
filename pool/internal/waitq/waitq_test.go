package waitq

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
	"github.com/tidemark-pool/tidemark/pool/internal/peak"
)

const (
	us    = time.Microsecond
	ms    = time.Millisecond
	now   = time.Hour
	never = clock.Never
)

type (
	queue  = Queue[string]
	waiter = Waiter[string]
)

func anyLow(bool) bool { return true }

var canEnd = make(chan struct{})

// add queues a waiter that has waited for the given time, and has left until its deadline.
func add(q *queue, waited, left time.Duration) *waiter {
	return join(q, Caller{Arrived: now - waited, Deadline: clock.After(now, left)})
}

func join(q *queue, c Caller) *waiter {
	w := NewWaiter[string]()
	c.Sequence, c.GiveUpAt = uint64(q.totals.Arrivals), never
	if c.Deadline != never {
		c.Done = canEnd
	}
	w.Caller = c
	q.Add(w, w.Arrived, false)
	return w
}

// serveAll returns the order of service, with a digit for each waiter's place in the order of arrival.
func serveAll(q *queue) (order string) {
	first := uint64(q.totals.Arrivals) - uint64(q.Len())
	for q.Len() > 0 {
		w := q.Next(now, anyLow)
		order += string(rune('0' + w.Sequence - first))
		q.Grant(w, "", now)
	}
	return order
}

func TestClassesAreBoundedHoweverDeadlinesVary(t *testing.T) {
	q := new(queue)
	for left := ms; left < time.Hour; left += left / 8 {
		add(q, 0, left)
	}
	add(q, 0, never)
	if got := len(q.levels[Normal].classes); got != maxClasses+1 {
		t.Errorf("%d classes", got)
	}
	serveAll(q)
	add(q, 0, 24*time.Hour)
	if got := q.Oldest().class.allowance; got != 24*time.Hour || len(q.levels[Normal].classes) != maxClasses+1 {
		t.Errorf("a new kind of caller joined the class of %v, though others were out of use", got)
	}
}

func TestNoLevelStarves(t *testing.T) {
	for _, levels := range [][]Priority{{High, Normal, Low}, {High, Normal}, {High, Low}, {Normal, Low}} {
		q := new(queue)
		for _, p := range levels {
			join(q, Caller{Priority: p, Arrived: now, Deadline: never})
			join(q, Caller{Priority: p, Arrived: now, Deadline: never})
		}
		var turns, lastTurn [Priorities]int
		for turn := 1; turn <= 1600; turn++ {
			w := q.Next(now, func(overdue bool) bool { return overdue })
			q.Grant(w, "", now)
			join(q, Caller{Priority: w.Priority, Arrived: now, Deadline: never})
			turns[w.Priority]++
			lastTurn[w.Priority] = turn
			for _, p := range levels {
				if turn-lastTurn[p] >= 16 {
					t.Fatalf("of %v, level %d had none of the 16 turns up to %d", levels, p, turn)
				}
			}
		}
		if turns[levels[0]] < 1380 {
			t.Errorf("of %v, the highest had only %d turns of 1600", levels, turns[levels[0]])
		}
	}
}

func TestOnlyRapidReleasesMayBypassTheQueue(t *testing.T) {
	for name, c := range map[string]struct {
		releases    int
		gap, waited time.Duration
		spinner     bool
		want        bool
	}{
		"rapid":                      {8, 9 * us, 0, false, true},
		"too few":                    {7, 9 * us, 0, false, false},
		"too slow":                   {8, 10 * us, 0, false, false},
		"gaps that a spinner covers": {8, 100 * us, 0, true, true},
		"a waiter has waited 1 ms":   {8, 0, ms, false, false},
	} {
		q := new(Queue[string])
		add(q, c.waited, never)
		if c.spinner {
			q.StartSpinner()
		}
		got := false
		for i := range c.releases {
			got = q.NoteRelease(now + time.Duration(i)*c.gap)
		}
		if got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestOverflows(t *testing.T) {
	for _, c := range []struct {
		maxWaiters, coming int
		want               bool
	}{{0, 0, false}, {3, 0, false}, {2, 0, true}, {2, 3, false}, {-1, 2, true}, {-1, 3, false}} {
		q := &Queue[string]{MaxWaiters: c.maxWaiters}
		for range 3 {
			add(q, 0, never)
		}
		if got := q.Overflow(c.coming) != nil; got != c.want {
			t.Errorf("3 waiters, %+v: got %v", c, got)
		}
	}
}

func TestAWaiterShowsOnlyOnceItIsPublished(t *testing.T) {
	q := new(Queue[string])
	first := add(q, 0, never)
	q.Publish()
	q.Fail(add(q, 0, never), errors.New("full"))
	q.Publish()
	before := q.Waiting()
	q.Grant(first, "", now)
	if got := [3]int{before, q.Waiting(), q.PeakWaiting.Load(peak.User)}; got != [3]int{1, 0, 1} {
		t.Errorf("waiting before and after the grant, and the peak, are %v", got)
	}
}

func TestEachWayAWaitEnds(t *testing.T) {
	for name, c := range map[string]struct {
		do       func(*queue, *waiter, context.CancelFunc)
		want     Wakeup
		canLeave bool
		lease    string
	}{
		"grant":            {func(q *queue, w *waiter, _ context.CancelFunc) { q.Grant(w, "conn", now) }, Finished, false, "conn"},
		"grant and cancel": {func(q *queue, w *waiter, cancel context.CancelFunc) { cancel(); q.Grant(w, "conn", now) }, Finished, false, "conn"},
		"cancel":           {func(_ *queue, _ *waiter, cancel context.CancelFunc) { cancel() }, Canceled, true, ""},
		"stray signal":     {func(_ *queue, w *waiter, _ context.CancelFunc) { w.wake.Notify() }, TimedOut, true, ""},
		"spinner":          {func(q *queue, _ *waiter, _ context.CancelFunc) { q.StartSpinner() }, Spin, true, ""},
	} {
		synctest.Test(t, func(t *testing.T) {
			q, clk := new(queue), clock.New()
			w := add(q, 0, never)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			w.Done, w.GiveUpAt = ctx.Done(), now+time.Second
			c.do(q, w, cancel)
			wakeup := w.Sleep(&clk, now)
			left, _ := q.Leave(w, now)
			if lease, _ := w.Result(); wakeup != c.want || left != c.canLeave || lease != c.lease || q.Len() != 0 || q.HasSpinner() {
				t.Errorf("%s: woke for %d, left %v, lease %q, %d queued", name, wakeup, left, lease, q.Len())
			}
		})
	}
}

func TestReleasersPauseUnlessHandOffsAreQuick(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, clk := new(queue), clock.New()
		// releaserWaits returns how long a releaser pauses for a waiter that takes so long to run.
		releaserWaits := func(delay time.Duration) time.Duration {
			w, start := add(q, 0, never), clk.Now()
			_, handOff := q.Grant(w, "", start)
			time.AfterFunc(delay, func() { q.EndHandOff(w, &clk) })
			defer time.Sleep(delay + 1)
			handOff.Await()
			return clk.Now() - start
		}
		for _, c := range []struct {
			delay             time.Duration
			releasers, paused int
		}{{ms, 64, 62}, {200 * us, 64, 31}, {ms, 32, 27}} {
			paused := 0
			for range c.releasers {
				if releaserWaits(c.delay) == c.delay {
					paused++
				}
			}
			if paused != c.paused {
				t.Errorf("%d releasers paused, want %+v", paused, c)
			}
		}
	})
}
