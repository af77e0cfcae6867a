package sim

import (
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/bench/load"
)

// Long holds fill a pool with few requests, which keeps these tests quick.
func slowShape(top float64, hold time.Duration) shape {
	return shape{seed: 1, top: top, hold: hold, dial: 50 * time.Millisecond, stretch: 1}
}

func TestRampsAndWavesWaitForATenthAsManyDials(t *testing.T) {
	for _, f := range []family{{"ramp", shape.ramp}, {"waves", shape.waves}} {
		var mine, theirs tally
		for base := slowShape(50, 400*time.Millisecond); base.seed <= 3; base.seed++ {
			mine.add(f.build(base).run(t, ours))
			theirs.add(f.build(base).run(t, onDemand))
		}
		t.Logf("%s: %d acquires waited, and %d with pgxpool", f.name, mine.waits, theirs.waits)
		if theirs.waits < 10*max(1, mine.waits) {
			t.Fail()
		}
	}
}

func TestASmallPoolStaysAheadOfAnEvenRamp(t *testing.T) {
	for _, lasts := range []time.Duration{5 * time.Second, 10 * time.Second, 20 * time.Second} {
		s := scenario{
			shape:    shape{hold: 4 * time.Millisecond, dial: 20 * time.Millisecond},
			trace:    load.Even(load.Steady(100, leadIn), load.Phase{From: 100, To: 1000, Lasts: lasts}),
			maxConns: 16, lasts: leadIn + lasts,
		}
		if waits := s.run(t, ours).waits(); waits > 1 {
			t.Errorf("in %v: %d acquires waited", lasts, waits)
		}
	}
}

func TestTheControllerGivesBackTheNight(t *testing.T) {
	s := slowShape(80, 2*time.Second).officeDay()
	mine, theirs := s.run(t, ours), s.run(t, onDemand)
	mean := mine.connectionSeconds() / (s.lasts - leadIn).Seconds()
	t.Logf("%.0f connections on average, and %d at most; %d acquires waited. With pgxpool, %d at most, and %d waited",
		mean, mine.peak(), mine.waits(), theirs.peak(), theirs.waits())
	if mean > 0.5*float64(mine.peak()) || mean > 0.55*float64(theirs.peak()) || theirs.waits() < 10*max(1, mine.waits()) {
		t.Fail()
	}
}

func TestLoadThatRepeatsExactlyCausesNoDialOrCloseOnceSettled(t *testing.T) {
	if o := slowShape(20, time.Second).bursts().run(t, ours); o.churn() > 0 {
		t.Errorf("%d dials and closes after %v", o.churn(), o.settled)
	}
}

// Random load sets a new record now and then, and that may cost a step of Warm.
func TestSteadyAndSquareRandomLoadDoesNotOscillate(t *testing.T) {
	const step = 4
	for _, f := range []family{{"steady", shape.steady}, {"fast square", shape.fastSquare}, {"slow square", shape.slowSquare}} {
		o := f.build(slowShape(20, 500*time.Millisecond)).run(t, ours)
		if grew := o.openAt(o.lasts) - o.openAt(o.settled); o.churn() != grew || grew > step {
			t.Errorf("%s: %d dials and closes after %v, for a net %+d", f.name, o.churn(), o.settled, grew)
		}
	}
}

func TestIdleExpiryLeavesTheHeadroom(t *testing.T) {
	s := slowShape(20, time.Second).bursts()
	s.maxIdleTime = 20 * time.Second
	if o := s.run(t, ours); o.churn() > 0 || o.openAt(s.lasts) <= 10 {
		t.Errorf("%d dials and closes after settling, and %d connections for bursts of 10", o.churn(), o.openAt(s.lasts))
	}
}

func TestAStepIsMetAndLeavesHeadroom(t *testing.T) {
	s := slowShape(40, 200*time.Millisecond).step()
	o := s.run(t, ours)
	o.results = o.results.PlannedIn(leadIn+10*time.Second, s.lasts)
	if o.waits() > 0 {
		t.Errorf("%d acquires waited after the step had passed", o.waits())
	}
}

func TestAfterASpikeTheSizeFallsInTwoStages(t *testing.T) {
	s := slowShape(80, 200*time.Millisecond).spike()
	s.minIdle = 5
	o := s.run(t, ours)
	var closes []change
	for _, c := range o.changes {
		if c.closed {
			closes = append(closes, c)
		}
	}
	var pausedAt []int
	for i, c := range closes {
		if i >= 2 && c.at-closes[i-2].at < 3*time.Second || c.open < s.minIdle {
			t.Fatalf("too fast or too far: %v", closes[:i+1])
		}
		if i > 0 && c.at-closes[i-1].at >= 30*time.Second {
			pausedAt = append(pausedAt, closes[i-1].open)
		}
	}
	level := (o.peak()*60 + 99) / 100
	if len(pausedAt) == 0 || pausedAt[0] != level || o.openAt(s.lasts) > level/3 || o.limit() != s.maxConns {
		t.Errorf("from %d it paused at %v, want %d; it ended at %d with a limit of %d", o.peak(), pausedAt, level, o.openAt(s.lasts), o.limit())
	}
}
