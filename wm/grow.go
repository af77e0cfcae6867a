package wm

import (
	"cmp"
	"time"
)

// A trial needs this many loans to have ended while the queue formed. With fewer it would take
// so long that it ran into the swings of other pools.
const trialLoans = 3 * minLoans

// Dials and new loans make holds look longer just after a leap. So that counts only once it has lasted this many holds.
const leapHolds = 4

// growRule is Grow. It raises the limit, in one of three ways:
//
//	step   while demand stays at the high mark, by a step each cooldown
//	leap   while callers queue and holds are as long as usual, by what the queue needs, up to double
//	trial  when a queue stands and holds are longer than usual, by half
//
// Longer holds may mean a full server, or only slower work. The trial tells which. If holds get
// no longer still, they become the usual ones, and leaps go on. Otherwise Grow takes the trial
// back and leaves the queue to [relieveRule].
type growRule struct {
	pressure           pressure
	lastStep, lastLeap time.Time

	queue       streak      // of samples with more callers than the limit admits
	latest      measurement // since the queue began or the last leap; without a queue, of the last few loans
	reference   float64     // the hold, in seconds, that latest is compared with
	beforeTrial int         // the limit to go back to; zero unless a trial is under way
}

// apply reports whether a queue stands that Grow cannot end. If so, it returns the limit for Relieve to start from.
func (r *growRule) apply(o *observation, todo *plan, holds *holdTracker, sameSizeFor time.Duration) (from int, stuck bool) {
	pressed := r.pressure.sustained(o, o.limit, 0, sameSizeFor)
	stands := r.queue.lasted(o.excess() > 0, o.now, o.cfg.Sustain)
	measured := r.measure(o, holds.usual())
	longer := r.latest.hold() > longerHolds*r.reference
	if o.since(r.lastLeap) < longestLull && r.latest.seconds < leapHolds*r.reference {
		stands = false
	}
	room := o.highest - o.limit
	cooledDown := o.since(r.lastStep) >= o.cfg.GrowCooldown
	mayLeap := room > 0 && !o.stepWasSet && !o.dialsFail()

	switch {
	case r.beforeTrial > 0 && !measured:
	case r.beforeTrial > 0 && longer:
		return r.beforeTrial, true
	case r.beforeTrial > 0:
		r.beforeTrial, holds.calm = 0, r.latest
	case stands && measured && longer && mayLeap && room >= o.limit/3 && r.latest.completed >= trialLoans:
		r.beforeTrial, r.reference = o.limit, r.latest.hold()
		r.leap(o, todo, min((o.limit+1)/2, room), "%d callers wait, and holds are longer: trying whether more connections help")
	case longer && mayLeap && r.latest.completed < trialLoans && r.latest.rate() >= 2*trialLoans: // a trial will soon be possible
	case o.stepWasSet && !cooledDown:
	case stands && measured && (longer || room <= 0):
		return o.limit, true
	case o.excess() > 0 && measured && !longer && mayLeap:
		r.leap(o, todo, min(o.step()+o.excess(), o.limit, room), "%d callers wait, and holds are no longer than they were")
	case pressed && room > 0 && !o.dialsFail() && cooledDown && !o.onlyLowWaits():
		r.lastStep = o.now
		by := o.step()
		if holds.usual() == 0 { // as in a pool that is no Sampler, where no leap would ever come
			by = o.capRise(by + min(o.excess(), o.limit/5))
		}
		todo.resize(o, o.limit+min(by, room), "%d of %d connections in use is at or above the high mark", o.peakActive, o.limit)
	}
	if r.queue.began.Equal(o.now) && longer {
		r.latest = measurement{} // the loans from before the queue would hide how long holds are now
	}
	return 0, false
}

func (r *growRule) leap(o *observation, todo *plan, by int, reason string) {
	r.lastLeap, r.lastStep, r.latest = o.now, o.now, measurement{}
	todo.resize(o, o.limit+by, reason, o.Current.WaitingRequests)
}

// measure takes in a sample, and says whether latest has enough loans to compare with the reference.
func (r *growRule) measure(o *observation, usual float64) bool {
	if o.excess() == 0 && r.beforeTrial == 0 && o.since(r.lastLeap) > longestLull {
		r.reference = 0
		r.latest.keep(minLoans / r.latest.completed)
	}
	// The loans that a leap began take a hold to end. Until then they would make holds look longer.
	settled := o.since(r.lastLeap).Seconds() - r.reference
	if r.beforeTrial > 0 {
		// The trial begins once its dials are done. A pool that keeps losing connections always has some under way.
		if o.Window.Opening > 0 && o.excess() > 0 && o.since(r.lastStep) < longestLull {
			r.lastLeap = o.now
		} else if settled >= o.elapsed.Seconds() {
			r.latest.add(o.use)
		}
		return r.latest.completed >= trialLoans || settled > 1
	}
	if settled >= o.elapsed.Seconds()/2 {
		r.latest.add(o.use)
	}
	// Holds are also known to be longer once twice as many loans should have ended.
	overdue := usual > 0 && r.latest.completed >= 1 && r.latest.busy >= 2*minLoans*usual
	if r.latest.completed < minLoans && !overdue {
		return false
	}
	// A pool that has had a queue from its start knows only the holds under that queue.
	hold := r.latest.hold()
	r.reference = cmp.Or(usual, min(hold, cmp.Or(r.reference, hold)))
	return true
}
