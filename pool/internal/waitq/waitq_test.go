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

// add queues a waiter that has waited for the given time, and has left until its deadline.
func add(q *Queue[string], waited, left time.Duration) *Waiter[string] {
	w := NewWaiter[string]()
	w.Caller = Caller{Ctx: context.Background(), Sequence: uint64(q.totals.Arrivals), Arrived: now - waited, Deadline: clock.After(now, left)}
	q.Add(w, w.Arrived, false)
	return w
}

func (s *loadShedder) held(holds ...time.Duration) {
	for _, hold := range holds {
		s.learn(Loan{arrived: now, granted: now, deadline: never}, now+hold)
	}
}

func TestNext(t *testing.T) {
	type waiters = [][2]time.Duration // waited, left
	for name, c := range map[string]struct {
		lifo    bool
		waiters waiters
		want    string // the order of service, by place in waiters
	}{
		"in order":                       {false, waiters{{900 * ms, never}, {20 * ms, time.Second}, {ms, never}}, "012"},
		"one out of time is served last": {false, waiters{{900 * ms, 5 * ms}, {20 * ms, time.Second}, {ms, never}}, "120"},
		"all out of time, newer first":   {false, waiters{{900 * ms, 1 * ms}, {800 * ms, 2 * ms}, {700 * ms, 3 * ms}}, "210"},
		"all out of time, older first":   {false, waiters{{900 * ms, 3 * ms}, {800 * ms, 2 * ms}, {700 * ms, 1 * ms}}, "012"},
		"LIFO":                           {true, waiters{{999 * ms, never}, {20 * ms, never}, {ms, never}}, "210"},
		"LIFO after a second":            {true, waiters{{time.Second, never}, {20 * ms, never}, {ms, never}}, "021"},
		"LIFO after a second, deadline":  {true, waiters{{time.Second, time.Hour}, {time.Second, never}, {ms, never}}, "120"},
	} {
		q := &Queue[string]{LIFO: c.lifo}
		q.shedder.held(10 * ms)
		for _, w := range c.waiters {
			add(q, w[0], w[1])
		}
		got := ""
		for q.Len() > 0 {
			w := q.Next(now)
			got += string(rune('0' + w.Sequence))
			q.Grant(w, "", now)
		}
		if got != c.want {
			t.Errorf("%s: served %s, want %s", name, got, c.want)
		}
	}
}

func TestJudge(t *testing.T) {
	holds := func(holds ...time.Duration) func(*loadShedder) { return func(s *loadShedder) { s.held(holds...) } }
	// overran teaches that a caller with a second in all ran out of time with the given time left, and that n after it did not.
	overran := func(left time.Duration, n int) func(*loadShedder) {
		return func(s *loadShedder) {
			s.learn(Loan{arrived: now + left - time.Second, granted: now, deadline: now + left}, now+time.Minute)
			for range n + 1 {
				s.learn(Loan{arrived: now, granted: now, deadline: now + time.Second}, now+10*ms)
			}
		}
	}
	forgotten := func(s *loadShedder) {
		s.held(ms)
		for range holdsKept {
			s.held(10 * ms)
		}
	}
	for name, c := range map[string]struct {
		learn             func(*loadShedder)
		waited, left, age time.Duration
		serve             bool
	}{
		"nothing is known":               {holds(), time.Second, 1, time.Second, true},
		"a passing burst":                {holds(10 * ms), 10 * ms, 1, 10 * ms, true},
		"twice the shortest hold":        {holds(10*ms, 300*ms), 10 * ms, 20 * ms, time.Second, true},
		"less than that":                 {holds(10*ms, 300*ms), 10 * ms, 19 * ms, time.Second, false},
		"half spent, twice a long hold":  {holds(10*ms, 320*ms), time.Second, 640 * ms, time.Second, true},
		"half spent, less than that":     {holds(10*ms, 320*ms), time.Second, 639 * ms, time.Second, false},
		"half spent, another kind":       {holds(10*ms, 321*ms), time.Second, 20 * ms, time.Second, true},
		"within the margin":              {overran(100*ms, 0), 810 * ms, 190 * ms, time.Second, false},
		"the margin of another class":    {overran(100*ms, 0), 5 * time.Second, 190 * ms, time.Minute, true},
		"the margin has decayed":         {overran(100*ms, 40), 810 * ms, 190 * ms, time.Second, true},
		"the queue was not to blame":     {overran(900*ms, 0), 810 * ms, 190 * ms, time.Second, true},
		"an old short hold is forgotten": {forgotten, 10 * ms, 19 * ms, time.Second, false},
	} {
		var s loadShedder
		c.learn(&s)
		if serve, trial := s.judge(now-c.waited, now+c.left, now, c.age); serve != c.serve || trial {
			t.Errorf("%s: serve %v, trial %v", name, serve, trial)
		}
	}
}

func TestCallersWithShortAllowancesAreTriedLessAsTrialsFail(t *testing.T) {
	var s loadShedder
	s.held(10 * ms)
	for i, c := range []struct {
		skipped int
		inTime  bool
	}{{4, false}, {8, false}, {16, false}, {32, false}, {64, false}, {64, true}, {0, false}, {4, true}} {
		skipped := 0
		for ; skipped < 1000; skipped++ {
			if serve, trial := s.judge(now, now+15*ms, now, time.Second); serve && trial {
				break
			}
		}
		if skipped != c.skipped {
			t.Errorf("trial %d came after %d were skipped, want %d", i, skipped, c.skipped)
		}
		end := now + 20*ms
		if c.inTime {
			end = now + 10*ms
		}
		s.learn(Loan{arrived: now, granted: now, deadline: now + 15*ms, trial: true}, end)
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
		if got := q.Overflows(c.coming); got != c.want {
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
	type queue = Queue[string]
	type waiter = Waiter[string]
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
			w.Ctx = ctx
			c.do(q, w, cancel)
			wakeup, left := w.Sleep(&clk, now, now+time.Second), q.Leave(w)
			if lease, _ := w.Result(); wakeup != c.want || left != c.canLeave || lease != c.lease || q.Len() != 0 || q.HasSpinner() {
				t.Errorf("%s: woke for %d, left %v, lease %q, %d queued", name, wakeup, left, lease, q.Len())
			}
		})
	}
}
