package circuit_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-pool/tidemark/breaker"
	"github.com/tidemark-pool/tidemark/pool/internal/circuit"
)

var errDown = errors.New("down")

// A rig is a circuit that two failures open, with what its listener has heard.
type rig struct {
	circuit.Circuit
	moves  []string
	streak bool
}

func (r *rig) fail() {
	r.Report(breaker.Failure, errDown)
	time.Sleep(time.Millisecond)
}

func (r *rig) trip() { r.fail(); r.fail() }

func (r *rig) failDial() {
	r.ReportFailedDial(nil, errDown)
	time.Sleep(time.Millisecond)
}

// probe trips the breaker, waits out its pause, and admits a call.
func (r *rig) probe() (pass circuit.Pass) {
	r.trip()
	time.Sleep(time.Second)
	_, _ = r.Admit(&pass) // a refusal leaves the zero pass
	return pass
}

func TestWhatMovesTheBreaker(t *testing.T) {
	for name, c := range map[string]struct {
		manual       bool
		do           func(*rig)
		moves        string
		streak, held bool
	}{
		"one failure":            {do: (*rig).fail, streak: true},
		"a success ends it":      {do: func(r *rig) { r.fail(); r.Report(breaker.Success, nil); r.fail(); r.Report(breaker.Success, nil) }},
		"ignored changes little": {do: func(r *rig) { r.fail(); r.Report(breaker.Ignored, nil) }, streak: true},
		"two failures":           {do: (*rig).trip, moves: "open"},
		"switched off":           {manual: true, do: (*rig).trip},
		"by hand":                {manual: true, do: func(r *rig) { _ = r.Set(breaker.Open, circuit.ErrOpenedByHand) }, moves: "open", held: true},
		"taken over":             {do: func(r *rig) { r.trip(); _ = r.Set(breaker.Open, circuit.ErrOpenedByHand) }, moves: "open", held: true},
		"a good probe":           {do: func(r *rig) { r.ReportProbe(r.probe(), breaker.Success, nil) }, moves: "open half-open closed"},
		"a loan is no probe":     {do: func(r *rig) { r.probe(); r.trip() }, moves: "open half-open"},
		"two failed dials":       {do: func(r *rig) { r.failDial(); r.failDial() }, moves: "open"},
		"a dial between them":    {do: func(r *rig) { r.failDial(); r.ReportDial(); r.failDial() }, streak: true},
		"a loan before them":     {do: func(r *rig) { r.fail(); r.failDial() }, streak: true},
		"a dial after them":      {do: func(r *rig) { r.failDial(); r.failDial(); r.ReportDial() }, moves: "open half-open closed"},
		"a dial after bad loans": {do: func(r *rig) { r.trip(); r.ReportDial() }, moves: "open"},
		"a dial after a takeover": {
			do: func(r *rig) {
				r.failDial()
				r.failDial()
				_ = r.Set(breaker.Open, circuit.ErrOpenedByHand)
				r.ReportDial()
			},
			moves: "open", held: true,
		},
		"a probe's dial fails": {
			do:    func(r *rig) { r.ReportFailedDial(slices.Values([]circuit.Pass{{}, r.probe()}), errDown) },
			moves: "open half-open open",
		},
	} {
		run(t, !c.manual, func(t *testing.T, r *rig) {
			c.do(r)
			if got := strings.Join(r.moves, " "); got != c.moves || r.streak != c.streak || r.HeldOpen() != c.held {
				t.Errorf("%s: moves %q, streak %v, held open %v", name, got, r.streak, r.HeldOpen())
			}
		})
	}
}

func TestARefusalHasTheCauseAndAWithdrawnProbeFreesItsPlace(t *testing.T) {
	run(t, true, func(t *testing.T, r *rig) {
		first := r.probe()
		var second circuit.Pass
		if admitted, cause := r.Admit(&second); admitted || !errors.Is(cause, errDown) {
			t.Errorf("beside a probe: admitted %v, cause %v", admitted, cause)
		}
		if admitted, _ := r.Admit(&first); !admitted {
			t.Error("the probe's own second try was refused")
		}
		r.Withdraw(first)
		if admitted, _ := r.Admit(&second); !admitted || !second.IsProbe() {
			t.Error("the place was not freed")
		}
	})
}

func TestCurrentSaysWhenTimeHasMovedTheBreaker(t *testing.T) {
	run(t, true, func(t *testing.T, r *rig) {
		r.trip()
		before := fmt.Sprintln(r.Current())
		time.Sleep(time.Second)
		if got := before + fmt.Sprintln(r.Current()); got != "open true down\nopen false down\n" {
			t.Errorf("got %q", got)
		}
	})
}

func TestAnOpenBreakerLooksForTheCure(t *testing.T) {
	const ms = time.Millisecond
	run(t, true, func(t *testing.T, r *rig) {
		r.failDial()
		r.failDial()
		for _, step := range []struct {
			at       time.Duration
			refusals int64
			probe    bool
		}{{0, 1, true}, {149 * ms, 1, true}, {150 * ms, 1, false}, {5000 * ms, 2, true}} {
			if probe, _ := r.Recover(step.refusals, false, time.Hour+step.at); probe != step.probe || (r.State() == breaker.Open) != (step.at < 150*ms) {
				t.Errorf("after failed dials: %+v", step)
			}
		}
	})
	run(t, true, func(t *testing.T, r *rig) {
		r.trip()
		probe, at := r.Recover(1, false, time.Hour)
		if r.Recover(1, false, at); probe || at != time.Hour+100*ms || r.State() != breaker.HalfOpen {
			t.Errorf("after broken loans: probe %v, and %v after %v", probe, r.State(), at-time.Hour)
		}
	})
}

func TestOnlyARestingBreakerAdmitsMoreThanItsProbes(t *testing.T) {
	for name, c := range map[string]struct {
		fail      func(*rig)
		refusals  int64 // by the time that it is half-open
		dialsHang bool
		admitted  bool
	}{
		"nobody has asked":    {fail: (*rig).failDial, admitted: true},
		"callers keep coming": {fail: (*rig).failDial, refusals: 1},
		"dials hang":          {fail: (*rig).failDial, dialsHang: true},
		"loans broke":         {fail: (*rig).fail},
	} {
		run(t, true, func(t *testing.T, r *rig) {
			c.fail(r)
			c.fail(r)
			time.Sleep(time.Second)
			var first, second circuit.Pass
			_, _ = r.Admit(&first)
			r.Recover(c.refusals, c.dialsHang, time.Hour)
			if admitted, _ := r.Admit(&second); !first.IsProbe() || second.IsProbe() || admitted != c.admitted {
				t.Errorf("%s: admitted %v", name, admitted)
			}
		})
	}
}

func run(t *testing.T, automatic bool, test func(*testing.T, *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := new(rig)
		err := r.Init(breaker.Config{Failures: 2, Window: time.Millisecond, Probes: 1}, automatic, 0, circuit.Listener{
			Moved:         func(_, to breaker.State, _ error) { r.moves = append(r.moves, to.String()) },
			FailureStreak: func(on bool) { r.streak = on },
		})
		if err != nil {
			t.Fatal(err)
		}
		test(t, r)
	})
}
