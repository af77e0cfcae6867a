package waitq

import (
	"testing"
	"time"
)

// losing returns a class whose callers have a second and hold for the given times, and that has just lost one.
func losing(holds ...time.Duration) *history {
	h := &history{cutOff: true}
	for i := range holdsKept {
		h.holds.add(holds[i%len(holds)])
	}
	h.noteLoss(time.Second, false, now)
	h.lastMissed = now
	return h
}

func plain(*history) {}

func uneven(h *history) { h.holds = losing(ms, ms, ms, 100*ms).holds }

func TestOverloaded(t *testing.T) {
	for name, c := range map[string]struct {
		prepare           func(*history)
		arrived, finished float64
		alone, want       bool
	}{
		"one and a half times capacity":  {plain, 375, 250, true, true},
		"a little over capacity":         {plain, 280, 250, true, false},
		"a few callers, by chance":       {plain, 4, 3, true, false},
		"catching up":                    {plain, 200, 250, true, false},
		"nobody has been lost":           {func(h *history) { h.losingUntil = now }, 500, 250, true, false},
		"order of arrival would serve":   {func(h *history) { h.lastMissed = now - 300*ms }, 500, 250, true, false},
		"beside others, at first":        {plain, 500, 250, false, false},
		"beside others, after a second":  {func(h *history) { h.since = now - time.Second }, 500, 250, false, true},
		"callers need a second":          {func(h *history) { h.nesting = 1 }, 500, 250, true, false},
		"uneven holds":                   {uneven, 500, 250, true, false},
		"uneven holds, and most fail":    {uneven, 1250, 250, true, true},
		"uneven holds, and none cut off": {func(h *history) { uneven(h); h.cutOff = false }, 500, 250, true, true},
	} {
		h := losing(20 * ms)
		h.flow = flow{arrived: c.arrived, finished: c.finished}
		c.prepare(h)
		if got := h.overloaded(c.alone, now); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestTooLate(t *testing.T) {
	canceled := func(h *history) { h.noteLoss(time.Second, true, now) }
	oneHasty := func(h *history) {
		h.noteLoss(time.Second, false, now)
		h.noteLoss(100*ms, true, now)
	}
	for name, c := range map[string]struct {
		prepare      func(*history)
		waited, left time.Duration
		want         bool
	}{
		"time for most holds":          {plain, 978 * ms, 22 * ms, false},
		"less than that":               {plain, 981 * ms, 19 * ms, true},
		"a deadline on Acquire alone":  {func(h *history) { h.cutOff = false }, 999 * ms, ms, false},
		"a new caller, however short":  {plain, 0, 10 * ms, false},
		"a short try is worth as much": {func(h *history) { h.holds = losing(ms, 400*ms, 400*ms).holds }, 990 * ms, 10 * ms, false},
		"no deadline":                  {plain, 990 * ms, never, false},
		"about to be cancelled":        {canceled, 990 * ms, never, true},
		"not yet":                      {canceled, 970 * ms, never, false},
		"more patient than the others": {canceled, 1200 * ms, never, false},
		"a rare cancellation":          {oneHasty, 95 * ms, 905 * ms, false},
	} {
		h := losing(10*ms, 20*ms, 40*ms)
		c.prepare(h)
		if got := h.tooLate(span{now - c.waited, min(c.left, never-now) + now}, now); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestWhichLoansCountAsLostToTheQueue(t *testing.T) {
	ended := make(chan struct{})
	close(ended)
	for name, c := range map[string]struct {
		waited, held    time.Duration
		done            chan struct{}
		discarded, want bool
	}{
		"in time":                       {900 * ms, 20 * ms, canEnd, false, false},
		"cut off":                       {990 * ms, 10 * ms, ended, true, true},
		"cut off, connection kept":      {990 * ms, 13 * ms, ended, false, true},
		"cancelled":                     {500 * ms, 10 * ms, ended, true, true},
		"broken":                        {500 * ms, 10 * ms, canEnd, true, false},
		"stuck":                         {100 * ms, 900 * ms, ended, true, false},
		"finished just too late":        {981 * ms, 20 * ms, ended, false, false},
		"the work outlives the context": {999 * ms, 20 * ms, ended, false, false},
	} {
		var h history
		h.holds.add(20 * ms)
		h.learn(Loan{span: span{now, now + time.Second}, granted: now + c.waited, done: c.done}, c.discarded, now+c.waited+c.held)
		if got := h.losing(now + time.Second); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestOnlyAWaitThatBeganDuringTheLoanShowsNesting(t *testing.T) {
	for waited, want := range map[time.Duration]bool{10 * ms: true, 900 * ms: false} {
		q := new(queue)
		loan, _ := q.Grant(add(q, 900*ms, 0), "", now-20*ms)
		q.Leave(add(q, waited, 0), false, now)
		q.EndLoan(loan, false, now)
		if got := loan.class.nesting > 0; got != want {
			t.Errorf("a call with the same context gave up after %v: got %v", waited, got)
		}
	}
}

func TestClassesShareTurnsByTheirWaitersOnlyIfAsked(t *testing.T) {
	for share, want := range map[bool]int{false: 0, true: 25} {
		q := &queue{ShareTurns: share}
		q.Leave(add(q, time.Second, 0), false, now)
		for range 30 {
			add(q, time.Minute, never)
		}
		for range 10 {
			add(q, 0, time.Hour)
		}
		got := 0
		for range 100 {
			w := q.Next(now, anyLow)
			q.Grant(w, "", now)
			if w.Deadline == never {
				add(q, time.Minute, never)
			} else {
				got++
				add(q, 0, time.Hour)
			}
		}
		if got < want*4/5 || got > want*6/5 {
			t.Errorf("ShareTurns %v: the later class had %d turns of 100, want about %d", share, got, want)
		}
	}
}
