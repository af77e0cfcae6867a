package wm

import "time"

// This file raises the limit, and under a queue searches for the limit that the
// server can use.
//
// Only a queue makes throughput a measure of the limit: without one it is just
// the load. So a step taken without a queue stands, and one taken under a queue
// is a trial. The search climbs fast, and gives each step the benefit of the
// doubt. After a step fails it tries once more on careful measurements, unless
// the failure was certain. Then it walks down while that costs little, and holds
// the limit where it ends as a ceiling.

type searchStage int

const (
	climbing searchStage = iota
	retrying
	descending
	holding
)

const (
	// While climbing, a step that has not clearly failed within this many cooldowns stands.
	climbPatience = 3
	// A ceiling holds this long, unless the pressure ends or throughput moves by ceilingDrift.
	ceilingHolds = 15 * time.Minute
	ceilingDrift = 1.3
)

type growState struct {
	pressure pressure
	stage    searchStage
	moved    time.Time // when the search last moved the limit, or settled
	unsure   bool      // the limit was reached on no firm evidence

	limit  int       // that gauge measures
	gauge  gauge     // over the windows in which the pool was busy
	busy   bool      // at the last sample
	busyAt time.Time // the last time that it was

	trying bool // the limit is on trial against from
	from   int
	before gauge // at from; while holding, at the ceiling
}

func (t *turn) applyGrow() {
	g := &t.grow
	pressed := t.stays(&g.pressure, t.limit, 0)
	if t.pinned || t.limit != g.limit {
		// An operator is in charge, a resize failed, or Shrink has been at work.
		*g = growState{pressure: g.pressure, moved: g.moved, limit: t.limit}
	}
	if t.pinned || !t.admitting() {
		// A search only pauses for the breaker, or one that trips often would never let it end.
		g.busy, g.busyAt = false, t.now
		return
	}
	t.measure()
	switch {
	case g.trying && t.limit > g.from:
		t.judgeStepUp()
	case g.trying:
		t.judgeStepDown()
	case g.stage == climbing:
	case t.since(g.moved) >= ceilingHolds || t.since(g.pressure.highAt) >= t.cfg.StablePeriod:
		g.stage = climbing
	case g.stage == holding:
		t.hold()
	case g.stage == retrying && t.careful(g.gauge):
		t.stepUp()
	case g.stage == descending && t.careful(g.gauge):
		t.stepDown()
	}
	if g.stage == climbing && !g.trying && pressed && t.since(g.moved) >= t.cfg.GrowCooldown {
		t.stepUp()
	}
}

// measure adds the last window to the gauge, if it shows what this limit can do.
func (t *turn) measure() {
	g, active := &t.grow, t.Current.ActiveConnections
	// A step up may end the queue and still buy nothing, if its connections only wait at the server instead.
	busy := t.Current.WaitingRequests > 0 || g.trying && t.limit > g.from && 2*active >= g.from+t.limit
	adjusting := t.since(g.moved) < t.cfg.GrowCooldown && (t.Window.Opening > 0 || active > t.limit)
	switch {
	case t.since(g.busyAt) >= t.cfg.StablePeriod && !g.busy:
		g.gauge = gauge{}
	case busy && g.busy:
		g.gauge.add(t.elapsed, t.completed, active)
	}
	if g.busy = busy && !adjusting; busy {
		g.busyAt = t.now
	}
}

func (t *turn) stepUp() {
	g := &t.grow
	waiting := t.Current.WaitingRequests
	to := min(t.limit+t.step()+min(waiting, max(1, t.limit/5)), t.bounds.MaxCapacity)
	switch {
	case to <= t.limit && !t.careful(g.gauge):
	case to <= t.limit && g.unsure:
		g.stage, g.moved = descending, t.now
	case to <= t.limit:
		t.settle(g.gauge)
	case t.since(t.last.failedAt) < t.cfg.GrowCooldown: // the limit is not what callers lack
	default:
		t.moveTo(to, g.gauge.completed >= fewestToJudge)
		g.unsure = true
		t.resize(to, "%d of %d connections in use is at or above the high mark, with %d waiting", t.busiest, t.limit, waiting)
	}
}

func (t *turn) stepDown() {
	to := max(t.limit-max(1, t.limit/5), t.bounds.MaxConns)
	if to >= t.limit {
		t.settle(t.grow.gauge)
		return
	}
	t.moveTo(to, true)
	t.resize(to, "trying whether %d connections do the work of %d", to, t.limit)
}

func (t *turn) moveTo(limit int, onTrial bool) {
	g := &t.grow
	g.trying, g.from, g.before = onTrial, t.limit, g.gauge
	g.limit, g.gauge, g.busy, g.moved = limit, gauge{}, false, t.now
}

func (t *turn) judgeStepUp() {
	g, cooldown := &t.grow, t.cfg.GrowCooldown
	margin := worth(g.before, g.gauge)
	switch {
	case t.relieved():
		g.trying, g.stage = false, climbing
	case t.since(g.moved) < cooldown || g.gauge.elapsed < cooldown/2:
	case margin <= -certain, g.stage == retrying && t.concluded() && margin < 0:
		t.takeBack()
		g.stage = descending
	case g.stage == climbing && margin <= -convincing:
		t.takeBack()
		g.stage = retrying
	case g.stage == climbing && (margin >= 0 || g.gauge.elapsed >= times(climbPatience, cooldown)), t.concluded():
		g.trying, g.stage, g.unsure = false, climbing, margin < convincing
	}
}

func (t *turn) judgeStepDown() {
	g := &t.grow
	margin := worth(g.gauge, g.before)
	switch {
	case t.relieved():
		t.settle(g.before)
	case g.gauge.elapsed < t.cfg.GrowCooldown:
	case margin >= certain || t.concluded() && margin >= 0:
		t.takeBack()
		if t.careful(g.before) { // otherwise it is measured again
			t.settle(g.before)
		}
	case margin <= -convincing && g.gauge.completed >= ample:
		t.stepDown() // the server is far past its best, and every second there costs
	case t.concluded():
		g.trying = false
	}
}

// relieved says whether the pool has stopped being busy, so that the limit on trial is enough.
func (t *turn) relieved() bool { return !t.grow.busy && t.since(t.grow.busyAt) > longestLull }

// concluded says whether a trial has all the evidence that it will get.
func (t *turn) concluded() bool {
	return t.careful(t.grow.gauge) || t.grow.gauge.elapsed >= times(2*patience, t.cfg.GrowCooldown)
}

func (t *turn) takeBack() {
	g := &t.grow
	t.resize(g.from, "%d connections completed %.0f requests a second, and %d completed %.0f",
		t.limit, g.gauge.rate(), g.from, g.before.rate())
	g.trying, g.limit, g.gauge, g.busy, g.moved = false, g.from, gauge{}, false, t.now
}

// settle makes the limit a ceiling, at which the server gave the throughput of found.
func (t *turn) settle(found gauge) {
	g := &t.grow
	g.stage, g.trying, g.unsure = holding, false, false
	g.before, g.gauge, g.moved = found, gauge{}, t.now
}

// hold lifts the ceiling once the server or the work has changed.
func (t *turn) hold() {
	g := &t.grow
	switch concluded := t.concluded(); {
	case g.gauge.elapsed < t.cfg.GrowCooldown:
	case differs(g.gauge, g.before) || concluded && differs(g.before, g.gauge): // a brief stall is no change
		g.stage, g.unsure = climbing, true
	case concluded:
		g.gauge = gauge{}
	}
}

func differs(faster, slower gauge) bool { return lead(faster, slower, ceilingDrift) >= convincing }

// canGrow says whether Grow may yet relieve a queue.
func (t *turn) canGrow() bool {
	return !t.pinned && t.limit < t.bounds.MaxCapacity && t.grow.stage == climbing
}
