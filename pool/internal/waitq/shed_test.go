package waitq

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"
)

// lend gives a connection to a new caller with a second in all, for the given time.
func lend(q *queue, hold, dialTime time.Duration) {
	loan, _ := q.Grant(add(q, 0, time.Second), "", now)
	q.EndLoan(loan, false, dialTime, now+hold)
}

// cutOffOne has a caller with a second in all run out of time, just after it was served.
func cutOffOne(q *queue) {
	loan, _ := q.Grant(add(q, time.Second, 0), "", now-10*ms)
	q.EndLoan(loan, true, 0, now)
}

// cutOff teaches q that callers with a second in all hold a connection for 20 ms, and that one ran out of time.
func cutOff(q *queue) {
	for range 50 {
		lend(q, 20*ms, 0)
	}
	cutOffOne(q)
}

// varied is cutOff with one hold of 80 ms.
func varied(q *queue) {
	cutOff(q)
	lend(q, 80*ms, 0)
}

// timeOut is cutOff for callers whose deadline is on the wait alone.
func timeOut(q *queue) { q.Leave(add(q, time.Second, 0), now) }

// cancel has a caller without a deadline give up after a second.
func cancel(q *queue) { q.Leave(add(q, time.Second, never), now) }

// mixed is cutOff for callers of whom one in four holds for 100 ms, and the others for 1 ms.
func mixed(q *queue) {
	for i := range 200 {
		lend(q, []time.Duration{ms, ms, ms, 100 * ms}[i%4], 0)
	}
	cutOffOne(q)
}

// keepUp makes it seem that many callers have been served since the present waiters came.
func keepUp(q *queue) {
	for _, c := range q.levels[Normal].classes {
		c.starts += 1000
	}
}

func TestNext(t *testing.T) {
	type waiters = [][2]time.Duration // waited, left
	const keepsUp, fallsBehind = true, false
	lifo, plain := func(q *queue) { q.LIFO = true }, func(*queue) {}
	for name, c := range map[string]struct {
		prepare func(*queue)
		keepsUp bool
		waiters waiters
		want    string
	}{
		"in order":                      {plain, fallsBehind, waiters{{900 * ms, never}, {20 * ms, time.Second}, {ms, never}}, "012"},
		"nobody has been lost":          {plain, fallsBehind, waiters{{995 * ms, 5 * ms}, {20 * ms, 980 * ms}}, "01"},
		"too late for a slow call":      {varied, keepsUp, waiters{{965 * ms, 35 * ms}, {950 * ms, 50 * ms}, {ms, 999 * ms}}, "120"},
		"one too late":                  {cutOff, keepsUp, waiters{{985 * ms, 15 * ms}, {975 * ms, 25 * ms}, {ms, 999 * ms}}, "120"},
		"all too late":                  {cutOff, keepsUp, waiters{{999 * ms, ms}, {998 * ms, 2 * ms}, {997 * ms, 3 * ms}}, "210"},
		"a deadline on the wait alone":  {timeOut, keepsUp, waiters{{999 * ms, ms}, {ms, 999 * ms}}, "01"},
		"overloaded":                    {cutOff, fallsBehind, waiters{{900 * ms, 100 * ms}, {500 * ms, 500 * ms}, {ms, 999 * ms}}, "210"},
		"overloaded, by cancellations":  {cancel, fallsBehind, waiters{{900 * ms, never}, {500 * ms, never}, {ms, never}}, "210"},
		"more patient than the others":  {cancel, fallsBehind, waiters{{2200 * ms, never}, {900 * ms, never}, {ms, never}}, "021"},
		"uneven work gets short tries":  {mixed, fallsBehind, waiters{{995 * ms, 5 * ms}, {980 * ms, 20 * ms}, {ms, 999 * ms}}, "120"},
		"its class keeps the turn":      {cutOff, keepsUp, waiters{{995 * ms, 5 * ms}, {500 * ms, never}, {ms, 999 * ms}}, "210"},
		"and takes no other's":          {cutOff, fallsBehind, waiters{{900 * ms, 100 * ms}, {500 * ms, never}, {2 * ms, 998 * ms}, {ms, 999 * ms}}, "3120"},
		"another class has lost none":   {cutOff, fallsBehind, waiters{{1995 * ms, 5 * ms}, {ms, 1999 * ms}}, "01"},
		"nor does it lose a turn":       {cutOff, keepsUp, waiters{{time.Minute, never}, {995 * ms, 5 * ms}, {ms, 999 * ms}}, "021"},
		"LIFO":                          {lifo, keepsUp, waiters{{999 * ms, never}, {20 * ms, never}, {ms, never}}, "210"},
		"LIFO after a second":           {lifo, keepsUp, waiters{{time.Second, never}, {20 * ms, never}, {ms, never}}, "021"},
		"LIFO after a second, deadline": {lifo, keepsUp, waiters{{time.Second, time.Hour}, {time.Second, never}, {ms, never}}, "120"},
	} {
		q := new(queue)
		c.prepare(q)
		for _, w := range c.waiters {
			add(q, w[0], w[1])
		}
		if c.keepsUp {
			keepUp(q)
		}
		if got := serveAll(q); got != c.want {
			t.Errorf("%s: served %s, want %s", name, got, c.want)
		}
	}
}

func TestOrderOfArrivalReturnsOnceNobodyIsLost(t *testing.T) {
	q := new(queue)
	cutOff(q)
	for later, wantOldest := range map[time.Duration]bool{losingFor*time.Second - 1: false, losingFor * time.Second: true} {
		oldest := add(q, 900*ms-later, later+100*ms)
		add(q, -later, later+time.Second)
		if got := q.Next(now+later, anyLow) == oldest; got != wantOldest {
			t.Errorf("%v after the loss, the oldest is next: %v", later, got)
		}
		serveAll(q)
	}
}

func TestUnevenWork(t *testing.T) {
	const mean = 10 * ms
	type shape = func(*rand.Rand) float64
	lognormal := func(sigma float64) shape {
		return func(d *rand.Rand) float64 { return math.Exp(sigma*d.NormFloat64() - sigma*sigma/2) }
	}
	for name, c := range map[string]struct {
		shape       shape
		dialTime    time.Duration
		least, most int // of 1,000 calls, after which the work looks uneven
	}{
		"even":                     {lognormal(0.3), 0, 0, 0},
		"exponential":              {(*rand.Rand).ExpFloat64, 0, 0, 0},
		"a heavy tail":             {lognormal(1.5), 0, 900, 1000},
		"a heavy tail, slow dials": {lognormal(1.5), 2 * mean, 0, 0},
	} {
		q, dice, uneven := new(queue), rand.New(rand.NewPCG(1, 2)), 0
		for i := range 1200 {
			lend(q, time.Duration(c.shape(dice)*float64(mean)), c.dialTime)
			if i >= 200 && q.levels[Normal].classes[0].spread.uneven() {
				uneven++
			}
		}
		if uneven < c.least || uneven > c.most {
			t.Errorf("%s: uneven after %d calls, want from %d to %d", name, uneven, c.least, c.most)
		}
	}
}

func TestShortTriesEndOnceTheyFail(t *testing.T) {
	q := new(queue)
	mixed(q)
	class := q.levels[Normal].classes[0]
	before := class.gainsByShortTries()
	for range spreadSamples {
		cutOffOne(q)
	}
	if after := class.gainsByShortTries(); !before || after {
		t.Errorf("short tries are given before they fail: %v, and after: %v", before, after)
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
		"the work outlives the context": {999 * ms, 20 * ms, ended, false, false},
	} {
		var h history
		loan := Loan{task: task{arrived: now}, granted: now + c.waited, deadline: now + time.Second, done: c.done}
		h.noteEnd(&loan, c.discarded, 0, now+c.waited+c.held)
		if got := h.losing(now + time.Second); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestClassesShareTurnsByTheirWaitersOnlyIfAsked(t *testing.T) {
	for share, want := range map[bool]int{false: 0, true: 25} {
		q := &queue{ShareTurns: share}
		timeOut(q)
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

func TestTicketsDoNotPileUpInAQueueThatNeverEmpties(t *testing.T) {
	q := new(queue)
	add(q, 0, time.Second)
	for i := range 100_000 {
		later := time.Duration(i) * ms
		w := add(q, -later, later+time.Second)
		switch i % 3 {
		case 0:
			q.Grant(w, "", w.Arrived)
		case 1:
			q.Leave(w, w.Arrived)
		default:
			q.Fail(w, nil)
		}
	}
	if got := cap(q.levels[Normal].classes[0].tickets.issued); got > 4000 {
		t.Errorf("there is room for %d tickets, and a thousand callers come in their patience", got)
	}
}
