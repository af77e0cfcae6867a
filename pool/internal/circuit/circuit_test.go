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

func run(t *testing.T, automatic bool, test func(*testing.T, *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := new(rig)
		err := r.Init(breaker.Config{Failures: 2, Window: time.Millisecond, OpenFor: time.Second, Probes: 1}, automatic, circuit.Listener{
			Moved:         func(_, to breaker.State, _ error) { r.moves = append(r.moves, to.String()) },
			FailureStreak: func(on bool) { r.streak = on },
		})
		if err != nil {
			t.Fatal(err)
		}
		test(t, r)
	})
}
