package waitq

import (
	"math"
	"slices"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
)

// Under overload, order of arrival serves each caller just before it gives up. The caller
// is then cut off in the middle of its request, which often costs the connection too, and
// nobody succeeds. So a class that is losing callers to the queue departs from that order:
//
//   - A waiter with too little time left is passed over for the next who has enough.
//   - If the class has more waiters than it can serve in time, and is falling further behind,
//     its turns go to its newest waiter. Those who are served then hardly wait.
//
// Newest first feeds itself, since it fails everyone whom it buries, and callers in a loop
// come straight back. So failures alone never keep it on: see overloaded.
//
// A hold is the time from a grant to the end of the loan. The numbers below are covered by
// the tables in shed_test.go, and were chosen with the workloads of bench/compare.
const (
	// A class counts as losing for this many times as long as its last lost caller had waited.
	losingFor = 4

	// A class is crowded if it has this many times as many waiters as it has served since the
	// first of them came. In a loop of callers that is served in order, the two are equal.
	crowdedRatio = 1.25
	// Callers who are never cut off do well in order of arrival, until far more of them wait.
	crowdedRatioIfUncut = 1.6

	// A finding that a class is crowded stands for as long as it has been losing, within
	// these multiples of its callers' patience. Then order of arrival gets another try.
	shortestFinding, longestFinding = 4, 16

	// Where holds are uneven, cutting off the few longest fails fewer callers than shedding
	// does. Such a class gets newest first only once this share of it fails.
	unevenFailing = 0.75
	// The share that fails is taken over about this many callers.
	failingOver = 64

	// Nearly all holds are shorter than this many times their mean.
	longHold = 3

	// minSurplus is the least that history.surplus can build up to.
	minSurplus = 8
	// A loan that is cut off ends at most this long after its deadline, if the connection is kept.
	cutOffDelay = 10 * time.Millisecond
	// Timers and goroutines are taken to be late by less than one part in this many.
	lateness    = 10
	cancelsKept = 8
)

// counts are a class's running totals.
type counts struct{ arrivals, turns int64 }

// A backlog describes the waiters of a class.
type backlog struct {
	waiting int
	age     time.Duration // of the longest wait
	served  int           // turns that the class has had in that time
}

// takesOver reports whether serving all the waiters, at the pace so far, takes longer than d.
func (b backlog) takesOver(d time.Duration) bool {
	return float64(b.waiting)*float64(b.age) > float64(b.served)*float64(d)
}

// A history is what the queue has seen of one class.
type history struct {
	counts
	holds    holds
	lastTurn clock.Instant
	surplus  int     // by how much arrivals have lately outrun turns
	failing  float64 // the share of recent callers who were lost to the queue

	// cutOff says that the callers' work ends with their contexts, and outlives that it was seen
	// not to. A deadline on Acquire alone looks like any other until then.
	cutOff, outlives bool

	episode
}

// An episode is a period in which a class keeps losing callers to the queue.
type episode struct {
	since, losingUntil clock.Instant
	lostAfter          time.Duration // how long the last lost caller had been in its call

	// cancels has that time for the latest callers who were cancelled. It is all that is
	// known of their patience.
	cancels  [cancelsKept]time.Duration
	canceled int64

	crowdedUntil, lastOverloaded clock.Instant
	mostWaiting                  int
}

func (e *episode) losing(now clock.Instant) bool { return now < e.losingUntil }

func (e *episode) recentCancels() []time.Duration { return e.cancels[:min(e.canceled, cancelsKept)] }

// outlasted reports whether a waiter has stayed for longer than some caller who was cancelled.
// It is then more patient than those who fail, and keeps its place.
func (e *episode) outlasted(waited time.Duration) bool {
	return e.canceled > 0 && waited > slices.Min(e.recentCancels())
}

// noteArrival bounds the surplus by the arrivals of about one hold. So it lasts from one
// group of turns to the next, and is soon used up once the class is catching up.
func (h *history) noteArrival(b backlog) {
	h.arrivals++
	perHold := float64(b.waiting) * float64(h.holds.mean()) / float64(max(b.age, h.holds.mean(), 1))
	h.surplus = min(h.surplus+1, minSurplus+int(perHold))
}

func (h *history) noteTurn(now clock.Instant) {
	h.turns++
	h.lastTurn, h.surplus = now, max(h.surplus-1, 0)
}

// noteLoss records a caller who left the queue, or was cut off because it had waited.
func (h *history) noteLoss(after time.Duration, canceled bool, now clock.Instant) {
	if !h.losing(now) {
		h.episode = episode{since: now}
	}
	h.lostAfter, h.losingUntil = after, max(h.losingUntil, now+losingFor*after)
	h.failing += (1 - h.failing) / failingOver
	if canceled {
		h.cancels[h.canceled%cancelsKept] = after
		h.canceled++
	}
}

// usualNeed returns how much time a caller should have left to be worth a turn. Passing over
// a caller fails it for certain, so that is only as much as half of them take.
func (h *history) usualNeed(allowance time.Duration) time.Duration {
	if !h.cutOff {
		return 0
	}
	typical := h.holds.typical()
	return min(typical+typical/16, allowance-allowance/8)
}

// need is usualNeed, except just after an overload. Some callers must then probably fail
// anyway, and it is enough for nearly all.
func (h *history) need(allowance time.Duration, now clock.Instant) time.Duration {
	need := h.usualNeed(allowance)
	if h.cutOff && now-h.lastOverloaded < h.lostAfter {
		need = max(need, min(h.holds.longest.load(), longHold*h.holds.mean(), allowance/2))
	}
	return need
}

// tooLate reports whether a waiter would probably give up before its work was done.
func (h *history) tooLate(c *Caller, now clock.Instant) bool {
	if c.Deadline != clock.Never && now+h.need(c.Deadline-c.Arrived, now) > c.Deadline {
		return true
	}
	waited := now - c.Arrived
	return slices.ContainsFunc(h.recentCancels(), func(after time.Duration) bool {
		return waited <= after+after/lateness && waited+h.need(after, now) > after
	})
}

// claim returns for how long a class's first waiter counts as having waited, against those of
// other classes. A waiter who is passed over would hold the front of the queue until it left,
// and so make every other class wait longer than order of arrival does.
func (h *history) claim(first *Caller, now clock.Instant) time.Duration {
	waited := now - first.Arrived
	if !h.losing(now) || !h.cutOff || !h.tooLate(first, now) {
		return waited
	}
	allowance := first.Deadline - first.Arrived
	if h.canceled > 0 {
		allowance = min(allowance, slices.Max(h.recentCancels()))
	}
	return min(waited, allowance-h.usualNeed(allowance)*3/4)
}

// overloaded reports whether a class that is losing callers should be served newest first.
//
// It must have been found crowded. Newest first shortens the queue of callers who arrive on their
// own, so the class is then judged by the most waiters that it has had. For callers in a loop
// that is the number that it still has, so they return to order as soon as order can serve them.
func (h *history) overloaded(b backlog, now clock.Instant) bool {
	ratio, stayRatio := crowdedRatio, 1.0
	if !h.cutOff {
		ratio, stayRatio = crowdedRatioIfUncut, crowdedRatioIfUncut
	}
	waiting, served := float64(b.waiting), float64(b.served)
	// Chance alone moves a count by about its square root.
	crowded := waiting-math.Sqrt(waiting) > ratio*served && b.takesOver(h.lostAfter-h.holds.longest.load())
	stillCrowded := now < h.crowdedUntil && b.takesOver(h.lostAfter-h.holds.mean())
	if crowded || stillCrowded {
		h.crowdedUntil = now + min(max(now-h.since, shortestFinding*h.lostAfter), longestFinding*h.lostAfter)
	}
	if now >= h.crowdedUntil {
		return false
	}

	h.mostWaiting = max(h.mostWaiting, b.waiting)
	// In order of arrival the queue would be longer by at most those who were served at once.
	inOrder := min(float64(h.mostWaiting), waiting+served)
	if inOrder <= stayRatio*served || h.surplus == 0 || h.failing < unevenFailing && h.holds.uneven() {
		return false
	}
	h.lastOverloaded = now
	return true
}

// A Loan is the queue's record of a connection that it granted, until EndLoan.
type Loan struct {
	Priority Priority

	class                      *history
	arrived, granted, deadline clock.Instant
	done                       <-chan struct{}
}

// EndLoan tells the queue that a loan has ended, and whether that cost the connection.
func (q *Queue[L]) EndLoan(loan Loan, discarded bool, now clock.Instant) {
	q.longestHold.add(now - loan.granted)
	loan.class.learn(loan, discarded, now)
	l := &q.levels[loan.Priority]
	l.losingUntil = max(l.losingUntil, loan.class.losingUntil)
}

// LongestHold returns the longest of the recent holds, or zero.
func (q *Queue[L]) LongestHold() time.Duration { return q.longestHold.load() }

func (h *history) learn(loan Loan, discarded bool, now clock.Instant) {
	hold, overrun := now-loan.granted, now-loan.deadline
	canceled := discarded && overrun < 0 && clock.IsClosed(loan.done)
	switch {
	case canceled, discarded && overrun >= 0:
		h.cutOff, h.outlives = true, false
	case discarded:
		return
	case overrun > min(cutOffDelay, (now-loan.arrived)/lateness):
		h.cutOff, h.outlives = false, true
		fallthrough
	case overrun < 0 || h.outlives:
		h.holds.add(hold)
		h.failing -= h.failing / failingOver
		return
	default:
		h.cutOff = true
	}
	// The queue is not to blame if the caller hardly waited, or had far longer than others need.
	if longest := h.holds.longest.load(); loan.granted-loan.arrived > hold/4 && (longest == 0 || hold < 2*longest) {
		if longest > 0 {
			h.holds.add(2 * hold) // a guess at what it needed, so that the queue follows a server that slows down
		}
		h.noteLoss(now-loan.arrived, canceled, now)
	}
}
