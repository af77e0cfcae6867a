package wm

import (
	"math"
	"time"
)

// A trial needs this many loans to have ended while the queue formed. With fewer it would take
// so long that other pools' changes of limit would distort its result (fleet).
const trialLoans = 32

// Where hold times are unknown, a step also adds the waiters, up to the limit divided by this (TestGrowReachesMaxCapacityWhenNoLoanEnds).
const blindRisePart = 5

// growRule is Grow. It raises the limit, in one of three ways:
//
//	step   while demand stays at the high mark, by a step each cooldown
//	jump   while callers queue and holds are not longer, by what the queue needs, up to double
//	trial  when callers keep queueing and holds are longer, by half
//
// Longer holds may mean an overloaded server, or only slower work. The trial tells which. If
// they do not grow further at the higher limit, they become the usual ones, and jumps go on.
// Otherwise Grow undoes the trial and leaves the queue to [relieveRule].
type growRule struct {
	pressure           pressure
	queue              streak // of samples with more callers than the limit admits
	lastStep, lastJump time.Time

	latest       holds // those since measuredFrom; without a queue, only the last few
	ordinary     int   // how many of latest are not of a slow kind; stale while latest is empty
	measuredFrom time.Time
	reference    typical // what latest is compared with
	beforeJump   typical
	beforeTrial  int // the limit to go back to; zero unless a trial is under way
}

// apply reports whether there is a lasting queue that Grow cannot end. If so, it returns the limit for Relieve to start from.
func (r *growRule) apply(o *observation, todo *plan, tracker *holdTracker, sameSizeFor time.Duration) (from int, stuck bool) {
	pressed := r.pressure.sustained(o, o.limit, 0, sameSizeFor)
	lasting := r.queue.lasted(o.excess() > 0, o.now, o.cfg.Sustain)
	present := r.measure(o, tracker)
	if r.beforeTrial > 0 {
		return r.judgeTrial(o, present, tracker)
	}
	longer := present.known() && present.longerThan(r.reference, sureErrors)
	// If too few loans to judge by end in the time of a slow statement, such statements fill the pool (slow_half, slow_surge).
	waited := o.since(r.measuredFrom)
	slowKindFills := lasting && !longer && waited >= o.cfg.GrowCooldown && waited.Seconds() >= slowFactor*r.reference.hold
	normal := present.known() && !present.longerThan(r.reference, 1) || slowKindFills
	cooledDown := o.since(r.lastStep) >= o.cfg.GrowCooldown
	room := o.highest - o.limit
	mayJump := room > 0 && o.sampled && !o.stepWasSet && !o.dialsFail()

	switch {
	case lasting && longer && mayJump && present.loans >= trialLoans:
		r.beforeTrial = o.limit
		by := int(math.Ceil(float64(o.limit) * wideSwing / (1 - wideSwing)))
		r.jump(o, todo, present, min(by, room), "%d callers are waiting, and hold times have grown: testing whether more connections help")
	case o.stepWasSet && !cooledDown:
	case lasting && (longer || present.known() && room <= 0):
		return o.limit, true
	case o.excess() > 0 && normal && mayJump:
		r.jump(o, todo, present, min(o.step()+o.excess(), o.limit, room), "%d callers are waiting, and hold times are normal")
	case pressed && room > 0 && !o.dialsFail() && cooledDown && !o.onlyLowWaits():
		r.lastStep = o.now
		by := o.step()
		if !o.sampled {
			by = o.capRise(by + min(o.excess(), o.limit/blindRisePart))
		}
		todo.resize(o, o.limit+min(by, room), "%d of %d connections in use is at or above the high mark", o.peakActive, o.limit)
	}
	return 0, false
}

func (r *growRule) jump(o *observation, todo *plan, present typical, by int, reason string) {
	r.lastJump, r.lastStep, r.beforeJump = o.now, o.now, present
	r.latest, r.measuredFrom = nil, o.now
	todo.resize(o, o.limit+by, reason, o.Current.WaitingRequests)
}

func (r *growRule) judgeTrial(o *observation, present typical, tracker *holdTracker) (from int, failed bool) {
	switch {
	// The trial begins once its dials are done. A pool that keeps losing connections always has some under way.
	case o.Window.Opening > 0 && o.excess() > 0 && o.since(r.lastStep) < longestLull:
		r.lastJump, r.latest = o.now, nil
	case present.loans < trialLoans && o.since(r.lastJump) < o.cfg.GrowCooldown:
	case !present.known() || present.longerThan(r.beforeJump, 1):
		return r.beforeTrial, true
	default:
		r.beforeTrial, r.reference = 0, present
		tracker.adopt(present)
	}
	return 0, false
}

// measure takes in a sample, and returns the present hold time.
func (r *growRule) measure(o *observation, tracker *holdTracker) typical {
	keep := holdsKept
	if len(r.latest) > 0 && o.excess() == 0 && r.beforeTrial == 0 {
		keep = min(keep, minLoans*len(r.latest)/r.ordinary+1)
	}
	// Loans that began before a jump do not show what it did.
	if o.since(r.lastJump).Seconds() >= r.beforeJump.hold {
		r.latest = r.latest.with(o.holds, keep)
	}
	present := r.latest.typical()
	r.ordinary = present.loans

	if present.known() && tracker.usual.hold == 0 { // The pool has had a queue from its start.
		tracker.adopt(present)
	}
	if r.reference.hold == 0 || o.excess() == 0 && o.since(r.lastJump) > longestLull {
		r.reference = tracker.usual
	}
	// Quick callers may have timed out, and left only the slow kind.
	if present.known() && present.hold >= slowFactor*r.reference.hold {
		r.reference = present
	}
	// The loans from before the queue would hide how much longer holds have become.
	if r.queue.began.Equal(o.now) && r.beforeTrial == 0 && present.longerThan(r.reference, 1) {
		r.latest, r.measuredFrom = nil, o.now
		return typical{}
	}
	return present
}
