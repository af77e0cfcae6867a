package wm

import "time"

// A searchStage says how far Grow's search for the best limit has come.
type searchStage int

const (
	climbing   searchStage = iota // it raises the limit fast, and a step stands unless it clearly fails
	retrying                      // a step has likely failed, and is tried once more on precise measurements
	descending                    // a step has failed, and it lowers the limit while that costs little
	holding                       // it keeps the limit that it found, as a ceiling
)

const (
	// While climbing, a step that has not clearly failed within climbCooldowns stands.
	climbCooldowns = 3
	// A ceiling holds for ceilingLifetime, unless the pressure ends or throughput
	// changes by a factor of ceilingDrift.
	ceilingLifetime = 15 * time.Minute
	ceilingDrift    = 1.3
)

// growRule is Grow. It raises the limit while demand stays at the high mark, and
// under a queue searches for the limit that the server can use.
//
// Throughput measures a limit only while callers queue: otherwise it is just the
// load. So a step taken without a queue stands. One taken under a queue is a trial,
// which is undone if the further connections complete too few further requests.
type growRule struct {
	pressure pressure
	stage    searchStage
	lastMove time.Time // when the search last moved the limit, or began to descend or hold
	unproven bool      // the limit was reached on no firm evidence

	limit     int        // the limit that the rule expects the pool to have
	measured  throughput // at that limit, over the samples in which the pool was saturated
	measuring bool       // the last sample was one of those
	lastBusy  time.Time  // when the pool was last saturated

	onTrial   bool // limit is being compared with prevLimit
	prevLimit int
	baseline  throughput // at prevLimit or, while holding, at the ceiling when it was found
}

func (r *growRule) apply(o *observation, todo *plan, admitting bool, sameSizeFor time.Duration) {
	pressed := r.pressure.sustained(o, o.limit, 0, sameSizeFor)
	if o.pinned || o.limit != r.limit {
		// An operator is in charge, a resize failed, or Shrink lowered the limit.
		*r = growRule{pressure: r.pressure, lastMove: r.lastMove, limit: o.limit}
	}
	if o.pinned || !admitting {
		// The search only pauses for the breaker, or one that trips often would never let it end.
		r.measuring, r.lastBusy = false, o.now
		return
	}
	r.measure(o)
	switch {
	case r.onTrial && o.limit > r.prevLimit:
		r.judgeStepUp(o, todo)
	case r.onTrial:
		r.judgeStepDown(o, todo)
	case r.stage == climbing:
	case o.since(r.lastMove) >= ceilingLifetime || o.since(r.pressure.lastHigh) >= o.cfg.StablePeriod:
		r.stage = climbing
	case r.stage == holding:
		r.checkCeiling(o)
	case r.stage == retrying && r.measured.precise(o.cfg.GrowCooldown):
		r.stepUp(o, todo)
	case r.stage == descending && r.measured.precise(o.cfg.GrowCooldown):
		r.stepDown(o, todo)
	}
	if r.stage == climbing && !r.onTrial && pressed && o.since(r.lastMove) >= o.cfg.GrowCooldown {
		r.stepUp(o, todo)
	}
}

// canGrow says whether the rule may yet relieve a queue.
func (r *growRule) canGrow(o *observation) bool {
	return !o.pinned && o.limit < o.bounds.MaxCapacity && r.stage == climbing
}

// measure adds the time since the last sample to the measurement, if it shows what this limit can do.
func (r *growRule) measure(o *observation) {
	active := o.Current.ActiveConnections
	// A step up may end the queue and still buy nothing, if its connections only wait at the server instead.
	saturated := o.Current.WaitingRequests > 0 || r.onTrial && o.limit > r.prevLimit && 2*active >= r.prevLimit+o.limit
	adjusting := o.since(r.lastMove) < o.cfg.GrowCooldown && (o.Window.Opening > 0 || active > o.limit)
	switch {
	case o.since(r.lastBusy) >= o.cfg.StablePeriod && !r.measuring:
		r.measured = throughput{} // it is out of date
	case saturated && r.measuring:
		r.measured.add(o.elapsed, o.completed, active)
	}
	if r.measuring = saturated && !adjusting; saturated {
		r.lastBusy = o.now
	}
}

func (r *growRule) stepUp(o *observation, todo *plan) {
	waiting := o.Current.WaitingRequests
	to := min(o.limit+o.step()+min(waiting, max(1, o.limit/5)), o.bounds.MaxCapacity)
	atCapacity := to <= o.limit
	switch {
	case atCapacity && !r.measured.precise(o.cfg.GrowCooldown): // measure on
	case atCapacity && r.unproven:
		r.stage, r.lastMove = descending, o.now
	case atCapacity:
		r.holdCeiling(o, r.measured)
	case o.since(o.dialFailedAt) < o.cfg.GrowCooldown: // a higher limit is no use while dials fail
	default:
		r.moveTo(o, to, r.measured.completed >= minCompletions)
		r.unproven = true
		todo.resize(to, "%d of %d connections in use is at or above the high mark, with %d waiting", o.peakActive, o.limit, waiting)
	}
}

func (r *growRule) stepDown(o *observation, todo *plan) {
	to := max(o.limit-max(1, o.limit/5), o.bounds.MaxConns)
	if to >= o.limit {
		r.holdCeiling(o, r.measured)
		return
	}
	r.moveTo(o, to, true)
	todo.resize(to, "trying whether %d connections do the work of %d", to, o.limit)
}

func (r *growRule) moveTo(o *observation, limit int, onTrial bool) {
	r.onTrial, r.prevLimit, r.baseline = onTrial, o.limit, r.measured
	r.startMeasuring(o, limit)
}

func (r *growRule) startMeasuring(o *observation, limit int) {
	r.limit, r.measured, r.measuring, r.lastMove = limit, throughput{}, false, o.now
}

func (r *growRule) judgeStepUp(o *observation, todo *plan) {
	cooldown := o.cfg.GrowCooldown
	margin, finished := gain(r.baseline, r.measured), r.measured.finished(cooldown)
	switch {
	case r.queueEnded(o):
		r.onTrial, r.stage = false, climbing
	case o.since(r.lastMove) < cooldown || r.measured.elapsed < cooldown/2: // too early to say
	case margin <= -certain, r.stage == retrying && finished && margin < 0:
		r.undoStep(o, todo)
		r.stage = descending
	case r.stage == climbing && margin <= -likely:
		r.undoStep(o, todo)
		r.stage = retrying
	case r.stage == climbing && (margin >= 0 || r.measured.elapsed >= times(climbCooldowns, cooldown)), finished:
		r.onTrial, r.stage, r.unproven = false, climbing, margin < likely
	}
}

func (r *growRule) judgeStepDown(o *observation, todo *plan) {
	cooldown := o.cfg.GrowCooldown
	margin, finished := gain(r.measured, r.baseline), r.measured.finished(cooldown)
	switch {
	case r.queueEnded(o):
		r.holdCeiling(o, r.baseline)
	case r.measured.elapsed < cooldown: // too early to say
	case margin >= certain || finished && margin >= 0:
		r.undoStep(o, todo)
		if r.baseline.precise(cooldown) { // otherwise it is measured again
			r.holdCeiling(o, r.baseline)
		}
	case margin <= -likely && r.measured.completed >= roughCompletions:
		r.stepDown(o, todo) // the server is far past its best, and every second there costs
	case finished:
		r.onTrial = false
	}
}

// queueEnded says whether the pool has stopped being saturated, so that the limit on trial is enough.
func (r *growRule) queueEnded(o *observation) bool {
	return !r.measuring && o.since(r.lastBusy) > longestLull
}

func (r *growRule) undoStep(o *observation, todo *plan) {
	todo.resize(r.prevLimit, "%d connections completed %.0f requests a second, and %d completed %.0f",
		o.limit, r.measured.rate(), r.prevLimit, r.baseline.rate())
	r.onTrial = false
	r.startMeasuring(o, r.prevLimit)
}

// holdCeiling ends the search at the present limit, at which the server gave found.
func (r *growRule) holdCeiling(o *observation, found throughput) {
	r.stage, r.onTrial, r.unproven = holding, false, false
	r.baseline, r.measured, r.lastMove = found, throughput{}, o.now
}

// checkCeiling starts the search again once the server or the work has changed. A
// fall in throughput needs a finished measurement, since it may be a brief stall.
func (r *growRule) checkCeiling(o *observation) {
	faster := func(a, b throughput) bool { return lead(a, b, ceilingDrift) >= likely }
	switch finished := r.measured.finished(o.cfg.GrowCooldown); {
	case r.measured.elapsed < o.cfg.GrowCooldown: // too early to say
	case faster(r.measured, r.baseline) || finished && faster(r.baseline, r.measured):
		r.stage, r.unproven = climbing, true
	case finished:
		r.measured = throughput{}
	}
}
