package wm

import (
	"cmp"
	"time"
)

// A trial needs this many loans to have ended while the queue formed. With fewer it would take
// so long that other pools' changes of limit would distort its result.
const trialLoans = 3 * minLoans

// Just after a jump, dials and new loans inflate the measured hold time. So Grow measures for
// this many hold times before it concludes that the jump did not end the queue.
const jumpHolds = 4

// growRule is Grow. It raises the limit, in one of three ways:
//
//	step   while demand stays at the high mark, by a step each cooldown
//	jump   while callers queue and hold times are normal, by what the queue needs, up to double
//	trial  when callers keep queueing and hold times are longer than usual, by half
//
// Longer hold times may mean an overloaded server, or only slower work. The trial tells which. If
// they do not grow further at the higher limit, they become the usual ones, and jumps go on.
// Otherwise Grow undoes the trial and leaves the queue to [relieveRule].
type growRule struct {
	pressure           pressure
	lastStep, lastJump time.Time

	queue       streak      // of samples with more callers than the limit admits
	latest      measurement // since the queue began or the last jump; without a queue, of the last few loans
	reference   float64     // the hold time, in seconds, that latest is compared with
	beforeTrial int         // the limit to go back to; zero unless a trial is under way
}

// apply reports whether there is a lasting queue that Grow cannot end. If so, it returns the limit for Relieve to start from.
func (r *growRule) apply(o *observation, todo *plan, holds *holdTracker, sameSizeFor time.Duration) (from int, stuck bool) {
	pressed := r.pressure.sustained(o, o.limit, 0, sameSizeFor)
	lasting := r.queue.lasted(o.excess() > 0, o.now, o.cfg.Sustain)
	measured := r.measure(o, holds.usual())
	longer := r.latest.hold() > longerHolds*r.reference
	if o.since(r.lastJump) < longestLull && r.latest.seconds < jumpHolds*r.reference {
		lasting = false
	}
	room := o.highest - o.limit
	cooledDown := o.since(r.lastStep) >= o.cfg.GrowCooldown
	mayJump := room > 0 && !o.stepWasSet && !o.dialsFail()

	switch {
	case r.beforeTrial > 0 && !measured:
	case r.beforeTrial > 0 && longer:
		return r.beforeTrial, true
	case r.beforeTrial > 0:
		r.beforeTrial, holds.calm = 0, r.latest
	case lasting && measured && longer && mayJump && room >= o.limit/3 && r.latest.completed >= trialLoans:
		r.beforeTrial, r.reference = o.limit, r.latest.hold()
		r.jump(o, todo, min((o.limit+1)/2, room), "%d callers are waiting, and hold times have grown: testing whether more connections help")
	case longer && mayJump && r.latest.completed < trialLoans && r.latest.rate() >= 2*trialLoans: // a trial will soon be possible
	case o.stepWasSet && !cooledDown:
	case lasting && measured && (longer || room <= 0):
		return o.limit, true
	case o.excess() > 0 && measured && !longer && mayJump:
		r.jump(o, todo, min(o.step()+o.excess(), o.limit, room), "%d callers are waiting, and hold times are normal")
	case pressed && room > 0 && !o.dialsFail() && cooledDown && !o.onlyLowWaits():
		r.lastStep = o.now
		by := o.step()
		if holds.usual() == 0 { // hold times are unknown, as without a Sampler, so Grow never jumps
			by = o.capRise(by + min(o.excess(), o.limit/5))
		}
		todo.resize(o, o.limit+min(by, room), "%d of %d connections in use is at or above the high mark", o.peakActive, o.limit)
	}
	if r.queue.began.Equal(o.now) && longer {
		r.latest = measurement{} // the loans from before the queue would hide the present hold time
	}
	return 0, false
}

func (r *growRule) jump(o *observation, todo *plan, by int, reason string) {
	r.lastJump, r.lastStep, r.latest = o.now, o.now, measurement{}
	todo.resize(o, o.limit+by, reason, o.Current.WaitingRequests)
}

// measure takes in a sample, and says whether latest has enough loans to compare with the reference.
func (r *growRule) measure(o *observation, usual float64) bool {
	if o.excess() == 0 && r.beforeTrial == 0 && o.since(r.lastJump) > longestLull {
		r.reference = 0
		r.latest.keep(minLoans / r.latest.completed)
	}
	// The loans that a jump admitted complete a hold time later. Until then they would inflate the measurement.
	settled := o.since(r.lastJump).Seconds() - r.reference
	if r.beforeTrial > 0 {
		// The trial begins once its dials are done. A pool that keeps losing connections always has some under way.
		if o.Window.Opening > 0 && o.excess() > 0 && o.since(r.lastStep) < longestLull {
			r.lastJump = o.now
		} else if settled >= o.elapsed.Seconds() {
			r.latest.add(o.use)
		}
		return r.latest.completed >= trialLoans || settled > 1
	}
	if settled >= o.elapsed.Seconds()/2 {
		r.latest.add(o.use)
	}
	// Fewer than minLoans are enough if twice that many would have completed at the usual hold time.
	overdue := usual > 0 && r.latest.completed >= 1 && r.latest.busy >= 2*minLoans*usual
	if r.latest.completed < minLoans && !overdue {
		return false
	}
	// A pool that has had a queue from its start has no usual hold time, and uses the shortest that it has measured.
	hold := r.latest.hold()
	r.reference = cmp.Or(usual, min(hold, cmp.Or(r.reference, hold)))
	return true
}
