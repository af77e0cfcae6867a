package wm

import "time"

// This file raises the limit, and under a standing queue searches for the limit
// that the server can use.
//
// Only a queue makes throughput a measure of the limit: without one it is just
// the load. So a step taken without a queue stands, and one taken under a queue
// is a trial. The search climbs fast and gives each step the benefit of the
// doubt. After a step fails it tries once more on careful measurements, then
// walks down while that costs little, and then holds the limit as a ceiling.

type searchStage int

const (
	climbing searchStage = iota
	retrying
	descending
	holding
)

const (
	// A ceiling holds this long, unless throughput moves by ceilingDrift first.
	ceilingHolds = 15 * time.Minute
	ceilingDrift = 1.3
)

type growState struct {
	stage   searchStage
	limit   int // that gauge measures
	gauge   gauge
	moved   time.Time // when the limit last moved, or the stage
	trying  bool      // the limit is on trial against from
	from    int
	before  gauge // at from; while holding, at the ceiling
	unsure  bool  // the limit was raised on no firm evidence
	lullFor spell
}

func (t *turn) applyGrow() {
	g := &t.grow
	if t.pinned || !t.admitting() || t.limit != g.limit {
		// Someone else is steering, a resize failed, or Shrink has been at work.
		g.limit, g.gauge, g.trying = t.limit, gauge{}, false
	}
	if t.pinned || !t.admitting() {
		return
	}
	t.measure()
	switch {
	case g.trying:
		t.judge()
	case g.stage == holding:
		t.hold()
	case g.stage == retrying && t.careful(g.gauge):
		t.stepUp()
	case g.stage == descending && t.careful(g.gauge):
		t.stepDown()
	}
	if g.stage == climbing && !g.trying && t.staysHigh() && t.since(g.moved) >= t.cfg.GrowCooldown {
		t.stepUp()
	}
}

// measure adds the last window to the gauge, if it says what this limit can do.
func (t *turn) measure() {
	g := &t.grow
	queued := t.Current.WaitingRequests > 0
	searching := g.stage == retrying || g.stage == descending
	if g.lullFor.lasted(!queued, t.now, t.cfg.StablePeriod) && searching && !g.trying {
		g.stage = climbing // the pressure went before the search could end
	}
	adjusting := t.open() != t.limit && t.since(g.moved) < t.cfg.GrowCooldown
	switch {
	case g.trying && adjusting && g.gauge.samples == 0 && queued:
	case queued || g.trying || g.stage == holding:
		g.gauge.add(t.elapsed, t.completed, t.Current.ActiveConnections, queued)
	default:
		g.gauge = gauge{}
	}
}

func (t *turn) stepUp() {
	g := &t.grow
	waiting := t.Current.WaitingRequests
	to := min(t.limit+t.step()+min(waiting, max(1, t.limit/5)), t.bounds.MaxCapacity)
	switch {
	case to <= t.limit:
		if g.unsure && g.gauge.samples > 0 {
			g.stage = descending
		}
	case t.since(t.last.failedAt) < t.cfg.GrowCooldown: // the limit is not what callers lack
	default:
		t.try(to, g.gauge.completed >= fewestToJudge)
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
	t.try(to, true)
	t.resize(to, "trying whether %d connections do the work of %d", to, t.limit)
}

func (t *turn) try(limit int, judged bool) {
	g := &t.grow
	g.trying, g.from, g.before = judged, t.limit, g.gauge
	g.limit, g.gauge, g.moved = limit, gauge{}, t.now
}

// judge keeps or takes back the step on trial, once the evidence allows.
func (t *turn) judge() {
	g := &t.grow
	if t.since(g.moved) < t.cfg.GrowCooldown || g.gauge.elapsed < t.cfg.GrowCooldown/2 {
		return
	}
	done := t.careful(g.gauge) || g.gauge.elapsed >= times(2*patience, t.cfg.GrowCooldown)
	if t.limit < g.from {
		t.judgeDescent(done)
		return
	}
	margin := worth(g.before, g.gauge)
	switch used := g.gauge.meanActive() >= float64(g.from+t.limit)/2; {
	case !used: // the queue is gone, and the new connections are headroom
		g.trying, g.stage = false, climbing
	case margin >= 0 && (g.stage == climbing || done):
		g.trying, g.stage, g.unsure = false, climbing, margin < convincing
	case done || g.stage == climbing && margin <= -convincing:
		t.takeBack()
		g.stage++
	}
}

func (t *turn) judgeDescent(done bool) {
	g := &t.grow
	switch margin := worth(g.gauge, g.before); {
	case g.gauge.queued*2 < g.gauge.samples: // the queue went, so the smaller limit is enough
		t.settle(g.gauge)
	case margin >= 2*convincing || done && margin >= 0:
		t.takeBack()
		t.settle(g.before)
	case done:
		g.trying = false
	}
}

func (t *turn) takeBack() {
	g := &t.grow
	t.resize(g.from, "%d connections completed %.0f requests a second, and %d completed %.0f",
		t.limit, g.gauge.rate(), g.from, g.before.rate())
	g.trying, g.limit, g.gauge, g.moved = false, g.from, gauge{}, t.now
}

// settle makes the limit a ceiling, at which the server gave the throughput of found.
func (t *turn) settle(found gauge) {
	g := &t.grow
	g.stage, g.trying, g.unsure = holding, false, false
	g.before, g.gauge, g.moved = found, gauge{}, t.now
}

// hold lifts the ceiling when it is old, or the server or the work has changed.
func (t *turn) hold() {
	g := &t.grow
	if t.since(g.moved) >= ceilingHolds {
		g.stage, g.gauge = climbing, gauge{}
		return
	}
	if !t.careful(g.gauge) && g.gauge.elapsed < times(patience, t.cfg.GrowCooldown) {
		return
	}
	// Less throughput counts only under a queue: without one it is less load.
	if faster(g.gauge, g.before) || faster(g.before, g.gauge) && g.gauge.queued == g.gauge.samples {
		g.stage, g.unsure = climbing, true
	}
	g.gauge = gauge{}
}

// canGrow says whether Grow may yet relieve a queue.
func (t *turn) canGrow() bool {
	return !t.pinned && t.limit < t.bounds.MaxCapacity && t.grow.stage == climbing
}
