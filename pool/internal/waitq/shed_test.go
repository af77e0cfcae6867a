package waitq

import (
	"testing"
	"time"
)

// losing returns a class whose callers have a second and hold for the given times, and that has just lost one.
func losing(cutOff bool, holds ...time.Duration) *history {
	h := &history{cutOff: cutOff, surplus: 1}
	for i := range 2 * shapeOver {
		h.holds.add(holds[i%len(holds)])
	}
	h.noteLoss(time.Second, false, now)
	return h
}

func TestOverloaded(t *testing.T) {
	even := func() *history { return losing(true, 20*ms) }
	uncut := func() *history { return losing(false, 20*ms) }
	uneven := func() *history { return losing(true, ms, ms, ms, 100*ms) }
	mostFail := func() *history { h := uneven(); h.failing = 0.8; return h }
	catchingUp := func() *history { h := even(); h.surplus = 0; return h }
	type look struct {
		after           time.Duration
		waiting, served int
		age             time.Duration
	}
	const s = time.Second
	for name, c := range map[string]struct {
		class func() *history
		looks []look // the last one counts
		want  bool
	}{
		"twice capacity":                 {even, []look{{0, 1000, 500, s}}, true},
		"a loop that is served in order": {even, []look{{0, 450, 450, 900 * ms}}, false},
		"a little over capacity":         {even, []look{{0, 600, 500, s}}, false},
		"a few waiters, by chance":       {even, []look{{0, 9, 5, s}}, false},
		"a burst that will be in time":   {even, []look{{0, 400, 50, 100 * ms}}, false},
		"catching up after a stall":      {catchingUp, []look{{0, 1000, 10, s}}, false},
		"newest first has shortened it":  {even, []look{{0, 750, 500, s}, {3 * s, 250, 500, s}}, true},
		"that finding runs out":          {even, []look{{0, 750, 500, s}, {4 * s, 250, 500, s}}, false},
		"unless order is still too slow": {even, []look{{0, 1000, 500, s}, {3 * s, 500, 500, s}, {6 * s, 450, 500, s}}, true},
		"a loop after a stall":           {even, []look{{0, 450, 10, s}, {s, 450, 500, s}}, false},
		"never cut off":                  {uncut, []look{{0, 750, 500, s}}, false},
		"never cut off, twice capacity":  {uncut, []look{{0, 1000, 500, s}}, true},
		"uneven holds":                   {uneven, []look{{0, 1000, 500, s}}, false},
		"uneven holds, and most fail":    {mostFail, []look{{0, 1000, 500, s}}, true},
	} {
		h, got := c.class(), false
		for _, l := range c.looks {
			got = h.overloaded(backlog{waiting: l.waiting, age: l.age, served: l.served}, now+l.after)
		}
		if got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestTooLate(t *testing.T) {
	plain := func(*history) {}
	canceled := func(h *history) { h.noteLoss(time.Second, true, now) }
	afterOverload := func(h *history) { h.lastOverloaded = now }
	for name, c := range map[string]struct {
		prepare      func(*history)
		waited, left time.Duration
		want         bool
	}{
		"time for a typical hold":      {plain, 978 * ms, 22 * ms, false},
		"less than that":               {plain, 981 * ms, 19 * ms, true},
		"a deadline on Acquire alone":  {func(h *history) { h.cutOff = false }, 999 * ms, ms, false},
		"just after an overload":       {afterOverload, 961 * ms, 39 * ms, true},
		"a new caller, however short":  {afterOverload, 0, 10 * ms, false},
		"no deadline":                  {plain, 990 * ms, never, false},
		"about to be cancelled":        {canceled, 990 * ms, never, true},
		"not yet":                      {canceled, 970 * ms, never, false},
		"more patient than the others": {canceled, 1101 * ms, never, false},
	} {
		h := losing(true, 10*ms, 40*ms)
		c.prepare(h)
		caller := Caller{Arrived: now - c.waited, Deadline: min(c.left, never-now) + now}
		if got := h.tooLate(&caller, now); got != c.want {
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
		"stuck":                         {600 * ms, 400 * ms, ended, true, false},
		"the work outlives the context": {999 * ms, 20 * ms, ended, false, false},
	} {
		var h history
		h.holds.add(20 * ms)
		h.learn(Loan{arrived: now, granted: now + c.waited, deadline: now + time.Second, done: c.done}, c.discarded, now+c.waited+c.held)
		if got := h.losing(now + time.Second); got != c.want {
			t.Errorf("%s: got %v", name, got)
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
